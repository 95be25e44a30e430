"""Runs the Python blocks of the README and of every page under docs/, and follows their links."""

import collections
import re
import runpy
import textwrap
from pathlib import Path
from urllib.parse import urlsplit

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


MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if script_of(page.read_text(encoding="utf-8"))]
SLOW = ("native-envs.md", "params.md", "rollouts.md")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.longest] * (page.name in SLOW)) for page in PAGES],
    ids=lambda page: page.name,
)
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


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    anchors, seen = set(), collections.Counter()
    for heading in re.findall(r"^#+ (.*)", prose, re.MULTILINE):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor)
        seen[anchor] += 1
    return anchors


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "code", FENCED.sub("", page.read_text(encoding="utf-8")))
    for link in re.findall(r"\]\(([^)\s]+)\)", prose):
        if urlsplit(link).scheme:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


def test_links_resolve():
    assert [(page.name, link) for page in MANUAL for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# What `run` does\n```sh\n# comment\n```\n`f[0](x)` [a](https://example.org)\n"
        "[`b`](page.md#what-run-does) [c](#comment) [d](page.md#other) ![e](gone.png)\n"
    )
    assert list(broken_links(page)) == ["#comment", "page.md#other", "gone.png"]
