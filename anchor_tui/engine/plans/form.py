"""A plan as the app's form has it, and the rules for saving one."""

import contextlib
import re
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import body_edits, field_edits, lanes, privacy
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.body_edits import CannotEdit, goal_of, title_of
from anchor_tui.engine.plans.dependencies import waits_by_key
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_drafts, slugify
from anchor_tui.engine.plans.edit import Splice
from anchor_tui.engine.plans.lanes import BUGS, DRAFTS, FEATURES, READY, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover, origin_lane
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot, discarded_copies
from anchor_tui.engine.plans.sections import opening_end
from anchor_tui.engine.plans.set_fields import PlanEditor
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.project import Project
from anchor_tui.engine.scope import is_inside, normalise
from anchor_tui.engine.text import count as counted
from anchor_tui.engine.text import literal

MOST_TEXT_BYTES = 500_000  # half of a plan's limit, which leaves room for its notes
_LONGEST_CHECK, _MOST_FILES = 2000, 500
# A ready plan's lane says whether it is a bug. A draft has only this line.
_KIND = re.compile(r"^\W*+kind[*_]*+[: |]++[*_ ]*+(bug|feature)\b", re.I | re.M)


class PlanForm(NamedTuple):
    text: str = ""  # the first line is the title
    files: tuple[str, ...] = ()
    check: str = ""
    depends_on: tuple[str, ...] = ()
    priority: str = "P2"
    is_bug: bool = False
    is_private: bool = True


class Opened(NamedTuple):
    """What a form starts from."""

    plan: Plan | None  # None for a new one
    form: PlanForm
    fixed: dict[str, str]  # the fields that the form cannot change, each with the reason
    kept: str = ""  # what else the file has


NEW = Opened(None, PlanForm(), {})


class FieldError(AnchorError):
    def __init__(self, field: str, problem: str, *, needs_editor: bool = False) -> None:
        super().__init__(problem)
        self.field, self.needs_editor = field, needs_editor


class Outdated(FieldError):
    """The plan changed while the form was open. Saving again from `opened` overrules that."""

    def __init__(self, field: str, problem: str, opened: Opened) -> None:
        super().__init__(field, problem)
        self.opened = opened


def clean_text(text: str) -> str:
    """Return pasted text with plain line ends, and without escape sequences."""
    return literal(re.sub("\r\n?|[\x0b\x0c\x85\u2028\u2029]", "\n", text))


def refuse_long_text(text: str) -> None:
    if (size := len(text.encode(errors="replace"))) > MOST_TEXT_BYTES:
        problem = f"This is {size:,} bytes, over the limit of {MOST_TEXT_BYTES:,}. Shorten it."
        raise FieldError("text", problem)


def find_again(snapshot: Snapshot, plan: Plan) -> Plan | None:
    """Return the plan as it is now, though it may have moved or been renamed."""
    rels = snapshot.rels(plan.key)
    if plan.rel in rels:
        return snapshot.plan(plan.rel)
    open_rels = [rel for rel in rels if not rel.startswith(lanes.COMPLETED)] or rels
    return snapshot.plan(open_rels[0]) if len(open_rels) == 1 else None


def open_plan(project: Project, plan: Plan) -> Opened:
    snapshot = Snapshot(project)
    if not (found := find_again(snapshot, plan)):
        raise AnchorError(f"{plan.titled} is no longer on the board.")
    return _open(snapshot, found)


def possible_dependencies(snapshot: Snapshot, plan: Plan | None) -> list[Plan]:
    """Return the unfinished plans that do not wait on this one, the latest first."""
    dependents: dict[str, list[str]] = {}
    for key, prerequisites in waits_by_key(snapshot).items():
        for prerequisite in prerequisites:
            dependents.setdefault(prerequisite, []).append(key)
    left = [plan.key] if plan else []
    barred = set(left)
    while left:
        left += (found := set(dependents.get(left.pop(), ())) - barred)
        barred |= found
    others = (other for other in snapshot.plans(lanes.OPEN_LANES) if other.key not in barred)
    return sorted(others, key=lambda other: -other.mtime_ns)


def what_it_reveals(snapshot: Snapshot, opened: Opened, form: PlanForm) -> list[str]:
    """Return what saving would show to others of private plans. A person must agree to it."""
    if form.is_private:
        return []
    was_private = bool(opened.plan and opened.form.is_private)
    known = () if was_private else opened.form.depends_on
    rels = (
        rel for slug in form.depends_on if slug not in known for rel in snapshot.rels(key_of(slug))
    )
    named = [plan for plan in map(snapshot.plan, rels) if plan and plan.private]
    shared = "Git will see this plan. Once it is committed, git's history keeps its text for good."
    return [shared] * was_private + [f"It will name the private plan {p.titled}." for p in named]


