"""The TPU generations, and the shape of a pod of a given type."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from .errors import PodplayError, suggestion

Bounds = tuple[int, int, int]


class Generation(NamedTuple):
    prefix: str
    counts_per_chip: int  # the N of a type counts cores in some generations and chips in others
    devices_per_chip: int
    topologies: tuple[str, ...]
    most_chips: int
    runtime: str | None  # None: not to be had through the Cloud TPU API
    api_type: str | None
    huge_pages: bool
    gke: str | None


_V2 = ("2x2", "4x4", "8x8", "8x16", "16x16")
_FLAT = ("1x1", "2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16")
_CUBES = ("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8", "4x8x8", "8x8x8", "8x8x16", "8x16x16")

GENERATIONS = {
    generation.prefix: generation
    for generation in (
        Generation("v2", 2, 2, _V2, 256, "tpu-ubuntu2204-base", "V2", False, None),
        Generation(
            "v3", 2, 2, (*_V2, "4x8", "16x32", "32x32"), 1024, "tpu-ubuntu2204-base", "V3", False, "tpu-v3-slice"
        ),
        Generation("v4", 2, 1, _CUBES, 4096, "tpu-ubuntu2204-base", "V4", False, "tpu-v4-podslice"),
        Generation("v5litepod", 1, 1, _FLAT, 256, "v2-alpha-tpuv5-lite", "V5LITE_POD", True, "tpu-v5-lite-podslice"),
        Generation("v5p", 2, 1, _CUBES, 8960, "v2-alpha-tpuv5", "V5P", False, "tpu-v5p-slice"),
        Generation("v6e", 1, 1, _FLAT, 256, "v2-alpha-tpuv6e", "V6E", True, "tpu-v6e-slice"),
        Generation("tpu7x", 2, 2, _CUBES, 9216, None, None, True, "tpu7x"),
    )
}
_ALIASES = {"v5e": "v5litepod", "v5lite": "v5litepod"}


def _sides(topology: str) -> list[int]:
    return [int(side) for side in topology.split("x")]


def chips_in(topology: str) -> int:
    return math.prod(_sides(topology))


class Shape(NamedTuple):
    """The generation and topology of one slice."""

    generation: Generation
    topology: str
    paired: bool = False  # eight chips on two workers, where podplay would make one

    def on(self, workers: int) -> Shape:
        """Returns the shape as it is on that many workers. Compute Engine makes a v6e-8 of one VM, or of two."""
        return self._replace(paired=True) if workers == 2 and self.chips_per_worker == 8 else self

    @property
    def chips(self) -> int:
        return chips_in(self.topology)

    @property
    def name(self) -> str:
        return f"{self.generation.prefix}-{self.chips * self.generation.counts_per_chip}"

    @property
    def gke(self) -> str | None:
        """Returns the value of the GKE node label cloud.google.com/gke-tpu-accelerator."""
        return "tpu-v3-device" if self.name == "v3-8" else self.generation.gke

    @property
    def chip_grid(self) -> Bounds:
        x, y, z = [*_sides(self.topology), 1][:3]
        return x, y, z

    @property
    def worker_bounds(self) -> Bounds:
        """Returns the dimensions of one worker's block of chips."""
        alone = self.generation.counts_per_chip == 1 and self.chips <= 8 and not self.paired
        return self.chip_grid if alone else (2, 2, 1)

    @property
    def chips_per_worker(self) -> int:
        return math.prod(self.worker_bounds)

    @property
    def workers(self) -> int:
        return self.chips // self.chips_per_worker


def _known_names() -> list[str]:
    return [Shape(each, topology).name for each in GENERATIONS.values() for topology in each.topologies]


def _cube(chips: int) -> str:
    """Returns the most even topology whose sides are multiples of 4."""
    blocks = chips // 64
    divisors = [number for number in range(1, blocks + 1) if blocks % number == 0]
    options = [sorted((x, y, blocks // (x * y))) for x in divisors for y in divisors if blocks % (x * y) == 0]
    return "x".join(str(4 * side) for side in min(options, key=sum))


def generation_of(name: str) -> Generation | None:
    prefix = name.strip().lower().partition("-")[0]
    return GENERATIONS.get(_ALIASES.get(prefix, prefix))


def parse(name: str, topology: str | None = None) -> Shape:
    """Parses a type such as `v4-32` or `v5e-16`. With a topology, the generation alone is enough."""
    match = re.fullmatch(r"([a-z0-9]+)(?:-([0-9]{1,6}))?", name.strip().lower())
    generation = generation_of(name)
    if match and generation and topology:
        shape = _with_topology(generation, topology)
        if match[2] and shape.name != f"{generation.prefix}-{int(match[2])}":
            raise PodplayError(f"The topology {topology} makes a {shape.name}, not a {name}. Change one of them.")
        return shape
    if match and generation and match[2]:
        chips, rest = divmod(int(match[2]), generation.counts_per_chip)
        for each in generation.topologies:
            if not rest and chips_in(each) == chips:
                return Shape(generation, each)
        if generation.topologies is _CUBES and not rest and chips % 64 == 0 and 0 < chips <= generation.most_chips:
            return Shape(generation, _cube(chips))
        sizes = [Shape(generation, each) for each in generation.topologies]
        nearest = min(sizes, key=lambda shape: abs(shape.chips - chips))
        raise PodplayError(f"There is no accelerator type {name}. Did you mean {nearest.name}?")
    hint = suggestion(name.lower(), _known_names()) or " Types look like v4-32, v5e-16 or v6e-8."
    raise PodplayError(f"There is no accelerator type {name}.{hint}")


def known(name: str | None, topology: str | None) -> Shape | None:
    """Returns the shape of a pod that exists, or None if its type is not in our table."""
    try:
        return parse(name or "", topology)
    except PodplayError:
        return None


def _with_topology(generation: Generation, topology: str) -> Shape:
    shape = Shape(generation, topology)
    if topology in generation.topologies:
        return shape
    cube = generation.topologies is _CUBES and re.fullmatch(r"[1-9][0-9]*(x[1-9][0-9]*){2}", topology)
    step = 4 if generation.prefix == "v4" else 2  # Google has the last word on a shape that passes
    if cube and all(side % step == 0 for side in _sides(topology)) and shape.chips <= generation.most_chips:
        return shape
    usual = ", ".join(generation.topologies)
    raise PodplayError(
        f"A {generation.prefix} cannot have the topology {topology}. It can have, for instance, {usual}."
    )
