"""Reads --metric and --grid. Pure."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

from ...module_utils.protocol.states import MOST_WAITING
from .errors import PodplayError

_MOST_METRICS = 20
_HIGHER_IS_BETTER = re.compile(r"(?<![a-z])(acc|accuracy|auc|f1|precision|recall|reward|bleu|mfu|score)(?![a-z])")
_IS_ERROR = re.compile(r"loss|err")
_VALUE = re.compile(
    r"""(?:\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|'[^']*'|"[^"]*"|[^,])++"""
)  # a comma in brackets parts nothing


def goals(given: Sequence[str]) -> dict[str, str]:
    """Returns min or max for each metric. Without either, a name such as accuracy means max, and any other min."""
    found = {}
    for each in given:
        name, colon, goal = (part.strip() for part in each.partition(":"))
        if not re.fullmatch(r"[^\W\d][\w./@ -]{0,99}", name) or (colon and goal.lower() not in ("min", "max")):
            raise PodplayError(
                f"--metric takes a name as the job prints it, such as loss or accuracy:max, not {each!r}."
            )
        is_higher = _HIGHER_IS_BETTER.search(name.lower()) and not _IS_ERROR.search(name.lower())
        found[name] = goal.lower() or ("max" if is_higher else "min")
    if len(found) > _MOST_METRICS:
        raise PodplayError(
            f"A run can follow {_MOST_METRICS} metrics, not {len(found)}. `podplay tensorboard` shows all."
        )
    return found


def grid(axes: Sequence[str], as_overrides: bool) -> list[list[str]]:
    """Returns the arguments of each combination, as `--lr 0.1` or, `as_overrides`, as Hydra's `lr=0.1`."""
    choices: dict[str, list[list[str]]] = {}
    for axis in axes:
        name, _, listed = (part.strip() for part in axis.partition("="))
        values = [value.strip() for value in _VALUE.findall(listed[:100_000]) if value.strip()]
        if not (values and re.fullmatch(r"[-+~]{0,2}\w[\w./@-]*", name)):
            raise PodplayError(f"--grid takes a name and its values, such as lr=0.1,0.3, not {axis[:100]!r}.")
        if name in choices:
            raise PodplayError(f"--grid has {name} twice. Give all its values at once, with commas between them.")
        is_override = name[0] in "+~" or (as_overrides and name[0] != "-")
        flag = name if name[0] == "-" else f"--{name}"
        # A parser would take a value such as -1e-3 for an option.
        choices[name] = [
            [f"{name}={v}"] if is_override else [f"{flag}={v}"] if v[0] == "-" else [flag, v] for v in values
        ]
    if (count := math.prod(map(len, choices.values()))) > MOST_WAITING:
        raise PodplayError(f"--grid makes {count:,} trials, and the limit is {MOST_WAITING:,}. Give fewer values.")
    return [list(itertools.chain(*combination)) for combination in itertools.product(*choices.values())]
