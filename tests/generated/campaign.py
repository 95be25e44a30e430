"""Judge many generated envs, and print how many had each outcome.

    python -m tests.generated.campaign DIRECTORY --programs 1000 --seed 0 --size 1

The directory keeps a log and every program that did not simply agree. Run the command again to go
on from where it stopped; `--programs` counts those that are in the log already.
"""

import argparse
import collections
import gc
import hashlib
import json
import os
import signal
import time
from pathlib import Path

import jax

from tests.generated.compare import AGREES, FAULT, LIMIT, RAISES_ALIKE, REFUSED, judge
from tests.generated.programs import sample

UNFINISHED = "killed or crashed"
_BATCH = 50
# A program that takes longer ends the process, even from inside XLA.
_CPU_SECONDS = 60
# XLA compiles a whole loop as one function sooner than it does each of its kernels.
_XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"


class Log:
    """The last record of each program. One is written before it is judged, in case of a crash."""

    def __init__(self, directory):
        self._path = directory / "log.jsonl"
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self.records = {record["name"]: record for record in map(json.loads, lines)}

    def write(self, record):
        self.records[record["name"]] = record
        with self._path.open("a") as file:
            print(json.dumps(record), file=file)

    def last_batch(self, series):
        return max((r["batch"] for r in self.records.values() if r["series"] == series), default=0)

    def summary(self):
        records = self.records.values()
        counts = collections.Counter(record["outcome"] for record in records)
        compiled = sum(counts[outcome] for outcome in (AGREES, RAISES_ALIKE, LIMIT))
        steps, seconds = (sum(r.get(key, 0) for r in records) for key in ("steps", "seconds"))
        lines = [f"{count:6} {outcome}" for outcome, count in counts.most_common()]
        lines.append(
            f"{len(records):6} programs, of which {compiled / max(len(records), 1):.1%} compiled "
            f"without a fault; {steps:,} steps compared in {seconds / 60:.1f} CPU minutes"
        )
        return "\n".join(lines)


def run(directory, count, seed, size):
    """Judge programs until the log in `directory` has `count`. Returns that log."""
    directory.mkdir(parents=True, exist_ok=True)
    log, series = Log(directory), f"{seed}/{size}"
    first = batch = log.last_batch(series)
    while len(log.records) < count:
        if batch > first:
            jax.clear_caches()
            gc.collect()
        for source in sample(f"{series}/{batch}", _BATCH, size):
            name = hashlib.sha256(source.encode()).hexdigest()[:12]
            if name not in log.records and len(log.records) < count:
                _judge(source, {"name": name, "series": series, "batch": batch}, log, directory)
        batch += 1
    return log


def _judge(source, record, log, directory):
    saved = directory / f"{record['name']}.py"
    saved.write_text(source)
    log.write(record | {"outcome": UNFINISHED})
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
    try:
        outcome, detail, steps = judge(source, directory)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = round(time.process_time() - start, 2)
    log.write(record | {"outcome": outcome, "detail": detail, "steps": steps, "seconds": seconds})
    if outcome not in (FAULT, LIMIT, REFUSED):
        saved.unlink()
    if outcome == FAULT:
        print(f"{saved}\n{detail}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--programs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=1, choices=(1, 2, 3))
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_FLAGS", _XLA_FLAGS)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    gc.freeze()
    gc.set_threshold(200_000)
    log = run(arguments.directory, arguments.programs, arguments.seed, arguments.size)
    print(log.summary())
    return any(record["outcome"] in (FAULT, UNFINISHED) for record in log.records.values())


if __name__ == "__main__":
    raise SystemExit(main())
