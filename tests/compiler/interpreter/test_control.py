"""Branches, loops, exceptions and `match`."""

import contextlib
import dataclasses

from tests.compiler.harness import agrees


@agrees()
def test_branches_and_early_returns(a, b):
    if a < 0:
        return None
    if a == b:
        return "same"
    elif a > 4:
        b += 0.5
    else:
        b = [b, a]
    return a, b


@agrees()
def test_short_circuits_give_an_operand(a, b):
    calls = []

    def note(x):
        calls.append(x)
        return x

    chained = note(0) < note(a) <= note(b)
    return a and b, a or "none", (a and None) or b, not a, b and a // b, chained, calls


@agrees()
def test_mixed_types(a, b):
    x = True if a > 2 else 0.5 if b else 3
    y = None if a == 1 else a
    return x + x, x // 1, -x, x == 1, y is None, (y or 0) + 1, type(x)(b), x is True


@agrees()
def test_none_in_arithmetic_raises(a, b):
    return (None if a == 1 else a) + b


@agrees()
def test_unbound_locals(a, b):
    if a:
        x = 1
    y = 2
    if b == 2:
        del y
    return x + y


@agrees()
def test_unrolled_loop_with_every_exit(a, b):
    total = 0
    for i in range(5):
        if i == b:
            continue
        if i == a:
            break
        if total > 8:
            return "large", i
        total += i
    else:
        total = -total
    return total, i


@agrees()
def test_rolled_loop_with_every_exit(a, b):
    total, last = 0, None
    for i in range(a * 3):
        if i % 3 == b:
            continue
        if i == b + 8:
            break
        if total > 40:
            return "large", i
        total, last = total + i, i
    else:
        total += 0.5
    return total, last


@agrees()
def test_loop_variable_is_unbound_after_no_rounds(a, b):
    for i in range(a, b, -2):
        b += i
    return i, b


@agrees()
def test_while_with_walrus_and_else(a, b):
    steps = 0
    while (rest := a - steps) > 0:
        steps += 1
        if rest == b:
            break
    else:
        steps = -steps
    while True:
        b += 3
        if b > 6:
            return steps, rest, b


@agrees()
def test_nested_loops(a, b):
    found = 0
    for i in range(a):
        j = 0
        while j < i:
            j += 1
            if j == b:
                break
            if i * j == 20:
                return i, j
            found += j
        else:
            continue
        found += 100
    return found


@agrees()
def test_long_loop(a, b):
    x, y = a, b
    for i in range(3000):
        x, y = y, (x + y + i) % 101
    return x, y, i


@agrees()
def test_try_except_else_finally(a, b):
    log = []
    try:
        log.append([10, 20, 30][a] // b)
    except IndexError:
        log.append(-1)
    except ArithmeticError:
        log.append(-2)
    else:
        log.append(1 // (a - 1))
    finally:
        log.append(0)
    return log


@agrees()
def test_finally_runs_on_every_exit(a, b):
    log = [0]

    def inner():
        for i in range(a):
            try:
                if i == b:
                    continue
                if i == 3:
                    return 1 // b
            finally:
                log[0] += 1

    try:
        result = inner()
    except ZeroDivisionError:
        result = "zero"
    return result, log


class Blocked(Exception):
    def __init__(self, where):
        super().__init__("blocked")
        self.where = where


@agrees()
def test_own_exceptions_and_raising_again(a, b):
    def move(x):
        if x > 2:
            raise Blocked(x)
        assert x != 1, f"bad {x}"
        return x

    try:
        try:
            return move(a)
        except Blocked as error:
            if error.where > 4:
                raise
            if b == 0:
                raise KeyError(b) from error
            return error.where, error.args
    except (Blocked, AssertionError) as error:
        return isinstance(error, Blocked)


@agrees()
def test_exceptions_inside_and_out_of_a_rolled_loop(a, b):
    total = 0
    try:
        for i in range(a):
            try:
                total += 12 // (i - b)
            except ZeroDivisionError:
                total += 100
            total += (1, 2, 3, 4)[i]
    except LookupError:
        total = -total
    return total


class Guard:
    def __init__(self, swallow):
        self.swallow, self.seen = swallow, "nothing"

    def __enter__(self):
        return self

    def __exit__(self, kind, error, trace):
        self.seen = kind
        return self.swallow


@agrees()
def test_with(a, b):
    x = None
    with Guard(a > 0) as guard:
        x = a // b
    with contextlib.suppress(IndexError), contextlib.nullcontext(5) as five:
        x = [five, 6][a]
    return x, guard.seen


@dataclasses.dataclass
class Point:
    x: int
    y: int


@agrees()
def test_match(a, b):
    def kind(subject):
        match subject:
            case None | 0:
                return "nothing"
            case int(n) if n > 4:
                return n
            case (1, y) | (y, 1):
                return y
            case [first, *rest]:
                return first, rest
            case Point(x, y=2):
                return x
            case {"k": 3, **others}:
                return others
            case _:
                return "other"

    subjects = (a, None if b else 2.5, (a, b), [b, a, a], Point(a, b), {"k": a, "z": b})
    return [kind(subject) for subject in subjects]


@agrees()
def test_side_effects_happen_once_when_a_value_is_split_into_cases(a, b):
    stack = [1, 2, 3, 4, 5, 6, 7, 8]
    either = [1] if a > 1 else (2, 3)
    first = (stack.pop(), *either)
    for _ in range(2):
        second = [stack.pop(), *either]
        caught = ZeroDivisionError if a else ArithmeticError
        try:
            stack.append(stack.pop() // b)
        except caught:
            continue
    return first, second, stack


@agrees()
def test_type_changes_in_rolled_loop(a, b):
    x, name = 0, "start"
    for i in range(a):
        x = None if i == b else (i, x is None) if i % 2 else i / 2
        name = "odd" if i % 2 else name
    return x, name


@agrees()
def test_return_in_finally(a, b):
    def f():
        try:
            return a // b
        finally:
            if a == 0:
                return -1  # noqa: B012

    return f()


@agrees()
def test_state_at_exception(a, b):
    xs, n = [0, 1], 0
    try:
        n += 1
        xs.append(xs[a])
        n += 1
        xs[b] //= a
        n += 1
        _, _ = xs
    except Exception as e:
        return n, xs, type(e).__name__


@agrees()
def test_assert_message(a, b):
    xs = [1]
    try:
        assert a, xs.pop()
    except AssertionError:
        xs.append(b)
    return xs


@agrees()
def test_name_of_a_handler_is_unbound_afterwards(a, b):
    e = 1
    for _ in range(1):
        try:
            a // b
        except ZeroDivisionError:
            break
    return e


@agrees()
def test_aliases_that_swap_in_a_rolled_loop(a, b):
    front, back = [0], [1]
    first = front
    for i in range(a):
        front[0] += i + b
        front, back = back, front
    return first, front, back, first is front
