"""Try edits in memory, then write all of them or none."""

import contextlib
import os
import posixpath
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from anchor_tui.engine.errors import AnchorError, UnreadableFile, explain
from anchor_tui.engine.executors.edits.model import (
    USE_A_BLOCK,
    Delete,
    Edit,
    EditError,
    Patch,
    Rename,
    Replace,
    SetMode,
    Substitute,
    WholeFile,
    bare_path,
    is_document,
    labelled_path,
    place_in_tree,
)
from anchor_tui.engine.executors.edits.rewrite import TextFile, is_new_version, rewrite
from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.project import folders_upward
from anchor_tui.engine.text import did_you_mean

MAX_FILE_BYTES = 8 << 20
_EXACT_COUNT_LINES = 1000


@dataclass(frozen=True)
class Change:
    """`old` is None for a new file and `new` for a deleted one. A rename is one of each."""

    path: str
    old: bytes | None
    new: bytes | None
    added: int
    removed: int
    mode: int | None = None  # None leaves a new file's mode to the umask


def prepare_changes(
    root: str | os.PathLike[str], edits: Sequence[Edit], *, is_exact: bool = False
) -> list[Change]:
    """Work out what the edits would do, or raise EditError. Nothing is written.

    Edits that were read from prose are not `is_exact`: some may be samples.
    """
    tree = _Tree(os.fspath(root))
    for edit in edits if is_exact else _settled(tree, edits):
        tree.apply(edit)
    return list(tree.changes())


class _File:
    def __init__(self, path: str, data: bytes | None, mode: int | None) -> None:
        self.path, self.mode = path, mode
        self._data = data
        self._document: TextFile | None = None

    @property
    def exists(self) -> bool:
        return self._data is not None

    @property
    def data(self) -> bytes | None:
        return self._document.encode() if self._document else self._data

    def open(self) -> TextFile:
        """Return the text for editing in place, creating the file if it is missing."""
        self._data = self._data or b""
        try:
            self._document = self._document or TextFile(self._data, self.path)
        except UnreadableFile:
            raise EditError(f"{self.path} is not UTF-8 text, so it cannot be edited.") from None
        return self._document


