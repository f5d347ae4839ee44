import itertools

import numpy as np
import pytest

import sciml_opt as so


def coded(design, dims, n=None):
    study = so.Study(None, {f"x{j}": {"bounds": [-1, 1]} for j in range(dims)}, minimize="y", budget=9)
    return np.array([list(row.values()) for row in so.sample(study, n, design)])


@pytest.mark.parametrize(
    ("design", "dims", "n", "rows"),
    [
        ("factorial", 3, 30, 27),
        ("fractional", 7, 8, 8),
        ("fractional", 9, 2, 16),
        ("plackett-burman", 11, None, 12),
        ("plackett-burman", 26, None, 28),
        ("box-behnken", 3, None, 13),
        ("central-composite", 3, None, 15),
    ],
)
def test_classical_designs_are_orthogonal_and_span_the_bounds(design, dims, n, rows):
    x = coded(design, dims, n)
    assert x.shape == (rows, dims) and np.abs(x).max() == 1 and not x.sum(axis=0).any()
    assert not np.triu(x.T @ x, 1).any()


@pytest.mark.parametrize(("dims", "n", "resolution"), [(5, 16, 5), (8, 16, 4), (8, 64, 5)])
def test_a_fraction_has_the_resolution_that_its_size_allows(dims, n, resolution):
    x = coded("fractional", dims, n)
    words = (word for k in range(1, resolution) for word in itertools.combinations(range(dims), k))
    assert len(x) == n and not any(x[:, word].prod(axis=1).sum() for word in words)


def test_a_classical_first_design(tmp_path, square):
    result = so.run(
        square(lambda x1, x2: {"y": x1}, minimize="y", budget=9, first_design="central-composite"), tmp_path
    )
    assert sorted(tuple(c.variables.values()) for c in result.history) == list(
        itertools.product([0, 0.5, 1], repeat=2)
    )
