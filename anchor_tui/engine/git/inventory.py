"""Lists of untracked files, by which a worktree is returned to an earlier state."""

import os

from anchor_tui.engine.files import remove_tree

# By path, the time of each file's last change, which no program can set back. A folder has 0.
Inventory = dict[str, int]


def take_inventory(path: str, known: Inventory | None = None) -> Inventory:
    """Everything at and under a path. What `known` does not list is deleted on the way."""
    if not os.path.lexists(path):
        return {}
    if os.path.islink(path) or not os.path.isdir(path):
        return {path: os.lstat(path).st_ctime_ns}
    found, folders = {path: 0}, [path]
    while folders:
        try:
            with os.scandir(folders.pop()) as listing:
                entries = list(listing)
        except PermissionError:  # Its files are then missing from the list, so it differs.
            continue
        for entry in entries:
            if known is not None and entry.path not in known:
                remove_tree(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                found[entry.path] = 0
                folders.append(entry.path)
            else:
                found[entry.path] = entry.stat(follow_symlinks=False).st_ctime_ns
    return found


def restore(path: str, inventory: Inventory) -> bool:
    """Delete what has been added. If anything else has changed, delete all and return False."""
    if take_inventory(path, inventory) == inventory:
        return True
    remove_tree(path)
    return False


def last_change(path: str) -> int:
    return max(take_inventory(path).values(), default=0)
