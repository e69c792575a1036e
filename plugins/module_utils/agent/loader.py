"""The first code on a worker. It arrives on standard input, installs the agent if it is missing or damaged, and starts it."""

import gc
import json
import os
import sys
import zlib
from importlib.machinery import FileFinder, SourceFileLoader


def _say(word: str) -> None:
    # The marker lets the controller skip whatever a login script prints.
    os.write(1, f"\nPODPLAY {word}\n".encode())


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str):  # type: ignore[no-untyped-def]
        try:
            return super().get_code(fullname)
        except (EOFError, ValueError, TypeError):  # Python checks only the header of its cached bytecode
            return self.source_to_code(self.get_data(self.path), self.path)


def _read(path: str) -> bytes:
    """In half the system calls of `open`."""
    fd = os.open(path, os.O_RDONLY)
    try:
        return os.read(fd, os.fstat(fd).st_size)
    finally:
        os.close(fd)


def _names(folder: str) -> "list[str]":
    return _read(f"{folder}/files").decode().split()


def _checksum(folder: str) -> "int | None":
    try:
        checksum = 0
        for name in ["files", *_names(folder)]:
            checksum = zlib.crc32(_read(f"{folder}/{name}"), checksum)
    except (OSError, ValueError):
        return None
    return checksum


def _install(folder: str) -> None:
    """File by file, since a live run or another controller may be using the folder."""
    _say("need")
    contents = zlib.decompress(sys.stdin.buffer.read(int(sys.stdin.buffer.readline()))).split(b"\0")
    for name, content in zip(["files", *contents[0].decode().split()], contents):
        path = os.path.join(folder, name)
        staging = f"{path}.{os.urandom(4).hex()}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        try:
            with open(staging, "wb") as file:
                file.write(content)
            os.replace(staging, path)
        finally:
            if os.path.exists(staging):
                os.unlink(staging)


def _main() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("podplay needs Python 3.9 or newer on a worker. Set ansible_python_interpreter to one.")
    gc.set_threshold(20_000)  # imports make many objects, and no garbage
    config = json.loads(sys.stdin.buffer.readline())
    config["root"] = os.path.abspath(os.path.expanduser(config["root"]))
    folder = os.path.join(config["root"], "agent", config["version"])
    intact = _checksum(folder) == config.pop("checksum")
    if config["traceless"]:
        sys.dont_write_bytecode = True
    if config["traceless"] and not intact:
        import atexit
        import shutil
        import tempfile

        scratch = tempfile.mkdtemp(prefix="podplay-")
        atexit.register(shutil.rmtree, scratch, True)
        folder = os.path.join(scratch, "agent")
    if not intact:
        try:
            _install(folder)
        except OSError as error:
            sys.exit(f"Cannot write to {config['root']}: {error.strerror}. Make room, or set podplay_root.")
    sys.path.insert(0, folder)
    for package in {f"{folder}/{name.rpartition('/')[0]}" for name in _names(folder)}:
        sys.path_importer_cache[package] = FileFinder(package, (_Loader, [".py"]))
    server = __import__("podplay_worker.agent.server").agent.server
    _say(f"ready {json.dumps(server.user())}")
    try:
        server.serve(config)
    finally:
        gc.freeze()  # or the exit would visit every object


if __name__ == "__main__":
    _main()
