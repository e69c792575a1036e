"""Does the same work for many items at once."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def each(work: Callable[[Item], Result], items: Collection[Item], threads: int) -> dict[Item, Result]:
    """Returns each item's result, in the items' order."""
    if len(items) < 2:  # which spares the import
        return {item: work(item) for item in items}
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        return dict(zip(items, pool.map(work, items)))
