"""Finding the Python environments that a checkout uses."""

import base64
import contextlib
import glob
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.home import user_path
from anchor_tui.engine.project import is_within

# Matches the part of a path in a command that could be an environment outside the worktree.
NAMED_ENVIRONMENT = re.compile(r"(?<![\w./$}-])(?:~|\$HOME|\$\{HOME\}|\.\.)?/[\w./@+-]+?(?=/bin/)")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
# Where people and their tools keep environments, under the home folder.
_COLLECTIONS = (".virtualenvs", ".venvs", "venvs", ".local/share/virtualenvs")
_POETRY_CACHES = (".cache/pypoetry", "Library/Caches/pypoetry")
_DESCRIBE = """
import json, site, sys, sysconfig
folders = [site.getusersitepackages(), *site.getsitepackages()]
scripts = [site.getuserbase() + "/bin", sysconfig.get_path("scripts")]
version = "python%d.%d" % sys.version_info[:2]
print(json.dumps([sys.prefix, sys.executable, version, folders, scripts]))
"""


@dataclass(frozen=True, slots=True)
class PythonEnvironment:
    prefix: str
    interpreter: str
    version: str  # as in `lib/python3.12`
    package_folders: tuple[str, ...]
    script_folders: tuple[str, ...]

    @property
    def is_virtual(self) -> bool:
        return is_virtual_environment(self.prefix)

    def local_installs(self) -> Iterator[tuple[str, str]]:
        """Return the `.dist-info` and source folder of each package installed from a folder."""
        for folder in self.package_folders:
            for record in glob.glob(f"{glob.escape(folder)}/*.dist-info/direct_url.json"):
                with contextlib.suppress(AnchorError, OSError, ValueError, KeyError, TypeError):
                    origin = json.loads(read_text(record))
                    if "dir_info" in origin:
                        path = os.path.join(unquote(urlsplit(origin["url"]).path), "")
                        yield os.path.dirname(record), path + origin.get("subdirectory", "")

    def releases_of(self, project: str) -> Iterator[tuple[str, str]]:
        """Return the `.dist-info` of each package named like this project, and its folder."""
        with contextlib.suppress(AnchorError, OSError, ValueError, KeyError, TypeError):
            name = tomllib.loads(read_text(f"{project}/pyproject.toml"))["project"]["name"]
            start = re.sub(r"[-_.]+", "_", name).lower() + "-"
            for folder in self.package_folders:
                infos = glob.glob("*.dist-info", root_dir=folder)
                yield from (
                    (f"{folder}/{i}", project) for i in infos if i.lower().startswith(start)
                )

    def has_installed(self, top: str) -> bool:
        """Return whether any package in the environment was installed from this checkout."""
        origins = [origin for _, origin in self.local_installs()]
        for folder in self.package_folders:
            for name in glob.glob("*.pth", root_dir=folder):
                with contextlib.suppress(AnchorError, OSError):
                    origins += read_text(os.path.join(folder, name)).splitlines()
        return any(is_within(os.path.realpath(path), top) for path in origins if path[:1] == "/")


def is_virtual_environment(folder: str) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg")


def virtual_environments(folders: Iterable[str]) -> list[PythonEnvironment]:
    """Return those of the folders that are working environments, without duplicates."""
    found = []
    for prefix in dict.fromkeys(map(os.path.realpath, filter(is_virtual_environment, folders))):
        packages = sorted(glob.glob(f"{glob.escape(prefix)}/lib/*/site-packages"))[-1:]
        if packages and os.path.exists(python := f"{prefix}/bin/python"):
            version, interpreter = packages[0].split("/")[-2], os.path.realpath(python)
            found.append(
                PythonEnvironment(prefix, interpreter, version, (*packages,), (f"{prefix}/bin",))
            )
    return found


def active_environments() -> list[PythonEnvironment]:
    on_path = filter(os.path.isabs, os.environ.get("PATH", "").split(":"))
    prefixes = [os.path.dirname(folder.rstrip("/")) for folder in on_path]
    return virtual_environments([*prefixes, *filter(None, [os.environ.get("VIRTUAL_ENV")])])


