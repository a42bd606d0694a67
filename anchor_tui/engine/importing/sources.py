"""Read what is to be imported: files, folders, pasted text and issues."""

import hashlib
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.importing.issues import Issue
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.drafts import as_section, slugify
from anchor_tui.engine.plans.front_matter import read_front_matter
from anchor_tui.engine.plans.lanes import is_plan_name
from anchor_tui.engine.plans.parse import ALL_TICKED, parse_header
from anchor_tui.engine.plans.waits import says_finished
from anchor_tui.engine.project import Project, is_within
from anchor_tui.engine.text import one_line

MOST_FILES = 2000
_TASK_FILE = "tasks.md"
_SAYS_LITTLE = re.compile(r"(?:implementation )?(?:plan|tasks|todo|index|readme)?", re.I)
_LONGEST_TITLE = 100
_HOLD_LABEL = re.compile(r"(?:status[: /-]*)?(?:blocked|on[ -]hold|wontfix)", re.I)
_PRIORITY_LABEL = re.compile(
    r"(?:prio(?:rity)?\W*)?(?:(p?[01]|high|urgent|critical)|(p?[3-9]|low))(?:\W*priority)?", re.I
)


class Source(NamedTuple):
    link: str  # a path or an address, which no two imports share
    slug: str
    title: str  # to put above the text, if it lacks one that says enough
    text: str
    ids: tuple[str, ...] = ()  # by which other sources name it, in lower case
    left_out: str = ""  # why it makes no draft
    is_finished: bool = False


def from_path(project: Project, path: str) -> list[Source]:
    if is_within(os.path.realpath(path), os.path.realpath(project.plans)):
        raise AnchorError(f"{path} is on the board already")
    if not os.path.isdir(path):
        try:
            return [_from_file(project, path, is_named=True)]
        except FileNotFoundError:
            raise UnreadableFile(path, "no such file or folder") from None
    paths = list(islice(_markdown_under(path), MOST_FILES + 1))
    if len(paths) > MOST_FILES:
        raise AnchorError(f"{path} has more than the limit of {MOST_FILES:,} markdown files")
    # What stands beside or below a tasks.md is that work's design.
    folders = tuple(p.removesuffix(_TASK_FILE) for p in paths if p.endswith(f"/{_TASK_FILE}"))
    found = []
    for file in paths:
        source = _from_file(project, file, is_named=False)
        if file.startswith(folders) and not file.endswith(f"/{_TASK_FILE}"):
            source = source._replace(left_out=f"it goes with a {_TASK_FILE}; name it to import it")
        found.append(source)
    return found


def _markdown_under(top: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = sorted(s for s in subfolders if s[0] != "." and s != "node_modules")
        paths = (os.path.join(folder, name) for name in sorted(filter(is_plan_name, names)))
        yield from (path for path in paths if not os.path.islink(path))


def ids_of(path: str, text: str) -> tuple[str, ...]:
    """Return the names by which other files may refer to this one, in lower case."""
    stem = os.path.splitext(os.path.basename(path))[0].lower()
    return str(read_front_matter(Outline(text)).get("id") or stem).lower(), stem


def _from_file(project: Project, path: str, *, is_named: bool) -> Source:
    real, root = os.path.realpath(path), os.path.realpath(project.root)
    link = os.path.relpath(real, root) if is_within(real, root) else real
    name = os.path.splitext(os.path.basename(path))[0].removesuffix(".plan").removesuffix(".local")
    if _SAYS_LITTLE.fullmatch(name):
        name = os.path.basename(os.path.dirname(real))
    try:
        text = read_text(path)
    except UnreadableFile as error:
        if is_named:
            raise
        return Source(link, "", "", "", left_out=error.cause)
    header, front_matter = parse_header(text, ""), read_front_matter(Outline(text))
    is_finished = ALL_TICKED in header.doubts or says_finished(str(front_matter.get("status")))
    left_out = "it is finished" if is_finished else "" if text.strip() else "it is empty"
    if not (left_out or header.goal or is_named):
        left_out = "it has no goal and no tasks; name the file to import it"
    title = name.replace("-", " ").replace("_", " ") if _SAYS_LITTLE.fullmatch(header.title) else ""
    ids = ids_of(path, text)
    return Source(link, slugify(name), title, text, ids, left_out, is_finished)


def from_text(text: str) -> Source:
    """Take pasted text. With no title of its own, its first line is one."""
    if not text.strip():
        raise AnchorError("standard input is empty")
    link = f"pasted text {hashlib.sha256(text.strip().encode(errors='replace')).hexdigest()[:12]}"
    header = parse_header(text, "")
    first = one_line((header.goal or text).strip().partition("\n")[0]).lstrip("#-*> ")
    title = "" if header.title else first[:_LONGEST_TITLE]
    return Source(link, slugify(header.title.removeprefix("Plan:") or title), title, text)


def from_issue(issue: Issue) -> Source:
    ranks = filter(None, map(_PRIORITY_LABEL.fullmatch, issue.labels))
    priority = min(("P1" if rank[1] else "P3" for rank in ranks), default="P2")
    goal = as_section(issue.body) or issue.title.lstrip("#`~ ")
    holds = "".join(
        f"- **Hold:** {label}\n" for label in filter(_HOLD_LABEL.fullmatch, issue.labels)
    )
    text = f"- **Priority:** {priority}\n{holds}\n## Goal\n{goal}\n"
    return Source(
        issue.url, issue_slug(issue), issue.title, text, ids=(f"#{issue.number}", issue.url)
    )


def issue_slug(issue: Issue) -> str:
    return slugify(f"{issue.number} {issue.title}")
