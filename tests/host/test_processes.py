"""What takes a process of its own: signals, exit, cores and devices. A hang is a timeout."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest


def run(*arguments, code=0, **environment):
    # This also waits for the workers, which hold the same output pipes.
    result = subprocess.run(
        [sys.executable, Path(__file__).with_name("scenarios.py"), *arguments],
        env=os.environ | {"JAX_PLATFORMS": "cpu"} | environment,
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert result.returncode == code, result.stderr
    return result.stdout


def workers_in(output):
    return [int(pid) for pid in re.findall(r"worker (\d+)", output)]


@pytest.mark.longest
def test_ctrl_c_stops_a_run_and_the_env_stays_usable():
    output = run("interrupts")
    assert output.count("interrupted, then 1.0") == 5 and output.count("reward 1.0") == 2


@pytest.mark.longest
def test_a_stuck_worker_ends_with_a_parent_that_is_killed():
    (pid,) = workers_in(run("killed_parent", code=-9))
    with contextlib.suppress(psutil.NoSuchProcess):
        worker = psutil.Process(pid)
        if worker.status() != psutil.STATUS_ZOMBIE:
            worker.wait(30)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="Cores cannot be chosen here.")
@pytest.mark.parametrize("cores", "12")
def test_queued_steps_on_large_arrays_do_not_deadlock(cores):
    assert run("queued_steps", cores).count("reward 1.0") == 2


@pytest.mark.slow
def test_lanes_on_two_devices_and_an_exit_without_close():
    output = run("sharded", XLA_FLAGS="--xla_force_host_platform_device_count=2")
    assert "equal [True, True]" in output and "meshes [True, True, True]" in output
    assert [psutil.pid_exists(pid) for pid in workers_in(output)] == [False, False]
