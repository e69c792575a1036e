"""How long Compute Engine's pods take to list: python -m benchmarks.compute"""

import statistics
import tempfile
from pathlib import Path

from benchmarks.stage import isolate, meter
from tests.support.cloud import cloud_user
from tests.support.compute_emulator import ComputeEmulator
from tests.support.user import worker_environment


def main() -> None:
    isolate("benchmarks.compute")
    with tempfile.TemporaryDirectory() as name:
        cloud = ComputeEmulator(Path(name, "cloud"), worker_environment(Path(name), ""))
        try:
            cloud.real_workers, cloud.checked, cloud.page_size = False, False, 500
            for number in range(125):
                cloud.add_group(f"pod-{number}", "ct6e-standard-4t", "8x8", 16)
            user = cloud_user(Path(name, "user"), cloud)
            user.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: both\nzones: all\n")
            argv = ["ansible-inventory", "-i", "inventory.tpu.yml", "--graph"]
            assert user.shell(*argv, "tpu").out.count("-w") == 2000
            runs = [meter(user, "time", argv) for _ in range(3)]
            wall, cpu = (statistics.median(each[key] for each in runs) for key in ("wall", "cpu"))
            print(f"125 slices and 2,000 workers, ansible-inventory --graph: {wall:.1f} s, and {cpu:.1f} s of CPU")
        finally:
            cloud.close()


if __name__ == "__main__":
    main()
