"""The sections of speed.py that scaling.py and corpus.py measure."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from speed_sections.timing import ALL_CORES, skip, unpinned

BENCHMARKS = Path(__file__).resolve().parents[1]


def scaling(options):
    if options.envs and "CartPole-v1" not in options.envs:
        return
    if ALL_CORES and len(ALL_CORES) < 2:
        return skip("scaling", "it needs two cores")
    steps, largest, repeats = (10_000, 16, 1) if options.smoke else (10_000_000, 4**10, 2)
    command = [sys.executable, BENCHMARKS / "scaling.py"]
    command += [f"--steps={steps}", f"--largest={largest}", f"--repeats={repeats}"]
    with unpinned():
        output = subprocess.check_output(command, text=True)
    yield "output", output.strip()


def corpus(options):
    if not options.corpus:
        return skip("corpus", "there is no --corpus")
    with tempfile.TemporaryDirectory() as folder:
        path = options.corpus
        if path.suffix != ".json":
            path = Path(folder) / "corpus.json"
            command = [options.corpus.absolute(), BENCHMARKS / "corpus.py", *(options.envs or ())]
            command += ["--results", path, "--jobs", str(len(ALL_CORES or [0]))]
            with unpinned():
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        yield from json.loads(path.read_text()).items()
