"""Lists of untracked files, by which a worktree is returned to an earlier state."""

import os

from anchor_tui.engine.files import remove_tree

# By inner path, the time of each file's last change, which no program can set back. A folder has 0.
Inventory = dict[str, int]


def take_inventory(path: str, known: Inventory | None = None) -> Inventory:
    """Everything at and under a path. What `known` does not list is deleted on the way."""
    found: Inventory = {}

    def add_folder(name: str, parent: int | None, inner: str) -> None:
        # By descriptor: looking up each whole path would take a fifth longer.
        found[inner] = 0
        try:
            folder = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=parent)
        except PermissionError:  # Its files are then missing from the list, so that differs.
            return
        try:
            for entry in list(os.scandir(folder)):
                key = f"{inner}/{entry.name}"
                if known is not None and key not in known:
                    remove_tree(path + key)
                elif entry.is_dir(follow_symlinks=False):
                    add_folder(entry.name, folder, key)
                else:
                    found[key] = entry.stat(follow_symlinks=False).st_ctime_ns
        finally:
            os.close(folder)

    if os.path.isdir(path) and not os.path.islink(path):
        add_folder(path, None, "")
    elif os.path.lexists(path):
        found[""] = os.lstat(path).st_ctime_ns
    return found


def restore(path: str, inventory: Inventory) -> bool:
    """Delete what has been added. If anything else has changed, delete all and return False."""
    if take_inventory(path, inventory) == inventory:
        return True
    remove_tree(path)
    return False


def last_change(path: str) -> int:
    return max(take_inventory(path).values(), default=0)
