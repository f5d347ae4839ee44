"""The same jobs for sciml_opt and its peers. Each job maps a size to its contestants and a loss for their results.

A contestant imports its own library, so that its process holds no other. Ours are named `ours...`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import moocore
import numpy as np
from engineering import PROBLEMS
from scipy import stats
from scipy.spatial.distance import pdist
from scipy.stats import qmc

import sciml_opt as so

COMMAND = [sys.executable, "-m", "sciml_opt"]


def brake(u):
    """RE33's stopping time."""
    return PROBLEMS["RE33"](np.column_stack([0.7 * u[:, 0], u[:, 1:]]))[:, 1]


def sample(rows, dims=4):
    return qmc.LatinHypercube(dims, rng=rows).random(rows)


def relative_error(predicted, truth):
    return np.sqrt(np.mean((np.ravel(predicted) - truth) ** 2)) / truth.std()


def _fitters():
    import kriging_fit as fits

    return {"ours": fits.kriging} | {peer.__name__: peer for peer in fits.PEERS}


def kriging_fit(rows):
    x, test = sample(rows), sample(2_000)
    contestants = {name: lambda fit=fit: fit(x, brake(x)) for name, fit in _fitters().items()}
    return contestants, lambda predict: relative_error(predict(test), brake(test))


def fit_and_predict(points):
    """From 100 rows. BoTorch builds a dense covariance, so every library gets the points in blocks."""
    x, test = sample(100), sample(points)

    def whole(fit):
        predict = fit(x, brake(x))
        return np.concatenate([np.ravel(predict(part)) for part in np.array_split(test, points // 2_000 + 1)])

    contestants = {name: lambda fit=fit: whole(fit) for name, fit in _fitters().items()}
    return contestants, lambda predicted: relative_error(predicted, brake(test))


def chaos_moments(rows):
    x, truth = sample(rows), brake(qmc.Sobol(4, rng=0).random(2**18)).std()

    def ours():
        return so.moments(so.fit(x, brake(x), "pce", progress=False), [stats.uniform()] * 4)[1]

    def openturns():
        import openturns as ot

        basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * 4)
        terms = basis.getEnumerateFunction().getBasisSizeFromTotalDegree(6 if rows < 300 else 9)
        selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
        law = ot.JointDistribution([ot.Uniform(0, 1)] * 4)
        strategies = ot.FixedStrategy(basis, terms), ot.LeastSquaresStrategy(selection)
        chaos = ot.FunctionalChaosAlgorithm(x, brake(x)[:, None], law, *strategies)
        chaos.run()
        return ot.FunctionalChaosRandomVector(chaos.getResult()).getCovariance()[0, 0] ** 0.5

    return {"ours": ours, "openturns": openturns}, lambda std: abs(std / truth - 1)


def latin_hypercube(rows):
    box = np.array([[0.0, 1.0]] * 8)

    def smt():
        from smt.sampling_methods import LHS

        return LHS(xlimits=box, criterion="ese", seed=0)(rows)

    def egobox():
        import egobox as egx

        return egx.lhs(box, rows, seed=0)

    def openturns():
        import openturns as ot

        plain = ot.LHSExperiment(ot.JointDistribution([ot.Uniform(0, 1)] * 8), rows)
        return np.array(ot.SimulatedAnnealingLHS(plain, ot.SpaceFillingPhiP()).generate())

    contestants = {"ours": lambda: so.latin_hypercube(rows, box)} | {
        f.__name__: f for f in (smt, egobox, openturns)
    }
    return contestants, lambda x: 1 / pdist(x).min()


def cheap_search(evaluations):
    problem = PROBLEMS["RE37"]

    def pymoo():
        from pymoo.algorithms.moo.nsga2 import NSGA2
        from pymoo.core.problem import Problem
        from pymoo.optimize import minimize

        class Wrapped(Problem):
            def _evaluate(self, u, out):
                out["F"] = problem(u)

        return minimize(Wrapped(4, 3, xl=0, xu=1), NSGA2(), ("n_eval", evaluations), seed=0).X

    def ours():
        return so.optimize(problem, [(0, 1)] * 4, evaluations=evaluations, front_size=100).x

    return {"ours": ours, "pymoo": pymoo}, lambda u: 1 - problem.share(u)


def network(rows):
    x, test = sample(rows), sample(2_000)

    def kerastuner():
        from neural import keras_tuner

        return keras_tuner(x, brake(x), test, "cpu", 27 if rows > 30 else 1)[0]

    def ours():
        return so.fit(x, brake(x), so.Neural(max_epochs=27 if rows > 30 else 1), progress=False).predict(test)

    return {"ours": ours, "kerastuner": kerastuner}, lambda predicted: relative_error(predicted, brake(test))


def _eight_inputs(u):
    brakes, truss = PROBLEMS["RE33"](u[:, :4] * [0.7, 1, 1, 1]), PROBLEMS["RE21"](u[:, 4:])
    return np.column_stack(
        [brakes[:, 0] * truss[:, 0], brakes[:, 1] + 100 * truss[:, 1], u[:, 0] - u[:, 7] ** 2]
    )


def proposal(rows):
    """Two objectives and a constraint. The first `ask` of a study also chooses each kernel, so it is timed apart."""
    u = sample(rows + 1, 8)
    y = _eight_inputs(u)
    table = [
        {f"x{j}": v for j, v in enumerate(a)} | dict(zip("fgh", b, strict=True))
        for a, b in zip(u, y, strict=True)
    ]
    variables = {f"x{j}": {"bounds": [0, 1]} for j in range(8)}
    study = so.Study(None, variables, minimize=["f", "g"], subject_to="h <= 0", budget=2_000)

    def botorch():
        from botorch_loop import propose

        return propose(u[1:], y[1:], 2, y[:, :2].max(axis=0))

    def first():
        out = tempfile.mkdtemp()
        so.tell(study, table[1:], out)
        return out, so.ask(study, out)[0]

    def later(out, point):
        so.tell(
            study,
            [point | dict(zip("fgh", _eight_inputs(np.array([[*point.values()]]))[0], strict=True))],
            out,
        )
        return out, so.ask(study, out)[0]

    def gain(found):
        point = found if isinstance(found, np.ndarray) else np.array([[*found[1].values()]])
        both, reference = np.vstack([y[1:], _eight_inputs(point)]), y[:, :2].max(axis=0)
        before, after = (moocore.hypervolume(v[v[:, 2] <= 0, :2], ref=reference) for v in (y[1:], both))
        return before / after

    return {"ours, first ask": first, "ours, tell and ask": (first, later), "botorch": botorch}, gain


def _designs(result):
    return np.array([[*design.variables.values()] for design in result.designs])


def whole_study(calls):
    """RE21, with start-up and, for ours, the report."""
    problem, settings = PROBLEMS["RE21"], {"budget": calls, "certificate": {"calls": 0}}

    def python():
        return _designs(so.run(problem.study(**settings), tempfile.mkdtemp()))

    def by_hand():
        study, out = problem.study(**settings), tempfile.mkdtemp()
        while points := so.ask(study, out):
            so.tell(study, [point | study.model.python(**point) for point in points], out)
        return _designs(so.result(out))

    def command():
        folder = Path(tempfile.mkdtemp())
        (folder / "model.py").write_text(
            "def f(a, b, c, d):\n    a, b, c, d = 1 + 2 * a, *(2**0.5 + (3 - 2**0.5) * v for v in (b, c)), 1 + 2 * d\n"
            "    return {'y0': 200 * (2 * a + 2**0.5 * b + c**0.5 + d), 'y1': 0.02 * (1 / a + 2**0.5 * (1 / b - 1 / c) + 1 / d)}"
        )
        variables = "".join(f"{name}.bounds = [0, 1]\n" for name in "abcd")
        (folder / "study.toml").write_text(
            f"model.python = 'model.py:f'\ngoal.minimize = ['y0', 'y1']\nrun.budget = {calls}\n"
            f"certificate.calls = 0\n[variables]\n{variables}"
        )
        subprocess.run([*COMMAND, "run", "study.toml"], cwd=folder, check=True, capture_output=True)
        return np.loadtxt(folder / "out" / "front.csv", delimiter=",", skiprows=1, usecols=range(4))

    def botorch():
        from botorch_loop import run

        return run(problem, 4, 2, calls, 0, [3_100, 0.044])[0]

    contestants = {
        "ours, Python": python,
        "ours, command": command,
        "ours, ask and tell": by_hand,
        "botorch": botorch,
    }
    return contestants, lambda u: 1 - problem.share(u)


def one_objective(calls):
    """A weighted sum of RE37's objectives, with start-up."""

    def f(u):
        return PROBLEMS["RE37"](u) @ np.array([[1.0], [1.0], [0.3]])

    def ours():
        variables = {f"x{j}": {"bounds": [0, 1]} for j in range(4)}
        model = {"python": lambda **x: {"y": f(np.array([[*x.values()]])).item()}}
        study = so.Study(model, variables, minimize="y", budget=calls, certificate={"calls": 0})
        return _designs(so.run(study, tempfile.mkdtemp()))

    def botorch():
        from botorch_loop import run

        return run(f, 4, 1, calls, 0)[0]

    def egobox():
        import egobox as egx

        return egx.Egor([[0.0, 1.0]] * 4, n_doe=10).minimize(f, max_iters=calls - 10, seed=0).result.x_doe

    def smt():
        from smt.applications import EGO
        from smt.design_space import DesignSpace
        from smt.surrogate_models import KRG

        model = KRG(design_space=DesignSpace(np.array([[0.0, 1.0]] * 4)), print_global=False)
        return EGO(n_iter=calls - 10, n_doe=10, surrogate=model, seed=0).optimize(fun=f)[3]

    def gap(u):
        return max(f(u).min() - so.optimize(f, [(0, 1)] * 4, method="slsqp").f.min(), 1e-6)

    return {"ours": ours, "botorch": botorch, "egobox": egobox, "smt": smt}, gap


def table_to_predictions(rows):
    """From one CSV file to another, with start-up."""
    folder, x, test = Path(tempfile.mkdtemp()), sample(rows), sample(1_999)
    np.savetxt(
        folder / "runs.csv", np.column_stack([x, brake(x)]), delimiter=",", header="a,b,c,d,y", comments=""
    )
    np.savetxt(folder / "new.csv", test, delimiter=",", header="a,b,c,d", comments="")

    def ours():
        for words in ("fit runs.csv --target y", "predict model.safetensors new.csv"):
            done = subprocess.run(
                [*COMMAND, *words.split()], cwd=folder, check=True, capture_output=True, text=True
            )
        return np.loadtxt(done.stdout.splitlines(), delimiter=",", skiprows=1, usecols=4)

    def sklearn():
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        runs, new = (np.loadtxt(folder / name, delimiter=",", skiprows=1) for name in ("runs.csv", "new.csv"))
        kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(4), nu=2.5)
        return GaussianProcessRegressor(kernel, normalize_y=True).fit(runs[:, :4], runs[:, 4]).predict(new)

    return {"ours, command": ours, "sklearn": sklearn}, lambda predicted: relative_error(
        predicted, brake(test)
    )


# Each job's sizes, what they count, what its loss is, and the size of an untimed warm-up if start-up does not count.
JOBS = {
    kriging_fit: ((100, 600), "rows", "RMSE / spread", 12),
    fit_and_predict: ((200_000,), "points", "RMSE / spread", 12),
    chaos_moments: ((100, 1_000), "rows", "error of the std", 30),
    latin_hypercube: ((50, 500), "rows", "1 / least distance", 5),
    cheap_search: ((10_000, 100_000), "evaluations", "hypervolume missed", 300),
    network: ((300,), "rows", "RMSE / spread", 30),
    proposal: ((40, 200), "rows", "hypervolume before / after", 20),
    whole_study: ((40,), "calls", "hypervolume missed", None),
    one_objective: ((40,), "calls", "gap to the optimum", None),
    table_to_predictions: ((200, 2_000), "rows", "RMSE / spread", None),
}
