"""The standard library's way to the kernel, as the workers' code sees it here. What is not listed does not exist."""

from __future__ import annotations

import builtins
import errno
import fcntl
import os
import posixpath
import selectors
import signal
import socket
from collections.abc import Callable
from types import SimpleNamespace

from benchmarks.faults.schedules import kernel, things
from benchmarks.faults.schedules.kernel import Folder, me, stumble, wait
from benchmarks.faults.schedules.things import Content, File, Pipe, PipeEnd, Stream, error, keep, opened

EPOCH = 1_800_000_000.0


class Module:
    def __init__(self, name: str, real: object = None, **names: object) -> None:
        """It has the constants of the `real` one too."""
        constants = {key: value for key, value in vars(real or object).items() if key.isupper()}
        vars(self).update(constants, __name__=name, **names)

    def __getattr__(self, name: str) -> None:
        raise NotImplementedError(f"The simulation has no {self.__name__}.{name}. Add it to {__file__}.")


def _nothing(*args: object, **options: object) -> None:
    pass


# Files.


def _open(path: str, flags: int, mode: int = 0) -> int:
    process = stumble()
    host, path = process.host, {".": "/"}.get(path, posixpath.join("/", path))
    if path == os.devnull:
        return keep(process, things.Open(host))
    if flags & os.O_CREAT and (flags & os.O_EXCL or path not in host.paths):
        things.add(host, path, Content())
    if (node := host.paths.get(path)) is None:
        raise error(errno.ENOENT)
    if isinstance(node, Pipe):
        if flags & os.O_WRONLY and not node.readers:
            raise error(errno.ENXIO)
        return keep(process, PipeEnd(host, node, not flags & os.O_WRONLY, True, path))
    if flags & os.O_TRUNC:
        node.data = b""
    return keep(process, File(host, path, node))


def _close(fd: int) -> None:
    opened(fd)
    me().fds.pop(fd).drop()


class Buffered:
    def __init__(self, file: str | int, mode: str = "r", **options: object) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if "w" in mode else os.O_RDONLY
        self._fd, self._is_text = file if isinstance(file, int) else _open(file, flags), "b" not in mode

    def __enter__(self) -> Buffered:
        return self

    def __exit__(self, *_: object) -> None:
        _close(self._fd)

    def fileno(self) -> int:
        return self._fd

    def seek(self, position: int) -> None:
        opened(self._fd).position = position

    def read(self, most: int = 1 << 30) -> str | bytes:
        data = opened(self._fd).read(most)
        return data.decode() if self._is_text else data

    def write(self, data: str | bytes) -> None:
        opened(self._fd).write(data.encode() if self._is_text else data)


def _makedirs(path: str, mode: int = 0, exist_ok: bool = False) -> None:
    host = me().host
    if posixpath.dirname(path) not in host.paths:
        _makedirs(posixpath.dirname(path))
    if path.endswith("/"):
        return
    if not (exist_ok and path in host.paths):
        things.add(host, path, Folder())


def _rmdir(path: str) -> None:
    if me().host.paths.get(path):
        raise error(errno.ENOTEMPTY)
    things.remove(me().host, path)


def _holder(path: str) -> kernel.Process | None:
    return me().host.processes.get(int(path.split("/")[2])) if path.startswith("/proc/") else me()


def _listdir(path: str) -> list[str]:
    if path == "/proc":
        return list(map(str, me().host.processes))
    if path.endswith("/fd"):
        return list(map(str, holder.fds)) if (holder := _holder(path)) else []
    if (folder := stumble().host.paths.get(path)) is None:
        raise error(errno.ENOENT)
    return list(folder)


def _realpath(path: str) -> str:
    return _holder(path).fds[int(posixpath.basename(path))].path if path.startswith("/proc/") else path


def _replace(old: str, new: str) -> None:
    host = stumble().host
    node = things.remove(host, old)
    host.paths.pop(new, None)
    things.add(host, new, node)


def _pwrite(fd: int, data: bytes, position: int) -> int:
    opened(fd).position = position
    return opened(fd).write(data)


def _flock(file: int | Buffered, how: int) -> None:
    thing, exclusive = opened(file if isinstance(file, int) else file.fileno()), bool(how & fcntl.LOCK_EX)
    if not thing.may_lock(exclusive) and not wait(
        lambda: thing.may_lock(exclusive), 0 if how & fcntl.LOCK_NB else None
    ):
        raise error(errno.EAGAIN)
    thing.node.locks[thing] = exclusive


def _pipe() -> tuple[int, int]:
    process, pipe = me(), Pipe()
    return tuple(keep(process, PipeEnd(process.host, pipe, reads, not reads)) for reads in (True, False))


# Processes.


def _waitpid(pid: int, options: int) -> tuple[int, int]:
    process = me()

    def news() -> list[tuple[int, int]]:
        told = [each for each in process.news if options & os.WUNTRACED or not os.WIFSTOPPED(each[1])]
        return [each for each in told if pid in (-1, each[0])]

    if not news() and not [child for child in process.children() if pid in (-1, child.pid)]:
        raise error(errno.ECHILD)
    if options & os.WNOHANG and not news():
        return 0, 0
    wait(news)
    process.news.remove(first := news()[0])
    return first


