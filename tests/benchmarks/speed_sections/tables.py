"""The Markdown that speed.py prints.

Each section's function takes its rows and returns its text and its claims. A claim is a target,
what was measured, and whether that meets it, or None for a figure that is only reported.
"""

import functools
import importlib.metadata
import platform
import statistics

from corpus import CORPUS, passes, speed_up

from speed_sections.timing import CLASSIC

# How far two timings of the same program may lie apart.
NOISE = 0.1
RATES = ["gymjax, M steps/s", "gymnax, M steps/s", "x gymnax"]


@functools.cache
def installed_versions():
    versions = [f"Python {platform.python_version()}"]
    for package in ("jax", "gymnasium", "gymnax", "envpool"):
        found = importlib.metadata.distributions(name=package)
        versions += [f"{package} {distribution.version}" for distribution in found]
    return ", ".join(versions)


def table(columns, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def millions(rate):
    return figure(rate / 1e6)


def over_gymnax(rows):
    return {name: row["gymjax"] / row["gymnax"] for name, row in rows.items()}


def over_envpool(rows):
    timed = {name: row for name, row in rows.items() if "envpool" in row}
    return {name: row["gymjax"] / max(row["envpool"].values()) for name, row in timed.items()}


def over_python(rows):
    return {name: speed_up(row) for name, row in rows.items() if passes(row) and "rate" in row}


def rate_cells(row):
    return [millions(row["gymjax"]), millions(row["gymnax"]), figure(row["gymjax"] / row["gymnax"])]


def all_reach(target, ratios, floor):
    """The claim that no ratio is under `floor`."""
    lowest = min(ratios, key=ratios.get)
    reached = sum(ratio >= floor for ratio in ratios.values())
    measured = f"{reached} of {len(ratios)}; lowest {figure(ratios[lowest])}x, {lowest}"
    return target, measured, reached == len(ratios)


def classic(rows):
    lines = []
    for name, row in rows.items():
        rest = [""] * 3
        if "first" in row:
            waits = [f"{row['first'][library]:.2f}" for library in ("gymjax", "gymnax")]
            rest = [figure(row["gymjax"] / row["sync"]), *waits]
        lines.append([name, *rate_cells(row), *rest])
    ratios = over_gymnax(rows)
    mean = statistics.geometric_mean(ratios.values())
    met = mean >= 7 if len(rows) == len(CLASSIC) else None
    claims = [
        ("Classic envs: geometric mean at least 7x gymnax", f"{figure(mean)}x", met),
        all_reach("Classic envs: none under 4x gymnax", ratios, 4),
    ]
    if waits := {name: row["first"] for name, row in rows.items() if "first" in row}:
        sooner = {name: wait["gymnax"] / wait["gymjax"] for name, wait in waits.items()}
        claims.append(all_reach("First result no later than gymnax's", sooner, 1))
    columns = ["Env", *RATES, "x SyncVectorEnv", "First result, s", "gymnax's, s"]
    return table(columns, lines), claims


def sized_table(rows):
    lines = [
        [name.split(" x ")[0], f"{row['envs']:,}", f"{row['steps']:,}", *rate_cells(row)]
        for name, row in rows.items()
    ]
    return table(["Env", "Envs", "Steps", *RATES], lines)


def batches(rows):
    claim = all_reach("Ahead of gymnax at 1, 64 and 65,536 envs", over_gymnax(rows), 1)
    return sized_table(rows), [claim]


def games(rows):
    note = (
        "MinAtar's observations are booleans, and gymnax's are float32. The originals have sticky "
        "actions and no time limit, and gymnax's ports have the reverse."
    )
    claim = all_reach("Ahead of gymnax on FrozenLake and MinAtar", over_gymnax(rows), 1)
    return f"{sized_table(rows)}\n\n{note}", [claim]


def policy(rows):
    measured = ", ".join(f"{figure(ratio)}x on {name}" for name, ratio in over_gymnax(rows).items())
    claim = "Beside gymnax with a 64x64 network in the loop", measured, None
    return sized_table(rows), [claim]


def limit(rows):
    (row,) = rows.values()
    lines = [
        [name, millions(rate), figure(rate / row["gymnax"]), figure(rate / row["C"])]
        for name, rate in row.items()
    ]
    claim = "CartPole beside vectorised C", f"{figure(row['gymjax'] / row['C'])}x", None
    return table(["CartPole-v1", "M steps/s", "x gymnax", "x C"], lines), [claim]


def envpool(rows):
    ratios, lines, left_out = over_envpool(rows), [], {}
    for name, row in rows.items():
        if name in ratios:
            batch, rate = max(row["envpool"].items(), key=lambda item: item[1])
            rates = [millions(row["gymjax"]), millions(rate)]
            lines.append([name, *rates, f"{int(batch):,}", figure(ratios[name])])
        else:
            left_out.setdefault(row["left out"], []).append(name)
    columns = ["Env", RATES[0], "EnvPool, M steps/s", "Its best batch", "x EnvPool"]
    notes = [f"Left out, as each {why}: {', '.join(names)}." for why, names in left_out.items()]
    claims = [all_reach("Ahead of EnvPool", ratios, 1)] if ratios else []
    return "\n\n".join([table(columns, lines), *notes]), claims


def versions(rows):
    ratios = {name: row["other"] / row["gymjax"] for name, row in rows.items()}
    lines = [
        [name, millions(row["other"]), figure(ratios[name]), figure(row["other"] / row["gymnax"])]
        for name, row in rows.items()
    ]
    claim = all_reach(f"No loss on other JAX versions, within {NOISE:.0%}", ratios, 1 - NOISE)
    return table(["Env", RATES[0], "x gymjax on gymnax's JAX", "x gymnax"], lines), [claim]


def cache(rows):
    lines, hit = [], 0
    for name, row in rows.items():
        hits, misses = row["warm"]["hits"], row["warm"]["misses"]
        hit += hits > 0 and misses == 0
        waits = [f"{row[run]['seconds']:.2f}" for run in ("cold", "warm")]
        lines.append([name, *waits, f"{hits} of {hits + misses}"])
    columns = ["Env", "First result, s", "In a second process, s", "Programs from the cache"]
    claim = "A second process hits JAX's cache", f"{hit} of {len(rows)}", hit == len(rows)
    return table(columns, lines), [claim]


def second_column(markdown, heading):
    """The numbers of the second column by those of the first, in the table that starts so."""
    block = next(part for part in markdown.split("\n\n") if part.startswith(f"| {heading}"))
    rows = [line.replace(",", "").split("|") for line in block.splitlines()[2:]]
    return {int(cells[1]): float(cells[2]) for cells in rows}


def scaling(rows):
    costs, memory = (second_column(rows["output"], heading) for heading in ("Envs", "Steps"))
    # Tiny batches cost most per env, and would make any large one look good.
    largest = max(costs)
    usual = min(4096, largest)
    growth = costs[largest] / costs[usual]
    return rows["output"], [
        (
            f"Time per step grows no faster than the batch, within {NOISE:.0%}",
            f"an env's step takes {figure(growth)}x as long among {largest:,} as among {usual:,}",
            growth <= 1 + NOISE,
        ),
        (
            "A folded rollout's memory is independent of its length",
            " and ".join(f"{memory[n]} MB for {n:,} steps" for n in (min(memory), max(memory))),
            len(set(memory.values())) == 1,
        ),
    ]


def corpus(rows):
    ratios = over_python(rows)
    text = (
        f"{len(rows)} of {len(CORPUS)} envs were run. {len(ratios)} pass the check and are timed."
    )
    if not ratios:
        return text, []
    median = statistics.median(ratios.values())
    wait = statistics.median(rows[name]["seconds"] for name in ratios)
    if slow := [f"{name} ({figure(ratio)}x)" for name, ratio in ratios.items() if ratio < 5]:
        text += f" Under 5x Python: {', '.join(slow)}."
    return text, [
        ("Corpus: median at least 100x Python", f"{figure(median)}x", median >= 100),
        all_reach("Corpus: none under 5x Python", ratios, 5),
        ("Corpus: median from `wrap` to the first step under 5 s", f"{wait:.1f} s", wait < 5),
    ]


SECTIONS = {
    "classic": ("Beside gymnax", classic),
    "batches": ("Other batch sizes", batches),
    "games": ("FrozenLake and MinAtar", games),
    "policy": ("With a 64x64 network in the loop", policy),
    "limit": ("Beside C", limit),
    "envpool": ("Beside EnvPool", envpool),
    "versions": ("Other JAX versions", versions),
    "cache": ("With JAX's persistent cache", cache),
    "scaling": ("Scaling and memory", scaling),
    "corpus": ("Published envs", corpus),
}


def report(results):
    if not results:
        return "Nothing has been measured."
    parts, summary = [], []
    for name, section in results.items():
        title, describe = SECTIONS[name]
        text, claims = describe(section["rows"])
        parts += [f"### {title}", text]
        verdicts = {True: "yes", False: "**no**", None: ""}
        summary += [[target, measured, verdicts[met]] for target, measured, met in claims]
    parts += ["### Targets", table(["Target", "Measured", "Met"], summary)]
    setups = sorted({section["versions"] for section in results.values()})
    return "\n\n".join([*parts, f"Run with {'; and with '.join(setups)}."])
