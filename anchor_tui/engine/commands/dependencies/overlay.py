"""A small virtual environment layered over the operator's, with the project's packages redirected.

It contains no packages. A `.pth` file adds the operator's to the path. Installers do not modify
packages found that way, so installing or removing anything here leaves the operator's environment
unchanged.
"""

import glob
import os
import re
import shlex

from anchor_tui.engine.commands.dependencies.copies import Relocation
from anchor_tui.engine.commands.dependencies.python import PythonEnvironment, is_virtual_environment
from anchor_tui.engine.files import read_bytes, remove_tree
from anchor_tui.engine.project import is_within

_PACKAGES_FILE = "00-borrowed.pth"  # sorts first, since other `.pth` files import from it
_SOURCE_FILE = "00-worktree.pth"
_LARGEST_SCRIPT, _LONGEST_SHEBANG, _LARGEST_RECORD = 1 << 16, 120, 1 << 26
_SOURCE_FOLDERS = ("src", "", "lib", "python")
_INTERPRETER = re.compile(r"(?:python|pypy)[\d.]*t?")
# An installer writes the second form when the path is long or has a space.
_SHEBANG = re.compile(
    r"#!(?:/bin/sh\n'''exec' (.+) \"\$0\" \"\$@\"\n' '''|(/.*/(?:python|pypy)[\d.]*t?)(?: -\w+)?)\n"
)
_QUOTED_PATH = re.compile(r"(?<=['\"])/[^'\"\n]+(?=['\"])")


def make_overlay(original: PythonEnvironment, prefix: str, relocation: Relocation) -> None:
    remove_tree(prefix)
    os.makedirs(packages := f"{prefix}/lib/{original.version}/site-packages")
    os.symlink("lib", f"{prefix}/lib64")
    if original.is_virtual:
        config = _read(f"{original.prefix}/pyvenv.cfg")
        for name in ("share", "etc", "include"):
            if os.path.isdir(data := f"{original.prefix}/{name}"):
                _link_contents(data, f"{prefix}/{name}")
    else:
        home = os.path.dirname(original.interpreter)
        config = f"home = {home}\ninclude-system-site-packages = false\n"
    _write(f"{prefix}/pyvenv.cfg", config)
    folders = _sources_of_copied_installs(original, relocation)
    for folder in original.package_folders:
        folders += [folder, *_redirect_editable_installs(folder, packages, original, relocation)]
    _write(f"{packages}/{_PACKAGES_FILE}", "".join(f"{folder}\n" for folder in folders))
    _add_scripts(original, prefix, relocation)


def _sources_of_copied_installs(original: PythonEnvironment, relocation: Relocation) -> list[str]:
    """Return the source folders of projects that are installed as a copy.

    They must come first on the path.
    """
    sources = []
    for info, origin in (*original.local_installs(), *original.releases_of(relocation.worktree)):
        if (project := relocation.in_worktree(origin)) and os.path.isfile(f"{info}/RECORD"):
            paths = (row.partition(",")[0] for row in _read(f"{info}/RECORD").splitlines())
            names = {path.partition("/")[0] for path in paths} - {"", "..", "__pycache__"}
            for folder in (os.path.join(project, name).rstrip("/") for name in _SOURCE_FOLDERS):
                if any(os.path.exists(os.path.join(folder, name)) for name in names):
                    sources.append(folder)
                    break
    return sources


def prefer_source(own: PythonEnvironment, relocation: Relocation) -> None:
    """Put the worktree's source first in an environment that `setup` made."""
    packages, sources = own.package_folders[0], _sources_of_copied_installs(own, relocation)
    if os.path.realpath(packages) == packages:
        remove_tree(file := f"{packages}/{_SOURCE_FILE}")
        if sources:
            _write(file, f"import sys; sys.path[:0] = {sources!a}\n")


