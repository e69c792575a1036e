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
import zlib
from _thread import get_ident
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

LOSS = "Hangs go unnoticed and steps are not counted"
_MOST = 4096  # names, places or signatures, for a script that makes up new ones for ever
_SHAPES_ROOM = 120
_REAL_COMPILE = 0.05  # seconds. JAX also times looking into its caches


class _Shapes(NamedTuple):
    """The shapes of the arguments that span processes, on which all must agree."""

    digest: int  # 0 if they are unknown
    text: str


_UNKNOWN = _Shapes(0, "")


class Program:
    """The programs of one name, such as a function compiled for two shapes."""

    def __init__(self, name: str, role: str, compiled_before: float) -> None:
        self.name, self.role, self.own = name, role, role == "own"
        self.compiled_before = compiled_before
        self.first = time.time()
        self.latest = deque([self.first], maxlen=3)  # the dates of its last dispatches
        self.count = 0
        self.shared = self.local = False  # what it has been
        self.shapes: set[_Shapes] = set()  # that it has had as a shared program
        self.by_signature: dict[frozenset[object], _Shapes] = {}


class _Kind:
    """Facts on one executable."""

    def __init__(self, shared: bool, slow: bool) -> None:
        self.shared, self.slow = shared, slow
        self.shapes: _Shapes | None = None  # once it has been called as a shared program


