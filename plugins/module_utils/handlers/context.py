"""What the calls of one connection share, and its greeting."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ..system import procs
from ..system.files import WorkerError

if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Iterable
    from typing import IO, TypeVar

    from ..protocol import requests
    from ..protocol.job import Code
    from ..protocol.requests import AgentConfig
    from ..system.claims import Claim, QueueEntries
    from ..system.link import Link
    from ..workspace.checkout import Slot

    Part = TypeVar("Part")
    Emit = Callable[[Part, bytes], None]  # sends a part before the answer


class Context:
    def __init__(
        self, config: AgentConfig, upload: Callable[[], Iterable[bytes]], interrupted: Callable[[float], bool]
    ) -> None:
        self.config = config
        self.root = config["root"]
        self.upload = upload  # the bytes that the controller sends after the request
        self.interrupted = interrupted  # waits so long for the controller to speak or leave
        self.spare: Claim | None = None  # on a spare slot
        self.claim: Claim | None = None  # a launch passes it to the daemon
        self.borrowed_slot: int | None = None  # of a live session, for %sync
        self.listener: socket.socket | None = None  # of `doctor`
        self.queue_entries: QueueEntries | None = None  # at the head, while a replaced run is leaving
        self.daemon: Link | None = None
        self.pack: IO[bytes] | None = None  # for the next checkout
        self.tied: set[str] = set()  # the attempts that are cancelled if this connection ends

    @property
    def claim_folder(self) -> str:
        return self.config["claim_dir"] or self.path("claims")

    def path(self, *names: str) -> str:
        return os.path.join(self.root, *names)

    def at_home(self, path: str = "") -> str:
        """Resolves a path as a login would. On the practice pod each worker's folder is its home."""
        home = os.path.expanduser(self.config["home"])
        return os.path.join(home, path[2:] if path == "~" or path.startswith("~/") else path)

    def held_claim(self) -> Claim:
        if self.claim is None:
            raise WorkerError("The claim on this worker lapsed, because the connection to it dropped. Run again.")
        return self.claim

    def let_go(self) -> None:
        """Closes this process's claims. A claim goes on in any process that it has been passed to."""
        for claim in filter(None, [self.claim, self.spare]):
            os.close(claim.fd)
        self.claim = self.spare = None

    def slot(self, code: Code) -> Slot:
        """Returns the slot for this launch's code and packages."""
        from ..workspace.checkout import Slot

        if self.borrowed_slot is not None:
            return Slot(self.root, code, self.borrowed_slot)
        return Slot(self.root, code, (self.spare or self.held_claim()).slot, spare=bool(self.spare))

    def engine(self) -> list[str]:
        """Returns the command of the container engine, which is looked for once."""
        from ..system import containers

        engine = self.config["engine"] = self.config["engine"] or containers.find_engine()
        return engine


def user() -> str:
    return procs.user_name(os.getuid())


def greet(context: Context, request: requests.Nothing) -> str:
    return user()
