"""Studies from start to end, or a step at a time: each takes a study and keeps its state in an output folder."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sciml_opt.arrays import as_count
from sciml_opt.errors import InputError
from sciml_opt.evaluation.journal import Call, Journal
from sciml_opt.evaluation.workers import load_model, started
from sciml_opt.files import write_whole
from sciml_opt.problem.schema import MAX_BUDGET
from sciml_opt.problem.study import Study
from sciml_opt.problem.variables import Value
from sciml_opt.report.folder import clear_results, protect, write_folder
from sciml_opt.report.progress import progress_display
from sciml_opt.sampling.designs import MAX_ROWS
from sciml_opt.study.identity import adopt, refuse_a_search
from sciml_opt.study.result import Result
from sciml_opt.study.rows import Rows, Told, earlier_runs, record, sync, table_for
from sciml_opt.study.runner import JOURNAL, claimed, drive

if TYPE_CHECKING:
    from sciml_opt.study.loop import Loop
    from sciml_opt.study.strategy import Strategy

log = logging.getLogger("sciml_opt")

Given = Study | str | PathLike[str]
Folder = str | PathLike[str]


def as_study(study: Given) -> Study:
    if isinstance(study, str | PathLike):
        return Study.from_file(study)
    if not isinstance(study, Study):
        raise InputError(f"study must be a Study or the path of a study file, not {type(study).__name__}.")
    return study


@contextlib.contextmanager
def _opened(
    study: Study, out: Folder, fingerprint: str | None = None, same_model: bool = False, searches: bool = True
) -> Iterator[Journal]:
    if not isinstance(out, str | PathLike):
        raise InputError(f"out must be the path of a folder, not {out!r}: every call is saved there.")
    protect(study.data, Path(out))
    earlier = earlier_runs(study)
    with claimed(Path(out).absolute()) as journal:
        if not searches:
            refuse_a_search(journal)
        adopt(journal, study, fingerprint, same_model)
        sync(journal, earlier)
        yield journal


def _loop(study: Study, journal: Journal, strategy: "Strategy | None" = None) -> "Loop":
    from sciml_opt.study.loop import Loop  # imports torch, which an input error need not wait for

    return Loop(study, journal, strategy)


def _concluded(loop: "Loop") -> Result:
    write_folder(result := loop.result(), loop.journal.path.parent)
    return result


def _run(
    study: Study, out: Folder, same_model: bool, progress: bool, strategy: Callable[[], "Strategy | None"]
) -> Result:
    model = load_model(study)
    with progress_display(study.run.budget, progress) as show:
        chosen, stale = strategy(), True
        with _opened(study, out, model.fingerprint, same_model, chosen is None) as journal:

            def watch(call: Call, done: int, failed: int) -> None:
                nonlocal stale
                if stale:
                    clear_results(journal.path.parent, study)
                    stale = False
                show(call, done, failed)

            loop = _loop(study, journal, chosen)
            with started(study, model, journal.path.parent) as workers:
                drive(loop, workers, watch)
            return _concluded(loop)


def run(study: Given, out: Folder = "out", *, same_model: bool = False, progress: bool = False) -> Result:
    """Run a study, or resume the one in `out`, and write its results there.

    `same_model` vouches that an edit to the model since the last run cannot change its results.
    `progress` shows a display on standard error. With [data] and no model, the result is what the rows support.
    """
    study = as_study(study)
    if study.model is not None or study.data is None:
        return _run(study, out, same_model, progress, lambda: None)
    with progress_display(study.run.budget, progress), _opened(study, out) as journal:
        loop = _loop(study, journal)
        loop.freeze_now()
        journal.put("asked", list(journal.pending))
        return _concluded(loop)


def ask(study: Given, out: Folder = "out", n: int = 1) -> list[dict[str, Value]]:
    """Up to n points to evaluate. Points that are still out are given again only when no new one can be.

    Empty when the study has ended; its results are then in `out`.
    """
    study, n = as_study(study), as_count(n, "n", least=1, most=MAX_BUDGET)
    with _opened(study, out) as journal:
        loop, asked = _loop(study, journal), set(journal.get("asked") or ()).intersection(journal.pending)
        calls = loop.ask(n, asked)
        if asked and not calls:
            log.info(
                "The study cannot go on without these points, which were given before. Tell a lost one with empty outputs."
            )
            calls = [journal.calls[number] for number in sorted(asked)[:n]]
        journal.put("asked", sorted(asked.union(call.id for call in calls)))
        clear_results(journal.path.parent, study) if calls else _concluded(loop)
        return [dict(call.variables) for call in calls]


def tell(study: Given, rows: Any, out: Folder = "out") -> Told:
    """Record rows of variables and outputs: a table's path, a data frame, a list of dicts or a dict of columns.

    An empty output marks a failed run. A row that answers no point counts as an earlier run, outside the budget.
    """
    study = as_study(study)
    table = table_for(study.problem, rows)
    Rows.of(study.problem, table).outcomes(study.problem)  # a bad table leaves no folder behind
    with _opened(study, out) as journal:
        told = record(study, journal, table)
        testing = (journal.get("progress") or {}).get("testing")
        if told.answered and not told.waiting and (testing or journal.spent >= study.run.budget):
            loop = _loop(study, journal)
            if not loop.ask():
                _concluded(loop)
        return told


def result(out: Folder = "out") -> Result:
    """The result in an output folder, from its journal alone. A study that has not ended raises InputError."""
    if not (Path(out) / JOURNAL).is_file():
        raise InputError(f"{out} holds no study: it has no {JOURNAL}.")
    with contextlib.closing(Journal(Path(out) / JOURNAL, reading=True)) as journal:
        if not (journal.get("progress") or {}).get("stopped"):
            raise InputError(f"The study in {out} has no result yet. `sciml-opt status` shows how far it is.")
        return _loop(Study.from_record(journal.get("stated")), journal).result()


def write_report(out: Folder = "out") -> Path:
    """Build report.html again from the journal in an output folder."""
    found, path = result(out), Path(out) / "report.html"
    from sciml_opt.report.page import report_html

    write_whole(path, report_html(found))
    return path


def certify_designs(
    study: Given,
    designs: Any,
    out: Folder = "out",
    *,
    surrogate: Any = None,
    same_model: bool = False,
    progress: bool = False,
) -> Result:
    """Test a table of designs on the study's model: against a surrogate or its file, or else against the outputs
    that the table claims. A robust study takes one design, and certifies its statistics."""
    study = as_study(study)
    table = table_for(study.problem, designs)
    if not len(table):
        raise InputError(f"{table.source} has no design.")
    if study.certificate.calls == 0:
        raise InputError("certificate.calls = 0 leaves no call to test the designs with.")
    for given in (designs, surrogate):
        protect(given, Path(out))
    if study.problem.statistics or study.noisy:
        return run(study.pinned(table, surrogate), out, same_model=same_model, progress=progress)

    def audit() -> "Strategy":
        from sciml_opt.study.audit import Audit
        from sciml_opt.surrogates.surrogate import load

        return Audit(study, table, load(surrogate) if isinstance(surrogate, str | PathLike) else surrogate)

    return _run(study, out, same_model, progress, audit)


def sample(study: Given, n: int | None = None, design: str = "latin") -> list[dict[str, Value]]:
    """A design of experiments over the study's design variables. `n` defaults to ten rows for each."""
    import numpy as np

    from sciml_opt.study.domain import Domain

    study = as_study(study)
    domain, rng = Domain(study.problem), np.random.default_rng(study.run.seed)
    size = 10 * domain.dims if n is None else as_count(n, "n", least=1, most=MAX_ROWS)
    return [study.problem.design(row) for row in domain.planned(design, size, MAX_ROWS, rng)]
