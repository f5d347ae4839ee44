"""`moments` and `sobol_indices`: what a surrogate's output does when its inputs are random."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sciml_opt.arrays import Array, as_array, as_matrix
from sciml_opt.errors import InputError, suggest
from sciml_opt.robustness.analytical import Moments, Spread
from sciml_opt.robustness.grid import BLOCK, Grid, weighted_moments
from sciml_opt.sampling.marginals import Marginal, copula_factor, cubature, is_distribution, quasi_uniform
from sciml_opt.surrogates.base import Regressor
from sciml_opt.surrogates.inputs import Column, codes_of, encode, position
from sciml_opt.surrogates.surrogate import Surrogate
from sciml_opt.threads import threads_for

# Sizes of the rules that are tried in turn where there is no product form, and when two of them agree.
_SIZES, _AGREED = (64, 256, 1_024, 4_096, 16_384, 65_536, 262_144), 1e-5


@dataclass(frozen=True)
class _Inputs:
    """Each input is its column of `x`, plus a draw from its marginal if it has one."""

    columns: tuple[Column, ...]
    x: Tensor
    marginals: dict[int, Marginal]
    # The random inputs that differ from design to design, and whether any input is an array of designs.
    moving: frozenset[int]
    batched: bool

    @classmethod
    def read(cls, model: Surrogate, inputs: Any) -> Self:
        if not isinstance(model, Surrogate):
            raise InputError(f"model must come from fit or load, not be a {type(model).__name__}.")
        parts, marginals, moving, shapes = [], {}, set(), []
        for j, (column, given) in enumerate(zip(model.columns, _in_order(model, inputs), strict=True)):
            name, drawn = f"Input {column.name or j}", None
            if is_distribution(given):
                given, drawn = 0.0, given
            elif isinstance(given, tuple) and len(given) == 2 and is_distribution(given[1]):
                given, drawn = given
            codes = codes_of(column, np.atleast_1d(given)) if column.categories else as_array(given, name)
            own = [() if column.categories and isinstance(given, str) else codes.shape]
            if not np.isfinite(codes).all():
                raise InputError(f"{name} must be finite.")
            parts.append(given.double().cpu() if isinstance(given, Tensor) else torch.tensor(codes))
            if drawn is not None:
                if column.categories:
                    raise InputError(f"{name} is a category, and cannot have a distribution.")
                marginals[j] = Marginal.of(drawn, name)
                own.append(marginals[j].at(np.zeros(1)).shape[:-1])
                if any(own) or parts[-1].requires_grad:
                    moving.add(j)
            shapes += own
        if len(sizes := set(shapes) - {(), (1,)}) > 1 or any(len(size) > 1 for size in sizes):
            raise InputError(
                f"Arrays of designs must be flat and of one length, not of shapes {sorted(sizes)}."
            )
        x = torch.stack([part.expand(next(iter(sizes), (1,))) for part in parts], 1)
        return cls(model.columns, x, marginals, frozenset(moving), any(shapes))

    def blocks(self, size: int) -> Iterator[Self]:
        for start in range(0, max(len(self.x), 1), max(size, 1)):
            yield self[slice(start, start + max(size, 1))]

    def __getitem__(self, rows: slice) -> Self:
        marginals = {
            j: replace(m, arguments=tuple(a[rows] if a.ndim > 1 and len(a) > 1 else a for a in m.arguments))
            for j, m in self.marginals.items()
        }
        return replace(self, x=self.x[rows], marginals=marginals)

    def scaled(self, j: int, x: Any) -> Any:
        column = self.columns[j]
        return (x - column.lower) / (column.upper - column.lower or np.inf)

    @property
    def u(self) -> Tensor:
        u = torch.tensor(encode(self.columns, self.x.detach().numpy()))
        for j, column in enumerate(self.columns if self.x.requires_grad else ()):
            if not column.categories:
                u[:, position(self.columns, j)] = self.scaled(j, self.x[:, j])
        return u

    def spread(self, j: int, device: torch.device) -> Spread:
        centre = self.x[:, j, None] if j in self.moving else self.x[0, j].detach()
        return lambda z: self.scaled(j, centre + torch.as_tensor(self.marginals[j].at(z))).to(device)

    def analytical(self, model: Regressor) -> Iterator[tuple[Moments, Tensor]] | None:
        expansion = model.expansion()
        if expansion is None or expansion.unwarp is not None:
            return None
        device = expansion.weights.device
        return (
            (
                Moments(
                    expansion, {position(self.columns, j): part.spread(j, device) for j in part.marginals}
                ),
                part.u.to(device),
            )
            for part in self.blocks(BLOCK // 16 // len(expansion.weights) if self.moving else BLOCK // 8)
        )

    def sampled(self, model: Regressor, z: Array) -> Iterator[Array]:
        """Predictions (designs, nodes) at joint scores, a block of designs at a time."""
        random, cpu = [position(self.columns, j) for j in self.marginals], torch.device("cpu")

        def nodes(part: _Inputs) -> list[Array]:
            return [
                part.spread(j, cpu)(column).numpy() for j, column in zip(part.marginals, z.T, strict=True)
            ]

        grid = None if self.moving or not random else Grid(model, random, np.column_stack(nodes(self)))
        for part in self.blocks(BLOCK // len(z)):
            if grid is not None:
                yield grid(part.u.numpy())
                continue
            points = np.repeat(part.u.numpy()[:, None], len(z), axis=1)
            for k, values in zip(random, nodes(part), strict=True):
                points[..., k] = values
            yield model.predict(points.reshape(-1, points.shape[2])).reshape(len(points), -1)


def _in_order(model: Surrogate, inputs: Any) -> list[Any]:
    names = [column.name for column in model.columns]
    if hasattr(inputs, "keys"):
        if None in names:
            raise InputError("This model's inputs have no names, so give them as a list.")
        for name in [*inputs, *names]:
            if (name in names) != (name in inputs):
                raise InputError(
                    f"inputs must name each of the model's inputs, but {name!r} differs. {suggest(name, map(str, names))}"
                )
        return [inputs[name] for name in names]
    if not hasattr(inputs, "__len__") or len(inputs) != len(names):
        raise InputError(
            f"inputs must list one distribution, number or array for each of the {len(names)} inputs."
        )
    return list(inputs)


def _by_quadrature(model: Regressor, inputs: _Inputs, mixing: Array | None) -> Tensor:
    """The rule grows until it has converged on a few designs, and then serves them all."""
    if inputs.x.requires_grad:
        raise InputError(
            "These moments come from quadrature, which gives no gradient. Fit 'pck', 'pce' or 'kriging', with "
            "independent inputs, for analytical ones."
        )

    def integrate(some: _Inputs, size: int) -> Array:
        z, weights = cubature(list(inputs.marginals.values()), size, mixing)
        return np.hstack([weighted_moments(values, weights) for values in some.sampled(model, z)])

    probes = inputs[:: max(len(inputs.x) // 4, 1)]
    sizes: tuple[int, ...] = _SIZES if len(inputs.marginals) < 8 else _SIZES[4:]
    # A rule under this size is quasi-Monte Carlo, and two such can agree by chance.
    sizes = tuple(size for size in sizes if size >= 5 ** len(inputs.marginals)) or sizes
    size, coarse = sizes[0], integrate(probes, sizes[0])
    for finer in sizes[1:]:
        fine = integrate(probes, finer)
        if (np.abs(fine - coarse) <= _AGREED * fine[1] + 1e-12 * np.abs(fine[0])).all():
            break
        size, coarse = finer, fine
    return torch.as_tensor(coarse if len(probes.x) == len(inputs.x) else integrate(inputs, size))


def _shaped(found: list[Tensor], model: Surrogate, inputs: _Inputs, tensors: bool) -> tuple[Any, Any]:
    """From one (2, designs, ...) for each output."""
    both = torch.stack([part.cpu() for part in found], -1)
    both = both[..., 0] if model.flat else both
    both = both if inputs.batched else both[:, 0]
    first, second = both if tensors else both.numpy()
    return first, second


def moments(model: Surrogate, inputs: Any, *, correlation: Any = None) -> tuple[Any, Any]:
    """The mean and standard deviation of the surrogate's prediction.

    `inputs` has an entry for each input, in order or by name: a frozen scipy distribution, a number, an
    array of designs, or a pair (designs, distribution) that adds the scatter to each design. `correlation` is
    a Gaussian copula's matrix over the random inputs. The results have an axis for the designs if any entry
    is an array, and one for the outputs unless y was flat. Torch tensors in give tensors, with gradients, out.
    """
    given = _Inputs.read(model, inputs)
    mixing, count = None, len(given.marginals)
    if correlation is not None:
        matrix = as_matrix(correlation, "correlation", finite=True)
        if matrix.shape != (count, count):
            raise InputError(f"correlation must be {count} by {count}, one row for each random input.")
        mixing = None if (matrix == np.eye(count)).all() else copula_factor(matrix, "correlation")
    found = []
    with threads_for(len(model.y)):
        for own in model.models:
            if mixing is None and (blocks := given.analytical(own)) is not None:
                found.append(torch.cat([torch.stack(plan(u)) for plan, u in blocks], 1))
            else:
                found.append(_by_quadrature(own, given, mixing))
    entries = [
        part
        for entry in _in_order(model, inputs)
        for part in (entry if isinstance(entry, tuple) else [entry])
    ]
    return _shaped(found, model, given, any(isinstance(entry, Tensor) for entry in entries))


@dataclass(frozen=True)
class SobolIndices:
    """Each input's share of the variance: alone, and with all its interactions. 0 for a deterministic one."""

    first: Array
    total: Array


