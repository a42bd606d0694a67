"""Choose which installed dependencies a worktree uses, and set a command's variables to match."""

import os
import re
import shlex
import zlib
from collections.abc import Iterator

from anchor_tui.engine.commands.dependencies import copies, python
from anchor_tui.engine.commands.dependencies.copies import Relocation
from anchor_tui.engine.commands.dependencies.overlay import (
    link_overlay,
    make_overlay,
    prefer_source,
)
from anchor_tui.engine.commands.dependencies.python import PythonEnvironment
from anchor_tui.engine.commands.environment import is_narrow, program_paths
from anchor_tui.engine.commands.installed import Installed, is_vacant
from anchor_tui.engine.files import remove_tree
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.repository import untracked_entries
from anchor_tui.engine.git.untracked import stamp
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.project import is_within

# Each of these would make an installer or compiler write among the operator's files.
_TARGETS = re.compile(
    r"VIRTUAL_ENV|UV_PROJECT_ENVIRONMENT|UV_SYSTEM_PYTHON|UV_PYTHON|PIP_(?:TARGET|PREFIX|USER)"
    r"|POETRY_VIRTUALENVS_CREATE|CARGO_(?:BUILD_)?TARGET_DIR"
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH")
_SETUP_TARGET = ".anchor-venv"  # in the home of `setup`


class Borrower:
    def __init__(self, checkout: Checkout, project_root: str) -> None:
        self._checkout, self._project_root = checkout, project_root
        top = project_root.removesuffix(f"/{checkout.prefix.rstrip('/')}")
        # A cluster node has no checkout whose dependencies it could use.
        self._has_source = os.path.lexists(f"{top}/.git")
        self.source_folder = top if self._has_source else project_root
        self.installed_in_source: list[str] = []
        self.borrowed: list[str] = []
        self.versions: list[object] = []  # changes when a borrowed package does
        self._relocation = Relocation(top, checkout.top)
        self._overlays: dict[PythonEnvironment, str] = {}
        self._prefixes: list[str] = []  # of the environments on PATH, the active one first
        self._setup_target = ""

    def make_target_for_setup(self, setup_home: str) -> None:
        """Give `setup` its own environment if it would otherwise install into the operator's."""
        remove_tree(target := os.path.join(setup_home, _SETUP_TARGET))
        top = self._relocation.checkout
        inside = filter(python.is_virtual_environment, self._untracked(top))
        originals = python.environments_of(top, self._project_root, list(inside))
        if not originals and python.is_python_project(self._checkout.root):
            originals = python.interpreter_on_path(self._project_root)
        if originals:
            make_overlay(originals[0], target, self._relocation)
            self._overlays[originals[0]] = self._setup_target = target
            os.utime(python.virtual_environments([target])[0].package_folders[0], (0, 0))

    def redirect_what_setup_installed(self, made: list[str], setup_home: str) -> None:
        """Put the worktree's source ahead of any copy of it that `setup` installed."""
        tops = (self._checkout.top, setup_home)
        folders = [*made, *python.made_in_home(setup_home), os.path.join(setup_home, _SETUP_TARGET)]
        for own in python.virtual_environments(folders):
            if any(is_within(own.prefix, top) for top in tops):
                prefer_source(own, self._relocation)
        for folder in filter(copies.is_node_modules, made):
            copies.link_local_packages(folder, self._checkout.top)

    def borrow(self, installed: Installed | None, setup_home: str) -> None:
        """Make the checkout's dependencies available in the worktree.

        `installed` is None when commands run in the operator's own checkout, which is never
        changed.
        """
        checkout = self._checkout
        top = self._relocation.checkout if installed else checkout.top
        root = self._project_root if installed else checkout.root
        entries = self._untracked(top)
        inside = [path for path in entries if python.is_virtual_environment(path)]
        node_modules = [p for p in entries if copies.is_node_modules(p) and os.path.isdir(p)]
        self.installed_in_source = [*inside, *node_modules]
        self._overlays, places = {}, {}
        if installed:
            installed.copy_from([*node_modules, *_ignored_metadata(top, entries)], self._relocation)
            for path in inside:
                for found in python.virtual_environments([path]):
                    if is_vacant(place := checkout.top + path[len(top) :]):
                        link_overlay(self._overlay(found), place)
                        places[found] = place
        borrowed = python.environments_of(top, root, inside)
        own = self._made_by_setup(installed, setup_home) if installed else []
        self._prefixes = own + [places.get(found) or self._overlay(found) for found in borrowed]
        copied = [top + path[len(checkout.top) :] for path in installed.copied] if installed else []
        lent = [*copied, *(found.prefix for found in self._overlays)]
        self.borrowed = [path.removeprefix(f"{root}/") for path in lent]
        folders = [folder for found in self._overlays for folder in found.package_folders]
        self.versions = [(folder, stamp(folder)) for folder in folders]
        self.versions += (
            sorted(origin[0] for origin in installed.origins.values()) if installed else []
        )

    def _untracked(self, top: str) -> list[str]:
        return untracked_entries(top) if self._has_source else []

    def _made_by_setup(self, installed: Installed, setup_home: str) -> list[str]:
        tops = (self._checkout.root, self._checkout.top)
        folders = [path for path in installed.by_setup if os.path.dirname(path) in tops]
        made = list(
            filter(python.is_virtual_environment, folders + python.made_in_home(setup_home))
        )
        for target in python.virtual_environments([os.path.join(setup_home, _SETUP_TARGET)]):
            if os.path.getmtime(target.package_folders[0]):  # something was installed there
                made.append(target.prefix)
        return made

    def _overlay(self, original: PythonEnvironment) -> str:
        if original not in self._overlays:
            name = f"venv-{zlib.crc32(os.fsencode(original.prefix)):08x}"
            self._overlays[original] = os.path.join(self._checkout.data_folder, name)
            make_overlay(original, self._overlays[original], self._relocation)
        return self._overlays[original]

    def redirect(self, command: str) -> str:
        """Replace the operator's environments in a command by their overlays."""

        def overlay_for(match: re.Match[str]) -> str:
            path = os.path.expanduser(os.path.expandvars(match[0]))
            found = python.virtual_environments([os.path.join(self._project_root, path)])
            return shlex.quote(self._overlay(found[0])) if found else match[0]

        return python.NAMED_ENVIRONMENT.sub(overlay_for, command)

    def activate(self, variables: dict[str, str], *, for_setup: bool) -> dict[str, str]:
        """Return the variables, pointed at the worktree instead of the checkout."""
        prefixes = list(filter(None, [self._setup_target])) if for_setup else self._prefixes
        result = {name: value for name, value in variables.items() if not _TARGETS.fullmatch(name)}
        for name in filter(result.get, _SEARCH_PATHS):
            folders = result[name].split(":")
            if name == "PATH":
                others = (f for f in folders if not python.is_virtual_environment(f"{f}/.."))
                folders = [f"{prefix}/bin" for prefix in prefixes] + list(others)
            result[name] = ":".join(map(self._in_worktree, folders))
        if prefixes:
            result["VIRTUAL_ENV"] = prefixes[0]
        if not for_setup:
            # Otherwise `uv run` and `pnpm run` would notice the changed paths and reinstall.
            result["pnpm_config_verify_deps_before_run"] = "false"
            if prefixes and prefixes[0] in self._borrowed_places():
                result["UV_NO_SYNC"] = "1"
            has_own = (
                os.path.lexists(f"{self._checkout.root}/.venv") and not self._checkout.is_users
            )
            if prefixes and not has_own:
                result["UV_PROJECT_ENVIRONMENT"] = prefixes[0]
        return result

    def _borrowed_places(self) -> list[str]:
        overlays = self._overlays.values()
        return [p for p in self._prefixes if p in overlays or os.path.islink(f"{p}/pyvenv.cfg")]

    def _in_worktree(self, folder: str) -> str:
        if is_within(folder, self._checkout.top):
            return folder
        is_in_checkout = is_within(os.path.realpath(folder), self._relocation.checkout)
        return (is_in_checkout and self._relocation.in_worktree(folder)) or folder

    def readable(self) -> Iterator[str]:
        """Return the operator's files that commands must read to use the dependencies."""
        for original in self._overlays:
            yield from [original.prefix] if original.is_virtual else original.package_folders
            yield from program_paths(original.interpreter)
        yield from filter(is_narrow, self._relocation.outside)


def _ignored_metadata(top: str, entries: list[str]) -> list[str]:
    found = list(filter(copies.is_generated_metadata, entries))
    return [path for path in found if try_git(top, "check-ignore", "--quiet", path) is not None]
