"""The manual's examples run."""

import re
import runpy
from pathlib import Path

import pytest

import sciml_opt as so

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run_and_their_studies_succeed(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n".join(blocks(page, "python")))
    names = runpy.run_path("example.py")
    assert names["result"].ok if "result" in names else names["model"].held_out().r2 > 0.99


def test_study_files_are_valid(tmp_path):
    texts = [text for page in PAGES for text in blocks(page, "toml")]
    for text in texts + [path.read_text() for path in ROOT.glob("models/*/study.toml")]:
        (tmp_path / "study.toml").write_text(text)
        assert so.Study.from_file(tmp_path / "study.toml").problem.objectives


def test_links_lead_to_pages_and_headings():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page.name
                )
