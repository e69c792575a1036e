"""Sends the user's files and folders, each under its last name. A path may have wildcards."""

from __future__ import annotations

import glob
import os
from typing import TYPE_CHECKING

from ..system import sending
from ..system.files import Refusal
from ..workspace import in_project

if TYPE_CHECKING:
    from ..protocol import answers, requests
    from .visit import Emit, Visit


def send(visit: Visit, request: requests.Download, emit: Emit[answers.FilePart]) -> None:
    tops = []
    for written in request["paths"]:
        path = visit.at_home(
            in_project.path(visit.root, request["project"], written) if "project" in request else written
        )
        found = [path] if os.path.exists(path) else sorted(glob.glob(path))
        if not found:
            raise Refusal(f"There is no {written}.")
        tops += [(os.path.realpath(each), os.path.basename(os.path.normpath(each))) for each in found]
    tops = list(dict.fromkeys(tops))
    sending.check_names(tops)
    sending.send(emit, tops, {})
