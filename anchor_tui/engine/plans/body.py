"""Parse a plan's body: its goal, its steps with their checks, and its scope."""

import functools
import os
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.commands import read_criteria
from anchor_tui.engine.plans.comment_notes import commented_places, without_comments
from anchor_tui.engine.plans.front_matter import read_front_matter
from anchor_tui.engine.plans.model import CRITIC_LABEL, GRANT_LABEL, ROUTE_LABEL
from anchor_tui.engine.plans.sections import CRITERIA, find_goal, find_title
from anchor_tui.engine.plans.step_lists import find_steps
from anchor_tui.engine.plans.steps import STEP_LABEL, Step
from anchor_tui.engine.scope import (
    Scope,
    exact_pattern,
    is_inside,
    matches,
    named_files,
    read_generated,
    read_paths,
    read_scope,
)
from anchor_tui.engine.text import means_nothing

MOST_STEPS = 500
_STEP_NAMES = rf"[*_]*+steps? ++((?>{STEP_LABEL}))(?: ?(?:[-–]|to) ?(\d{{1,3}}))?\b"
_TICKED = re.compile(
    rf"^[ \t]*+[-*+] ++\[x\] ++(?:{_STEP_NAMES}|(\d{{1,4}})[.):](?!\d))", re.I | re.M
)
_ANSWERED = re.compile(rf"^[-*+ \d:]*+{_STEP_NAMES}[*_ ]*+[:.—–-][*_ ]*+\S", re.I | re.M)
_GRANT = re.compile(rf"^[-*+ \d:]*+{GRANT_LABEL}(.*)", re.I | re.M)
_ROUTE = re.compile(rf"^[-*+ \d:]*+{ROUTE_LABEL}(.*)", re.I | re.M)
# Models and checks write these parts of the review notes, so they may not widen the scope.
_NOT_A_REVIEWERS = re.compile(
    rf"(?:{CRITIC_LABEL}|Landing failed:|Restacking failed:|This work conflicted with)"
    r".*?(?=\n- \d{4}-\d\d-|\Z)",
    re.S,
)
_NEW_FILE = re.compile(r"(?<![\w./:-])(?:[\w-]++/)*+[\w-]++(?:\.\w++)++")
_LONGEST_TASK = 300


@dataclass(frozen=True, slots=True)
class PlanBody:
    title: str
    goal: str
    constraints: str
    done_when: str
    review_notes: str
    steps: tuple[Step, ...]
    scope: Scope | None  # None if the plan declares none
    decisions: str = ""  # a person's answers
    final_checks: tuple[str, ...] = ()  # the commands under Done when, or a like heading
    criteria: tuple[str, ...] = ()  # the other items there, which are prose
    text: str = ""
    granted: tuple[str, ...] = ()  # files that a person allowed under Decisions, or commented on
    route: str = ""  # the `Route to` that a person has set there, for every step

    @property
    def listed_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if not step.is_whole_goal)

    @property
    def why_it_cannot_run(self) -> str:
        if not self.steps:
            return "nothing to do; write a `## Goal`, or a list under `## Steps`"
        if len(self.steps) > MOST_STEPS:
            return f"more than the limit of {MOST_STEPS} steps; split the plan"
        return ""


def read_body(text: str) -> PlanBody:
    outline = Outline(text)
    front_matter = read_front_matter(outline)
    title = find_title(outline, front_matter).removeprefix("Plan:").strip()
    goal = find_goal(outline, front_matter)[0].strip()
    listed = tuple(find_steps(outline, front_matter, has_goal=bool(goal)).steps)
    steps = _mark_done(listed or _goal_as_step(goal, title), outline)
    scope = read_scope(outline)
    if scope is None and (touched := [path for step in steps for path in step.touches]):
        scope = Scope(
            tuple(dict.fromkeys(touched)), generated=read_generated(outline), is_from_touches=True
        )
    start, end = outline.span("decisions") or (0, 0)
    grants = _GRANT.findall(outline.prose, start, end)
    granted = tuple(path for listed in grants for path in read_paths(listed))
    review_notes = outline.section("review notes") or ""
    commented = dict.fromkeys(place.path for place in commented_places(review_notes))
    forbidden = scope.forbidden if scope else ()
    granted += tuple(exact_pattern(path) for path in commented if not matches(path, forbidden))
    routes = _ROUTE.findall(outline.prose, start, end)
    # The first word keeps a name such as `user-gpu` from being read as a person.
    if route := f"model {routes[-1].strip('` ').lower()}" if routes else "":
        steps = tuple(s if s.is_for_person else replace(s, route=route) for s in steps)
    rules = (outline.section(name) for name in ("constraints", "conventions"))
    done_when = "\n\n".join(filter(None, map(outline.section, CRITERIA)))
    final_checks, criteria = read_criteria(done_when)
    return PlanBody(
        title=title,
        goal=goal,
        constraints="\n".join(filter(None, rules)),
        done_when=done_when,
        review_notes=review_notes,
        steps=steps,
        scope=scope and replace(scope, granted=granted),
        decisions=outline.section("decisions") or "",
        final_checks=tuple(final_checks),
        criteria=tuple(criteria),
        text=text,
        granted=granted,
        route=route,
    )