class Recorder:
    def __init__(self, boot: Any, jax: Any, processes: int) -> None:
        self._boot, self._jax = boot, jax
        self._private, self._flight = boot.load("jax_private"), boot.load("flight")
        self._stack_location = boot.load("stack_location")
        self.processes = processes
        self.mapped = self._flight.create(boot.config["flight"])
        self._head = memoryview(self.mapped)[: self._flight.HEAD.size].cast("d")
        self._rings = [(self._flight.LOCAL, itertools.count(1)), (self._flight.SHARED, itertools.count(1))]
        self._firsts = itertools.count()
        self.counts = [0, 0]  # local, and shared
        self.dispatched = 0  # by the threads whose work counts as the script's
        self.programs: dict[str, Program] = {}
        # The instructions that dispatch, each with its shared program if that is always the same.
        self.places: dict[tuple[int, int], str | None] = {}
        self._calls: dict[object, tuple[int, bytes]] = {}
        self._executables: weakref.WeakKeyDictionary[Any, _Kind] = weakref.WeakKeyDictionary()
        self.main_thread = sys.modules["threading"].main_thread().ident
        self.thread: int | None = None  # that dispatches the shared programs
        self.last_shared = 0.0
        self.first: float | None = None
        self.has_steps = False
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
            self._boot.say(f"{LOSS}, as one of podplay's hooks does not work here ({why}). The job goes on.")

    def check(self) -> None:
        if not self._hook.is_in_place():
            self.give_up("something has replaced it")

    def _failed(self, error: Exception) -> None:
        """Gives up, unless the error is the script's: its signal handler may run inside a hook."""
        traceback = error.__traceback__
        while traceback:
            if not self._stack_location.is_plumbing(traceback.tb_frame.f_code.co_filename):
                raise error
            traceback = traceback.tb_next
        self.give_up(error)

    def stir(self) -> None:
        """Notes a sign of work that is not progress in itself."""
        self._head[2] = time.time()

    def compiling(self, now: float) -> float:
        """Returns the seconds spent compiling."""
        since = self._head[1]
        return self._compiled + (now - since if since else 0.0)

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        """Times compiles, which nest and may overlap."""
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
                now = time.time()
                if now - self._head[1] > _REAL_COMPILE:
                    self.stir()
                self._compiled, self._head[1] = self.compiling(now), 0.0

    def _before_dispatch(self, executable: Any, args: tuple[Any, ...]) -> None:
        if self.blind:
            return
        try:
            self._hook.keep_in_this_thread()
            function, caller = self._private.call_of(sys._getframe(2))
            program = self._program(*self._private.identify(function, caller, executable))
            kind = self._kind(executable)
            program.shared, program.local = program.shared or kind.shared, program.local or not kind.shared
            is_new = False
            if kind.shared and not kind.shapes:
                kind.shapes = self._learn_shapes(program, executable, args)
                is_new = kind.shapes not in program.shapes and len(program.shapes) < _MOST
                if is_new:
                    program.shapes.add(kind.shapes)
            self._note(program, kind.shapes, caller or sys._getframe(), is_new)
        except Exception as error:
            self._failed(error)

    def _after_dispatch(self, function: Any, args: Any, kwargs: Any, caller: Any) -> None:
        if self.blind:
            return
        try:
            program = self._program(*self._private.identify(function, caller))
            shapes = self._recall_shapes(program, args, kwargs) if program.shared else None
            self._note(program, shapes, caller)
        except Exception as error:
            self._failed(error)

    def _program(self, name: str, function: Any) -> Program:
        program = self.programs.get(name)
        if program is None:
            if len(self.programs) >= _MOST:
                self.programs = {key: each for key, each in self.programs.items() if each.shared}
            role = self._private.role(name, function)
            program = self.programs[name] = Program(name, role, self.compiling(time.time()))
        return program

    def _global_arrays(self, args: Any) -> list[Any]:
        leaves = self._jax.tree_util.tree_leaves(args)
        return [leaf for leaf in leaves if isinstance(leaf, self._jax.Array) and not leaf.is_fully_addressable]

    def _signature(self, args: Any) -> frozenset[object]:
        """Returns a key that tells a function's executables apart, such as a sharded sum from any other."""
        return frozenset((each.shape, each.dtype, each.sharding) for each in self._global_arrays(args))

    def _learn_shapes(self, program: Program, executable: Any, args: Any) -> _Shapes:
        used = self._global_arrays(self._private.used_arguments(executable, args))
        texts = [f"{each.dtype}[{','.join(map(str, each.shape))}]" for each in used]
        # A batch usually comes after the weights, so the last shapes are kept.
        text = " ".join(reversed(dict.fromkeys(reversed(texts))))
        if len(text) > _SHAPES_ROOM:
            text = text[-_SHAPES_ROOM:].partition(" ")[2]
        shapes = _Shapes(zlib.crc32(" ".join(sorted(texts)).encode()), text)
        signature = self._signature(args)
        if len(program.by_signature) < _MOST and program.by_signature.setdefault(signature, shapes) != shapes:
            program.by_signature[signature] = _UNKNOWN
        return shapes

    def _recall_shapes(self, program: Program, args: Any, kwargs: Any) -> _Shapes | None:
        """Returns the shapes, or None for a local call. It reads few arguments, as a model has many."""
        if program.local:
            return program.by_signature.get(self._signature((args, kwargs)))
        if len(program.shapes) == 1:
            return next(iter(program.shapes))
        candidates = list(program.by_signature)
        for argument in (kwargs, *reversed(args)):
            signature = self._signature(argument)
            candidates = [each for each in candidates if signature <= each]
            if len(shapes := {program.by_signature[each] for each in candidates}) == 1:
                return shapes.pop()
        return _UNKNOWN

    def _call(self, program: Program, shapes: _Shapes | None, caller: Any, spot: object) -> tuple[int, bytes]:
        """Returns what a ring keeps of a dispatch. Only a shared program's has the user's line."""
        own = caller if shapes else None
        while own and not self._stack_location.is_own(own.f_code.co_filename):
            own = own.f_back
        key = program.name, shapes, spot, own and (id(own.f_code), own.f_lasti)
        if (call := self._calls.get(key)) is None:
            if len(self._calls) >= _MOST:
                self._calls = {}
            stack = self._stack_location.stack_of(caller) if shapes else []
            label = (not program.own and self._stack_location.jax_function(stack)) or program.name
            line = self._stack_location.line(stack)
            call = self._calls[key] = self._flight.encode(program.name, label, line, *(shapes or _UNKNOWN))
        return call

    def _note(self, program: Program, shapes: _Shapes | None, caller: Any, is_new: bool = False) -> None:
        """Records a dispatch, which is of a shared program if it has `shapes`."""
        now, shared = time.time(), shapes is not None
        program.count += 1
        program.latest.append(now)
        spot = caller and (id(caller.f_code), caller.f_lasti)
        call = self._call(program, shapes, caller, spot)
        start, numbers = self._rings[shared]
        number = self.counts[shared] = next(numbers)
        if is_new:  # first, so that whoever sees the program also sees that it was new
            self._flight.write(self.mapped, self._flight.FIRSTS, next(self._firsts), number, now, call)
        self._flight.write(self.mapped, start, number, number, now, call)
        thread = get_ident()
        if shared:
            self.thread, self.last_shared = thread, now
        if self.thread in (thread, None) or thread == self.main_thread:  # a thread that logs is no sign of progress
            self.dispatched += 1
            if shared or program.own:
                self._head[0] = now
            elif program.role == "arithmetic":  # which is all that a script without a compiled step does
                self._head[2 if self.has_steps else 0] = now
        if spot:
            if len(self.places) >= _MOST:
                self.places = {}
            name = program.name if shared else None
            if self.places.setdefault(spot, name) != name:
                self.places[spot] = None


def start(boot: Any, jax: Any, client: Any) -> None:
    """Starts once the backend is open."""
    flight, path = boot.load("flight"), boot.config["flight"]
    processes = len({device.process_index for device in client.devices()})
    if processes == 1 and flight.is_in_use(path):
        return  # by another Python of the same shell line
    earlier = flight.summary(flight.load(path) or bytes(flight.SIZE)) or {"round": 0}
    recorder = Recorder(boot, jax, processes)
    try:
        recorder.install()
    except Exception as error:
        recorder.give_up(error)
    boot.load("sampler").Sampler(boot, recorder, client, earlier["round"] + (1 if processes > 1 else 0)).start()
