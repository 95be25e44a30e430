"""One of two processes: `python -m tests.devices.two_processes PORT RANK FOLDER`."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

import gymjax


def main(port, rank, folder):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address,
        num_processes=2,
        process_id=int(rank),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    # These make arrays, which must wait until the processes have met.
    from tests.core.small_envs import Track
    from tests.devices import scenario

    devices = jax.devices()
    assert (len(devices), jax.local_device_count()) == (2, 1)
    halves = scenario.both_halves(devices)
    assert not halves[0].reward.is_fully_addressable
    everywhere = NamedSharding(halves[0].reward.sharding.mesh, PartitionSpec())
    leaves = jax.jit(jax.tree.leaves, out_shardings=everywhere)(halves)
    np.savez(Path(folder) / f"{rank}.npz", *leaves)

    # The lane is the second process's, and both must hear of it.
    with pytest.raises(ZeroDivisionError, match=r"lane 13\."):
        scenario.fail_in_lane(13, devices)
    with pytest.raises(ValueError, match="must pass the same key"):
        gymjax.rollout(Track(), None, jax.random.key(int(rank)), 1, 4, devices=devices)
    jax.distributed.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