def save_form(mover: Mover, opened: Opened, form: PlanForm) -> str:
    """Save a new draft, or change what differs from `opened`. Return the plan's rel."""
    changed = [name for name in form._fields if getattr(form, name) != getattr(opened.form, name)]
    form = _checked(form, opened.form, changed if opened.plan else list(form._fields))
    if not opened.plan:
        return _save_new(mover.project, form)
    with locked_tree(mover.project):
        snapshot = Snapshot(mover.project)
        plan, changed = _still_to_change(snapshot, opened, opened.plan, form, changed)
        editor = PlanEditor(snapshot, plan)
        # Only a draft needs a line for its kind, but one that a ready plan has must stay true.
        says_kind = plan.lane == DRAFTS or _stated_kind(editor.text)
        _edit(editor, form, [name for name in changed if name != "is_bug" or says_kind])
        # Text that is meant to be private is never written under a shared name.
        if not (is_hiding := "is_private" in changed and form.is_private):
            editor.save()
    rel = plan.rel
    if "is_private" in changed:
        with _about("is_private"):
            rel = privacy.set_private(mover, rel, form.is_private)
    if is_hiding:
        return save_form(mover, opened, form)
    if changed:
        update_spare_copies(mover.project)
    if "is_bug" in changed and plan.lane in READY:
        with _about("is_bug"):
            rel = mover.move_as_person(rel, ready_lane(form))
    return rel


def ready_lane(form: PlanForm) -> str:
    return BUGS if form.is_bug else FEATURES


def _open(snapshot: Snapshot, plan: Plan) -> Opened:
    text = snapshot.text(plan)
    body, fixed = read_body(text), {}
    files, check = body_edits.files_of(body), body_edits.check_of(body)
    if files is None:
        fixed["files"] = "each step has its own"
    if check is None:
        fixed["check"] = "each step has its own" if len(body.steps) > 1 else "it has several"
    if plan.lane not in (DRAFTS, *READY):
        fixed["is_bug"] = "only for a draft or a ready plan"
    if why := privacy.why_fixed(snapshot, plan):
        fixed["is_private"] = why
    if plan.lane == DRAFTS and (stated := _stated_kind(text)):
        is_bug = stated[1].lower() == "bug"
    else:
        lane = plan.lane if plan.lane in READY else origin_lane(snapshot.project, plan.name)
        is_bug = lane == BUGS
    header = plan.header
    form = PlanForm(
        text=_shown_text(text),
        files=files or (),
        check=check or "",
        depends_on=header.depends_on,
        priority=header.priority,
        is_bug=is_bug,
        is_private=plan.private,
    )
    steps = body.listed_steps
    has_own_steps = steps and not (len(steps) == 1 and body_edits.task_edit(text, body.title, ""))
    sections = [h for h in Outline(text).headings if h.level == 2]
    others = [h.text for h in sections if h.name not in ("goal", "steps", "done when")]
    kept = [counted(len(steps), "step")] if has_own_steps else []
    kept += ["Done when"] if body.criteria else []
    return Opened(plan, form, fixed, literal(", ".join([*kept, *others][:6])))


def _title(text: str) -> str:
    return parse_header(text, "").title.removeprefix("Plan:").strip()


def _begins_with_title(text: str) -> bool:
    """Return whether the goal is the form's whole text, the title's line included."""
    title, goal = _title(text), goal_of(text)
    return not title or bool(goal and title_of(goal) == title)


def _shown_text(text: str) -> str:
    goal = goal_of(text)
    return clean_text(goal if _begins_with_title(text) else f"{_title(text)}\n\n{goal}".rstrip())


def _checked(form: PlanForm, before: PlanForm, fields: list[str]) -> PlanForm:
    text = re.sub(r"\A(?:[ \t]*+\n)++", "", clean_text(form.text)).rstrip()
    if "text" in fields:
        refuse_long_text(text)
        if not text:
            raise FieldError("text", "Say what needs doing. The first line is the title.")
    if "check" in fields:
        if len(form.check) > _LONGEST_CHECK:
            raise FieldError("check", f"It is over {_LONGEST_CHECK:,} characters; use a script.")
        if clean_text(form.check) != form.check or "\n" in form.check.strip():
            raise FieldError("check", "It must be one line of plain text.")
    if "files" in fields and len(form.files) > _MOST_FILES:
        raise FieldError("files", f"That is over {_MOST_FILES} files; name their folders.")
    for path in (path for path in form.files if path not in before.files):
        if not path.isprintable() or path.startswith("~") or not is_inside(normalise(path)):
            problem = f"{literal(path)} is not inside the project. Give a path from its root."
            raise FieldError("files", problem)
    return form._replace(text=text, check=form.check.strip())


