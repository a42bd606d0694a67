"""What `setup` built from the project's own code, which a check must not take for the change's."""

import os
import re
from collections.abc import Collection

from anchor_tui.engine.project import is_within

_FOLDER = re.compile(r"dist|_?build|out|target|esm|cjs|gen|generated|\.next|\.output")
_COMPILED = re.compile(r".+\.(?:so|dylib|pyd|node|o|a|wasm)")
_NEVER_COMPILED = (".py", ".pyi", ".js", ".md", ".rst", ".txt")
# These notice a changed source by themselves, and need what is already there.
_INCREMENTAL = re.compile(r"\b(?:c?make|ninja|meson|cargo|mvnw?|gradlew?|mix)\b")


def is_build_output(path: str) -> bool:
    folder, name = os.path.split(path)
    is_javascript_lib = name == "lib" and os.path.exists(f"{folder}/package.json")
    return bool(_FOLDER.fullmatch(name) or _COMPILED.fullmatch(name) or is_javascript_lib)


def is_outdated(output: str, changed: Collection[str], command: str) -> bool:
    """Whether the changed files may have gone into it, and the command would not build it again."""
    if _COMPILED.fullmatch(output):
        sources = [path for path in changed if not path.endswith(_NEVER_COMPILED)]
    else:  # A package's output lies in the package's folder.
        sources = [path for path in changed if is_within(path, os.path.dirname(output))]
    return bool(sources) and not _INCREMENTAL.search(command)


def is_missed(output: str, said: str) -> bool:
    """Whether a failed command names output that is not there."""
    name = re.escape(os.path.basename(output).lstrip(".").partition(".")[0])
    return not os.path.lexists(output) and bool(re.search(rf"[/.'\"]{name}\b|\b{name}/", said))
