"""Lists, tuples, deques, dicts, sets and strings."""

import bisect
import heapq
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import pytest

from tests.compiler.harness import agrees

RAGGED = {0: [(1.0, 2, False)], 1: [(0.5, 0, True), (0.5, 1, False)], 2: [], 5: [(1.0, 3, True)]}
NAMED = {"up": (0, 1), "down": (0, -1), "stay": None}
GRID = ["S.#", ".#", "..G."]
VISITED = {(0, 0), (1, 2), (3, 3)}


@agrees()
def test_constant_tables(a, b):
    name = ("up", "down", "stay", "lost")[b]
    rows = RAGGED.get(a, ())
    return len(rows), [p for p, _, done in rows if done], NAMED[name], (a, b) in VISITED


@agrees((0, 0), (0, 2), (1, 1), (1, 2), (2, 2), (-1, -1), (3, 0))
def test_ragged_strings(a, b):
    cell = GRID[a][b]
    return cell, cell in "#G", cell.lower(), ord(cell), GRID[a].count("."), GRID[a][:b]


@agrees()
def test_list_methods(a, b):
    xs = [3, 1, 2]
    if a > 1:
        xs.append(a)
    xs.insert(b, 7)
    xs.extend(range(b % 3))
    popped = xs.pop(a % 3)
    if b in xs:
        xs.remove(b)
    copy = xs.copy()
    xs.reverse()
    copy.sort()
    return xs, copy, popped, xs.count(1), xs.index(max(xs)), xs == copy, xs < copy


@agrees()
def test_index_between_bounds(a, b):
    return [2, 1, 2, 3, 1].index(a, b), (1, 2, 3, 2).index(a, 1, -1)


@agrees()
def test_slices(a, b):
    xs = [0, 1, 2, 3, 4]
    read = xs[a:], xs[:b], xs[b:a], xs[a::-1], xs[::2], tuple(xs)[-a:]
    xs[b:a] = [9, 9]
    del xs[:1]
    del xs[::2]
    return read, xs, xs * (b % 3), [0] * (a % 4)


@agrees()
def test_unpacking(a, b):
    first, *middle, last = [x for x in (1, 2, 3) if x not in (a, b)]
    (p, q), [r] = (a, b), [first]
    xs = [0, 0, 0]
    i = 0
    i, xs[i] = 2, q
    xs[0], xs[p % 3] = xs[p % 3], xs[0] + r
    return middle, last, xs


@agrees()
def test_aliases(a, b):
    left, right = [1], [2]
    chosen = left if a > b else right
    chosen += [a]
    same = [[0] * 2] * 2
    same[a % 2][b % 2] = 5
    rows = [left, right, left]
    rows[b % 3].append(9)
    fresh = chosen + right
    chosen *= 2
    return left, right, same, fresh, chosen is left, rows[a % 3] is left


@agrees()
def test_adding_an_array_to_a_list_in_place(a, b):
    xs = ys = [a, b]
    xs += np.array([1, 2])
    return xs, ys


@agrees()
def test_list_changed_while_iterating(a, b):
    xs = [1, 2, 2, 3, 4, 5]
    for x in xs:
        if x in (a, b):
            xs.remove(x)
    queue = [a % 4]
    for x in queue:
        if x > 0:
            queue.append(x - 1)
    return xs, queue


class Bullet:
    def __init__(self, x):
        self.x = x


@pytest.mark.slow
@agrees()
def test_objects_in_a_list_of_run_time_length(a, b):
    bullets = [Bullet(i) for i in range(a)]
    first = bullets[0] if bullets else Bullet(-1)
    for bullet in bullets[:]:
        bullet.x += b
        if bullet.x % 3 == 0:
            bullets.remove(bullet)
    others = [bullet for bullet in bullets if bullet.x > 2]
    if others:
        others[-1].x = 50
    return [bullet.x for bullet in bullets], first.x, first in bullets


