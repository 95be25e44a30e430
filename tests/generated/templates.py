"""Reading the grammar, whose files hold pieces of Python with holes.

A section `[role needs... *weight]` lists the templates for a role. Each starts at an unindented
line, unless that line goes on with a compound statement or begins with `+ `. Holes are:

    $int    a template of that role, if there is one, and otherwise a variable of that kind
    @list   a new variable of that kind, which the following lines can use
    $list1  with a number: the same choice wherever it appears in the template
    $slot   a new place in the env's `shown`
    $block  statements; `$loop` and `$tried` also allow those that need `loop` or `try`
"""

import collections
import re
from pathlib import Path
from typing import NamedTuple

HOLE = re.compile(r"([$@])([a-z]+)(\d?)")
BLOCKS = {"block": (), "loop": ("loop",), "tried": ("try",)}
# These roles are plain words, and do not make an expression deeper.
WORDS = {"digit", "whole", "fraction", "length", "float", "big"}
_GOES_ON = (" ", "+ ", "else:", "elif ", "except", "finally:")


class Template(NamedTuple):
    """`needs` are the kinds of variable, and the circumstances, that must be in scope."""

    lines: tuple[str, ...]
    needs: frozenset[str]
    nests: bool


class Section(NamedTuple):
    weight: int
    templates: list[Template]


def _sections():
    """The words of each header, with the lines of each template under it."""
    sections = []
    for file in sorted((Path(__file__).parent / "grammar").glob("*.txt")):
        for line in file.read_text().splitlines():
            if line.startswith("["):
                sections.append((line.strip("[]").split(), []))
            elif line.startswith(_GOES_ON):
                sections[-1][1][-1].append(line.removeprefix("+ "))
            elif line and not line.startswith("#"):
                sections[-1][1].append([line])
    return sections


def _template(role, needs, lines, roles):
    holes = {name for sign, name, _ in HOLE.findall("\n".join(lines)) if sign == "$"}
    kinds = holes - roles - BLOCKS.keys() - {"it", "slot"}
    deeper = BLOCKS.keys() if role == "statement" else roles - WORDS
    needs = {*needs, *kinds, *(["exits"] if "exit" in holes else [])}
    return Template(tuple(lines), frozenset(needs), bool(holes & deeper))


def _grammar():
    sections, grammar = _sections(), collections.defaultdict(list)
    roles = {header[0] for header, _ in sections}
    for (role, *needs), templates in sections:
        weight = int(needs.pop()[1:]) if needs and needs[-1].startswith("*") else 1
        if role == "digest":
            role = f"digest {needs.pop()}"
        grammar[role].append(Section(weight, [_template(role, needs, t, roles) for t in templates]))
    return dict(grammar)


GRAMMAR = _grammar()
