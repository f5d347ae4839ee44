"""Space-filling and classical designs of experiments, in the unit cube."""

import itertools
import math
import warnings
from collections.abc import Sequence

import numpy as np

from sciml_opt.arrays import Array
from sciml_opt.errors import InputError, suggest
from sciml_opt.sampling.latin import unit_hypercube

DESIGNS = ("latin", "sobol", "factorial", "fractional", "plackett-burman", "box-behnken", "central-composite")
MAX_ROWS = 1_000_000


def _fractional(dims: int, most: int) -> Array:
    """Two levels, at the highest resolution up to V that fits in `most` rows, or else at III."""
    import pydoe

    for size in range(math.ceil(math.log2(dims + 1)), dims + 1):
        # A factor is a product of basic factors, written as bits. At resolution r, no r - 1 of them cancel.
        if 2 ** (size + 1) <= most and size < min(dims, 10):
            continue
        for resolution in (5, 4, 3):
            chosen, sums = list[int](), [{0} for _ in range(resolution - 1)]
            words = sorted(
                range(1, 2**size),
                key=lambda w: (w.bit_count() > 1, resolution == 4 and not w.bit_count() % 2, w),
            )
            for word in words:
                if word not in sums[-1] and len(chosen) < dims:
                    chosen.append(word)
                    sums = [
                        {0},
                        *(own | {s ^ word for s in fewer} for fewer, own in itertools.pairwise(sums)),
                    ]
            if len(chosen) == dims:
                letters = (
                    "".join(chr(97 + bit) for bit in range(size) if word >> bit & 1) for word in chosen
                )
                return (pydoe.fracfact(" ".join(letters)) + 1) / 2
    raise AssertionError("a full factorial always serves")


def unit_design(name: str, levels: Sequence[float], n: int, rng: np.random.Generator) -> Array:
    """`levels` counts each variable's values, and is infinite for a continuous one. `n` is the size of a
    space-filling design, and the most rows that a factorial one should take where it has a choice."""
    import pydoe

    dims = len(levels)
    match name:
        case "latin":
            return unit_hypercube(n, np.empty((0, dims)), rng)
        case "sobol":
            from scipy.stats import qmc

            with warnings.catch_warnings(action="ignore"):  # it asks for a power of two
                return qmc.Sobol(dims, rng=rng).random(n)
        case "factorial":
            few = [count <= 10 for count in levels]
            room = n / math.prod(count for count, own in zip(levels, few, strict=True) if own)
            each = max(int(room ** (1 / max(few.count(False), 1)) + 1e-9), 2)
            counts = [int(count if own else min(count, each)) for count, own in zip(levels, few, strict=True)]
            _check_size(name, math.prod(counts))
            return pydoe.fullfact(counts) / (np.array(counts) - 1)
        case "fractional":
            return _fractional(dims, n)
        case "plackett-burman":
            for extra in range(0, dims + 8, 4):
                try:
                    return (pydoe.pbdesign(dims + extra)[:, :dims] + 1) / 2
                except (AssertionError, ValueError):  # it cannot build every multiple of four
                    continue
        case "box-behnken" if dims >= 3:
            return (pydoe.bbdesign(dims, center=1) + 1) / 2
        case "central-composite" if dims >= 2:
            _check_size(name, 2**dims)
            return (pydoe.ccdesign(dims, center=(0, 1), face="faced") + 1) / 2
    if name in DESIGNS:
        raise InputError(f"A {name} design needs more variables than {dims}.")
    raise InputError(f"The design {name!r} is unknown. {suggest(name, DESIGNS)}")


def _check_size(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"This {name} design has {rows:,} rows, past the limit of {MAX_ROWS:,}. Use 'fractional' or 'latin'."
        )
