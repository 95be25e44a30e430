"""Run `check` on Gymnasium's nine pure-Python envs, with many seeds.

They all compile correctly, so any problem is a false alarm, and makes the exit status 1.

    python -m tests.benchmarks.false_alarms [--seeds 20] [--num-steps 200] [--num-envs 8] [ENV ...]
"""

import argparse
import sys
import time

import gymjax
from tests.compiler.driver.test_gymnasium_envs import NINE


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("envs", nargs="*", default=NINE)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--num-steps", type=int, default=200)
    parser.add_argument("--num-envs", type=int, default=8)
    arguments = parser.parse_args()
    failed, sizes = 0, {"num_steps": arguments.num_steps, "num_envs": arguments.num_envs}
    print("| Env | Passed | With warnings | First check, CPU s | Later ones, CPU s |")
    print("|---|---|---|---|---|")
    for env_id in arguments.envs:
        env, reports, times = gymjax.make(env_id, backend="jax"), [], []
        for seed in range(arguments.seeds):
            start = time.process_time()
            reports.append(gymjax.check(env, seed=seed, **sizes))
            times.append(time.process_time() - start)
            if reports[-1].problems or reports[-1].warnings:
                print(f"seed {seed}: {reports[-1]}", file=sys.stderr)
        passed, warned = sum(map(bool, reports)), sum(bool(each.warnings) for each in reports)
        later = f"{sum(times[1:]) / len(times[1:]):.1f}" if times[1:] else ""
        row = env_id, f"{passed} of {len(reports)}", warned, f"{times[0]:.1f}", later
        print(f"| {' | '.join(map(str, row))} |", flush=True)
        failed += len(reports) - passed
    print(f"{failed} of {len(arguments.envs) * arguments.seeds} checks failed.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
