"""Tell which files are generated. Nothing that a change says of itself counts."""

import os
import re
import tempfile
from collections.abc import Collection
from pathlib import PurePosixPath

from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import tree_entries

_KNOWN_NAME = re.compile(
    r"(?:uv|poetry|pdm|pixi|Pipfile|Cargo|yarn|bun|deno|Gemfile|composer|flake|mix|pubspec|Podfile)"
    r"\.lock|(?:package-lock|npm-shrinkwrap|packages\.lock)\.json|pnpm-lock\.yaml|pylock\.toml"
    r"|go(?:\.work)?\.sum|gradle\.lockfile|Package\.resolved|\.terraform\.lock\.hcl"
    r"|.+\.min\.(?:js|css)(?:\.map)?"
)


def generated_files(repo: Repository, base: str, paths: Collection[str]) -> set[str]:
    """Return those with a lock or minified name, or `linguist-generated` in the commit `base`.

    Paths are from the top of the repository.
    """
    marked = _linguist_generated(repo, base, paths)
    return {p for p in paths if marked.get(p, bool(_KNOWN_NAME.fullmatch(os.path.basename(p))))}


def _linguist_generated(repo: Repository, base: str, paths: Collection[str]) -> dict[str, bool]:
    folders = {os.path.dirname(path) for path in paths}
    places = {str(f / ".gitattributes") for d in folders for f in PurePosixPath(d, "x").parents}
    if not (places and (entries := tree_entries(repo, base, sorted(places)))):
        return {}
    # Before 2.40, git reads attributes only from a working tree or an index.
    with tempfile.TemporaryDirectory(prefix="anchor-") as folder:
        env = {"GIT_INDEX_FILE": os.path.join(folder, "index")}
        config = (*NO_HOOKS, "core.splitIndex=false")
        rows = "".join(f"{entry.mode} {entry.id}\t{path}\0" for path, entry in entries.items())
        git(repo.top, "update-index", "-z", "--index-info", stdin=rows, env=env, config=config)
        ask = ("check-attr", "--cached", "-z", "--stdin", "linguist-generated")
        fields = git(repo.top, *ask, stdin="\0".join(paths), env=env).split("\0")[:-1]
    values = zip(fields[::3], fields[2::3], strict=True)
    return {path: value in ("set", "true") for path, value in values if value != "unspecified"}