def _redirect_editable_installs(
    folder: str, packages: str, original: PythonEnvironment, relocation: Relocation
) -> list[str]:
    """Copy the code in `.pth` files, and the modules that it loads, with worktree paths.

    Return the folders that those files add to Python's path, in Python's order.
    """

    def moved(path: str) -> str:
        is_installed = is_within(os.path.realpath(path), original.prefix) and original.is_virtual
        return path if is_installed else relocation.dependency(path)

    added = []
    for name in sorted(glob.glob("*.pth", root_dir=folder)):
        lines = [line.rstrip() for line in _read(os.path.join(folder, name)).splitlines()]
        code = [line for line in lines if line.startswith(("import ", "import\t"))]
        paths = (line for line in lines if line and line[0] != "#" and line not in code)
        added += [moved(os.path.normpath(os.path.join(folder, path))) for path in paths]
        # Such a file looks for a namespace package beside itself, and Python 3 does not need it.
        if code and not name.endswith("-nspkg.pth") and not os.path.exists(f"{packages}/{name}"):
            text = _QUOTED_PATH.sub(lambda p: relocation.in_worktree(p[0]) or p[0], "\n".join(code))
            _write(f"{packages}/{name}", text)
    for name in glob.glob("_*editable*.py", root_dir=folder):
        if not os.path.exists(f"{packages}/{name}"):
            text = _QUOTED_PATH.sub(lambda p: moved(p[0]), _read(os.path.join(folder, name)))
            _write(f"{packages}/{name}", text)
    return added


def _add_scripts(original: PythonEnvironment, prefix: str, relocation: Relocation) -> None:
    os.mkdir(scripts := f"{prefix}/bin")
    for name in {"python", "python3", original.version}:
        os.symlink(original.interpreter, f"{scripts}/{name}")
    for folder in original.script_folders:
        for name in os.listdir(folder):
            source, target = f"{folder}/{name}", f"{scripts}/{name}"
            if _INTERPRETER.fullmatch(name) or os.path.lexists(target):
                continue
            if text := _script_for(original, source, prefix):
                moved = _QUOTED_PATH.sub(lambda p: _moved_script(p[0], prefix, relocation), text)
                _write(target, moved, 0o755)
            elif original.is_virtual:
                os.symlink(source, target)


def _moved_script(path: str, prefix: str, relocation: Relocation) -> str:
    """Redirect a script from `setup.py develop`, which runs a file in the checkout."""
    return path if is_within(path, prefix) else relocation.in_worktree(path) or path


def _script_for(original: PythonEnvironment, source: str, prefix: str) -> str:
    """Return a script's text changed to use the overlay, or "" if it needs no change."""
    if not os.access(source, os.R_OK) or not os.path.isfile(source):
        return ""
    if os.path.getsize(source) > _LARGEST_SCRIPT:
        return ""
    text, python = _read(source), f"{prefix}/bin/python"
    if os.path.basename(source) == "activate":
        return (
            f"export VIRTUAL_ENV={shlex.quote(prefix)}\n"
            'export PATH="$VIRTUAL_ENV/bin:$PATH"\ndeactivate() { :; }\n'
        )
    if not (shebang := _SHEBANG.match(text)):
        return ""
    named = (shebang[1] or shebang[2]).strip("'\"")
    # A system Python's folder also holds scripts of other environments, such as pipx's.
    is_anothers = is_virtual_environment(os.path.dirname(os.path.dirname(named)))
    if not original.is_virtual and (is_anothers or os.path.realpath(named) != original.interpreter):
        return ""
    is_plain = len(python) < _LONGEST_SHEBANG and python == shlex.quote(python)
    start = python if is_plain else f"/bin/sh\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n' '''"
    return f"#!{start}\n{text[shebang.end() :]}"


def link_overlay(prefix: str, place: str) -> None:
    """Link the overlay where the checkout has its environment, for `.venv/bin/pytest`."""
    _link_contents(prefix, place)
    # Make a real folder, because an ignore rule such as `.venv/` does not match a link.
    _write(f"{place}/.gitignore", "*\n")
    _write(f"{place}/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")


def _link_contents(source: str, target: str) -> None:
    os.mkdir(target)
    for name in os.listdir(source):
        os.symlink(os.path.join(source, name), os.path.join(target, name))


def _read(path: str) -> str:
    return os.fsdecode(read_bytes(path, _LARGEST_RECORD))


def _write(path: str, text: str, mode: int = 0o644) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(os.fsencode(text))
