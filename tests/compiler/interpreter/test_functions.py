"""Calls, scopes, generators and the builtins that take functions."""

import functools
import itertools
import operator

from tests.compiler.harness import agrees

SCALE = 3


def signature(a, /, b=2, *rest, c, d=4, **named):
    return a, b, rest, c, d, list(named.items())


@agrees()
def test_arguments(a, b):
    if a == 4:
        signature(a)
    return signature(a, c=b), signature(*[a, b, 1], *(2,), **{"c": 0, "z": a}, a=b)


def shadows_nothing(x, key=lambda SCALE: SCALE):
    return key(x) * SCALE


@agrees()
def test_closures(a, b):
    count = 0

    def bump(by=1):
        nonlocal count
        count += by
        return count

    late = [lambda: i for i in range(3)]  # noqa: B023
    early = [lambda i=i: i * a for i in range(3)]
    if b:
        bump(b)
    for _ in range(a):
        bump()
    return count, [f() for f in late + early], shadows_nothing(a)


@agrees()
def test_global(a, b):
    global SCALE
    old = SCALE
    if a > b:
        SCALE = a
    result = shadows_nothing(b)
    SCALE = old
    return result


def power(x, n):
    return 1 if n == 0 else x * power(x, n - 1)


@agrees()
def test_recursion_on_known_or_bounded_values(a, b):
    return power(a, 4), power(b, a % 4)


@agrees()
def test_functions_and_classes_as_values(a, b):
    function = (min, max, operator.sub, lambda x, y: x * y, power)[a % 4 if a else 0]
    kind = {0: int, 1: float, 2: bool}[b]
    return function(a, 3), kind(a), callable(function), function is max


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def plus(x, y=1):
    return x + y


@functools.lru_cache
def triangle(n):
    return n * (n + 1) // 2


ADD_TEN = functools.partial(plus, y=10)


@agrees()
def test_decorated_functions(a, b):
    @doubled
    def inner(x):
        return x + b

    return plus(a, y=b), inner(a), triangle(a), ADD_TEN(a), functools.partial(plus, a)(b)


@agrees()
def test_comprehensions(a, b):
    i = "outer"
    flat = [i * j for i in range(3) for j in range(i + 1) if j != b if i != a]
    kept = [last for k in (a, b, 3) if (last := k * 2) > 2]
    return i, flat, kept, last, [[x + y for x in range(2)] for y in range(a)]


def neighbours(x, limit):
    if x > 0:
        yield x - 1
    if x >= limit:
        return
    yield from (x + 1, x + 2)


def countdown(n):
    while n > 0:
        yield n
        n -= 1


@agrees()
def test_generator_functions(a, b):
    total = 0
    for n in countdown(a):
        if n == b:
            break
        total += n
    pairs = list(zip("abc", countdown(a), strict=False))
    return total, list(neighbours(a, b)), pairs, list(enumerate(neighbours(b, 3), 1))


