"""Optimise an expensive model through surrogates, and certify the result against that model."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sciml_opt.api import ask as ask
    from sciml_opt.api import certify_designs as certify_designs
    from sciml_opt.api import result as result
    from sciml_opt.api import run as run
    from sciml_opt.api import sample as sample
    from sciml_opt.api import tell as tell
    from sciml_opt.api import write_report as write_report
    from sciml_opt.certification.certificate import Certificate as Certificate
    from sciml_opt.certification.certificate import Verdict as Verdict
    from sciml_opt.certification.standalone import certify as certify
    from sciml_opt.certification.standalone import rb_test as rb_test
    from sciml_opt.errors import InputError as InputError
    from sciml_opt.errors import RunError as RunError
    from sciml_opt.infill.candidates import Candidates as Candidates
    from sciml_opt.optimizers.optimize import optimize as optimize
    from sciml_opt.problem.study import Study as Study
    from sciml_opt.report.plots import plot as plot
    from sciml_opt.report.status import status as status
    from sciml_opt.robustness.moments import moments as moments
    from sciml_opt.robustness.moments import sobol_indices as sobol_indices
    from sciml_opt.sampling.latin import latin_hypercube as latin_hypercube
    from sciml_opt.study.result import Result as Result
    from sciml_opt.surrogates.chaos.pce import Chaos as Chaos
    from sciml_opt.surrogates.chaos.pck import PCKriging as PCKriging
    from sciml_opt.surrogates.estimator import SurrogateRegressor as SurrogateRegressor
    from sciml_opt.surrogates.fitting import fit as fit
    from sciml_opt.surrogates.kriging.recipe import Kriging as Kriging
    from sciml_opt.surrogates.kriging.stochastic import StochasticKriging as StochasticKriging
    from sciml_opt.surrogates.neural.recipe import Neural as Neural
    from sciml_opt.surrogates.surrogate import Surrogate as Surrogate
    from sciml_opt.surrogates.surrogate import load as load

# Names resolve on first use, so that `--help` and input errors do not wait for torch.
_HOMES = {
    "run": "api",
    "sample": "api",
    "SurrogateRegressor": "surrogates.estimator",
    "ask": "api",
    "tell": "api",
    "result": "api",
    "write_report": "api",
    "plot": "report.plots",
    "certify_designs": "api",
    "status": "report.status",
    "Certificate": "certification.certificate",
    "Verdict": "certification.certificate",
    "certify": "certification.standalone",
    "rb_test": "certification.standalone",
    "InputError": "errors",
    "RunError": "errors",
    "optimize": "optimizers.optimize",
    "Study": "problem.study",
    "latin_hypercube": "sampling.latin",
    "Result": "study.result",
    "moments": "robustness.moments",
    "sobol_indices": "robustness.moments",
    "Chaos": "surrogates.chaos.pce",
    "PCKriging": "surrogates.chaos.pck",
    "fit": "surrogates.fitting",
    "Kriging": "surrogates.kriging.recipe",
    "StochasticKriging": "surrogates.kriging.stochastic",
    "Candidates": "infill.candidates",
    "Neural": "surrogates.neural.recipe",
    "Surrogate": "surrogates.surrogate",
    "load": "surrogates.surrogate",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
