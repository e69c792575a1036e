"""The first code on a worker. It arrives on standard input, installs the agent if it is missing, and starts it."""

import json
import os
import sys


def _say(word: str) -> None:
    # The marker lets the controller skip whatever a login script prints.
    os.write(1, f"\nPODPLAY {word}\n".encode())


def _install(folder: str) -> None:
    import io
    import shutil
    import zipfile

    _say("need")
    archive = sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))
    staging = f"{folder}.{os.getpid()}"
    try:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(staging)
        os.rename(staging, folder)
    except OSError:
        shutil.rmtree(staging, ignore_errors=True)
        if not os.path.isdir(folder):  # unless another controller was quicker
            raise


def _main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("podplay needs Python 3.9 or newer on a worker. Set ansible_python_interpreter to one.")
    config = json.loads(sys.stdin.buffer.readline())
    config["root"] = os.path.abspath(os.path.expanduser(config["root"]))
    folder = os.path.join(config["root"], "agent", config["version"])
    if config["traceless"]:
        sys.dont_write_bytecode = True
    if config["traceless"] and not os.path.isdir(folder):
        import atexit
        import shutil
        import tempfile

        scratch = tempfile.mkdtemp(prefix="podplay-")
        atexit.register(shutil.rmtree, scratch, True)
        folder = os.path.join(scratch, "agent")
    if not os.path.isdir(folder):
        try:
            _install(folder)
        except OSError as error:
            sys.exit(f"Cannot write to {config['root']}: {error.strerror}. Make room, or set podplay_root.")
    sys.path.insert(0, folder)
    agent = __import__("podplay_worker.agent").agent
    _say("ready")
    agent.serve(config)


if __name__ == "__main__":
    _main()
