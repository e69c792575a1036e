"""The flight recorder: notes each program that JAX dispatches, and when it compiles.

A program's first call, and every call of one with effects, goes through Python, and is noted before it is dispatched.
Any other goes through C++, which tells us only afterwards. That would be too late for a small shared program on the
CPU, which runs, and may abort, inside its dispatch: those are kept to the first way.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
import time
import weakref
from _thread import get_ident
from collections.abc import Iterator
from typing import Any

LOSS = "Hangs go unnoticed and steps are not counted"
_MOST = 4096  # names, places or signatures, for a script that makes up new ones for ever


class Program:
    """All that go by one name, such as a function compiled for two shapes."""

    def __init__(self, name: str, own: bool, compiled_before: float) -> None:
        self.name, self.label = name, name.encode(errors="replace")
        self.own = own  # the script's, and not an operation of JAX's
        self.compiled_before = compiled_before
        self.first = self.last = time.time()
        self.count = 0
        self.shared = self.local = False  # what it has been
        self.shared_signatures: set[object] = set()


class _Kind:
    """Of one compiled program."""

    def __init__(self, shared: bool, slow: bool) -> None:
        self.shared, self.slow, self.called = shared, slow, False


class Recorder:
    def __init__(self, boot: Any, jax: Any, processes: int) -> None:
        self._boot, self._jax = boot, jax
        self._private, self._flight = boot.load("jax_private"), boot.load("flight")
        self.processes = processes
        self.mapped = self._flight.create(boot.config["flight"])
        self._head = memoryview(self.mapped)[: self._flight.HEAD.size].cast("d")
        self._rings = [(self._flight.LOCAL, itertools.count(1)), (self._flight.SHARED, itertools.count(1))]
        self.counts = [0, 0]  # local, and shared
        self.programs: dict[str, Program] = {}
        # The instructions that dispatch, each with its shared program if that is always the same.
        self.places: dict[tuple[int, int], str | None] = {}
        self._executables: weakref.WeakKeyDictionary[Any, _Kind] = weakref.WeakKeyDictionary()
        self.main_thread = sys.modules["threading"].main_thread().ident
        self.thread: int | None = None  # that dispatches the shared programs
        self.last_shared = 0.0
        self.first: float | None = None
        self._compiled = 0.0
        self._compiles: set[object] = set()
        self.blind = False

    def install(self) -> None:
        private = self._private
        execute, timed = private.get("execute"), private.get("timed_compile")
        self._hook = private.PostHook(self._after_dispatch)

        @functools.wraps(execute)
        def noted(executable: Any, *args: Any, **kwargs: Any) -> Any:
            self._before_dispatch(executable, args)
            return execute(executable, *args, **kwargs)

        @contextlib.contextmanager
        def timed_too(*args: Any, **kwargs: Any) -> Iterator[Any]:
            with self._compiling(), timed(*args, **kwargs) as given:
                yield given

        for name in ("fast_jit", "fast_compiled", *filter(private.has, ["fast_pmap"])):
            private.replace(name, self._unless_too_late(private.get(name)))
        private.replace("execute", noted)
        private.replace("timed_compile", timed_too)
        private.get("hide_frames")(__file__)
        os.register_at_fork(after_in_child=self._leave_to_parent)

    def _unless_too_late(self, go_fast: Any) -> Any:
        @functools.wraps(go_fast, updated=())
        def decide(*args: Any, **kwargs: Any) -> Any:
            try:
                executable = None if self.blind else self._private.dispatcher(args, sys._getframe(1))
                if executable and self._kind(executable).slow:
                    return None
            except Exception as error:
                self._failed(error)
            return go_fast(*args, **kwargs)

        return decide

    def _kind(self, executable: Any) -> _Kind:
        kind = self._executables.get(executable)
        if kind is None:
            with self._compiling():
                shared = self._private.is_shared(executable, self.processes)
                kind = _Kind(shared, slow=shared and self._private.runs_inside_dispatch(executable))
            self._executables[executable] = kind
        return kind

    def _leave_to_parent(self) -> None:
        self.blind = True
        self._head.release()
        self._head = memoryview(bytearray(self._flight.HEAD.size)).cast("d")
        with contextlib.suppress(BufferError):
            self.mapped.close()  # and with it the lock, by which the supervisor knows that the parent lives

    def give_up(self, why: object) -> None:
        if not self.blind:
            self.blind = True
            self._boot.say(f"{LOSS}, as a hook does not fit ({why}). The job goes on.")

    def check(self) -> None:
        if not self._hook.is_in_place():
            self.give_up("something has replaced it")

    def _failed(self, error: Exception) -> None:
        """A signal's handler may run inside a hook, and what it raises is the script's."""
        traceback = error.__traceback__
        while traceback:
            if not self._boot.load("whereabouts").is_plumbing(traceback.tb_frame.f_code.co_filename):
                raise error
            traceback = traceback.tb_next
        self.give_up(error)

    def compiling(self, now: float) -> float:
        """Seconds so far."""
        since = self._head[1]
        return self._compiled + (now - since if since else 0.0)

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        """Compiles nest, and may overlap."""
        token = object()
        try:
            if not self._compiles:
                self._head[1] = time.time()
                self.first = self.first or self._head[1]
            self._compiles.add(token)
            yield
        finally:
            self._compiles.discard(token)
            if not self._compiles:
                now = self._head[0] = time.time()
                self._compiled, self._head[1] = self.compiling(now), 0.0

    def _before_dispatch(self, executable: Any, args: tuple[Any, ...]) -> None:
        if self.blind:
            return
        try:
            self._hook.keep_in_this_thread()
            function, caller = self._private.call_of(sys._getframe(2))
            program = self._program(*self._private.identify(function, caller, executable))
            kind = self._kind(executable)
            shared = kind.shared
            if not kind.called and shared and len(program.shared_signatures) < _MOST:
                program.shared_signatures.add(self._signature(args))
            kind.called, program.shared, program.local = True, program.shared or shared, program.local or not shared
            self._note(program, shared, caller)
        except Exception as error:
            self._failed(error)

    def _after_dispatch(self, function: Any, args: Any, kwargs: Any, caller: Any) -> None:
        if self.blind:
            return
        try:
            program = self._program(*self._private.identify(function, caller))
            shared = program.shared
            if shared and program.local:
                shared = self._signature((args, kwargs)) in program.shared_signatures
            self._note(program, shared, caller)
        except Exception as error:
            self._failed(error)

    def _program(self, name: str, function: Any) -> Program:
        program = self.programs.get(name)
        if program is None:
            if len(self.programs) >= _MOST:
                self.programs = {key: each for key, each in self.programs.items() if each.shared}
            own = not str(getattr(function, "__module__", "")).startswith("jax.")
            program = self.programs[name] = Program(name, own, self.compiling(time.time()))
        return program

    def _signature(self, args: Any) -> object:
        """Enough to tell the sum of an array that is spread over the pod from that of any other."""
        arrays = [leaf for leaf in self._jax.tree_util.tree_leaves(args) if isinstance(leaf, self._jax.Array)]
        return frozenset((each.shape, each.sharding) for each in arrays if not each.is_fully_addressable)

    def _note(self, program: Program, shared: bool, caller: Any) -> None:
        now = program.last = time.time()
        program.count += 1
        start, numbers = self._rings[shared]
        number = self.counts[shared] = next(numbers)
        entry = self._flight.ENTRY
        entry.pack_into(self.mapped, start + number % self._flight.SLOTS * entry.size, number, now, program.label)
        thread = get_ident()
        if shared:
            self.thread, self.last_shared = thread, now
        if self.thread in (thread, None) or thread == self.main_thread:  # a thread that logs is no sign of progress
            self._head[0] = now
        if caller is not None:
            if len(self.places) >= _MOST:
                self.places = {}
            spot, name = (id(caller.f_code), caller.f_lasti), program.name if shared else None
            if self.places.setdefault(spot, name) != name:
                self.places[spot] = None


def start(boot: Any, jax: Any, client: Any) -> None:
    """Once the backend is open."""
    processes = len({device.process_index for device in client.devices()})
    if processes == 1 and boot.load("flight").is_in_use(boot.config["flight"]):
        return  # by another Python of the same shell line
    recorder = Recorder(boot, jax, processes)
    try:
        recorder.install()
    except Exception as error:
        recorder.give_up(error)
    boot.load("watch").Watch(boot, recorder, client.local_devices()).start()
