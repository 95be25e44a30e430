"""The public names and signatures are pinned, and docs/api.md has them all."""

import re
import tomllib
from pathlib import Path

import pytest

import gymjax
from gymjax._process.installed import release
from tests.package import surface

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/api.md").read_text()
PINNED = surface.PINNED.read_text().splitlines()


def test_the_public_surface_is_the_pinned_one():
    assert surface.lines() == PINNED, (
        "What is public stays for ever, so keep a new name private unless users need it. To pin "
        "the change, run `python -m tests.package.surface`, and describe it in docs/api.md."
    )


@pytest.mark.parametrize("module", surface.MODULES, ids=lambda module: module.__name__)
def test_a_module_has_no_public_name_beyond_its_export_list(module):
    assert surface.public_names(module) == set(module.__all__)


@pytest.mark.parametrize("backend", ["jax", "host"])
def test_a_backend_adds_nothing_public_to_env(backend):
    env = gymjax.make("MountainCar-v0", backend=backend)
    assert surface.members(type(env), env) == surface.members(gymjax.Env)


def test_the_version_is_the_installed_one():
    assert gymjax.__version__ == release()


def entries():
    """Each pinned line that is not indented, with the indented ones below it."""
    for block in re.split(r"\n(?! )", "\n".join(PINNED).replace("'", '"')):
        head, *members = block.splitlines()
        yield head, [member.strip().removeprefix(".") for member in members]


def mention_of(head):
    """How the page writes an entry. It names the package in a heading."""
    if head.startswith("command "):
        return f"`{head.removeprefix('command ')} "
    name = re.sub(r"^(returned |(\w+\.)+)", "", head)
    if name.startswith(("CompileError(", "ConfigError(", "Env(", "TimeStep(")):
        return f"`{name.partition('(')[0]}`"
    if head.startswith("gymjax.") and "(" not in head:
        return f"## {head}\n"
    return f"[{name}]" if head == "run config" else f"`{name}`"


def test_the_page_describes_every_name_with_its_signature():
    sections = re.split(r"^(?=## )", PAGE, flags=re.MULTILINE)

    def is_described(head, members):
        having = [section for section in sections if mention_of(head) in section]
        return any(all(f"{member}`" in section for member in members) for section in having)

    assert [entry for entry in entries() if not is_described(*entry)] == []


def test_the_page_lists_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    rows = re.findall(r"^\| (`.*?`) \|", PAGE.partition("## Extras")[2], re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(rows))) == extras.keys()
