"""Fetch issues through `gh` and `glab`."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.forge import program_for, require_program, run_forge
from anchor_tui.engine.text import one_line

MOST_ISSUES = 500
_PAGE = 100  # the most that GitLab gives
_URL = re.compile(r"(https?://[^\s?#]+/(?:issues|work_items)/\d+)/?(?:[?#]\S*)?")
_GH_FIELDS = "number,title,body,url,labels,state"


class Issue(NamedTuple):
    url: str
    number: int
    title: str
    body: str
    labels: tuple[str, ...]
    is_open: bool


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def view_issue(folder: str, url: str) -> Issue:
    if not (match := _URL.fullmatch(url)):
        raise AnchorError(f"{url} is not the address of an issue")
    if "/-/" in url:
        return _ask(folder, "glab", "view", match[1], "--output", "json")[0]
    return _ask(folder, "gh", "view", match[1], "--json", _GH_FIELDS)[0]


def list_issues(folder: str, labels: Sequence[str]) -> list[Issue]:
    """Return the repository's open issues that have all of these labels, oldest first."""
    flags = [f"--label={label}" for label in labels]
    remote = try_git(folder, "remote", "get-url", "origin") or ""
    found: list[Issue] = []
    if program_for(remote) == "glab":
        for page in range(1, MOST_ISSUES // _PAGE + 2):
            paging = (f"--per-page={_PAGE}", f"--page={page}")
            found += (more := _ask(folder, "glab", "list", *flags, *paging, "--output", "json"))
            if len(more) < _PAGE:
                break
    else:
        found = _ask(
            folder, "gh", "list", *flags, f"--limit={MOST_ISSUES + 1}", "--json", _GH_FIELDS
        )
    if len(found) > MOST_ISSUES:
        raise AnchorError(f"more than the limit of {MOST_ISSUES} issues match; add a --label")
    return sorted(found, key=lambda issue: issue.number)


def _ask(folder: str, program: str, *arguments: str) -> list[Issue]:
    require_program(program, "importing these issues")
    printed = run_forge(folder, program, "issue", *arguments)
    try:
        answer = json.loads(printed)
        return [_issue(fields) for fields in (answer if isinstance(answer, list) else [answer])]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise AnchorError(f"{program} did not answer with issues in JSON; update it") from None


def _issue(fields: dict[str, Any]) -> Issue:
    labels = fields.get("labels") or ()
    return Issue(
        url=fields.get("web_url") or fields["url"],
        number=int(fields.get("iid") or fields["number"]),
        title=one_line(fields["title"]),
        body=fields.get("description") or fields.get("body") or "",
        labels=tuple(label if isinstance(label, str) else label["name"] for label in labels),
        is_open=fields.get("state", "open").lower().startswith("open"),
    )
