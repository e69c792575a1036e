"""Binds each call to the function that answers it. mypy checks the pair; the lambda puts off the function's import."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import daemon, handlers
from ..protocol import calls as asked

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..handlers.context import Context, Emit
    from ..protocol.calls import Answer, Call, Part, Request

    Handler = Callable[[Context, Any, Emit[Any]], object]


def _plain(
    call: Call[Request, Answer, None], find: Callable[[], Callable[[Context, Request], Answer]]
) -> tuple[str, Handler]:
    return call.name, lambda context, request, emit: find()(context, request)


def _with_parts(
    call: Call[Request, Answer, Part], find: Callable[[], Callable[[Context, Request, Emit[Part]], Answer]]
) -> tuple[str, Handler]:
    return call.name, lambda context, request, emit: find()(context, request, emit)


_BOUND = (
    _plain(asked.HELLO, lambda: handlers.context.greet),
    _plain(asked.CLAIM_AND_INSPECT, lambda: handlers.claim_and_inspect.ask),
    _plain(asked.LET_GO, lambda: handlers.claim_and_inspect.let_go),
    _plain(asked.HARDWARE, lambda: handlers.host.hardware),
    _plain(asked.INSTALL_UV, lambda: handlers.install.install_uv),
    _plain(asked.FETCH, lambda: handlers.install.fetch),
    _plain(asked.RECEIVE_PACK, lambda: daemon.client.receive_pack),
    _plain(asked.CHECK_OUT, lambda: handlers.install.check_out),
    _plain(asked.RESOLVE, lambda: handlers.install.resolve),
    _plain(asked.RECALL, lambda: handlers.install.recall),
    _plain(asked.INSTALL, lambda: handlers.install.install_packages),
    _plain(asked.PULL, lambda: handlers.install.pull_image),
    _plain(asked.CHECK_STORE, lambda: handlers.access.check_store),
    _plain(asked.CHECK_IAM, lambda: handlers.access.check_iam),
    _plain(asked.OPEN_DAEMON, lambda: daemon.client.open_daemon),
    _plain(asked.SUBMIT, lambda: daemon.client.submit),
    _plain(asked.WITHDRAW, lambda: daemon.client.withdraw),
    _plain(asked.CONFIRM, lambda: daemon.client.confirm),
    _plain(asked.FIND_RUNS, lambda: handlers.find_runs.find),
    _plain(asked.STOP, lambda: handlers.stop_run.stop),
    _plain(asked.WAKE, lambda: handlers.stop_run.wake),
    _with_parts(asked.SAMPLE, lambda: handlers.inspection.samples),
    _with_parts(asked.TAIL, lambda: handlers.tail.stream),
    _plain(asked.READ_DAEMON_LOG, lambda: handlers.host.read_daemon_log),
    _plain(asked.UNTIE, lambda: handlers.stop_run.untie),
    _with_parts(asked.COLLECT, lambda: handlers.collect.send),
    _plain(asked.PROFILE, lambda: handlers.inspection.profile),
    _plain(asked.STACKS, lambda: handlers.inspection.stacks),
    _plain(asked.PAUSED, lambda: handlers.inspection.paused),
    _with_parts(asked.DEBUG, lambda: handlers.inspection.converse),
    _plain(asked.RELEASE, lambda: handlers.inspection.release),
    _plain(asked.EVALUATE, lambda: handlers.inspection.evaluate),
    _with_parts(asked.SESSION, lambda: handlers.session.ask),
    _plain(asked.BORROW_SLOT, lambda: handlers.session.borrow_slot),
    _with_parts(asked.DOWNLOAD, lambda: handlers.cp.download),
    _plain(asked.UPLOAD, lambda: handlers.cp.upload),
    _plain(asked.WRITTEN, lambda: handlers.collect.unsaved),
    _with_parts(asked.EXECUTE, lambda: handlers.execute.run),
    _plain(asked.FINISH_SENDING, lambda: handlers.access.finish_uploads),
    _plain(asked.RESERVE, lambda: handlers.claim_and_inspect.reserve),
    _plain(asked.CLAIMS, lambda: handlers.claim_and_inspect.list_claims),
    _plain(asked.OTHER_USERS, lambda: handlers.operate.other_users),
    _plain(asked.READ_DRAIN, lambda: handlers.operate.read_drain),
    _plain(asked.SET_DRAIN, lambda: handlers.operate.set_drain),
    _plain(asked.LOOK_AT_USE, lambda: handlers.check_idle.look),
    _plain(asked.SAVE_OTHERS, lambda: handlers.check_idle.save_others),
    _plain(asked.CHECK_DOWN_AFTER, lambda: handlers.check_idle.check_down_after),
    _plain(asked.KEEP_URL, lambda: handlers.check_idle.keep_url),
    _plain(asked.LOOK_AT_CHIPS, lambda: handlers.host.look_at_chips),
    _plain(asked.FREE_CHIPS, lambda: handlers.host.free_chips),
    _plain(asked.EXAMINE, lambda: handlers.host.examine),
    _plain(asked.REACH, lambda: handlers.host.reach),
    _with_parts(asked.CLOCK, lambda: handlers.host.clock),
    _plain(asked.PREPARE_HOST, lambda: handlers.host.prepare_host),
    _plain(asked.LIST_OLD, lambda: handlers.prune.list_old),
    _plain(asked.PRUNE, lambda: handlers.prune.delete),
)
HANDLERS = dict(_BOUND)