def _save_new(project: Project, form: PlanForm) -> str:
    snapshot, title = Snapshot(project), title_of(form.text)
    slug = _free_slug(snapshot, title)
    blank = draft_text(Draft("Title", goal="Goal"))
    text = field_edits.applied(body_edits.task_edit(blank, "Title", title), blank)
    text = text.replace("# Plan: Title", f"# Plan: {title}", 1)
    plan = Plan(DRAFTS, f"{slug}.md", slug, key_of(slug), 0, parse_header(text, slug))
    editor = PlanEditor(snapshot, plan, text)
    fields = [name for name in form._fields[1:] if getattr(form, name) != getattr(NEW.form, name)]
    _edit(editor, form, fields)
    with _about("text"):  # Last, so that a long text is parsed as seldom as can be.
        editor.take(body_edits.goal_edit(editor.text, form.text))
    return file_drafts(project, {slug: editor.text}, private=form.is_private)[0]


def _free_slug(snapshot: Snapshot, title: str) -> str:
    stem = slugify(title)
    stem = stem if lanes.is_plan_name(f"{stem}.md") else "plan"
    used = {*discarded_copies(snapshot.project), *snapshot.merged}
    slugs = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(s for s in slugs if key_of(s) not in used and not snapshot.rels(key_of(s)))


def _still_to_change(
    snapshot: Snapshot, opened: Opened, plan: Plan, form: PlanForm, changed: list[str]
) -> tuple[Plan, list[str]]:
    """Find the plan again, and refuse to overwrite what someone else has changed meanwhile."""
    if not (found := find_again(snapshot, plan)):
        gone = "The plan is no longer on the board. Save again to make this a new plan."
        raise Outdated("text", gone, NEW)
    now = _open(snapshot, found)
    changed = [name for name in changed if getattr(now.form, name) != getattr(form, name)]
    for name in changed:
        if name in now.fixed:
            raise FieldError(name, f"This cannot be changed now: {now.fixed[name]}.")
        if (theirs := getattr(now.form, name)) != getattr(opened.form, name):
            seen = opened._replace(form=opened.form._replace(**{name: theirs}))
            problem = "This was changed in the file meanwhile. Save again to overwrite that."
            raise Outdated(name, problem, seen)
    return found, changed


def _edit(editor: PlanEditor, form: PlanForm, fields: list[str]) -> None:
    for name in fields:
        with _about(name):
            if name == "text":
                _set_text(editor, form.text)
            elif name == "files":
                editor.take(body_edits.files_edit(editor.text, form.files))
            elif name == "check":
                editor.take(body_edits.check_edit(editor.text, form.check))
            elif name == "is_bug":
                _set_kind(editor, "bug" if form.is_bug else "feature")
            elif name in ("depends_on", "priority"):
                editor.set(name, getattr(form, name))


def _set_text(editor: PlanEditor, typed: str) -> None:
    before = editor.text
    old_title, old_first = _title(before), _shown_text(before).partition("\n")[0]
    first, _, rest = typed.partition("\n")
    rest = re.sub(r"\A(?:[ \t]*+\n)++", "", rest)
    is_renamed = first.strip() != old_first.strip()
    title = title_of(first) if is_renamed else old_title
    # The goal keeps the first line if the title cannot, or if nothing else is left for it.
    is_whole = _begins_with_title(before) or (is_renamed and title != first.strip())
    goal = typed if is_whole or (not rest and goal_of(before)) else rest
    if goal != clean_text(goal_of(before)):
        editor.take(body_edits.goal_edit(editor.text, goal))
    if title != old_title:
        editor.set("title", title)
        editor.take(body_edits.task_edit(editor.text, old_title, title))


def says_bug(text: str) -> bool:
    """Return whether a draft's text says that it is a bug."""
    return bool((stated := _stated_kind(text)) and stated[1].lower() == "bug")


def _stated_kind(text: str) -> re.Match[str] | None:
    outline = Outline(text)
    return _KIND.search(outline.prose[1 : opening_end(outline)])


def _set_kind(editor: PlanEditor, kind: str) -> None:
    if stated := _stated_kind(editor.text):
        editor.take([Splice(*stated.span(1), kind)])
        return
    header = parse_header(editor.text, "")
    for edit in field_edits.additions(editor.text, "kind", kind):
        edited = field_edits.applied(edit, editor.text)
        if _stated_kind(edited) and parse_header(edited, "") == header:
            editor.take(edit)
            return
    raise CannotEdit("The plan has no place for this")


@contextlib.contextmanager
def _about(field: str) -> Iterator[None]:
    """Tie a refusal to the field that caused it."""
    try:
        yield
    except CannotEdit as error:
        raise FieldError(field, f"{error}.", needs_editor=True) from None
    except AnchorError as error:
        raise FieldError(field, str(error)) from None
