"""The tools that a model may call. Whatever goes wrong in a call is that call's answer."""

import ast
import json
import posixpath
import tomllib
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from anchor_tui.engine.executors.base import Attempt, Question
from anchor_tui.engine.executors.edits.apply import Change
from anchor_tui.engine.executors.edits.model import (
    LINE_END,
    USE_A_BLOCK,
    Edit,
    EditError,
    Substitute,
    WholeFile,
)
from anchor_tui.engine.executors.excerpts import line_range, split_lines
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.fleet.messages import ToolCall
from anchor_tui.engine.git.command import GitError
from anchor_tui.engine.journal.events import CommandStarted
from anchor_tui.engine.plans.failures import is_plain_name
from anchor_tui.engine.scope import Violation, is_inside, normalise
from anchor_tui.engine.text import (
    count,
    did_you_mean,
    fair_share,
    head_and_tail,
    list_paths,
    one_line,
)
from anchor_tui.engine.verification.runners import read_report

_MOST_FILES_SEARCHED, _MOST_MATCHES, _WIDTH = 20, 60, 200
_MOST_ASKED_FILES = 20
_JSON_TYPES: dict[object, dict[str, object]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    list[str]: {"type": "array", "items": {"type": "string"}},
}
_PARSERS: dict[str, Callable[[str], object]] = {
    ".py": ast.parse,
    ".json": json.loads,
    ".toml": tomllib.loads,
}


