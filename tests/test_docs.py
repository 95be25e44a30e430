"""Runs the Python blocks of the README and of every page under docs/."""

import re
import runpy
import textwrap
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parent.parent
FENCED = re.compile(r"^( *)(`{3,})([^`\n]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)


def script_of(markdown):
    """A page's Python blocks as one script, in which each line keeps its line number."""
    script = ""
    for block in FENCED.finditer(markdown):
        if block[3].split()[:1] == ["python"]:
            lines_before = markdown.count("\n", 0, block.start(4))
            script += "\n" * (lines_before - script.count("\n")) + textwrap.dedent(block[4])
    return script


def run_page(page, folder):
    # A real file, since the compiler reads the source of the envs that a page defines.
    script = folder / f"{page.stem}_md.py"
    script.write_text(script_of(page.read_text(encoding="utf-8")), encoding="utf-8")
    x64 = jax.config.jax_enable_x64
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        jax.config.update("jax_enable_x64", x64)


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if script_of(page.read_text(encoding="utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, tmp_path)


def test_a_broken_example_fails_at_its_line_of_the_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```python\nx = 0\n```\n```text\nnot Python\n```\n- item\n  ```python\n  1 / x\n  ```\n"
    )
    with pytest.raises(ZeroDivisionError) as caught:
        run_page(page, tmp_path)
    assert caught.traceback[-1].lineno + 1 == 9
