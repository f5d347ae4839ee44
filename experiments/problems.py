"""Test problems for whole studies. Each has a study, a vectorised truth and a reference to score against."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import moocore
import numpy as np

import sciml_opt as so
from sciml_opt.evaluation.python_model import PythonModel

MODELS = Path(__file__).parents[1] / "models"

# Reference point and true hypervolume.
PAPER = {
    "binh_korn": ((140, 50), 5285.3),
    "zdt3": ((1.1, 1.1), 1.3318),
    "dtlz2": ((1.1, 1.1, 1.1), 1.1**3 - np.pi / 6),
}
ENGINEERING = ("RE21", "RE23", "RE24", "RE33", "RE34", "RE36", "RE37")
# From pymoo, as name:variables:budget.
OTHERS = """
    srn::300 tnk::350 osy::400 truss2d::350 welded_beam::400 carside::400 ctp1::350 zdt1:5:350 zdt2:4:350
    dtlz7:4:400 c2dtlz2:3:400 kursawe::400 pressure_vessel::250 cantilevered_beam::250 g4::250 g6::200
    g7::300 g8::250 g9::300 g11::200 g24::200 himmelblau::200 rosenbrock:3:250 ackley:3:250
"""


@dataclass
class Case:
    study: so.Study
    model: object
    # Maps the rigorous objectives of feasible designs to a share of the best hypervolume, or for one
    # objective to the gap from the best known value, relative to that value (or to 1, if it is smaller).
    score: object

    def truth(self, designs):
        """The rigorous outputs, minimised objectives and feasibility of a result's designs."""
        problem = self.study.problem
        x = np.array([problem.codes(design.variables) for design in designs])
        outputs = [self.model(design.variables).outputs for design in designs]
        y = np.array([[row.get(name, np.nan) for name in problem.outputs] for row in outputs])
        terms, m = problem.terms(x, y), len(problem.objectives)
        return y, terms[:, :m], (terms[:, m:][:, ~problem.equalities] <= 0).all(axis=1)


def case(name, seed, **settings):
    if name in PAPER:
        study = so.Study.from_file(MODELS / name / "study.toml", seed=seed, **settings)
        reference, best = PAPER[name]
        return Case(
            study,
            PythonModel.load(study.model.python, study.folder),
            lambda f: moocore.hypervolume(f, ref=reference) / best,
        )
    if name in ENGINEERING:
        from engineering import PROBLEMS

        own = PROBLEMS[name]
        study, best = own.study(**{"budget": 400, "seed": seed} | settings), own.volume(own.front)
        return Case(study, PythonModel(study.model.python, ""), lambda f: own.volume(f) / best)
    problem, score = _pymoo(name)

    def model(**x):
        with np.errstate(all="ignore"):
            found = problem.evaluate(np.array(list(x.values())), return_as_dictionary=True)
        return {f"{key.lower()}{i}": value for key in "FGH" for i, value in enumerate(found.get(key, []))}

    study = so.Study(
        model,
        {f"x{j}": {"bounds": pair} for j, pair in enumerate(zip(problem.xl, problem.xu, strict=True))},
        minimize=[f"f{i}" for i in range(problem.n_obj)],
        subject_to=[f"g{i} <= 0" for i in range(problem.n_ieq_constr)]
        + [f"h{i} == 0" for i in range(problem.n_eq_constr)],
        **{"budget": int(name.split(":")[2]), "seed": seed} | settings,
    )
    return Case(study, PythonModel(model, ""), score)


@cache
def _pymoo(name):
    """The reference is a 100,000-evaluation search of the rigorous model."""
    from pymoo.problems import get_problem

    kind, variables, _ = name.split(":")
    problem = get_problem(kind, **({"n_var": int(variables)} if variables else {}))

    def part(key, count):
        return (lambda x: problem.evaluate(x, return_values_of=[key])) if count else None

    with np.errstate(all="ignore"):
        best = so.optimize(
            part("F", 1),
            np.column_stack([problem.xl, problem.xu]),
            constraints=part("G", problem.n_ieq_constr),
            equalities=part("H", problem.n_eq_constr),
            evaluations=100_000,
        ).f
    if problem.n_obj == 1:
        return problem, lambda f: (f.min() - best.min()) / max(abs(best.min()), 1)

    def volume(f):
        return moocore.hypervolume((f - best.min(axis=0)) / np.ptp(best, axis=0), ref=[1.1] * problem.n_obj)

    return problem, lambda f: volume(f) / volume(best)
