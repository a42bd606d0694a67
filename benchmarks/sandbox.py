"""What the sandbox adds to a command, and the time to ready a worktree that borrows packages."""

import asyncio
import json
import os
import random
import shutil
import statistics
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

from anchor_tui.engine.commands.worktree import WorktreeRunner
from anchor_tui.engine.config import Settings
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.secrets import Secrets
from tests.support.projects import ScratchProject
from tests.support.sandbox import WORKING

PACKAGES, FILES_EACH = 750, 40
STARTS, ROUNDS = 60, 5
ADDED_MS, REUSED_SECONDS, SHARE_OF_INSTALL = 10, 0.3, 0.5
NPM_FLAGS = ("--offline", "--no-audit", "--no-fund", "--no-update-notifier")


async def time_check(box: ScratchProject, mechanisms: list[str]) -> tuple[float, dict[str, float]]:
    """Seconds to ready a worktree, and the median milliseconds of a check that does nothing."""
    began, repo = time.perf_counter(), open_repository(box.project.root)
    head = box.git("rev-parse", "HEAD")
    with pooled_checkout(box.project, str(box.pool), repo, head, print) as checkout:
        checkout.start(head, "", None)
        runners = {
            name: WorktreeRunner(checkout, box.project.root, Settings(), Secrets(), name)
            for name in mechanisms or ["off"]
        }
        for runner in runners.values():
            await runner.prepare()
        ready, times = time.perf_counter() - began, {name: [] for name in mechanisms}
        for name in mechanisms * STARTS:
            began = time.perf_counter()
            assert not (await runners[name].check("true")).result.failure
            times[name].append((time.perf_counter() - began) * 1000)
    return ready, {name: statistics.median(each) for name, each in times.items()}


def install_packages(box: ScratchProject, store: Path) -> None:
    """Packages from local archives, so that `npm ci` needs no network."""
    chance, dependencies = random.Random(1), {}
    for number in range(PACKAGES):
        name, folder = f"package-{number}", store / "package"
        shutil.rmtree(folder, ignore_errors=True)
        box.write(folder / "package.json", json.dumps({"name": name, "version": "1.0.0"}))
        for index in range(FILES_EACH - 1):
            text = chance.randbytes(int(chance.lognormvariate(6.5, 1.3))).hex()
            box.write(folder / f"lib/{index % 3}/{index}.js", text)
        with tarfile.open(store / f"{name}.tgz", "w:gz") as archive:
            archive.add(folder, "package")
        dependencies[name] = f"file:{store}/{name}.tgz"
    box.write("package.json", json.dumps({"dependencies": dependencies}))
    subprocess.run(["npm", "install", *NPM_FLAGS], cwd=box.root, check=True, capture_output=True)


def main() -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["NPM_CONFIG_CACHE"] = f"{scratch}/npm"
        box = ScratchProject(Path(scratch, "project"))
        box.write(".gitignore", "node_modules/\n")
        box.commit()
        starts = asyncio.run(time_check(box, ["off", *WORKING]))[1]
        print("| Mechanism | A check that does nothing | Added |\n|---|---|---|")
        for name, ms in starts.items():
            print(f"| {name} | {ms:.1f} ms | {ms - starts['off']:.1f} ms |")
        install_packages(box, Path(scratch, "store"))
        box.commit()
        rounds = []
        for _ in range(ROUNDS):
            shutil.rmtree(box.pool)
            shutil.rmtree(box.root / "node_modules")
            os.sync()
            began = time.perf_counter()
            subprocess.run(["npm", "ci", *NPM_FLAGS], cwd=box.root, check=True, capture_output=True)
            install = time.perf_counter() - began
            os.sync()
            rounds.append((install, *(asyncio.run(time_check(box, []))[0] for _ in range(2))))
        install, new, reused = map(statistics.median, zip(*rounds, strict=True))
        shutil.rmtree(box.pool)
    print(f"\n{PACKAGES * FILES_EACH:,} files: `npm ci` {install:.2f} s")
    print(f"a new worktree {new:.2f} s, a reused one {reused:.2f} s")
    is_quick = max(starts.values()) - starts["off"] < ADDED_MS and reused < REUSED_SECONDS
    return is_quick and new < install * SHARE_OF_INSTALL
