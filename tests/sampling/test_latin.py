import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import qmc

import sciml_opt as so


@given(st.integers(1, 30), st.integers(1, 5), st.integers(0, 99))
def test_each_slice_holds_one_point(n, d, seed):
    x = so.latin_hypercube(n, [(-2, 6)] * d, seed=seed)
    assert (np.sort(((x + 2) / 8 * n).astype(int), axis=0) == np.arange(n)[:, None]).all()


@given(st.integers(2, 12), st.integers(1, 3), st.integers(0, 99))
def test_an_extension_to_a_multiple_is_latin_as_a_whole(n, times, seed):
    old = so.latin_hypercube(n, [(0, 1)] * 3, seed=seed)
    both = np.vstack([old, so.latin_hypercube(n * times, [(0, 1)] * 3, seed=seed, existing=old)])
    assert (np.sort((both * len(both)).astype(int), axis=0) == np.arange(len(both))[:, None]).all()


def test_points_are_farther_apart_than_in_any_of_200_plain_hypercubes():
    plain = max(pdist(qmc.LatinHypercube(4, rng=seed).random(50)).min() for seed in range(200))
    assert pdist(so.latin_hypercube(50, [(0, 1)] * 4)).min() > 1.2 * plain


def test_the_seed_decides():
    a, b, c = (so.latin_hypercube(8, [(0, 1)] * 2, seed=seed) for seed in (1, 1, 2))
    assert (a == b).all() and (a != c).any()


@pytest.mark.parametrize("bad", [(9, 2), (0, np.nan), (0, np.inf)])
def test_bad_bounds_are_refused_by_position(bad):
    with pytest.raises(so.InputError, match=r"bounds\[1\]"):
        so.latin_hypercube(5, [(0, 1), bad])


@pytest.mark.parametrize(("n", "d"), [(25, 5), (50, 10)])
def test_a_small_design_does_not_lie_on_a_shell(n, d):
    bowl = np.square(so.latin_hypercube(n, [(-0.5, 0.5)] * d)).sum(axis=1)
    assert bowl.var() > 0.5 * d / 180  # its variance over the cube
