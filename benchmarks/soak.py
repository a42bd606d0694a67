"""200 plans through `up`, with failing servers and random kills. Takes some minutes."""

import os
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.timing import environment
from tests.support.cluster import RayCluster
from tests.support.soak.drive import soak

PLANS = 200
SEED = 1


def on_ray() -> bool:
    with RayCluster() as cluster, patch.dict(os.environ, cluster.env):
        for name in ("a", "b"):
            cluster.add(name, cpus=3)
        return main("--ray", cluster.address)


def main(*flags: str) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="soak-")).resolve()
    with patch.dict(os.environ, environment(folder), clear=True):
        result = soak(folder, PLANS, SEED, *flags)
    memory = result.memory_mb or [0]
    print(f"{PLANS} plans, {result.runs} runs, {result.seconds:.0f} s")
    print(f"killed: {dict(result.kills)}\nserver faults: {dict(result.mishaps)}")
    print(f"stacked: {result.stacked}, restacked: {result.restacked}")
    print(f"commands by the model: {result.commands}, batches landed: {result.batches}")
    print(f"most requests at once: {result.peaks}")
    print(f"supervisor memory: {memory[0]:.1f} MB once warm, {max(memory):.1f} MB at most")
    if result.faults:
        print("\n".join([*result.faults, f"The project and up.log are kept in {folder}"]))
    else:
        shutil.rmtree(folder)
    return not result.faults
