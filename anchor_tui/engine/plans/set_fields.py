"""Set a plan's header fields, keeping every other byte and its place on the board."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import field_edits, fields
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.dependencies import Dependencies, leads_to, waits_by_key
from anchor_tui.engine.plans.drafts import inline
from anchor_tui.engine.plans.edit import Splice, keeping_its_place, splice_file_often
from anchor_tui.engine.plans.field_edits import LABELS, Edit
from anchor_tui.engine.plans.field_places import find_places
from anchor_tui.engine.plans.front_matter import read_front_matter
from anchor_tui.engine.plans.lanes import COMPLETED, DISCARDED, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.model import Header, Plan
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.sections import find_goal
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import literal

# The parts of a Header that follow from a field, besides the one with its name.
_DERIVED = {
    "preferred": ("tiers", "models", "profiles"),
    "assignee": ("person",),
    "depends_on": ("may_depend_on",),
}


class FieldChanges(NamedTuple):
    """None leaves a field as it is, and an empty value clears it."""

    title: str | None = None
    priority: str | None = None
    value: str | None = None
    preferred: str | None = None
    assignee: str | None = None
    depends_on: Sequence[str] | None = None  # the whole list, by exact slug


def set_fields(project: Project, rel: str, changes: FieldChanges) -> list[str]:
    """Make all of the changes, or raise and make none. Return the fields whose text changed."""
    asked = {name: value for name, value in changes._asdict().items() if value is not None}
    with locked_tree(project):
        snapshot = Snapshot(project)
        if not (plan := snapshot.plan(rel)):
            raise LostRace(f"{rel} is no longer there; someone else has moved it")
        editor = PlanEditor(snapshot, plan)
        changed = [name for name, value in asked.items() if editor.set(name, value)]
        editor.save()
    update_spare_copies(project)
    return changed


def checked_value(field: str, value: str) -> str:
    """Return a value as it goes into a plan. Raise if it does not fit on a line."""
    label = LABELS.get(field, "Title")
    if value.splitlines() not in ([], [value]):
        raise AnchorError(f"{label} must fit on one line")
    if literal(value) != value or value.encode(errors="replace").decode() != value:
        raise AnchorError(f"{label} has a character that is not text")
    return inline(value)


class PlanEditor:
    """Gathers edits to one plan, and writes them at once. The caller holds the tree's lock."""

    def __init__(self, snapshot: Snapshot, plan: Plan, unsaved_text: str = "") -> None:
        self._snapshot, self._plan = snapshot, plan
        self._original = self._text = unsaved_text or snapshot.text(plan)
        self._splices: list[Splice] = []

    @property
    def text(self) -> str:
        return self._text

    def take(self, edit: Edit) -> None:
        """Add an edit that the caller has checked."""
        self._text = field_edits.applied(edit, self._text)
        self._splices += edit

    def set(self, field: str, value: str | Sequence[str]) -> bool:
        before = self._text
        if not isinstance(value, str):
            self._set_dependencies([checked_value(field, slug) for slug in value])
        elif field == "title":
            self._set_title(checked_value(field, value))
        else:
            self._set_value(field, checked_value(field, value))
        return self._text != before

    def save(self) -> None:
        def choose(text: str) -> list[Splice]:
            if text != self._original:
                raise AnchorError(f"{self._plan.rel} was being edited; try again")
            return self._splices

        if self._text != self._original:
            with keeping_its_place(path := self._snapshot.path(self._plan)):
                splice_file_often(path, choose)

    def _set_title(self, title: str) -> None:
        if not title:
            raise AnchorError("the title is empty")
        if self._header(self._text).title.startswith("Plan:") and not title.startswith("Plan:"):
            title = f"Plan: {title}"
        edits = field_edits.title_edits(self._text, title)
        self._apply("title", edits, lambda header: header.title == title)

    def _set_value(self, field: str, value: str) -> None:
        alone = parse_header(f"- **{LABELS[field]}:** {value}", "")
        if alone.doubts:
            raise AnchorError(alone.doubts[0])
        wanted = getattr(alone, field)
        if value and field in ("priority", "value"):
            value = wanted

        def is_set(header: Header) -> bool:
            return getattr(header, field) == wanted and not _doubts_about(field, header)

        self._apply(field, field_edits.value_edits(self._text, field, value), is_set)

    def _set_dependencies(self, slugs: list[str]) -> None:
        wanted = {key_of(slug): slug for slug in slugs if not fields.says_none(slug)}
        had = self._waits(self._header(self._text))
        added = {key: slug for key, slug in wanted.items() if key not in had}
        self._refuse_bad_dependencies(added.values())
        # Add before dropping, so that a list keeps its style when all of it is replaced.
        for key, slug in added.items():
            self._add_dependency(key, slug)
        removal = field_edits.dependency_removal(self._text, had - wanted.keys())
        self._apply("depends_on", [removal], lambda header: self._waits(header) == wanted.keys())

    def _add_dependency(self, key: str, slug: str) -> None:
        present = self._waits(self._header(self._text))
        edits = field_edits.dependency_additions(self._text, slug, present)
        self._apply("depends_on", edits, lambda header: self._waits(header) == present | {key})

    def _refuse_bad_dependencies(self, slugs: Iterable[str]) -> None:
        dependencies, own = Dependencies(self._snapshot), self._plan
        waits = None
        for slug in slugs:
            if key_of(slug) == own.key:
                raise AnchorError(f"{own.slug} cannot depend on itself")
            if (lane := dependencies.whereabouts(slug)) in (None, DISCARDED):
                why = "it was discarded" if lane else "no plan has that slug"
                raise AnchorError(f"cannot depend on {slug!r}: {why}")
            waits = waits or waits_by_key(self._snapshot)
            if lane != COMPLETED and leads_to(waits, key_of(slug), own.key):
                raise AnchorError(f"that would make a cycle: {slug} already waits on {own.slug}")

    def _waits(self, header: Header) -> frozenset[str]:
        """Return the keys of a header's dependencies, as the board counts them."""
        mentioned = map(key_of, header.may_depend_on)
        plans = (key for key in mentioned if key != self._plan.key and self._snapshot.rels(key))
        return frozenset((*map(key_of, header.depends_on), *plans))

    def _apply(self, field: str, edits: Iterable[Edit], is_set: Callable[[Header], bool]) -> None:
        """Take the first edit after which the field is set, and all else reads as it did."""
        before, rest = self._header(self._text), self._all_but(field)
        unchanged, cause = rest(self._text), "it would not read back as given"
        for edit in edits:
            text = field_edits.applied(edit, self._text)
            after = self._header(text)
            new_doubts = [doubt for doubt in after.doubts if doubt not in before.doubts]
            if not is_set(after):
                continue
            if not new_doubts and rest(text) == unchanged:
                self.take(edit)
                return
            cause = new_doubts[0] if new_doubts else "the rest of the plan would read differently"
        label = LABELS.get(field, "the title")
        raise AnchorError(f"cannot set {label} in {self._plan.rel} ({cause}); edit it by hand")

    def _all_but(self, field: str) -> Callable[[str], object]:
        """Return a function that reads everything in a text that must survive setting the field."""
        ignored = {field, "doubts", *_DERIVED.get(field, ())}
        if is_in_goal := self._is_in_goal(field):
            ignored.add("goal")

        def read(text: str) -> object:
            header, body = self._header(text)._asdict(), replace(read_body(text), title="", text="")
            # A goal that runs as one step is named after the title.
            body = replace(body, steps=body.listed_steps, goal="" if is_in_goal else body.goal)
            return [header[name] for name in header if name not in ignored], body

        return read

    def _is_in_goal(self, field: str) -> bool:
        """Return whether the goal changes with the field. A title may stand in for it."""
        if field == "title":
            header = self._header(self._text)
            return header.goal == header.title
        outline = Outline(self._text)
        goal, start = find_goal(outline, read_front_matter(outline))
        places = find_places(self._text, field)
        return bool(start) and any(0 <= p.label[0] - (start or 0) < len(goal) for p in places)

    def _header(self, text: str) -> Header:
        return parse_header(text, self._plan.name)


def _doubts_about(field: str, header: Header) -> list[str]:
    return [doubt for doubt in header.doubts if doubt.startswith(LABELS[field])]
