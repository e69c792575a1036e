"""Tells the supervisor of a failure at once. Left alone, a failed JAX process waits 300 s for its peers."""

from __future__ import annotations

import atexit
import contextlib
import faulthandler
import functools
import importlib
import io
import os
import signal
import sys
import time
from json import dumps, loads

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any, NoReturn

config: dict[str, Any] = {}
_pid, _parent = os.getpid(), os.getppid()
_speaks_for_task = True  # a child does so only once it has the task's place among JAX's peers
_exit_code = 0
_exit_is_known = False  # the interpreter has taken its exit code from a SystemExit
_output = 0  # the inode that standard output began as


def is_fork() -> bool:
    return os.getpid() != _pid


def in_main_process() -> bool:
    return _speaks_for_task and not is_fork()


def report(**message: object) -> None:
    if in_main_process():
        tell(**message)


def tell(**message: object) -> None:
    """Writes to the supervisor, from any process."""
    with contextlib.suppress(OSError):
        fd = os.open(config["control"], os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(fd, dumps({"task": config["task"], **message}).encode() + b"\n")
            if "error" in message:  # or the supervisor might see the exit first, and close the record
                load("error").wait_until_read(fd, limit=5.0)
        finally:
            os.close(fd)


def hand_to_owner(path: str) -> None:
    """Gives a file to the run's user, as in a container we may be root."""
    if (owner := os.stat(config["control"]).st_uid) != os.geteuid():
        os.chown(path, owner, -1)


def frames() -> dict[int, Any]:
    """Returns the other threads' frames. Before 3.11.9, a GC inside sys._current_frames() can deadlock."""
    import _thread
    import gc

    guarded = (3, 11) <= sys.version_info < (3, 11, 9) and gc.isenabled()
    if guarded:
        gc.disable()
    try:
        found = sys._current_frames()
    finally:
        if guarded:
            gc.enable()
    del found[_thread.get_ident()]  # our own would make a cycle, which keeps the script's arrays alive
    return found


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def say(text: str) -> None:
    with contextlib.suppress(Exception):
        print(f"podplay: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def optional(loss: str) -> Iterator[None]:
    """Lets the job go on if a hook fails."""
    try:
        yield
    except Exception as error:
        if _speaks_for_task:  # any other child may be a Python that is not the job's, and loses nothing
            say(f"{loss}, as one of podplay's hooks does not work here ({error}). The job goes on.")


def refuse(text: str, how: str = "exception") -> NoReturn:
    """Ends a run whose result would be wrong, even if the script or its shell line would carry on."""
    error = RuntimeError(f"podplay: {text}")
    say(text)
    flush()
    report(failure=how, error=load("error").describe(1, error, None))
    raise error


def _is_below_torchrun() -> bool:
    return "torchrun" in config and config["torchrun"]["pid"] == _parent


def failing(
    how: str,
    code: int,
    error: BaseException | None = None,
    message: str | None = None,
    described: dict[str, Any] | None = None,
) -> None:
    """Reports this process's failure. `described` stands in for an error that another process had."""
    global _exit_code
    if not in_main_process():
        return
    _exit_code = code
    flush()
    with optional("This failure is known only once the process has ended"):
        described = described or load("error").describe(code, error, message)
        line = config.get("line")
        if ("torch" in config or "torchrun" in config) and not _is_below_torchrun():
            load("torch").yield_to_the_cause(described)
        if _is_below_torchrun():
            load("torch").tell_torchrun(sys.modules[__name__], how, described)
        elif "child" in config:  # its parent decides what follows
            report(how=how, error=described)
        elif line and _lost_reader(how, error):
            pass  # as with `| head`
        elif not line or load("shell").fails_with_me(line["plain"]):
            report(failure=how, error=described)
        else:
            report(how=how, error=described)
            _leave_within(line["failure_grace"], line["grace"])
    if "jax" in sys.modules:
        # JAX's exit hook is a barrier, which would hold up the script's own hooks.
        with optional("This process may wait for its peers as it ends"):
            atexit.unregister(load("jax_private").get("exit_barrier"))


def _lost_reader(how: str, error: BaseException | None) -> bool:
    import select

    if how == "exception" and not isinstance(error, BrokenPipeError):
        return False
    output = select.poll()
    output.register(1, select.POLLERR)
    # Python's manual has a script answer a broken pipe by pointing its output at /dev/null.
    return bool(output.poll(0)) or os.fstat(1).st_ino != _output


def _leave_within(seconds: float, grace: float) -> None:
    """Ends this failed process soon, or within the grace if it is saving, so that its shell can decide what follows."""
    deadline = time.monotonic() + grace

    def leave_unless_saving(_: int, frame: Any) -> None:
        place = load("stack_location").pending_save({**frames(), sys.modules["threading"].get_ident(): frame})
        if place and time.monotonic() < deadline:
            signal.setitimer(signal.ITIMER_REAL, 0.25)
            return
        if place:
            report(killed_at_work=place)
        _leave_now()

    with contextlib.suppress(ValueError):  # off the main thread, the alarm itself ends the process
        signal.signal(signal.SIGALRM, leave_unless_saving)
    signal.setitimer(signal.ITIMER_REAL, max(seconds, 1))


def _leave() -> None:
    """Exits a failed process, as the last exit hook. Tearing down JAX's client would wait for the peers."""
    if _exit_code and in_main_process() and "jax" in sys.modules and load("jax_private").joined():
        _leave_now()


def _leave_now() -> None:
    import gc

    for thing in gc.get_objects():  # what Python's own exit would have flushed
        if type(thing) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with contextlib.suppress(Exception):
                thing.flush()
    os._exit(_exit_code)


class _Builtin:
    """Stands in for a built-in function. Like the real one it is no method in a class, and has no frame in a traceback."""

    __name__: str

    def __init__(self, real: Callable[..., Any], call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, real)
        self._real, self._call = real, call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._call(*args, **kwargs)
        except BaseException as error:
            while error.__traceback__ and "/_podplay_" in error.__traceback__.tb_frame.f_code.co_filename:
                error.__traceback__ = error.__traceback__.tb_next
            raise

    def __repr__(self) -> str:
        return repr(self._real)

    def __reduce__(self) -> str:
        return self.__name__


def _uncaught() -> BaseException | None:
    """Returns the exception that has ended the script, if one has."""
    # pytest and debuggers set last_value too, but not with a traceback that reaches the outermost frame.
    traceback: Any = getattr(sys, "last_traceback", None)
    error: BaseException | None = getattr(sys, "last_value", None)
    if traceback:
        frame = traceback.tb_frame
        return error if frame.f_code.co_name in ("<module>", "_run_module_as_main") and frame.f_back is None else None
    does_not_compile = isinstance(error, SyntaxError) and error.filename == os.path.abspath(sys.argv[0])
    return error if does_not_compile else None


def _watch_exit() -> None:
    """Learns of an uncaught SystemExit, for which Python has no hook.

    The interpreter reads the exception's `code` as it exits, with no Python frame below. Nothing else does.
    """
    import ctypes
    import gc

    members = gc.get_referents(SystemExit.__dict__)[0]
    slot = members["code"]

    def code(error: SystemExit) -> object:
        global _exit_is_known
        value = slot.__get__(error)
        if sys._getframe().f_back is None:
            _exit_is_known, message = True, None
            if value is not None and not isinstance(value, int):
                message, value = str(value), 1
                print(message, file=sys.stderr)  # as Python would next, but in time for the report
            if value and value % 256:
                # Hydra and others catch an exception, print it and exit. So may an excepthook.
                failing("exit", value % 256, error.__context__ or _uncaught(), message)
        return value

    members["code"] = property(code, slot.__set__, slot.__delete__)
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(SystemExit))
    if sys.version_info < (3, 12):  # where sys.exit makes an exception object only if something catches it
        sys.exit = _Builtin(sys.exit, sys.exit)


def _watch_exceptions(hears_exits: bool) -> None:
    """Checks for an uncaught exception before threads are joined at exit. absl and rich replace sys.excepthook."""
    import threading

    def check() -> None:
        # An excepthook may have exited with a code of its own, even 0.
        may_have_exited = _exit_is_known if hears_exits else sys.excepthook is not sys.__excepthook__
        if not (_exit_code or may_have_exited) and (error := _uncaught()):
            is_interrupt = type(error) is KeyboardInterrupt
            failing("exception", 128 + signal.SIGINT if is_interrupt else 1, error)
            if is_interrupt:
                # Python notes whether the last source that it ran ended so, and then exits by SIGINT. Our imports ran more.
                with contextlib.suppress(KeyboardInterrupt):
                    exec("raise KeyboardInterrupt")

    threading._register_atexit(check)  # type: ignore[attr-defined]


def _watch_exec() -> None:
    """Passes the bootstrap on to a program that replaces this one, and to children if they may need JAX's peers."""
    import _posixsubprocess
    import posix

    def with_hooks(real: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return load("exec").STARTERS[real.__name__](sys.modules[__name__], real, *args, **kwargs)

    reals: list[Any] = [os.execv, os.execve]  # all of os.exec* end in these two
    if "join" in config:
        reals += [os.system, os.posix_spawn, os.posix_spawnp, _posixsubprocess.fork_exec]
    for real in reals:
        stand_in = _Builtin(real, functools.partial(with_hooks, real))
        for module in (os, posix, _posixsubprocess, sys.modules.get("subprocess")):
            for name in (real.__name__, f"_{real.__name__}"):
                if getattr(module, name, None) is real:
                    setattr(module, name, stand_in)


def _adapt_pdb(pdb: Any) -> None:
    with optional("A breakpoint cannot pause this task"):
        load("pdb").adapt(sys.modules[__name__], pdb)


def _choose_interface(_: Any) -> None:
    with optional("Collectives over gloo may use an address that no peer can reach"):
        load("torch").choose_interface(config["join"]["host"])


def take_over() -> None:
    """Makes this the process whose failure and stacks are the task's."""
    global _speaks_for_task
    _speaks_for_task = True
    with optional("A stall will show no stack"):
        faulthandler.register(config["stack_signal"], all_threads=True)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [config["stack_signal"]])  # which is blocked across an exec
        report(interpreter=_pid)
    if "debug_timeout" in config:  # on Kubernetes nobody can ask
        with optional("`podplay stacks` will not show this task"):
            load("stacks").listen(sys.modules[__name__])


def _end_threads() -> None:
    if in_main_process():
        load("threads").end_all()
        load("stacks").remove(sys.modules[__name__])


def install(text: str) -> None:
    global _output, _speaks_for_task
    config.update(loads(text))
    boot = sys.modules[__name__]
    with contextlib.suppress(OSError):
        _output = os.fstat(1).st_ino
    atexit.register(_leave)
    atexit.register(_end_threads)
    if "child" in config and not _is_below_torchrun():
        _speaks_for_task = False
        load("place").mark_running(boot)
    else:
        take_over()
    hears_exits = False
    if os.environ.get("PODPLAY_EXIT_HOOK") != "0":
        with optional("sys.exit is known only once the process has ended"):
            _watch_exit()
            hears_exits = True
    with optional("An exception is known only once the process has ended"):
        _watch_exceptions(hears_exits)
    _watch_exec()
    after_import = importlib.import_module("_podplay_imports").AfterImport
    is_torch = "torch" in config or _is_below_torchrun()
    if not is_torch:  # in a PyTorch job JAX may compile kernels, but has no peers
        after_import("jax", lambda jax: load("jax").adapt(boot, jax))
    after_import("torch.distributed.launcher.api", lambda launcher: load("torch").adapt_launcher(boot, launcher))
    if is_torch and "join" in config:
        after_import("torch.distributed", _choose_interface)
    if "child" in config:
        return
    if config.get("torch") == "rank":
        report(process=config["join"]["id"])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # one write for each line: live, and whole among C++'s output
    os.environ.setdefault("PYTHONUNBUFFERED", "1")
    if config.get("line") and os.environ.get("JAX_PLATFORMS", "").startswith("cpu"):
        config["needs_chips"] = False  # a step of a shell line that is meant for the CPU
    after_import("pdb", _adapt_pdb)
    after_import("torch_xla", lambda package: load("torch_xla").check(boot, package))
    after_import("torch_xla._internal.pjrt", lambda pjrt: load("torch_xla").adapt(boot, pjrt))


@functools.lru_cache(maxsize=None)  # noqa: UP033 (an image may have Python 3.8)
def load(part: str) -> Any:
    """Imports a part on first use, by path, as this folder is then off sys.path."""
    from importlib.util import module_from_spec, spec_from_file_location

    spec: Any = spec_from_file_location(
        f"_podplay_{part}", os.path.join(os.path.dirname(__file__), f"_podplay_{part}.py")
    )
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