def _by_sampling(model: Regressor, inputs: _Inputs) -> Tensor:
    """Saltelli's and Jansen's estimators on quasi-Monte Carlo points."""
    from scipy.special import ndtri

    count = len(inputs.marginals)
    a, b = np.hsplit(ndtri(quasi_uniform(8_192, 2 * count)), 2)
    z: Array = np.vstack([a, b, *(np.where(np.arange(count) == i, b, a) for i in range(count))])
    found = []
    for values in inputs.sampled(model, z):
        values = values.reshape(len(values), count + 2, -1)
        values = values - values[:, :2].mean(axis=(1, 2), keepdims=True)
        change, variance = values[:, 2:] - values[:, :1], values[:, :2].var(axis=(1, 2))[:, None] + 1e-300
        found.append(
            [np.mean(values[:, 1:2] * change, axis=2) / variance, np.mean(change**2, axis=2) / 2 / variance]
        )
    return torch.as_tensor(np.concatenate(found, axis=1))


def sobol_indices(model: Surrogate, inputs: Any) -> SobolIndices:
    """For independent inputs, given as to `moments`. The inputs' axis comes after the designs' axis."""
    given, found = _Inputs.read(model, inputs), []
    if not given.marginals:
        raise InputError("Sobol indices need at least one input with a distribution.")
    given = replace(given, x=given.x.detach())
    with threads_for(len(model.y)):
        for own in model.models:
            blocks = given.analytical(own)
            shares = (
                torch.cat([torch.stack(p.sobol(u)) for p, u in blocks], 1)
                if blocks
                else _by_sampling(own, given)
            )
            found.append(torch.zeros(2, *given.x.shape, dtype=torch.float64))
            found[-1][..., list(given.marginals)] = shares.cpu()
    return SobolIndices(*_shaped(found, model, given, False))
