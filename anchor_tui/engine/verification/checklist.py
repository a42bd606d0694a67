"""Which commands judge a plan. Only those that a person wrote count."""

from collections.abc import Iterable
from dataclasses import dataclass

from anchor_tui.engine.config import Settings, load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.body import PlanBody, read_body
from anchor_tui.engine.plans.lanes import DRAFTS
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project


@dataclass(frozen=True, slots=True)
class Checklist:
    of_steps: tuple[str, ...] = ()
    of_plan: tuple[str, ...] = ()  # from Done when and `--verify`, which cover every step
    verify: str | None = None
    test: str | None = None

    @property
    def of_project(self) -> list[str]:
        return _each_once([self.verify, self.test])

    @property
    def own(self) -> list[str]:
        return _each_once([*self.of_steps, *self.of_plan])

    @property
    def commands(self) -> list[str]:
        return _each_once([*self.own, *self.of_project])

    def allows_known_failures(self, command: str) -> bool:
        """Return whether tests that fail on the base may fail. A plan's own checks pass whole."""
        return command in self.of_project and command not in self.own

    def may_be_a_linter(self, command: str) -> bool:
        return command == self.verify and command not in (*self.own, self.test)


def checklist_of(
    plan: PlanBody | None, settings: Settings, given: Iterable[str | None] = ()
) -> Checklist:
    """List a plan's commands, those `given` with `--verify`, and the project's."""
    return Checklist(
        of_steps=tuple(_each_once(step.check for step in plan.steps) if plan else ()),
        of_plan=tuple(_each_once([*(plan.final_checks if plan else ()), *given])),
        verify=settings.verify,
        test=settings.test,
    )


def imported_commands(snapshot: Snapshot, plan: Plan) -> list[str]:
    """Return the commands of an imported draft. Whoever makes it ready is shown them."""
    if plan.lane != DRAFTS or not plan.header.source:
        return []
    return list(checklist_of(read_body(snapshot.text(plan)), Settings()).commands)


def checks_of(project: Project, plan_text: str) -> dict[str, str]:
    """Map each command that a run of the plan would execute to what it checks.

    Faulty settings add none. They stop a run, but must not stop anyone from reading the plan.
    """
    try:
        settings = load_settings(project)
    except AnchorError:
        settings = Settings()
    plan = read_body(plan_text)
    checklist = checklist_of(plan, settings)

    def origin(command: str) -> str:
        if labels := [step.label for step in plan.steps if step.check == command]:
            return f"step {', '.join(labels)}"
        return "the whole plan" if command in checklist.of_plan else "the project"

    return {command: origin(command) for command in checklist.commands}


def _each_once(commands: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, commands)))
