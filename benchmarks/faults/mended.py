"""Faults that were mended, to show that the trial and the schedules can fail.

`python -m benchmarks.faults.mended NAME` puts one back into the tree, and `git checkout plugins` takes it out again.
"""

import argparse
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "plugins/module_utils"
# For each, the files with what they say now and what they say instead.
FAULTS = {
    "frozen": [  # nothing wakes or ends a supervisor after SIGSTOP
        ("supervisor/guard.py", "procs.send([supervisor], signal.SIGCONT)", "None"),
        ("supervisor/liveness.py", "process.send(signal.SIGCONT)", "pass"),
        ("supervisor/stopping.py", "survivors := liveness.end_frozen(attempt)", "survivors := []"),
    ],
    "reset": [  # a daemon crashes if another has reset its link
        (
            "system/link.py",
            "        except OSError:\n            data, passed",
            "        except EOFError:\n            data, passed",
        ),
    ],
    "agent": [  # a damaged agent is not installed again
        (
            "agent/loader.py",
            "_checksum(folder) != checksum",
            "not os.path.isdir(folder)",
        ),
    ],
}


def put_back(name: str, source: Path) -> None:
    for file, now, before in FAULTS[name]:
        text = (source / file).read_text()
        assert text.count(now) == 1, f"{file} no longer says {now}"
        (source / file).write_text(text.replace(now, before))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=FAULTS)
    put_back(parser.parse_args().name, SOURCE)
