"""Carries out launches with no controller: the queue, restarts and notices."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import door as door
else:

    def __getattr__(name):
        """An agent imports its way in only when it is first used."""
        if name != "door":
            raise AttributeError(name)
        return importlib.import_module(f"{__name__}.door")
