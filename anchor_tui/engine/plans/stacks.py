"""The record of what a plan's branch stands on, when it was started above unlanded work.

An entry is saved before the branch moves, and counts only once it has. So a kill at any point
leaves a record that agrees with the branch.
"""

import json
import os
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import list_names, read_bytes, remove_file, replace_file
from anchor_tui.engine.git.repository import Repository, is_ancestor, merge_base
from anchor_tui.engine.project import Project

TRUNK = ""  # in `Stack.tips`, in place of a plan's key
_MOST_BYTES = 16 << 20


class Stack(NamedTuple):
    base: str  # the commit that holds the tips, where the plan's own work begins
    tips: dict[str, str]  # by the prerequisite's key
    moved: dict[str, str]  # the new commit for each of the plan's own, oldest first
    notes: str = ""  # what a conflict left for a model to do
    is_settled: bool = True  # the moved work has been checked, or sent back

    @property
    def keys(self) -> list[str]:
        return [key for key in self.tips if key != TRUNK]


def stacked_keys(project: Project) -> set[str]:
    names = list_names(project.stacks)
    return {name.removesuffix(".json") for name in names if name.endswith(".json")}


def read_stacks(project: Project, key: str) -> list[Stack]:
    """Return a plan's entries, oldest first."""
    path = _path(project, key)
    try:
        return [Stack(**fields) for fields in json.loads(read_bytes(path, _MOST_BYTES))]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise AnchorError(f"{path} is damaged; delete it") from None


def save_stacks(project: Project, key: str, stacks: list[Stack]) -> None:
    replace_file(_path(project, key), json.dumps([stack._asdict() for stack in stacks]).encode())


def forget_stacks(project: Project, key: str) -> None:
    if key in stacked_keys(project):
        remove_file(_path(project, key))


def stack_of(repo: Repository, stacks: list[Stack], tip: str | None) -> Stack | None:
    """Return the newest entry that the branch at `tip` has been moved to."""
    for stack in reversed(stacks):
        newest = next(reversed(stack.moved.values()), stack.base)
        if tip and is_ancestor(repo, stack.base, tip):
            replaced = next(reversed(stack.moved), newest)
            if replaced == newest or not is_ancestor(repo, replaced, tip):
                return stack
    return None


def own_base(repo: Repository, stack: Stack | None, tip: str, trunk: str) -> str | None:
    """Return the commit that a branch's own work is measured from."""
    fork = merge_base(repo, tip, trunk)
    if stack and fork and not all(is_ancestor(repo, one, fork) for one in stack.tips.values()):
        return stack.base
    return fork


def _path(project: Project, key: str) -> str:
    return os.path.join(project.stacks, f"{key}.json")
