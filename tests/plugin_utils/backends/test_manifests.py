import base64
import io
import subprocess
import sys
import tarfile

from ansible_collections.podplay.tpu.plugins.plugin_utils.backends.kubernetes import manifests

ANNOTATIONS = 256 * 1024  # `kubectl apply` copies the whole ConfigMap into one


def test_the_pods_program_is_whole_and_each_part_fits_a_config_map(tmp_path):
    parts = manifests._program()
    assert max(map(len, parts)) < ANNOTATIONS - 1000
    with tarfile.open(fileobj=io.BytesIO(b"".join(map(base64.b64decode, parts)))) as archive:
        archive.extractall(tmp_path, filter="data")
    imports = "import podplay_worker.kubernetes.entry, podplay_worker.store.bucket"
    subprocess.run([sys.executable, "-S", "-c", imports], cwd=tmp_path, check=True)
