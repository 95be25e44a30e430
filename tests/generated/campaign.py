"""Judge many generated envs, and print how many had each outcome on each code generator.

    python -m tests.generated.campaign DIRECTORY --programs 2000 --generators kernel xla

The directory keeps a log and every program that did not simply agree. Run the command again to go
on from where it stopped. To judge one program again, pass its number as `--first`, with
`--programs 1` and another directory.
"""

import argparse
import collections
import gc
import json
import signal
from pathlib import Path

import jax

from tests.generated.compare import FAULT, GENERATORS, LIMIT, REFUSED, XLA, Verdict, judge
from tests.generated.compiled import LANES
from tests.generated.programs import program

UNFINISHED = "killed or crashed"
_PROGRAMS_PER_CLEANUP = 50
# A program that takes longer ends the process, even from inside XLA.
_CPU_SECONDS = 60


class Log:
    """The last verdict by program and generator. One is written beforehand, in case of a crash."""

    def __init__(self, directory):
        self._path = directory / "log.jsonl"
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.verdicts = {
            (record.pop("name"), record.pop("generator")): Verdict(**record)
            for record in map(json.loads, lines)
        }

    def write(self, name, verdicts):
        with self._path.open("a") as file:
            for generator, verdict in verdicts.items():
                self.verdicts[name, generator] = verdict
                record = {"name": name, "generator": generator} | verdict._asdict()
                print(json.dumps(record), file=file)

    def summary(self):
        groups = collections.defaultdict(list)
        for (_, generator), verdict in self.verdicts.items():
            groups[generator].append(verdict)
        return "\n".join(line for group in groups.items() for line in _summary(*group))


def _summary(generator, verdicts):
    outcomes, _, steps, rounded, ties, seconds = zip(*verdicts, strict=True)
    yield (
        f"{generator}: {len(verdicts):,} programs, {sum(steps):,} steps compared, "
        f"{sum(seconds) / len(verdicts):.2f} CPU seconds for a program"
    )
    for outcome, count in collections.Counter(outcomes).most_common():
        yield f"{count:6} {outcome}"
    if generator == XLA:
        for counts, what in ((rounded, "changes only floats"), (ties, "decides a tie")):
            yield (
                f"rounding {what} in {sum(counts):,} of {LANES * len(verdicts):,} lanes, "
                f"from {sum(map(bool, counts))} programs"
            )


def run(directory, numbers, seed=0, size=1, generators=GENERATORS, optimise_every=1):
    """Judge those of the programs that are not in the log in `directory`. Returns that log."""
    directory.mkdir(parents=True, exist_ok=True)
    log = Log(directory)
    for number in numbers:
        name = f"program_{seed}_{size}_{number}"
        if due := [each for each in generators if (name, each) not in log.verdicts]:
            saved = directory / f"{name}.py"
            saved.write_text(program(seed, number, size))
            _judge(saved, due, bool(number % optimise_every), log)
            if (number + 1) % _PROGRAMS_PER_CLEANUP == 0:
                jax.clear_caches()
                gc.collect()
    return log


def _judge(saved, generators, quick, log):
    log.write(saved.stem, dict.fromkeys(generators, Verdict(UNFINISHED)))
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        verdicts = judge(saved.read_text(), saved.parent, generators, quick)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    log.write(saved.stem, verdicts)
    for generator, verdict in verdicts.items():
        if verdict.outcome == FAULT:
            print(f"{saved}, {generator}\n{verdict.detail}\n", flush=True)
    own = [verdict for (name, _), verdict in log.verdicts.items() if name == saved.stem]
    if not any(each.ties or each.outcome in (FAULT, LIMIT, REFUSED, UNFINISHED) for each in own):
        saved.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first program")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=1, choices=(1, 2, 3))
    parser.add_argument("--generators", nargs="+", default=GENERATORS, choices=GENERATORS)
    parser.add_argument(
        "--optimise-every",
        type=int,
        default=1,
        metavar="N",
        help="with kernel=False, let XLA optimise only one program in N, which saves time",
    )
    arguments = vars(parser.parse_args())
    first, count = arguments.pop("first"), arguments.pop("programs")
    jax.config.update("jax_traceback_in_locations_limit", 0)
    gc.freeze()
    gc.set_threshold(200_000)
    log = run(numbers=range(first, first + count), **arguments)
    print(log.summary())
    return any(verdict.outcome in (FAULT, UNFINISHED) for verdict in log.verdicts.values())


if __name__ == "__main__":
    raise SystemExit(main())
