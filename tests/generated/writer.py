"""Writing the source of an env from the grammar, by random choices."""

import functools
import itertools
import textwrap

from tests.generated.templates import BLOCKS, GRAMMAR, HOLE, WORDS

NUM_ACTIONS = 6
_BLOCK_DEPTH = 3
# Arrays of a fixed shape are also put in `info`, where each element is compared.
_SHOWN = ("ints", "floats", "grid", "board")
# The most floats in a variable of each kind that holds several.
_FLOATS = {"floats": 18, "mixed": 14}

_ENV = """\
import contextlib, copy, heapq, math
from collections import defaultdict, deque

import gymnasium as gym
import numpy as np

from tests.generated.props import TABLE, Blocked, Heavy, Item, Traced, checksum, coarse, countdown

CAPACITY = {capacity}


class Generated(Traced):
    action_space = gym.spaces.Discrete({actions})
    observation_space = gym.spaces.Box(-np.inf, np.inf, ({size},), np.float64)

    def __init__(self):
        super().__init__(slots={slots})
{init}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
{reset}
        return np.full({size}, self.trace, np.float64), {{}}

    def step(self, action):
        self.note(action + 77)
        reward = self.move({action})
{shows}
        digests = [
            self.trace,
{digests}
        ]
        return np.array(digests, np.float64), reward, self.trace >= 830, False, {{{info}}}
{methods}"""


class Scope:
    """The variables in reach by kind, and the circumstances that hold, such as `loop`."""

    def __init__(self, variables=(), circumstances=()):
        self.variables = list(variables)
        self.circumstances = frozenset(circumstances)

    def within(self, *circumstances):
        return Scope(self.variables, self.circumstances.union(circumstances))

    def offers(self):
        exits = ["exits"] if self.circumstances & {"loop", "try", "returns"} else []
        return self.circumstances.union(exits, (kind for kind, _ in self.variables))


@functools.cache
def _choices(role, offered, may_nest):
    """Lists of the templates that fit, each list as often as its weight."""
    choices = []
    for weight, templates in GRAMMAR[role]:
        fitting = [t for t in templates if t.needs <= offered and (may_nest or not t.nests)]
        choices += [fitting] * weight if fitting else []
    return choices


