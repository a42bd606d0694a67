"""Watch rules: when a watched file changes, file a draft plan. It never runs without a person.

Files are compared with their last known content, so a change made while nothing was watching still
counts. A file watcher would have to descend into every ignored folder and pooled worktree.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import posixpath
import re
import shlex
import stat
import time
from collections.abc import Callable, Iterator

from anchor_tui.engine.config import PLACEHOLDER, SETTINGS_FILE, WatchRule, load_settings
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft, slugify
from anchor_tui.engine.plans.scan import Snapshot, discarded_copies
from anchor_tui.engine.project import Project
from anchor_tui.engine.scope import matches
from anchor_tui.engine.text import list_paths

QUIET_SECONDS = 2.0
MOST_DRAFTS = 10  # for one rule at one time; more changes than this share one draft
_REST_FACTOR = 50  # keeps scanning under 2% of a core, however large the project
_MEMORY = ".watch-rules.json"  # among the runs
_NEVER = re.compile(
    r"(?:var|\.plans)/.*|(?:.*/)?(?:\.[#_][^/]*|~\$[^/]*|#[^/]*#|4913|\.DS_Store|\.goutputstream-.*)"
    r"|.*(?:~|\.(?:tmp|temp|sw[a-px]|bak|orig|rej|part|crdownload)|___jb_\w+___)"
)

_Stamp = tuple[int, int, int]


async def follow_rules(
    project: Project,
    on_draft: Callable[[str], object],
    on_problem: Callable[[str], object] | None = None,
) -> None:
    """Until cancelled, report each new draft, and each new reason why none can be filed."""
    watcher, told = RuleWatcher(project), ""
    while True:
        began, problem = time.monotonic(), ""
        try:
            drafts = watcher.look()
            while rel := await asyncio.to_thread(next, drafts, None):
                on_draft(rel)
        except (AnchorError, OSError) as error:
            problem = explain(error)
        if on_problem and problem not in ("", told):
            on_problem(problem)
        told = problem
        await asyncio.sleep(min(max(QUIET_SECONDS, _REST_FACTOR * (time.monotonic() - began)), 60))


class RuleWatcher:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._rules: tuple[WatchRule, ...] = ()
        self._settings: _Stamp | None = None
        self._stamps: dict[str, _Stamp] = {}
        self._digests: dict[str, str] = {}
        self._known: dict[str, dict[str, str]] = {}  # by rule, then by path

    def look(self) -> Iterator[str]:
        """File a draft for each changed file that has not changed again since the last look."""
        if not self._load_rules():
            return
        settled = self._read_files()
        problems = []
        for rule in self._rules:
            try:
                yield from self._apply(rule, settled)
            except AnchorError as error:
                problems.append(f"the watch rule for {rule.match}: {error}")
        if problems:
            raise AnchorError(problems[0])

    def _load_rules(self) -> tuple[WatchRule, ...]:
        now = _stamp(os.path.realpath(self._project.path(SETTINGS_FILE)))
        if now != self._settings:
            self._rules = load_settings(self._project).watch
            memory = self._recall() if self._rules else {}
            self._known = {key: memory[key] for key in map(_key, self._rules) if key in memory}
            self._settings = now
        return self._rules

    def _read_files(self) -> set[str]:
        """Update the digests, and return the files that have not changed since the last look."""
        listing = git(self._project.root, "ls-files", "-z", "-co", "--exclude-standard")
        patterns = [_pattern(rule) for rule in self._rules]
        stamps, digests = {}, {}
        for path in listing.split("\0"):
            if not matches(path, patterns) or _NEVER.fullmatch(path) or not path.isprintable():
                continue
            whole = self._project.path(path)
            if stamp := _stamp(whole):
                with contextlib.suppress(OSError):
                    is_same = self._stamps.get(path) == stamp
                    digests[path] = self._digests[path] if is_same else _file_digest(whole)
                    stamps[path] = stamp
        settled = {path for path, stamp in stamps.items() if self._stamps.get(path) == stamp}
        self._stamps, self._digests = stamps, digests
        return settled

    def _apply(self, rule: WatchRule, settled: set[str]) -> Iterator[str]:
        patterns = [_pattern(rule)]
        files = {path: digest for path, digest in self._digests.items() if matches(path, patterns)}
        # Files that exist when a rule is added do not count as changed.
        known = self._known.get(_key(rule))
        if known is None:
            self._remember(rule, files)
            return
        changed = {p: digest for p, digest in files.items() if known.get(p) != digest}
        due = {path: digest for path, digest in changed.items() if path in settled}
        if not due:
            return
        board = _Board(self._project, rule)
        due = {path: digest for path, digest in due.items() if not board.is_under_way(path)}
        new = {path: digest for path, digest in due.items() if not board.covers(path, digest)}
        if len(new) > MOST_DRAFTS:
            yield from board.file_summary(new)
        else:
            yield from (board.file(path, digest) for path, digest in sorted(new.items()))
        if due:
            self._remember(rule, known | due)

    def _recall(self) -> dict[str, dict[str, str]]:
        try:
            saved = json.loads(read_bytes(os.path.join(self._project.runs, _MEMORY), 256 << 20))
            return {key: dict(files) for key, files in saved.items()}
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return {}

    def _remember(self, rule: WatchRule, files: dict[str, str]) -> None:
        self._known[_key(rule)] = files
        exclude_our_files(self._project.root)
        replace_file(os.path.join(self._project.runs, _MEMORY), json.dumps(self._known).encode())


class _Board:
    """The plans filed by watch rules.

    A slug ends in a digest of the rule and file, then one of the content.
    """

    def __init__(self, project: Project, rule: WatchRule) -> None:
        self._project, self._rule = project, rule
        plans = Snapshot(project).plans()
        keys = [*(plan.key for plan in plans), *discarded_copies(project)]
        self._ever = {key[-15:] for key in keys}
        self._open = {p.key[-15:-7]: p.lane for p in plans if p.lane != lanes.COMPLETED}

    def is_under_way(self, path: str) -> bool:
        """Return whether a plan for this file is under way.

        It began from older text, so the change gets a new draft.
        """
        return self._open.get(self._mark(path)) in (lanes.IN_PROGRESS, lanes.REVIEW)

    def covers(self, path: str, digest: str) -> bool:
        return self._mark(path) in self._open or f"{self._mark(path)}-{digest[:6]}" in self._ever

    def file(self, path: str, digest: str) -> str:
        rule = self._rule
        draft = Draft(
            _fill(rule.title, path),
            f"The file {path} changed. {_fill(rule.goal, path)}",
            touches=[posixpath.normpath(_fill(entry, path)) for entry in rule.touches],
            verify=_fill(rule.verify, path, _shell_word),
        )
        return self._save(draft, path, digest)

    def file_summary(self, files: dict[str, str]) -> Iterator[str]:
        digest = _digest(json.dumps(sorted(files.items())))
        if f"{self._mark('')}-{digest[:6]}" not in self._ever:
            title = f"Look over {len(files):,} changed files matching {self._rule.match}"
            goal = (
                "These changed together, as after a branch switch or a pull:"
                f' {list_paths(files, 50)}. Decide which need "{self._rule.title}".'
            )
            yield self._save(Draft(title, goal), "", digest)

    def _save(self, draft: Draft, path: str, digest: str) -> str:
        draft = draft._replace(priority=self._rule.priority.upper(), preferred=self._rule.preferred)
        words = slugify(draft.title).encode()[:33].decode(errors="ignore")
        slug = f"{words}-{self._mark(path)}-{digest[:6]}"
        text = draft_text(draft)
        return file_draft(self._project, draft.title, text, slug=slug, with_doubts=True)

    def _mark(self, path: str) -> str:
        return _digest(f"{_key(self._rule)}\n{path}")[:8]


def _key(rule: WatchRule) -> str:
    return f"{rule.match}\n{rule.title}"


def _pattern(rule: WatchRule) -> str:
    """Compile a pattern. As in a `.gitignore`, one without a slash matches in any folder."""
    return rule.match if "/" in rule.match else f"**/{rule.match}"


def _fill(template: str, path: str, quote: Callable[[str], str] = str) -> str:
    folder, name = posixpath.split(path)
    stem = name[0] + name[1:].partition(".")[0]
    values = {"path": path, "folder": folder or ".", "name": name, "stem": stem}
    return PLACEHOLDER.sub(lambda found: quote(values[found[1]]), template)


def _shell_word(value: str) -> str:
    return shlex.quote(f"./{value}" if value.startswith("-") else value)


def _stamp(path: str) -> _Stamp | None:
    """Return a stamp that changes with the file, or None for anything but a regular file."""
    try:
        status = os.lstat(path)
    except OSError:
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return (status.st_ctime_ns, status.st_size, status.st_ino) if is_file else None


def _file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