@agrees()
def test_deques(a, b):
    recent = deque([0], maxlen=3)
    for i in range(a):
        recent.append(i)
    recent.appendleft(b)
    recent.rotate(b)
    line = deque([a, b])
    line.extendleft([1, 2])
    line[1] += line.popleft() + line.pop()
    return list(recent), recent[-1], sum(recent), line, b in recent


@agrees()
def test_containers_that_must_not_change_while_iterating(a, b):
    line, table = deque([1, 2]), {"x": 1, "y": 2}
    for x in line:
        if x == a:
            line.append(x)
    for key, value in table.items():
        if value == b:
            del table[key]
    return list(line), table


@agrees()
def test_dicts_with_known_keys(a, b):
    d = {"x": a, "y": 0}
    if b > 1:
        d["z"] = b
    d.setdefault("z", -1)
    d["x"] += d.pop("y")
    if a == 3:
        del d["x"]
    for key in d:
        d[key] *= 2
    return list(d.items()), d.get("x"), "x" in d, len(d), {**d, "w": 1}, d == {"z": -2, "x": 0}


@agrees()
def test_dicts_with_run_time_keys(a, b):
    d = {1: 10}
    d[a] = 20
    d[b] = d.get(b, 0) + 1
    d.pop(2, None)
    d.update({3: 5})
    last = d.popitem()
    return list(d.items()), last, sum(d.values()), d[a], {v: k for k, v in d.items()}


@agrees()
def test_dict_order_follows_the_path(a, b):
    d = {}
    for key in ("x", "y") if a > b else ("y", "x"):
        d[key] = a
    if b == 2:
        d["x"] = d.pop("x")
    return list(d)


@pytest.mark.slow
@agrees()
def test_defaultdict_counter_and_ordered_dict(a, b):
    groups, totals = defaultdict(list), defaultdict(lambda: 1)
    for x in (a, b, 2):
        groups[x % 2].append(x)
        totals[x] += x
    counts = Counter([a, b, 2])
    counts.update([a])
    del counts[7]
    ordered = OrderedDict(x=1, y=2)
    ordered.move_to_end("x")
    same = ordered == OrderedDict(x=1, y=2), ordered == {"x": 1, "y": 2}
    return list(groups.items()), dict(totals), counts[3], counts.most_common(1), same


@pytest.mark.slow
@agrees()
def test_sets(a, b):
    seen = {1, 2}
    seen.add(a)
    seen.discard(b)
    alias = seen
    seen |= {4}
    other = {a, 4, 5}
    results = seen & other, seen - other, seen ^ other, alias
    if a == 9:
        seen.remove(b)
    return [sorted(each) for each in results], seen <= other, len(other), b in other, max(seen)


@agrees()
def test_known_sets_iterate_as_in_python(a, b):
    grown = set()
    for x in (16, 8, 0, 3, 24):
        grown.add(x)
    return list(grown), list(set([7, 15, 23, 0])), list(VISITED), list(set(range(6)) - {2}), a


@agrees()
def test_breadth_first_search(a, b):
    seen, queue = {(0, 0)}, deque([((0, 0), 0)])
    while queue:
        (x, y), distance = queue.popleft()
        if (x, y) == (a, b):
            return distance
        for step in ((x + 1, y), (x, y + 1)):
            if max(step) < 4 and step not in seen:
                seen.add(step)
                queue.append((step, distance + 1))
    return -1


@pytest.mark.slow
@agrees()
def test_bisect_and_heapq(a, b):
    xs, heap = [1, 2, 2, 5], [4, a, 3]
    places = bisect.bisect(xs, a), bisect.bisect_left(xs, a), bisect.bisect_right(xs, b, 1)
    bisect.insort(xs, b)
    heapq.heapify(heap)
    heapq.heappush(heap, b)
    return places, xs, heapq.heappop(heap), heap, heapq.nsmallest(2, xs), heapq.nlargest(1, xs)