def environments_of(top: str, root: str, untracked: list[str]) -> list[PythonEnvironment]:
    """Return the environments that commands use, in their order on PATH.

    `root` is the project's folder in the checkout. `untracked` are the virtual environments found
    in it.
    """
    active = active_environments()
    beside = [folder for folder in untracked if os.path.dirname(folder) in (root, top)]
    beside.sort(key=lambda folder: (os.path.dirname(folder) != root, not folder.endswith("/.venv")))
    named = [os.path.join(root, p) for p in [os.environ.get("UV_PROJECT_ENVIRONMENT")] if p]
    inactive = virtual_environments(
        [*named, *(beside or (untracked[:1] if len(untracked) == 1 else []))]
    )
    if is_python_project(root):
        inactive += virtual_environments(_poetry_environments(root))
        if not any(found.has_installed(top) for found in (*active, *inactive)):
            others = [*([] if active else interpreter_on_path(root)), *_collected(top)]
            inactive += [found for found in others if found.has_installed(top)][:1]
    # The environment that anchor-tui itself runs from may have nothing to do with the project.
    ours = os.path.realpath(sys.prefix)
    found = list(dict.fromkeys([*active, *inactive]))
    return sorted(found, key=lambda each: (not each.has_installed(top), each.prefix == ours))


def made_in_home(home: str) -> list[str]:
    """Return the folders under this home in which tools like Poetry create environments."""
    places = (*_COLLECTIONS, *(f"{cache}/virtualenvs" for cache in _POETRY_CACHES))
    return [path for place in places for path in glob.glob(f"{glob.escape(home)}/{place}/*")]


def interpreter_on_path(root: str) -> list[PythonEnvironment]:
    """Ask the system, pyenv or conda Python on PATH to describe itself."""
    if not (python := shutil.which("python") or shutil.which("python3")):
        return []
    try:
        answer = subprocess.check_output(
            [python, "-I", "-c", _DESCRIBE], cwd=root, stderr=subprocess.DEVNULL, timeout=30
        )
        prefix, interpreter, version, packages, scripts = json.loads(answer)
    except (OSError, subprocess.SubprocessError, ValueError):
        return []
    folders = (tuple(filter(os.path.isdir, each)) for each in (packages, scripts))
    plain = PythonEnvironment(prefix, os.path.realpath(interpreter), version, *folders)
    return virtual_environments([prefix]) or [plain]


def _collected(top: str) -> list[PythonEnvironment]:
    """Return the environments in the usual folders at home, or next to the checkout."""
    folders = [*map(user_path, _COLLECTIONS), os.environ.get("WORKON_HOME"), os.path.dirname(top)]
    return virtual_environments(
        os.path.join(folder, name)
        for folder in filter(None, folders)
        if os.access(folder, os.R_OK)
        for name in sorted(os.listdir(folder))
    )


def _poetry_environments(root: str) -> list[str]:
    """Return Poetry's environments for the project, newest first.

    Their names hold a digest of its path.
    """
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(root)).digest()).decode()[:8]
    caches = [os.environ.get("POETRY_CACHE_DIR"), *map(user_path, _POETRY_CACHES)]
    folders = [os.environ.get("POETRY_VIRTUALENVS_PATH")]
    for file in (f"{root}/poetry.toml", user_path(".config/pypoetry/config.toml")):
        with contextlib.suppress(AnchorError, OSError, ValueError, AttributeError):
            config = tomllib.loads(read_text(file))
            caches.append(config.get("cache-dir"))
            folders.append(config.get("virtualenvs", {}).get("path"))
    folders += [f"{cache}/virtualenvs" for cache in caches if cache]
    patterns = (f"{glob.escape(os.path.expanduser(str(f)))}/*-{digest}-py*" for f in folders if f)
    found = (path for pattern in patterns for path in glob.glob(pattern))
    return sorted(found, key=os.path.getmtime, reverse=True)


def is_python_project(root: str) -> bool:
    return any(os.path.exists(os.path.join(root, name)) for name in _PROJECT_FILES)
