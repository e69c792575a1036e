"""Shows and deletes old runs and environments."""

from __future__ import annotations

from ...module_utils.wire import Json
from .. import home, report, text
from ..context import Context
from ..errors import Exit


def prune(context: Context) -> Json:
    settings = context.settings
    workers = context.pod.select(settings.worker)
    found = context.fleet.call("prune.old", {"age": settings.older_than}, workers).all(Exit.FAILED)
    merged: dict[str, Json] = {}
    for number, items in sorted(found.items()):
        for item in items:
            entry = merged.setdefault(item["path"], {**item, "bytes": 0, "workers": []})
            entry.update(bytes=entry["bytes"] + item["bytes"], workers=[*entry["workers"], number])
    old = sorted(merged.values(), key=lambda entry: -entry["bytes"])
    if settings.json:
        report.result(old)
    elif old:
        rows = [
            (entry["kind"], entry["path"], text.size(entry["bytes"]), text.ranges(entry["workers"])) for entry in old
        ]
        report.output(text.table(("KIND", "PATH", "SIZE", "WORKERS"), rows))
    total = text.size(sum(entry["bytes"] for entry in old))
    context.changed = bool(old)
    if not old:
        report.say(f"Nothing is older than {text.age(settings.older_than)}. --older-than sets the age.")
    elif not context.pretend:
        if not settings.yes:
            report.confirm(
                f"Delete these {total}? Logs and output that `podplay collect` has not fetched are then lost.",
                "add --yes, or -e podplay_yes=true",
            )
        args = {"age": settings.older_than, "owner": home.owner()}
        replies = context.fleet.call(
            "prune.prune", lambda w: {**args, "paths": [each["path"] for each in found[w.number]]}, workers
        )
        replies.all(Exit.FAILED)
        report.say(
            f"Deleted {total}. This controller's own copies and records stay, and so does uv's cache on the workers."
        )
    return {"old": old}