def _kill(pid: int, number: int) -> None:
    if not (target := me().host.processes.get(pid)):
        raise error(errno.ESRCH)
    kernel.world.say(f"{me()} sends signal {number} to {target}")
    target.signal(number)


def _exit(code: int) -> None:
    me().end(code << 8)
    raise kernel.Killed


def _setitimer(which: int, seconds: float) -> None:
    process = me()
    kernel.world.at(kernel.world.now + seconds, lambda: process.signal(signal.SIGALRM))


def _unsupported(*args: object) -> None:
    raise error(errno.ENOSYS)


class _Environ:
    def __getattr__(self, name: str) -> object:
        return getattr(me().environ if kernel.world.current else {}, name)  # the code is loaded outside any process

    def __getitem__(self, name: str) -> str:
        return me().environ[name]


# Sockets.


class Socket:
    def __init__(self, family: int = socket.AF_INET, stream: Stream | None = None, fileno: int | None = None) -> None:
        self.owner, self.limit, self.fd = me(), None, -1
        self.stream = opened(fileno) if fileno else stream or Stream(self.owner.host)
        self.fd = fileno or keep(self.owner, self.stream)

    def close(self) -> None:
        owner = getattr(self, "owner", None)
        if owner and not owner.dead and owner.fds.get(self.fd) is self.stream:
            owner.fds.pop(self.fd).drop()
        self.fd = -1

    __del__ = close

    def __enter__(self) -> Socket:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fileno(self) -> int:
        return self.fd

    def settimeout(self, limit: float | None) -> None:
        self.limit = limit

    def setblocking(self, blocks: bool) -> None:
        self.limit = None if blocks else 0

    def setsockopt(self, level: int, option: int, value: int) -> None:
        if (level, option) == (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT):
            self.stream.patience = value / 1000

    def bind(self, where: str | tuple[str, int]) -> None:
        port = where if isinstance(where, str) else where[1] or next(kernel.world.pids)
        if isinstance(port, int) and port in me().host.ports:
            raise error(errno.EADDRINUSE)
        self.stream.port, me().host.ports[port] = port, self.stream

    def getsockname(self) -> tuple[str, object]:
        return self.stream.host.address, self.stream.port

    def listen(self, count: int) -> None:
        self.stream.backlog = []

    def connect_ex(self, where: str | tuple[str, int]) -> int:
        near, world = stumble().host, kernel.world
        far, port = (near, where) if isinstance(where, str) else (world.hosts[os.fsdecode(where[0])], where[1])
        if far is not near:
            silence = max(0, near.cut_until - world.now, far.cut_until - world.now) + world.lag()
            kernel.sleep(min(silence, self.limit))
            if silence > self.limit:
                return errno.ETIMEDOUT
        if not (listener := far.ports.get(port)) or listener.backlog is None:
            return errno.ECONNREFUSED
        listener.backlog.append(things.pair(self.stream, far))
        far.stir()
        return 0

    def _await(self) -> Stream:
        if not wait(opened(self.fd).is_ready, self.limit):
            raise error(errno.ETIMEDOUT if self.limit else errno.EAGAIN)
        return self.stream

    def accept(self) -> tuple[Socket, None]:
        return Socket(stream=self._await().backlog.pop(0)), None

    def recv(self, most: int) -> bytes:
        if (stream := self._await()).is_reset and not stream.data:
            raise error(errno.ECONNRESET)
        data, stream.data = stream.data[:most], stream.data[most:]
        return data

    def send(self, data: bytes) -> int:
        stumble()
        return opened(self.fd).write(data)

    sendall = send

    def shutdown(self, how: int) -> None:
        if opened(self.fd).is_reset:
            raise error(errno.ENOTCONN)
        self.stream.shut()
        self.stream.at_end |= how == socket.SHUT_RDWR


def _connect(where: tuple[str, int], limit: float) -> Socket:
    connection = Socket()
    connection.settimeout(limit)
    if number := connection.connect_ex(where):
        connection.close()
        raise error(number)
    return connection


def _socketpair() -> tuple[Socket, Socket]:
    near = Socket()
    return near, Socket(stream=things.pair(near.stream, near.stream.host))


def _send_fds(connection: Socket, parts: list[bytes], fds: list[int]) -> None:
    connection.send(b"".join(parts))
    for thing in map(opened, fds):
        thing.count += 1
        connection.stream.peer.passed.append(thing)


def _recv_fds(connection: Socket, most: int, most_fds: int) -> tuple[bytes, list[int], int, None]:
    data, fds = connection.recv(most), []
    while connection.stream.passed:
        fds.append(keep(me(), thing := connection.stream.passed.pop(0)))
        thing.drop()
    return data, fds, 0, None