@agrees()
def test_strings(a, b):
    side = "left" if a < b else "right"
    label = f"{side}_{a % 3:02d}{side!r:>8}"
    unused = f"{a / 7:.2f} {[a, b]}"
    print(unused)
    return (
        label,
        side.upper() + "!",
        len(side),
        side.startswith("l"),
        side < "m",
        "%s-%d" % (side, b % 2),  # noqa: UP031
        "-".join([side, str(a > 1)]),
        side.split("i"),
        "ab" * (a % 3),
        [c for c in side if c != "t"],
    )


TABLE = {0: [1], 1: [2, 3], 2: []}


@pytest.mark.slow
@agrees()
def test_row_kept_from_a_rolled_loop(a, b):
    rows, best = [], None
    for i in range(a):
        row = {"id": i, "hits": []}
        rows.append(row)
        if i == b:
            best = row
    if best is not None:
        best["hits"].append(a)
        best["id"] = -1
    return [(row["id"], len(row["hits"])) for row in rows]


@agrees()
def test_one_list_appended_many_times(a, b):
    shared, rows = [0], []
    for _ in range(a):
        rows.append(shared)
    shared[0] = b
    return [row[0] for row in rows]


@agrees()
def test_table_entry_changed_through_a_run_time_key(a, b):
    entry = TABLE[a % 3]
    entry.append(b)
    result = [list(each) for each in TABLE.values()]
    entry.pop()
    return result


@agrees()
def test_dict_values_change_while_iterating(a, b):
    d = {a: 1, b: 2, 3: 3}
    seen = []
    for value in d.values():
        d[3] += value
        seen.append(value)
    return seen, list(d.values())


@agrees()
def test_equal_keys(a, b):
    d = {1: "one", (1, 2): "pair", None: "none", 2.0: "two"}
    return [d.get(key) for key in (a, a == 1, a / 2, (a, b), np.int64(a), None if b else a)]


@agrees()
def test_containers_equal(a, b):
    return (
        [a, b] == (b, a),
        (a, [b]) == (1, [2]),
        [a] in [[1], [2]],
        (a,) < (a, b),
        {a} == {b},
        {"k": a} != {"k": b},
        a in range(0, 6, 2),
        a / 2 in range(3),
        None in (a, None),
        range(a)[-1],
        {"x": a}.keys() == {"x"},
        ("x", 1) in {"x": a}.items(),
    )


@agrees()
def test_sorted_strings(a, b):
    names = ["b" if a > 1 else "z", "c", "a" if b else "c"]
    return (
        sorted(names),
        sorted(zip(names, (a, b, 0), strict=True)),
        max(names),
        names.count("c"),
        sorted([[a, 1], [b], [a]]),
    )


@agrees()
def test_small_sets(a, b):
    free = set(range(4)) - {a}
    s = {(0, 1), (1, 0), (0, -1), (-1, 0)}
    return list(free), list(s), len(frozenset([1, 2]) & {1}), a in frozenset((1, 2))


@agrees()
def test_parsing_text(a, b):
    s = "12" if a else "x"
    try:
        n = int(s)
    except ValueError:
        n = -1
    return (
        n,
        float("1.5") + a,
        isinstance(s, str),
        isinstance(a, (int, float)),
        isinstance(a > 1, int),
        s[b],
        s[::-1],
        f"{s} {b > 0}",
    )


@agrees()
def test_assigning_to_extended_slices(a, b):
    xs = [0, 1, 2, 3]
    xs[a % 2 :: 2] = [7, 8]
    ys = [1, 2, 3]
    ys[::-1] = ys
    zs = [1, 2]
    zs.extend(zs)
    zs.insert(-a, b)
    return xs, ys, zs


@agrees()
def test_array_appended_itself_or_as_a_copy(a, b):
    pos = np.zeros(2)
    trail = []
    for i in range(a):
        pos += 1
        trail.append(pos if i == b else pos.copy())
    return [p[0] for p in trail]


@agrees()
def test_shared_default_values(a, b):
    d = {}
    for x in (a, b, 1):
        d.setdefault(x, []).append(x)
    shared = []
    e = dict.fromkeys((1, 2), shared)
    e[1].append(a)
    return list(d.items()), e[2]
