"""What the controller sends with each call."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from typing import NotRequired

    from .answers import Holder
    from .job import Code, Packages, Resolution, UvTool
    from .policy import Policy
    from .record import Stop


class AgentConfig(TypedDict):
    """One worker's own settings, sent once for each connection."""

    root: str
    home: str
    address: str | None
    claim_dir: str | None
    engine: list[str] | None
    devices: list[str]
    lock_file: str | None
    driver_logs: str | None
    environment: dict[str, str]  # Ansible's keyword


class Nothing(TypedDict):
    pass


class Claim(TypedDict):
    run: str
    owner: str
    chips: list[int] | None  # None: the whole host


class Reserve(TypedDict):
    claim: Claim
    timeout: float


class ClaimAndInspect(TypedDict):
    claim: Claim | None  # None: only look
    timeout: float
    first: bool  # this worker decides between two launches
    mark: NotRequired[tuple[str, int]]  # a name for this launch, and the worker's number
    replacing: bool  # keep the place of the runs in the way
    spare: bool  # take a spare slot in place of the chips, and use it until the next such call
    leaves_claim: NotRequired[bool]  # the run will queue, so it gives up the chips if it has got them
    uv: UvTool
    code: Code | None
    packages: Packages | None


class Hardware(TypedDict):
    platform: str


class InstallUv(TypedDict):
    version: str
    sha256: str
    url: str | None  # None: the wheel is uploaded


class Fetch(TypedDict):
    code: Code
    url: str
    commit: str


class CheckOut(TypedDict):
    code: Code
    afresh: bool
    received: bool  # the pack has come before, and is not uploaded


class Resolve(TypedDict):
    code: Code
    packages: Packages
    uv: UvTool
    uv_env: dict[str, str]


class Install(Resolve):
    resolution: Resolution


class Recall(TypedDict):
    resolution: str


class Pull(TypedDict):
    ref: str
    wanted: str | None


class Preflight(TypedDict):
    code: Code
    packages: Packages | None  # None in a container
    chips: list[int] | None
    ports: list[int]
    min_disk: int
    coordinator: int | None


class Join(TypedDict):
    """Where JAX's coordinator is."""

    address: str | None
    bind: str | None
    count: int
    id: int
    host: str
    implicit: bool  # also if the script does not ask


class Boot(TypedDict):
    needs_chips: bool
    profile: bool
    compile_cache: int  # megabytes
    join: NotRequired[Join]
    torch: NotRequired[str]  # for plain PyTorch: whether the task is a "rank", or a "launcher" of ranks


class Task(TypedDict):
    worker: int
    task: int
    env: dict[str, str]
    unset: list[str]
    ports: list[int]
    peers: str
    log: str
    boot: Boot


class OfRun(TypedDict):
    run: str


class OfAttempt(OfRun):
    attempt: int


class FindRuns(TypedDict):
    run: str | None
    owner: str
    history: bool


class StopRun(OfRun):
    reason: Stop
    wait: bool


class Tail(OfAttempt):
    offsets: dict[str, int]
    last: int | None
    follow: bool
    only: list[str] | None
    files: dict[str, list[int]] | None  # as `known` of Collect, to have small files of the output sent as they grow
    on_disconnect: Stop | None  # why the run is to stop if this controller goes away


class Collect(OfAttempt):
    known: dict[str, list[int]]  # name -> size and modification time of the controller's copy
    only: NotRequired[str]  # a regular expression that the names have to match


class Profile(OfAttempt):
    name: str
    seconds: float


class InProject(TypedDict):
    """Which checkout, folder and environment are meant."""

    project: str
    folder: str
    environment: str


class Download(TypedDict):
    project: NotRequired[InProject]
    paths: list[str]


class Upload(TypedDict):
    project: NotRequired[InProject]
    destination: str
    names: list[str]


class Written(TypedDict):
    discard: list[str]
    save: bool  # add the files to their runs, so that a collection takes them along


class Execute(TypedDict):
    project: NotRequired[InProject]
    argv: list[str]
    env: dict[str, str]
    two_streams: bool  # which costs the exact order between them


class LookAtChips(TypedDict):
    chips: list[int] | None


class FreeChips(LookAtChips):
    targets: list[Holder]
    owner: str | None


class Examine(TypedDict):
    port: int


class Reach(TypedDict):
    endpoints: dict[str, tuple[str, int]]  # by the worker's number


class Mount(TypedDict):
    kind: str
    source: str
    path: str
    options: str
    format: bool


class PrepareHost(TypedDict):
    user: str
    huge_pages: bool
    open_files: int
    driver_logs: str
    packages: list[str]
    mounts: list[Mount]
    policy: Policy | None  # None leaves it as it is
    notify: NotRequired[str | None]  # the policy's URL, which is a secret. Without the key it stays as it is
    check_mode: bool


class ListOld(TypedDict):
    age: float
    owner: str
    force: bool  # other people's runs too


class Prune(ListOld):
    paths: list[str]  # those that the user was shown


class CheckStore(TypedDict):
    store: str
    mark: str  # an object that the controller has just written


class FinishSending(TypedDict):
    limit: float


class Unsent(TypedDict):
    runs: list[str]
    problem: str | None  # None: it is still at work
