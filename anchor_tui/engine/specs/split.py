"""From a spec to drafts: an architect names the areas, and a manager plans each."""

import asyncio
import os
from dataclasses import dataclass
from typing import NamedTuple

from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.replies import UnusableReply, whole_text
from anchor_tui.engine.fleet.dispatch import OnNotice
from anchor_tui.engine.fleet.messages import ContextOverflow, Message, Request
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.roles import tiers_serving
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.journal.calls import dispatcher_for
from anchor_tui.engine.locks import is_locked, locked
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.planner import planner_messages
from anchor_tui.engine.specs.architect import Spec, adopt, architect_question, read_areas, read_spec
from anchor_tui.engine.specs.filing import (
    Area,
    Filed,
    Filer,
    digest,
    load_record,
    record_path,
    save_record,
)
from anchor_tui.engine.specs.manager import manager_instruction, read_plans


class AreaOutcome(NamedTuple):
    name: str
    state: str  # planned, unchanged or failed
    cause: str = ""


@dataclass(frozen=True)
class Split:
    areas: list[AreaOutcome]
    plans: list[Filed]
    notes: list[str]

    @property
    def failed(self) -> list[AreaOutcome]:
        return [area for area in self.areas if area.state == "failed"]


class Planner:
    """Sends questions to the endpoints that have the planner's role, within their slots."""

    def __init__(self, project: Project, registry: Registry, job: str, on_notice: OnNotice) -> None:
        self._tiers, self._on_notice = tiers_serving(registry, "planner"), on_notice
        self._dispatcher = dispatcher_for(project, job, "planner")

    async def ask(self, messages: list[Message]) -> str:
        request = Request(messages, thinking=True)
        answer = await self._dispatcher.ask(self._tiers, request, on_notice=self._on_notice)
        return whole_text(answer.reply)


async def split_spec(
    project: Project,
    registry: Registry,
    path: str,
    *,
    private: bool = True,
    on_notice: OnNotice = lambda _: None,
) -> Split:
    """Split a spec into draft plans.

    This blocks on files and git, so do not run it in the app's event loop.
    """
    spec = read_spec(path)
    name = _spec_name(project, path)
    planner = Planner(project, registry, "plan split", on_notice)
    refuse_foreign_layout(project)
    exclude_our_files(project.root)
    if is_locked(lock := f"{record_path(project, name)}.lock"):
        raise AnchorError(f"{name} is being split already; wait for that to end")
    with locked(lock, wait=1):
        return await _Splitter(project, registry, planner, spec, name).run(private)


def _spec_name(project: Project, path: str) -> str:
    return os.path.relpath(os.path.realpath(path), project.root)


class _Splitter:
    def __init__(
        self, project: Project, registry: Registry, planner: Planner, spec: Spec, name: str
    ) -> None:
        self._project, self._registry, self._planner, self._spec = project, registry, planner, spec
        self._record = load_record(project, name)
        self._notes: list[str] = []

    async def run(self, private: bool) -> Split:
        await self._divide()
        outcomes = await asyncio.gather(*map(self._plan, self._record.areas))
        with locked_tree(self._project):
            filer = Filer(self._project, self._record)
            filed = filer.file(private=private)
        return Split(outcomes, filed, [*self._notes, *filer.notes])

    async def _divide(self) -> None:
        """Divide the spec into areas.

        Only new sections go to the architect, so existing areas stay stable.
        """
        record, sections = self._record, self._spec.sections
        for area in record.areas:
            area.sections = [title for title in area.sections if title in sections]
        placed = {title for area in record.areas for title in area.sections}
        titles = [title for title in sections if title not in placed]
        record.areas = adopt(record.areas, await self._proposed(titles) if titles else [], titles)
        save_record(self._project, record)

    async def _proposed(self, titles: list[str]) -> list[Area]:
        question = architect_question(self._spec, titles, self._record.areas)
        messages = [Message("system", system_prompt(self._project)), Message("user", question)]
        try:
            return read_areas(await self._planner.ask(messages), titles)
        except ContextOverflow as error:
            cause = f"the spec is too large for the architect's context ({error})"
        except UnusableReply as error:
            cause = f"the architect's answer is unusable ({error})"
        self._notes.append(f"{cause}; the spec's own sections are the areas")
        return []

    async def _plan(self, area: Area) -> AreaOutcome:
        parts = [f"## {title}\n{self._spec.sections[title]}" for title in area.sections]
        context = "\n\n".join([self._spec.preamble, *parts])
        source = digest(*context.split())  # Re-wrapping a paragraph does not count as a change.
        if area.planned_from == source:
            return AreaOutcome(area.name, "unchanged")
        try:
            plans = await self._manage(area, context)
        except AnchorError as error:
            return AreaOutcome(area.name, "failed", str(error))
        Filer(self._project, self._record).take_slugs(area, plans)
        area.planned_from = source
        save_record(self._project, self._record)
        return AreaOutcome(area.name, "planned")

    async def _manage(self, area: Area, context: str) -> dict[str, str]:
        record, filer = self._record, Filer(self._project, self._record)
        slugs = [slug for slug, filing in record.filings.items() if filing.area == area.name]
        earlier = list(filter(filer.is_ours, slugs))
        settled = [slug for slug in slugs if slug not in earlier]
        others = [other.name for other in record.areas if other is not area]
        goal = f"Area: {area.name}\n{area.summary}"
        system, user = planner_messages(self._project, goal, context, self._registry)
        question = f"{user.content}\n{manager_instruction(others, earlier, settled)}"

        async def ask(words: str) -> dict[str, str]:
            reply = await self._planner.ask([system, Message("user", words)])
            is_none = reply.partition("\n")[0].strip("`*. ").upper() == "NONE"
            return {} if settled and is_none else read_plans(reply)

        try:
            return await ask(question)
        except UnusableReply as error:
            return await ask(f"{question}\n\nAn earlier try was refused: {error}.")
