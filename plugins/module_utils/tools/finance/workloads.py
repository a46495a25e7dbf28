"""The four workloads, their sizes and their units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

# Raise this when a definition changes, since results of different versions do not compare.
WORKLOAD_VERSION = 1
K, M = 1 << 10, 1 << 20


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    unit: str
    smallest: int
    largest: int
    headline: int
    energy_items: int
    """Energy is stated in Wh for this many items."""
    known_answers: tuple[str, ...]
    """The comparisons that the program makes once, besides the generator's."""
    size_checks: tuple[str, ...] = ("outputs_not_finite", "reference")
    passes: int = 1
    size_multiple: int = 1
    bus_bound: bool = False

    @property
    def sizes(self) -> list[int]:
        return [self.smallest << doubling for doubling in range((self.largest // self.smallest).bit_length())]

    def throughput_per_s(self, size: int, time_s: float) -> float:
        return size * self.passes / time_s

    def judged_size(self, sizes: Sequence[int]) -> int:
        """The size at which speed is judged."""
        return self.headline if self.headline in sizes else max(sizes)

    def chosen_sizes(self, wanted: Sequence[object]) -> list[int]:
        """Takes numbers, labels such as 512K, `headline` and `all`. Raises ValueError."""
        sizes = sorted({size for word in wanted or ["headline"] for size in self._sizes_named(str(word))})
        if len(sizes) > 16:
            raise ValueError(f"{self.name} takes at most 16 sizes")
        return sizes

    def _sizes_named(self, typed: str) -> list[int]:
        word = typed.strip().lower()
        if word in ("headline", "all"):
            return self.sizes if word == "all" else [self.headline]
        scale = {"k": K, "m": M}.get(word[-1:], 1)
        digits = word if scale == 1 else word[:-1]
        if not (digits.isascii() and digits.isdigit() and len(digits) < 12):
            raise ValueError(f"'{typed[:40]}' is not a size: expected headline, all, or a number such as 2000 or 512K")
        size = int(digits) * scale
        if not 0 < size <= self.largest or size % self.size_multiple:
            multiples = f" in multiples of {self.size_multiple}" if self.size_multiple > 1 else ""
            limits = f"{self.size_multiple} to {self.largest} {self.unit}{multiples}"
            raise ValueError(f"{self.name} takes {limits}, not {typed.strip()}")
        return [size]


def size_label(size: int) -> str:
    if size >= 16 * M and size % M == 0:
        return f"{size // M}M"
    return f"{size // K:,}K" if size % K == 0 else f"{size:,}"


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "lmm",
            "Swaption portfolio, LIBOR market model",
            "paths",
            smallest=16 * K,
            largest=2048 * K,
            headline=1024 * K,
            energy_items=10**9,
            known_answers=("fixed_shocks", "first_chunk"),
            size_checks=("outputs_not_finite", "reference", "totals", "model_price"),
            size_multiple=K,
        ),
        Workload(
            "barrier",
            "Barrier options, Monte Carlo",
            "options",
            smallest=2000,
            largest=32000,
            headline=16000,
            energy_items=10**6,
            known_answers=("first_option", "quadrature"),
        ),
        Workload(
            "binomial",
            "American options, binomial lattice",
            "options",
            smallest=16 * K,
            largest=2048 * K,
            headline=512 * K,
            energy_items=10**9,
            known_answers=("lattice_table",),
        ),
        Workload(
            "black_scholes",
            "European options, Black-Scholes formula",
            "options",
            smallest=16 * M,
            largest=256 * M,
            headline=128 * M,
            energy_items=10**12,
            known_answers=("first_option", "formula_table"),
            passes=100,
            bus_bound=True,
        ),
    )
}
