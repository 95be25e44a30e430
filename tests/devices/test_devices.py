"""Each lane is the same on one device, on eight, and across two processes."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from tests.devices import scenario

ROOT = Path(__file__).parents[2]


def run_together(commands, devices, folder):
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "RESULTS": str(folder),
    }
    logs = [folder / f"{number}.log" for number in range(len(commands))]
    with contextlib.ExitStack() as stack:
        processes = []
        for command, log in zip(commands, logs, strict=True):
            output = stack.enter_context(log.open("w"))
            arguments = [sys.executable, "-m", *map(str, command)]
            process = subprocess.Popen(
                arguments, cwd=ROOT, env=environment, stdout=output, stderr=output
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        for process, log in zip(processes, logs, strict=True):
            assert process.wait(280) == 0, log.read_text()


@pytest.fixture(scope="module")
def on_one_device():
    halves = scenario.both_halves(None)
    assert all(half.done.any() for half in halves)
    return jax.tree.leaves(halves)


def assert_stored(path, expected):
    with np.load(path) as stored:
        for found, leaf in zip(stored.values(), expected, strict=True):
            np.testing.assert_array_equal(found, leaf, strict=True)


@pytest.mark.longest
def test_eight_simulated_devices(on_one_device, tmp_path):
    tests = Path(__file__).with_name("eight_devices.py")
    run_together([["pytest", "-q", "-p", "no:cacheprovider", tests]], 8, tmp_path)
    assert_stored(tmp_path / "eight.npz", on_one_device)


@pytest.mark.longest
def test_two_processes(on_one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    commands = [["tests.devices.two_processes", port, rank, tmp_path] for rank in range(2)]
    run_together(commands, 1, tmp_path)
    for rank in range(2):
        assert_stored(tmp_path / f"{rank}.npz", on_one_device)