def with_known_files(body: PlanBody, list_files: Callable[[], Collection[str]]) -> PlanBody:
    """Settle what the plan's names of files mean, given the project's files.

    A bare name in `Touches` is the file that an earlier step gave in full, and a file that a
    reviewer's notes name joins the scope. One that a comment's text or code names does not.
    """
    if body.scope is None:
        return body
    list_files = functools.cache(list_files)
    in_full: dict[str, list[str]] = {}
    steps = []
    for step in body.steps:
        touches = tuple(
            in_full[path][0]
            if len(in_full.get(path, ())) == 1 and path not in list_files()
            else path
            for path in step.touches
        )
        for folder, _, name in (path.rpartition("/") for path in touches):
            if folder and f"{folder}/{name}" not in in_full.setdefault(name, []):
                in_full[name].append(f"{folder}/{name}")
        steps.append(replace(step, touches=touches))
    scope, granted = body.scope, body.granted
    if scope.is_from_touches:
        scope = replace(scope, allowed=tuple(dict.fromkeys(p for s in steps for p in s.touches)))
    if notes := _NOT_A_REVIEWERS.sub("", without_comments(body.review_notes)):
        named, kinds = named_files(notes, list_files()), {".md", ".txt", *map(_kind, list_files())}
        known = {name for path in named for name in (path, path.rpartition("/")[2])}
        named += [p for p in _NEW_FILE.findall(notes) if _kind(p) in kinds and p not in known]
        allowed = (p for p in named if is_inside(p) and not matches(p, scope.forbidden))
        granted += tuple(path for path in allowed if not matches(path, scope.allowed))
    return replace(body, steps=tuple(steps), scope=replace(scope, granted=granted), granted=granted)


def _kind(path: str) -> str:
    return os.path.splitext(path)[1]


def _goal_as_step(goal: str, title: str) -> tuple[Step, ...]:
    if means_nothing(goal) or re.fullmatch(r"<[^<>]*>", goal):
        return ()
    is_short = len(goal) <= _LONGEST_TASK and "\n\n" not in goal
    task = goal if is_short else f"{title or 'The goal'}, as the plan describes"
    return (Step(1, goal, task, is_whole_goal=True),)


def _mark_done(steps: tuple[Step, ...], outline: Outline) -> tuple[Step, ...]:
    ticked, answered = _named(_TICKED, outline, "progress"), _named(_ANSWERED, outline, "decisions")
    labels = [step.label for step in steps]
    # If labels repeat, as when each phase counts from 1, refer to the steps by position.
    if "" in labels or len(set(labels)) < len(labels):
        labels = [str(step.number) for step in steps]
    marked = []
    for step, label in zip(steps, labels, strict=True):
        done = step.done or label in ticked or (step.is_for_person and label in answered)
        marked.append(replace(step, label=label, done=done or step.is_housekeeping))
    return tuple(marked)


def _named(line: re.Pattern[str], outline: Outline, section: str) -> set[str]:
    """Return the steps that such lines of a section name, singly or as a range."""
    start, end = outline.span(section) or (0, 0)
    labels: set[str] = set()
    for first, last, *bare in set(line.findall(outline.prose[start:end])):
        labels.update([first.lower(), *bare])
        if last and first.isdigit():
            labels.update(map(str, range(int(first), int(last) + 1)))
    return labels