class _Tree:
    """The files that edits have touched, as they would now be."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._before: dict[str, tuple[bytes | None, int | None]] = {}
        self._files: dict[str, _File] = {}

    def file(self, path: str) -> _File:
        if path not in self._files:
            self._before[path] = _on_disk(self._root, path)
            self._files[path] = _File(path, *self._before[path])
        return self._files[path]

    def lines(self, path: str) -> list[str]:
        return self.file(path).open().lines if self.file(path).exists else []

    def apply(self, edit: Edit) -> None:
        path, file = edit.path, self.file(edit.path)
        if isinstance(edit, Rename):
            if file.exists:
                raise EditError(f"{path} already exists, so {edit.source} cannot be renamed to it.")
            self._files[path] = self._existing(edit.source, edit)
            self._files[edit.source] = _File(edit.source, None, None)
        elif isinstance(edit, Delete):
            self._existing(path, edit)
            self._files[path] = _File(path, None, None)
        elif isinstance(edit, SetMode):
            mode = self._existing(path, edit).mode or 0o644
            file.mode = mode | (mode & 0o444) >> 2 if edit.executable else mode & ~0o111
        elif isinstance(edit, WholeFile | Replace | Patch | Substitute):
            document = (file if _may_create(edit) else self._existing(path, edit)).open()
            try:
                rewrite(document, edit)
            except EditError as error:
                raise EditError(f"{path}: {error.problem}", error.advice) from None

    def _existing(self, path: str, edit: Edit) -> _File:
        if not self.file(path).exists:
            raise EditError(
                f"{path} does not exist{did_you_mean(path, edit.shown_paths)}.",
                "To create a file, use `write`."
                if isinstance(edit, Substitute)
                else "To create a file, send all of it in a fence under a `File: path` line.",
            )
        return self.file(path)

    def changes(self) -> Iterator[Change]:
        present = {path for path, file in self._files.items() if file.exists}
        for path, file in self._files.items():
            if file.exists and (clash := present.intersection(list(folders_upward(path))[1:])):
                raise EditError(f"{clash.pop()} cannot be both a file and the folder of {path}.")
            old, new = self._before[path][0], file.data
            if (new, file.mode) != self._before[path]:
                yield Change(path, old, new, *_line_counts(old, new), file.mode)


def _on_disk(root: str, path: str) -> tuple[bytes | None, int | None]:
    place = place_in_tree(root, path)
    try:
        return read_bytes(place, MAX_FILE_BYTES), stat.S_IMODE(os.stat(place).st_mode)
    except FileNotFoundError:
        return None, None
    except UnreadableFile as error:
        raise EditError(f"{path} cannot be edited: {error.cause}.") from None


def _may_create(edit: WholeFile | Replace | Patch | Substitute) -> bool:
    if isinstance(edit, Substitute):
        return not edit.old
    if isinstance(edit, Patch):
        return not any(hunk.old for hunk in edit.hunks)
    return isinstance(edit, WholeFile) or not any(edit.lines[: edit.dividers[0]])


def _settled(tree: _Tree, edits: Sequence[Edit]) -> list[Edit]:
    """Keep the edits that are meant. Drop samples, commands and copies of the old file."""
    edits = [_with_full_path(tree, edit) for edit in edits]
    named = {edit.path for edit in edits if not (isinstance(edit, WholeFile) and edit.guessed)}
    kept: list[Edit] = []
    versions: dict[str, tuple[str, ...]] = {}
    echoed = False
    for edit in edits:
        if isinstance(edit, WholeFile):
            old = tree.lines(edit.path)
            edit = _without_caption(edit, old)
            if edit.guessed and not old and edit.path not in named:
                raise EditError(f"Put `File: {edit.path}` directly above that file's fence.")
            if edit.guessed and (
                edit.path in named or not is_new_version(edit.path, old, edit.lines)
            ):
                continue
            if old and "\n".join(old).strip("\n") == "\n".join(edit.lines).strip("\n"):
                echoed = True
                continue
            if versions.setdefault(edit.path, edit.lines) != edit.lines:
                raise EditError(f"{edit.path}: the reply has two versions of it.", "Send only one.")
        kept.append(edit)
    if edits and not kept and not echoed:
        raise EditError(
            f"A fence names no file, and is not a complete new version of {edits[0].path}.",
            f"Put `File: path` above a fence with the whole file, or {USE_A_BLOCK}.",
        )
    return kept


def _without_caption(edit: WholeFile, old: list[str]) -> WholeFile:
    """Drop a first line that only names the file. It would break JSON, or displace a `#!` line."""
    first = edit.lines[0] if edit.lines else ""
    if first in old[:1] or (is_document(edit.path) and first.startswith("#")):
        return edit
    is_comment = first.startswith(("# ", "// "))
    named = labelled_path(first, (edit.path,)) or (is_comment and bare_path(first, (edit.path,)))
    if named != edit.path:
        return edit
    has_gap = edit.lines[1:2] == ("",) and old[:1] != [""]
    return replace(edit, lines=edit.lines[1 + has_gap :])


def _with_full_path(tree: _Tree, edit: Edit) -> Edit:
    """Complete a path that the model shortened, such as `calc.py` for `src/calc.py`."""
    if not isinstance(edit, WholeFile | Replace | Patch) or tree.file(edit.path).exists:
        return edit
    name = posixpath.join("/", edit.path.casefold())
    twins = [path for path in edit.shown_paths if f"/{path.casefold()}".endswith(name)]
    if len(twins) != 1:
        return edit
    if isinstance(edit, WholeFile):
        is_twin = is_new_version(twins[0], tree.lines(twins[0]), edit.lines)
    else:
        is_twin = not _may_create(edit)
    return replace(edit, path=twins[0]) if is_twin else edit


def _line_counts(old: bytes | None, new: bytes | None) -> tuple[int, int]:
    """Return lines added and removed."""
    before, after = (old or b"").splitlines(True), (new or b"").splitlines(True)
    if max(len(before), len(after)) <= _EXACT_COUNT_LINES:
        kept = sum(
            block.size for block in SequenceMatcher(None, before, after).get_matching_blocks()
        )
    else:  # a true diff can be quadratic; this only misses lines that moved
        kept = (Counter(before) & Counter(after)).total()
    return len(after) - kept, len(before) - kept


def write_changes(root: str | os.PathLike[str], changes: Sequence[Change]) -> None:
    """Write every change, or put back what was there and raise."""
    root = os.fspath(root)
    found = [_on_disk(root, change.path) for change in changes]
    for change, (data, _) in zip(changes, found, strict=True):
        if data != change.old:
            raise AnchorError(f"{change.path} changed after it was read; nothing was written")
    try:
        with contextlib.ExitStack() as undo:
            for change, before in zip(changes, found, strict=True):
                place = os.path.join(root, change.path)
                for folder in reversed(list(folders_upward(os.path.dirname(place)))):
                    if folder and not os.path.isdir(folder):
                        os.mkdir(folder)
                        undo.callback(os.rmdir, folder)
                _put(place, change.new, change.mode)
                undo.callback(_put, place, *before)
            undo.pop_all()
    except OSError as error:
        raise AnchorError(f"{explain(error)}; nothing was written") from None


def _put(place: str, data: bytes | None, mode: int | None) -> None:
    if data is None:
        remove_file(place)
        return
    replace_file(place, data, 0o666 if mode is None else mode)
    if mode is not None and stat.S_IMODE(os.stat(place).st_mode) != mode:  # the umask took bits
        os.chmod(place, mode)