@dataclass(frozen=True)
class Tool:
    name: str  # also that of its method
    description: str
    required: dict[str, object]
    optional: dict[str, object] = field(default_factory=dict)

    @property
    def schema(self) -> dict[str, Any]:
        types = {name: _JSON_TYPES[kind] for name, kind in (self.required | self.optional).items()}
        parameters = {"type": "object", "properties": types, "required": list(self.required)}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def read_arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Convert arguments to their types. Those of a call in XML are all text."""
        types = self.required | self.optional
        given = {name: value for name, value in given.items() if value is not None}
        if given.keys() - types.keys() or self.required.keys() - given.keys():
            names = ", ".join([*self.required, *(f"{name} (optional)" for name in self.optional)])
            raise EditError(
                f"`{self.name}` takes {names}; it got {list_paths(given) or 'nothing'}."
            )
        arguments = {}
        for name, value in given.items():
            try:
                if types[name] == list[str] and isinstance(value, str):
                    value = json.loads(value) if value.startswith("[") else value.split(",")
                arguments[name] = msgspec.convert(value, types[name], strict=False)
            except (msgspec.ValidationError, ValueError, RecursionError):
                kind = _JSON_TYPES[types[name]]["type"]
                raise EditError(f"`{name}` must be of type {kind}.") from None
        return arguments


READ = Tool(
    "read",
    "Show a file, its lines from start to end, or a folder's listing.",
    {"path": str},
    {"start": int, "end": int},
)
SEARCH = Tool(
    "search",
    "Find a regular expression in the project's files, or those under path.",
    {"pattern": str},
    {"path": str},
)
EDIT = Tool(
    "edit",
    "Replace old, which must occur once in the file, with new.",
    {"path": str, "old": str, "new": str},
)
WRITE = Tool("write", "Create a file, or replace all of one.", {"path": str, "content": str})
RUN = Tool(
    "run",
    "Run a shell command in the project's folder, with no network. Files that it changes count as"
    " your work. $TMPDIR is for scratch, and is emptied after each command.",
    {"command": str},
)
ASK = Tool(
    "ask",
    "Stop until a person answers, keeping your work. In files, name any that you need to edit and"
    " may not.",
    {"question": str},
    {"files": list[str]},
)
GIVE_UP = Tool(
    "give_up",
    "Pass the task to a stronger model. Prefer this to work that only looks done.",
    {"reason": str},
)


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str  # for the model
    summary: str  # one line, for the log
    is_error: bool = False


class ReadingTools:
    """`read` and `search`, which are all that a critic gets."""

    def __init__(self, reader: FileReader) -> None:
        self.reader = reader
        self.offered = [READ, SEARCH]
        self.seen: set[str] = set()  # the files that the model has been shown whole
        self.seen_in_part: set[str] = set()  # or whole
        self._room = 0

    async def use(self, call: ToolCall, room: int) -> ToolResult:
        """Carry out a call, and answer in about `room` characters."""
        tool, self._room = (
            next((t for t in self.offered if t.name == call.name.lower()), None),
            room,
        )
        subject = call.arguments.get("path", "")
        try:
            if tool is None:
                names = ", ".join(tool.name for tool in self.offered)
                raise EditError(f"There is no tool `{call.name}` here.", f"Use one of {names}.")
            if call.problem:
                raise EditError(f"The call was not run: {call.problem}.", "Send it again.")
            result: ToolResult = await getattr(self, tool.name)(
                **tool.read_arguments(call.arguments)
            )
        except (EditError, Violation) as error:
            cause = str(error).replace(USE_A_BLOCK, "use `edit`")
            summary = f"{call.name} {subject}".strip() + ": " + cause.partition("\n")[0]
            return ToolResult(f"Error: {head_and_tail(cause, room)}", summary, is_error=True)
        return result

    async def read(self, path: str, start: int = 1, end: int = 0) -> ToolResult:
        path = self._path(path)
        if path not in self.reader.files:
            return ToolResult(self._listing(path), f"read {path}/")
        if (text := self.reader.read([path]).get(path)) is None:
            raise EditError(f"{path} is withheld: it is secret, ignored, a link, or not text.")
        lines, first = split_lines(text), max(start, 1)
        last = min(end, len(lines)) if end > 0 else len(lines)
        if first > last:
            raise EditError(f"{path} has {count(len(lines), 'line')}, and none is in that range.")
        part = line_range(path, lines, first, last, self._room)
        self.seen_in_part.add(path)
        shown = part.text if part else head_and_tail(lines[first - 1], self._room)
        if part and (part.first, part.last) == (1, len(lines)):
            self.seen.add(path)
            return ToolResult(f"{path}, all {count(len(lines), 'line')}:\n{shown}", f"read {path}")
        span = f"{first}-{part.last if part else first}"
        note = " (the most that fits in one answer)" if not part or part.last < last else ""
        return ToolResult(
            f"{path}, lines {span} of {len(lines)}{note}:\n{shown}", f"read {path}:{span}"
        )

    async def search(self, pattern: str, path: str = ".") -> ToolResult:
        pattern, path, counts = pattern.replace("\0", ""), self._path(path), dict[str, int]()
        if not 0 < len(pattern) <= 2000:
            raise EditError("The pattern must have from 1 to 2,000 characters.")
        case = [] if any(map(str.isupper, pattern)) else ["-i"]
        # The last reading is for text such as `total(`, which was not meant as an expression.
        for syntax in ("-P", "-E", "-F"):
            try:
                counts = self.reader.count_matches(
                    options := [syntax, *case, "-e", pattern], [path]
                )
            except GitError as error:
                if error.code is None:
                    raise EditError("The search took too long.", "Narrow it.") from None
            if counts or pattern.isidentifier():
                break
        paths = self.reader.showable(list(counts)[: 2 * _MOST_FILES_SEARCHED])
        paths, others = paths[:_MOST_FILES_SEARCHED], len(counts) > _MOST_FILES_SEARCHED
        hits = defaultdict(list)
        for hit, line in self.reader.matching_lines(options, paths) if paths else ():
            hits[hit].append(line[:_WIDTH].rstrip())
        lines, share = [], fair_share(list(map(len, hits.values())), _MOST_MATCHES)
        for hit, found in hits.items():
            lines += [f"{hit}:{line}" for line in found[:share]]
            lines += [f"({len(found) - share} more in {hit})"] * (len(found) > share)
        if others:
            lines.append(f"({len(counts):,} files match; give a path or a narrower pattern)")
        summary = f"search {pattern}: {count(len(counts if others else hits), 'file')}"
        return ToolResult(head_and_tail("\n".join(lines), self._room) or "No match.", summary)

    def _path(self, given: str) -> str:
        path = normalise(self.reader.relative(given.strip().replace("\0", "")) or ".")
        if len(path) > 1000:
            raise EditError("A path may have 1,000 characters.")
        if path != "." and not is_inside(path):
            raise EditError(f"{path} is outside the project.", "Give a path relative to its root.")
        return path

    def _listing(self, folder: str) -> str:
        prefix, files = "" if folder == "." else f"{folder}/", self.reader.files
        inside = (
            p[len(prefix) :] for p in files if p.startswith(prefix) and self.reader.may_name(p)
        )
        entries = Counter("".join(path.partition("/")[:2]) for path in inside)
        if not entries:
            name = posixpath.basename(folder)
            hint = did_you_mean(folder, [p for p in files if p.endswith(name)][:50])
            raise EditError(f"The project has no file or folder {folder} to show{hint}.")
        names = (f"{n} ({count(entries[n], 'file')})" if "/" in n else n for n in sorted(entries))
        return head_and_tail("\n".join(names), self._room)


class Tools(ReadingTools):
    """All the tools, for an executor."""

    def __init__(self, attempt: Attempt, command_seconds: float) -> None:
        super().__init__(attempt.workspace.reader)
        self._attempt, self._workspace, self._seconds = attempt, attempt.workspace, command_seconds
        self.offered += [EDIT, WRITE, *([RUN] if self._workspace.has_shell else []), ASK, GIVE_UP]
        self.has_edited = False
        self._dropped: set[str] = set()

    async def edit(self, path: str, old: str, new: str) -> ToolResult:
        path, reveal = self._path(path), self._workspace.journal.secrets.reveal
        quoted = tuple(self.reader.showable([path]))
        return self._apply(
            "edit", Substitute(path, reveal(old), reveal(new), shown_paths=quoted), new
        )

    async def write(self, path: str, content: str) -> ToolResult:
        path, text = self._path(path), self._workspace.journal.secrets.reveal(content)
        lines = LINE_END.split(text)[::2]
        has_end = not lines[-1]
        whole = WholeFile(
            path,
            tuple(lines[: -1 if has_end else None]),
            final_newline=has_end,
            shown_paths=(path,),
        )
        result = self._apply("write", whole, content)
        self.seen.add(path)
        return result

    def _apply(self, verb: str, edit: Edit, said: str) -> ToolResult:
        try:
            changes = self._workspace.apply([edit], said, self.seen, is_exact=True)
        except Violation as violation:
            advice = "If the task needs that, call `ask` with the file in `files`."
            is_scope = not self._workspace.gate.in_scope(edit.path)
            raise EditError(f"Not changed, since it is {violation}.", advice * is_scope) from None
        if not changes:
            raise EditError(f"That would leave {edit.path} as it is.")
        self.has_edited, (change,) = True, changes
        size = f"(+{change.added} −{change.removed})"
        return ToolResult(f"Done {size}.{_new_syntax_error(change)}", f"{verb} {edit.path} {size}")

    async def run(self, command: str) -> ToolResult:
        if "\0" in command or len(command) > 30_000:
            raise EditError("A command may have 30,000 characters, and no null among them.")
        workspace = self._workspace
        workspace.journal.record(CommandStarted(one_line(command)[:_WIDTH]))
        outcome, changed, dropped = await workspace.run(command, self._seconds)
        result, self.has_edited = outcome.result, self.has_edited or bool(changed)
        lines = [
            workspace.output_of(result, self._room * 2 // 3),
            result.failure and f"It {result.failure}.",
        ]
        lines += [denial.text for denial in outcome.denials if not denial.missing_name]
        lines += [f"It changed {list_paths(changed)}."] if changed else []
        if news := set(dropped) - self._dropped:
            self._dropped |= news
            lines.append(
                f"Ignored by git or too large, so not part of your work: {list_paths(news)}."
            )
        if changed and (violation := workspace.violation()):
            lines.append(f"Undo this before you hand in, since it is {violation}.")
        report = read_report(result.whole_output, command)
        ending = report.in_words if report else result.failure or "ok"
        summary = f"$ {one_line(command)[:120]}: {ending}"
        return ToolResult("\n".join(filter(None, lines)) or "No output.", summary)

    async def ask(self, question: str, files: list[str] | None = None) -> ToolResult:
        gate, paths = (
            self._workspace.gate,
            [self._path(path) for path in files or () if path.strip()],
        )
        if not (question := one_line(question)):
            raise EditError("The question is empty.")
        for path in paths:
            if (
                not is_plain_name(path)
                or len(path) > 200
                or gate.breaks_role(path)
                or len(paths) > _MOST_ASKED_FILES
            ):
                raise EditError(f"Name up to {_MOST_ASKED_FILES} plain paths, and no plan.")
        needed = tuple(dict.fromkeys(path for path in paths if not gate.in_scope(path)))
        if violation := self._workspace.violation():
            raise EditError(
                f"Your work cannot be kept, since some is {violation}.", "Undo that first."
            )
        self._attempt.question = Question(question[:1500], needed)
        return ToolResult("Asked.", f"ask: {question}")

    async def give_up(self, reason: str) -> ToolResult:
        self._attempt.suggestion = f"SUGGEST-ESCALATE: {one_line(reason)}"[:300]
        return ToolResult("Passed on.", f"give up: {reason}")


def _new_syntax_error(change: Change) -> str:
    """Return a warning if a file could be parsed before an edit, and now cannot."""

    def error_in(data: bytes) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):
                _PARSERS.get(posixpath.splitext(change.path)[1], len)(data.decode("utf-8-sig"))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return str(error).replace("<unknown>, ", "")
        return ""

    error = error_in(change.new or b"")
    is_new = error and (change.old is None or not error_in(change.old))
    return f" But the file now has a syntax error: {error}" if is_new else ""
