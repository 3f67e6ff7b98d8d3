"""Each page's Python examples run, in order."""

import re
import shutil
from pathlib import Path

import pytest
from bodies import DEMO

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_examples_run(page, in_tmp_path):
    for name in ("source.ply", "target.ply"):
        shutil.copy(DEMO / name, name)
    scope = {}
    for code in examples(page):
        exec(compile(code, str(page), "exec"), scope)
    assert len(scope) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_page_lists_every_public_name():
    import jaxmorph

    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in jaxmorph.__all__ if f"`{name}" not in text] == []
