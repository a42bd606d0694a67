"""Find what other programs keep under the home folder, wherever the user has moved it."""

import glob
import os

from anchor_tui.engine.project import is_within

_MOVED_BY = {
    "go/pkg/mod": "GOMODCACHE",
    ".cache/huggingface": "HF_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".config": "XDG_CONFIG_HOME",
    ".cargo": "CARGO_HOME",
    "go": "GOPATH",
}


def user_path(place: str) -> str:
    """Return where the user really keeps what is usually at this place under the home folder."""
    for usual, variable in _MOVED_BY.items():
        if is_within(place, usual) and (moved := os.environ.get(variable)):
            return moved.partition(":")[0] + place[len(usual) :]
    return os.path.expanduser(f"~/{place}")


def user_paths(pattern: str) -> dict[str, str]:
    """Map each place under the home folder that matches to where the user really keeps it."""
    place, name = os.path.split(pattern)
    if "*" not in name:
        return {pattern: path} if os.path.exists(path := user_path(pattern)) else {}
    found = glob.glob(name, root_dir=user_path(place))
    return {os.path.join(place, name): os.path.join(user_path(place), name) for name in found}