@agrees()
def test_generator_expressions_are_lazy_and_run_once(a, b):
    scale = 1
    lazy = (x * scale for x in (a, b))
    scale = 10
    first = next((x for x in range(6) if x * x > a), None)
    return sum(lazy), sum(lazy), first, any(6 // x == 6 for x in (a, b))


@agrees()
def test_iterators_by_hand(a, b):
    items = iter([1, 2, 3, 4, 5, 6])
    if a > 2:
        next(items)
    pairs = list(zip(items, range(b % 3), strict=False))
    for x in items:
        if x > a:
            break
    return pairs, next(items, None), list(items)


@agrees()
def test_zip_enumerate_reversed_map_filter(a, b):
    xs = [x for x in (1, 2, 3, 4) if x != a]
    return (
        list(enumerate(reversed(xs), b)),
        list(map(pow, xs, (2, 1))),
        list(filter(None, (a, 0, b))),
        list(reversed(range(0, a, 2))),
        list(zip(*[(a, 1), (b, 2)], strict=True)),
        list(zip(xs, "abc", strict=True)),
        functools.reduce(operator.mul, xs),
    )


@agrees()
def test_itertools(a, b):
    xs = [a, b, 3]
    return (
        list(itertools.product(xs[:2], repeat=2)),
        list(itertools.chain(xs, [0])),
        list(itertools.combinations(xs, 2)),
        list(itertools.permutations(xs, 2)),
        list(itertools.accumulate(xs)),
        list(itertools.pairwise(xs)),
        list(itertools.islice(xs, 1, None)),
        list(itertools.islice(itertools.count(a), 2)),
        list(itertools.takewhile(lambda x: x > 0, xs)),
        list(itertools.dropwhile(lambda x: x > 1, xs)),
        list(itertools.starmap(max, [(a, b)])),
        list(itertools.compress("abc", xs)),
        list(itertools.zip_longest(xs, "a")),
        list(zip(xs, itertools.repeat(b), itertools.cycle("xy"), strict=False)),
    )


@agrees()
def test_sorted_min_max(a, b):
    rows = [(a, "a"), (b, "b"), (2, "c")]
    scores = {"x": a, "y": b, "z": 2}
    return (
        sorted(rows),
        sorted(rows, key=operator.itemgetter(0), reverse=True),
        sorted([a, 2.0, b, True]),
        min(rows, key=lambda row: abs(row[0] - 3)),
        max(scores, key=scores.get),
        max([x for x in (a, b) if x > 2], default=None),
        min(a, 2.0),
        max(rows),
        sorted(["bb", "a", "ccc"], key=len),
        pow(a, 2, 5),
    )


@agrees((1.0, 2.0), (float("nan"), 1.0), (1.0, float("nan")))
def test_min_and_max_keep_the_first_of_unordered_values(a, b):
    return min(a, b), max([a, b, 0.0]), min([b] * 5 + [a] * 5), a == a, sum([a, b] * 5)


@agrees()
def test_closure_made_in_a_rolled_loop(a, b):
    total = 0
    for i in range(a):

        def add(x):
            return x + i + total  # noqa: B023

        total = add(b) + sum(k * i for k in (1, 2))
    return total


@agrees()
def test_keywords_that_are_sometimes_there(a, b):
    def f(x=0, y=1):
        return x - y

    named = {}
    if a > 1:
        named["x"] = a
    if b > 1:
        named["y"] = b
    return f(**named), dict(named, z=1), named | {"x": 0}


@agrees()
def test_generator_exception(a, b):
    def g():
        for i in range(3):
            yield 6 // (i - a)

    out = []
    try:
        for x in g():
            try:
                out.append(x // b)
            except ZeroDivisionError:
                out.append(-1)
    except ZeroDivisionError:
        out.append(-2)
    return out


@agrees()
def test_generator_made_before_branch(a, b):
    def g(n):
        for i in range(3):
            n += i
            yield n

    items = g(a)
    if b > 1:
        return sum(items)
    return list(items)


@agrees()
def test_endless_generator_runs_only_as_far_as_asked(a, b):
    n = 0

    def g():
        nonlocal n
        while True:
            n += 1
            yield n

    for x in g():
        if x >= a:
            break
    return n, list(itertools.islice(g(), 2)), n


@agrees()
def test_generator_expression_binds_its_source_at_once(a, b):
    xs = [a, b]
    g = (x for x in xs)
    xs.append(3)
    xs = [0]
    s = 0
    for x in g:
        s += x
    t = (a, b)
    t += (1,) if a else ()
    return s, t


class Shelf:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@agrees()
def test_a_lazy_iterator_starts_its_source_at_once(a, b):
    shelf = Shelf([a])
    lazy = (x for x in shelf), map(abs, shelf), itertools.accumulate(shelf)
    shelf.items = [b]
    try:
        _ = (x for x in (a if a > 2 else ()))
    except TypeError:
        return None
    return [list(each) for each in lazy]
