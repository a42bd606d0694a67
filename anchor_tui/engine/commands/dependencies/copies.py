"""Copy or link installed files into a worktree, and rewrite the checkout's paths in them."""

import contextlib
import hashlib
import json
import marshal
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import yaml

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import DiskFull, is_out_of_space, read_bytes, remove_tree
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.untracked import take_inventory
from anchor_tui.engine.project import folders_upward, is_within

_RECENT_COMMITS = 2000

# Build output is never shared, because a tool may use it instead of the worktree's source.
BUILD_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")
_GENERATED = re.compile(r".+\.egg-info|_version\.py|Cargo\.lock")
_PATHS_AT_ONCE = 40
_UNREADABLE = (
    OSError,
    AnchorError,
    ValueError,
    LookupError,
    AttributeError,
    TypeError,
    yaml.YAMLError,
)


@dataclass
class Relocation:
    checkout: str  # the top of each
    worktree: str
    outside: set[str] = field(
        default_factory=set
    )  # dependencies that commands must be able to read
    _judged: dict[str, bool] = field(default_factory=dict)

    def in_worktree(self, path: str) -> str | None:
        """Return the same path in the worktree, or None if it is outside this repository."""
        if not os.path.isabs(path):
            return None
        real = os.path.realpath(path)
        top = next((f for f in folders_upward(real) if os.path.exists(f"{f}/.git")), None)
        if top and not is_within(real, self.checkout) and is_within(self.checkout, top):
            return None  # a repository around ours
        if not top or not (top in (self.checkout, self.worktree) or self._is_ours(top)):
            return None
        return self.worktree + real[len(top) :]

    def dependency(self, path: str) -> str:
        """Return where the worktree finds a dependency that was installed from a local folder."""
        if moved := self.in_worktree(path):
            return moved
        self.outside.add(path)
        return path

    def _is_ours(self, top: str) -> bool:
        """Return whether the folder is a worktree or clone that shares commits with ours."""
        if top not in self._judged:
            recent = try_git(top, "rev-list", f"--max-count={_RECENT_COMMITS}", "HEAD")
            flags = ("--ignore-missing", "--missing=allow-any", "--no-walk", "--stdin")
            shared = recent and git(self.checkout, "rev-list", *flags, stdin=f"{recent}\n")
            self._judged[top] = bool(shared)
        return self._judged[top]


def is_node_modules(path: str) -> bool:
    return os.path.basename(path) == "node_modules"


def is_generated_metadata(path: str) -> bool:
    """Return whether installers generate a file of this name.

    Such files hold none of the project's code.
    """
    return bool(_GENERATED.fullmatch(os.path.basename(path)))


def fingerprint(source: str) -> str:
    """Return a digest that changes whenever anything that would be copied changes."""
    parts = {part: take_inventory(part) for part in _parts(source)}
    return hashlib.sha256(marshal.dumps(parts, 2)).hexdigest()


def copy_into_worktree(source: str, target: str, relocation: Relocation) -> None:
    if not os.path.isdir(source):
        _copy([os.path.realpath(source)], target)
        return
    os.mkdir(target)
    paths = _parts(source)
    # pnpm keeps every package under one folder. Split that folder, so that several `cp` processes
    # share the work.
    if (store := os.path.join(source, ".pnpm")) in paths:
        paths.remove(store)
        copy_into_worktree(store, os.path.join(target, ".pnpm"), relocation)
    batches = [paths[at : at + _PATHS_AT_ONCE] for at in range(0, len(paths), _PATHS_AT_ONCE)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(_copy, batches, [target] * len(batches)))
    if is_node_modules(source):
        _redirect(os.path.realpath(source), target, (os.path.realpath(source), target), relocation)
        link_local_packages(target, relocation.worktree)


def link_local_packages(node_modules: str, top: str) -> None:
    """Where npm or pnpm installed a copy of one of the repository's folders, link to it."""
    root, copied = os.path.dirname(node_modules), list[tuple[str, str]]()
    with contextlib.suppress(*_UNREADABLE):
        packages = json.loads(read_bytes(f"{node_modules}/.package-lock.json", 1 << 28))["packages"]
        origins = ((place, facts.get("resolved", "")) for place, facts in packages.items())
        copied += [(place, url[5:]) for place, url in origins if url.startswith("file:")]
    with contextlib.suppress(*_UNREADABLE):
        record = yaml.safe_load(read_bytes(f"{node_modules}/.modules.yaml", 1 << 28))
        copied += [(p, origin) for origin, places in record["injectedDeps"].items() for p in places]
    for pair in copied:
        place, origin = (os.path.normpath(os.path.join(root, path)) for path in pair)
        is_copy = is_within(place, node_modules) and os.path.realpath(place) == place
        if is_copy and os.path.isdir(place) and is_within(origin, top) and os.path.isdir(origin):
            remove_tree(place)
            os.symlink(origin, place)


def _parts(source: str) -> list[str]:
    if not os.path.isdir(source):
        return [source]
    names = sorted(set(os.listdir(source)) - set(BUILD_CACHES))
    return [os.path.join(source, name) for name in names]


def _copy(sources: list[str], target: str) -> None:
    done = subprocess.run(["cp", "-RP", *sources, target], capture_output=True)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").partition("\n")[0]
        if is_out_of_space(os.path.dirname(target), cause):
            raise DiskFull(os.path.dirname(target))
        raise AnchorError(f"cannot copy the checkout's dependencies: {cause}")


def _redirect(source: str, copy: str, tops: tuple[str, str], relocation: Relocation) -> None:
    """Correct the links that leave `node_modules`, and the paths in pnpm's wrapper scripts."""
    with os.scandir(copy) as listing:
        entries = list(listing)
    for entry in entries:
        if entry.is_symlink():
            written = os.readlink(entry.path)
            old = os.path.normpath(os.path.join(source, written))
            is_inner = is_within(old, tops[0])
            new = tops[1] + old[len(tops[0]) :] if is_inner else relocation.dependency(old)
            if os.path.normpath(os.path.join(copy, written)) != new:
                os.unlink(entry.path)
                os.symlink(new, entry.path)
        elif entry.is_dir():
            _redirect(os.path.join(source, entry.name), entry.path, tops, relocation)
        elif copy.endswith("/.bin"):
            _redirect_wrapper(entry.path, relocation)


def _redirect_wrapper(path: str, relocation: Relocation) -> None:
    old, new = (os.fsencode(f"{top}/") for top in (relocation.checkout, relocation.worktree))
    if os.path.getsize(path) < 1 << 16 and old in (text := read_bytes(path)):
        mode = os.stat(path).st_mode
        remove_tree(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(text.replace(old, new))