class Writer:
    """With `size` grow the numbers of attributes and statements, and the depth of expressions."""

    def __init__(self, choices, size):
        self._size = size
        self._choices = choices
        self._numbers = itertools.count(1)
        self._statements_left = self._slots = 0

    def pick(self, options):
        # Of the methods of `random.Random`, only this gives the same in every release of Python.
        return options[int(self._choices.random() * len(options))]

    def _slot(self, count=1):
        """The first of so many new places in `shown`."""
        self._slots += count
        return self._slots - count

    def shows(self, kind, name):
        """The lines that copy the floats of a variable to `shown`."""
        if kind in _FLOATS:
            slot = self._slot(_FLOATS[kind])
            return [f"self.shown[{slot} : {slot} + len({name})] = {name}"]
        return [f"self.shown[{self._slot()}] = {name}"] if kind == "real" else []

    def _template(self, role, scope, may_nest=True):
        return self.pick(self.pick(_choices(role, scope.offers(), may_nest)))

    def expression(self, role, scope, depth=0):
        (line,) = self._template(role, scope, depth < min(self._size, 2)).lines
        return self._fill(line, scope, {}, depth + 1)[0]

    def digest(self, kind, name):
        """An expression for a number that changes with the contents of a variable."""
        return self._template(f"digest {kind}", Scope()).lines[0].replace("$it", name)

    def _fill(self, line, scope, pinned, depth, prefix=""):
        """`line` with its holes filled, and the variables that it introduces."""
        new = []

        def fill(hole):
            sign, name, number = hole.groups()
            if hole[0] in pinned:
                return pinned[hole[0]]
            if sign == "@":
                text = f"{prefix}{name}_{next(self._numbers)}"
                new.append((name, text))
            elif name == "slot":
                text = str(self._slot())
            elif name in GRAMMAR:
                text = self.expression(name, scope, 0 if name in WORDS else depth)
            else:
                names = [own for kind, own in scope.variables if kind == name]
                text = self.pick(names + names[-1:])
            if number:
                pinned[hole[0]] = text
            return text

        return HOLE.sub(fill, line), new

    def _lines(self, template, scope, depth, prefix=""):
        """The lines of a statement. What it assigns at its top level is added to `scope`."""
        inner, pinned, lines = scope.within(), {}, []
        for line in template.lines:
            indent, word = line.removesuffix(line.lstrip()), line.strip().removeprefix("$")
            if word in BLOCKS:
                lines += [
                    indent + own for own in self.block(inner.within(*BLOCKS[word]), depth + 1)
                ]
                continue
            text, new = self._fill(line, inner, pinned, 0, prefix)
            lines.append(text)
            inner.variables += new
            if not indent and not text.endswith(":"):
                scope.variables += new
        return lines

    def declaration(self, scope, prefix=""):
        return self._lines(self._template("declare", scope), scope, 0, prefix)

    def block(self, scope, depth, count=None):
        """Some statements. The variables that they declare end up in the env's trace."""
        known, lines = len(scope.variables), []
        for position in range(count or self.pick((1, 1, 2))):
            if position and depth and self._statements_left <= 0:
                break
            if self.pick(range(6)) == 5:
                lines += self.declaration(scope)
            self._statements_left -= 1
            may_nest = depth < _BLOCK_DEPTH and self._statements_left > 0
            lines += self._lines(self._template("statement", scope, may_nest), scope, depth)
        for kind, name in scope.variables[known:]:
            lines += self.shows(kind, name)
            if f"digest {kind}" in GRAMMAR:
                lines.append(f"self.note({self.digest(kind, name)})")
        return lines

    def body(self, scope, count, limit):
        """`count` statements, which stop nesting once there are `limit` in all."""
        self._statements_left = limit
        return self.block(scope, 0, count)

    def method(self, name, scope, count, limit):
        scope = scope.within("returns")
        scope.variables += [("index", "action")] * 2
        lines = [*self.body(scope, count, limit), f"return {self.expression('num', scope)}"]
        return f"\n    def {name}(self, action):\n{_indented(lines, 2)}\n"

    def env(self):
        scope, init, reset, methods = Scope([("index", "self.trace")]), [], [], ""
        size = self._size
        survivors = self.pick((0, 0, 1))
        for _ in range(survivors):
            init += self.declaration(scope, "self.")
        if self.pick(range(16)) < size:
            scope = scope.within("draws")
        for _ in range(self.pick((1, size)) + self.pick((0, 0, 1)) - survivors):
            reset += self.declaration(scope, "self.")
        state = [(kind, name) for kind, name in scope.variables if kind != "index"]
        if self.pick(range(16)) < size:
            reset += self.body(scope.within(), 1, size)
        if self.pick(range(16)) < size:
            methods += self.method("helper", scope, 1, size)
            scope = scope.within("helper")
        methods += self.method("move", scope, self.pick((size, size + 1)), 2 * size)
        shows = [line for each in [("real", "reward"), *state] for line in self.shows(*each)]
        return _ENV.format(
            slots=self._slots,
            shows=_indented(shows, 2),
            capacity=self.pick((None, 8, 8, 20, 4)),
            actions=NUM_ACTIONS,
            size=len(state) + 1,
            init=_indented(init, 2),
            reset=_indented(reset, 2),
            action=self.pick(("action", "int(action)")),
            digests=_indented([f"checksum({self.digest(*each)})," for each in state], 3),
            info=", ".join(
                f'"{name[5:]}": {name}.copy()' for kind, name in state if kind in _SHOWN
            ),
            methods=methods,
        )


def _indented(lines, levels):
    return textwrap.indent("\n".join(lines), "    " * levels)


def write_env(choices, size):
    """The source of a module that defines the env `Generated`. `choices` is a `random.Random`."""
    return Writer(choices, size).env()
