import pytest
import torch
from hypothesis import settings

import sciml_opt as so

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.register_profile("long", max_examples=3_000, deadline=None, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tests already run side by side


class Logged:
    """A model that remembers its calls."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, **variables):
        self.calls.append(variables)
        return self.function(**variables)


@pytest.fixture
def logged():
    return Logged


@pytest.fixture
def square():
    """A study of x1 and x2 in the unit square."""

    def build(model, **settings):
        return so.Study(model, {"x1": {"bounds": [0, 1]}, "x2": {"bounds": [0, 1]}}, **settings)

    return build