class Selector(selectors._BaseSelectorImpl):
    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        fds, keys = me().fds, self._fd_to_key

        def ready() -> list[tuple[selectors.SelectorKey, int]]:
            return [(key, selectors.EVENT_READ) for fd, key in keys.items() if fd in fds and fds[fd].is_ready()]

        if not wait(ready, timeout):
            return []
        kernel.world.dice.shuffle(found := ready())
        return found


# Threads.


class _Thread:
    def __init__(self, target: Callable[[], object], daemon: bool) -> None:
        self._target = target

    def start(self) -> None:
        self._thread = kernel.Thread(stumble(), self._target)

    def join(self) -> None:
        wait(lambda: self._thread not in self._thread.process.threads)


class _Condition:
    def __init__(self) -> None:
        self._holder, self._depth, self._notices = None, 0, 0

    def acquire(self, depth: int = 1) -> None:
        stumble()
        thread = kernel.world.current
        if self._holder not in (None, thread):
            wait(lambda: self._holder is None)
        self._holder, self._depth = thread, self._depth + depth

    def release(self, depth: int = 1) -> None:
        process = me()
        assert self._holder is kernel.world.current
        self._depth -= depth
        if not self._depth:
            self._holder = None
            process.host.stir()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def notify_all(self) -> None:
        self._notices += 1

    def wait_for(self, predicate: Callable[[], object], timeout: float | None = None) -> None:
        deadline = None if timeout is None else kernel.world.now + timeout
        while not predicate() and (deadline is None or kernel.world.now < deadline):
            seen, depth = self._notices, self._depth
            self.release(depth)
            wait(lambda seen=seen: self._notices != seen, None if deadline is None else deadline - kernel.world.now)
            self.acquire(depth)


class _Pool:
    """Its work is done one piece after another."""

    map, __init__, __exit__ = staticmethod(lambda work, items: [work(item) for item in items]), _nothing, _nothing

    def __enter__(self) -> _Pool:
        return self


_PATH = Module(
    "os.path",
    **{name: getattr(posixpath, name) for name in ("join", "dirname", "basename")},
    exists=lambda path: path in me().host.paths,
    isdir=lambda path: isinstance(me().host.paths.get(path), set),
    getsize=lambda path: len(me().host.paths[path].data),
    realpath=_realpath,
)
_OS = Module(
    "os",
    os,
    **{
        name: getattr(os, name)
        for name in ("sep", "devnull", "fsencode", "fsdecode", "strerror", "waitstatus_to_exitcode")
    },
    **dict.fromkeys(("chdir", "fchdir", "chmod", "fchmod", "setsid", "set_inheritable", "waitid"), _nothing),
    path=_PATH,
    environ=_Environ(),
    open=_open,
    close=_close,
    read=lambda fd, most: opened(fd).read(most),
    write=lambda fd, data: stumble() and opened(fd).write(data),
    pwrite=_pwrite,
    ftruncate=lambda fd, size: setattr(opened(fd).node, "data", opened(fd).node.data[:size]),
    dup2=lambda fd, other: keep(me(), opened(fd), other),
    pipe=_pipe,
    set_blocking=lambda fd, blocks: setattr(opened(fd), "blocks", blocks),
    mkfifo=lambda path, mode: things.add(me().host, path, Pipe()),
    makedirs=_makedirs,
    listdir=_listdir,
    lstat=lambda path: SimpleNamespace(st_mode=0),
    stat=lambda path: SimpleNamespace(st_uid=0),
    geteuid=lambda: 0,
    getuid=lambda: 0,
    fstat=lambda fd: SimpleNamespace(st_nlink=1),
    readlink=_realpath,
    rmdir=_rmdir,
    replace=_replace,
    unlink=lambda path: things.remove(stumble().host, path),
    getpid=lambda: me().pid,
    urandom=lambda count: kernel.world.dice.randbytes(count),
    waitpid=_waitpid,
    kill=_kill,
    pidfd_open=_unsupported,
    _exit=_exit,
)
MODULES = {
    "os": _OS,
    "fcntl": Module("fcntl", fcntl, flock=_flock),
    "time": Module(
        "time", time=lambda: EPOCH + kernel.world.now, monotonic=lambda: kernel.world.now, sleep=kernel.sleep
    ),
    "signal": Module(
        "signal",
        signal,
        Signals=signal.Signals,
        signal=lambda number, handler: me().handlers.update({number: handler}),
        set_wakeup_fd=lambda fd, **_: setattr(me(), "wakeup", fd),
        setitimer=_setitimer,
    ),
    "socket": Module(
        "socket",
        socket,
        socket=Socket,
        create_connection=_connect,
        socketpair=_socketpair,
        send_fds=_send_fds,
        recv_fds=_recv_fds,
    ),
    "selectors": Module("selectors", selectors, DefaultSelector=Selector, PollSelector=Selector),
    "threading": Module("threading", Thread=_Thread, Condition=_Condition),
    "concurrent.futures": SimpleNamespace(ThreadPoolExecutor=_Pool),
    "resource": Module("resource", getrlimit=_unsupported, RLIMIT_NOFILE=0),
}
BUILTINS = {**vars(builtins), "open": Buffered, "print": _nothing}
