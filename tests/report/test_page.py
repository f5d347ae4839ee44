"""The report in headless Chromium, and its plots from Python."""

import json
import shutil
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from typer.testing import CliRunner

import sciml_opt as so
from sciml_opt.cli import app

NAMES, ROOT = ["<b>Al</b> & Si", "=1+1", '</script><i>"µ" $x$'], Path(__file__).parents[2]


def front(t, metal):
    if t > 0.85:
        raise ValueError("<u>mesh</u>")
    return {"a": t + NAMES.index(metal), "b": (t - 1) ** 2 - 2 * NAMES.index(metal), "c": (t - 0.4) ** 2}


def study(kind):
    metals = {"t": {"bounds": [0, 1], "label": "<b>wall</b>", "unit": "$m^2$"}, "metal": {"values": NAMES}}
    if kind == "robust":
        variables = {
            "t": {"bounds": [1, 2]},
            "p": {"dist": "normal", "mean": 1, "std": 0.1},
            "q": {"dist": "uniform", "bounds": [0, 1]},
        }
        goal = {"minimize": "t", "subject_to": "mean(s) + 3*std(s) <= 1.5", "budget": 16}
        return so.Study(lambda t, p, q: {"s": (p + q) / t}, variables, **goal)
    goals = {
        "two": ["a", "b"],
        "three": ["a", "b", "c"],
        "one": ["c"],
        "noisy": ["a", "b"],
        "infeasible": ["a"],
    }
    limit = ["c <= -1"] * (kind == "infeasible")
    return so.Study(
        front,
        metals,
        minimize=goals[kind],
        subject_to=limit,
        noisy=kind == "noisy",
        budget=110 if kind == "two" else 16,
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    results = {}

    def make(kind):
        if kind not in results:
            out = tmp_path_factory.mktemp(kind)
            results[kind] = so.run(study(kind), out), out
        return results[kind]

    return make


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file. A console message or any other request fails the test."""
    page, faults = browser.new_page(offline=True), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request.url))
    yield lambda path: page.goto(path.as_uri()) and page
    page.close()
    assert not faults


@pytest.mark.parametrize("kind", ["one", "two", "three", "robust", "noisy", "infeasible"])
def test_every_kind_of_study_opens_with_its_verdict_and_fits_a_phone(made, visit, kind):
    result, out = made(kind)
    page = visit(out / "report.html")
    assert page.inner_text(".headline") == (
        f"Certificate: {result.certificate.verdict}" if result.designs else "Nothing to certify"
    )
    assert page.locator("figure svg").count() > 2 and not page.locator("b, i, u").count()
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


@pytest.mark.parametrize("kind", ["two", "three"])
def test_each_mark_shows_its_own_design(made, visit, kind):
    result, out = made(kind)
    page = visit(out / "report.html")
    marks = page.locator("figure").nth(int(kind == "three")).locator("use[data-row]")
    places = np.array(marks.evaluate_all("all => all.map(m => [+m.dataset.row, +m.getAttribute('x')])"))
    values = [result.designs[int(row)].objectives["a"] for row in places[:, 0]]
    assert len(places) == len(result.designs) and np.corrcoef(values, places[:, 1])[0, 1] > 1 - 1e-6
    marks.last.hover(force=True)
    design = result.designs[int(places[-1, 0])]
    assert (
        f"<b>wall</b> [$m^2$]: {design.variables['t']:.6g}\nmetal: {design.variables['metal']}"
        in page.inner_text("#tip")
    )


def test_the_table_sorts_numbers_both_ways(made, visit):
    page = visit(made("two")[1] / "report.html")
    for falling in (False, True):
        page.click("#designs th:nth-child(4)")
        values = [float(text) for text in page.locator("#designs td:nth-child(4)").all_inner_texts()]
        assert values == sorted(values, reverse=falling) and len(set(values)) > 5
    assert "<u>mesh</u>" in page.inner_text("main")


@pytest.mark.parametrize("kind", ["two", "robust", "noisy"])
def test_the_command_rebuilds_the_report_from_the_journal_alone(made, tmp_path, kind):
    shutil.copy(made(kind)[1] / "journal.sqlite", tmp_path)
    assert CliRunner().invoke(app, ["report", str(tmp_path)]).exit_code == 0
    again, first = (
        (folder / "report.html").read_text().partition("<pre>")[0] for folder in (tmp_path, made(kind)[1])
    )
    assert again == first


def test_fit_writes_the_surrogate_s_part(tmp_path, visit):
    rows = np.random.default_rng(0).random((40, 2))
    (tmp_path / "t.csv").write_text("<b>x</b>,y\n" + "".join(f"{a},{a + b}\n" for a, b in rows))
    assert (
        CliRunner()
        .invoke(app, ["fit", str(tmp_path / "t.csv"), "--target", "y", "--out", str(tmp_path / "m.st")])
        .exit_code
        == 0
    )
    page = visit(tmp_path / "m.report.html")
    assert page.locator("figure").count() == 3 and "<b>x</b>" in page.inner_text("main")


def test_plots_and_frames_from_python(made, tmp_path):
    result, robust = made("two")[0], made("robust")[0]
    for suffix, start in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
        figure = so.plot(result, "front", tmp_path / f"front.{suffix}")
        assert (tmp_path / f"front.{suffix}").read_bytes().startswith(start)
    frame = result.to_frame()
    assert sorted(figure.axes[0].lines[-1].get_xdata()) == sorted(frame.a[frame.verified])
    assert so.plot(robust, "distributions").axes[0].lines[0].get_xdata()[0] == pytest.approx(1.5)
    assert [bar.get_width() for bar in so.plot(robust, "sobol").axes[0].patches[:2]] == pytest.approx(
        [0.893, 0.107], abs=0.03
    )
    assert len(result.to_frame("calls")) == result.calls.total and "<b>" not in result._repr_html_()
    with pytest.raises(so.InputError, match="nothing to show"):
        so.plot(result, "sobol")


def test_the_schema_is_current_and_checks_study_files():
    text = CliRunner().invoke(app, ["schema"]).stdout
    assert (
        json.loads(text)["$defs"].keys()
        == json.loads((ROOT / "docs/study.schema.json").read_text())["$defs"].keys()
    )
    for schema in map(json.loads, (text, (ROOT / "docs/study.schema.json").read_text())):
        for path in ROOT.glob("models/*/study.toml"):
            jsonschema.validate(tables := tomllib.loads(path.read_text()), schema)
        for wrong in ({"run": {"budgit": 9}}, {"variables": {"x": {"bounds": "wide"}}}):
            with pytest.raises(jsonschema.ValidationError):
                jsonschema.validate(tables | wrong, schema)
