"""Follow the operator's messages to a run, and edits of its plan."""

import difflib
from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.routing import ReplayRouter
from anchor_tui.engine.executors.steering import Steering
from anchor_tui.engine.files import read_text
from anchor_tui.engine.journal.events import MessageReceived, PlanEdited
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.edit import MAX_TEXT, lines_for_a_worker
from anchor_tui.engine.runs.messages import earlier_messages, read_messages
from anchor_tui.engine.runs.preflight import Preflight, edited_scope, read_plan, with_edited_plan
from anchor_tui.engine.text import head_and_tail


class SteeringWatch:
    def __init__(self, preflight: Preflight, journal: Journal, plan_file: str | None) -> None:
        """`plan_file` is where the plan now is, or None if edits of it are not to be followed."""
        self.preflight, self._journal = preflight, journal
        self._project, self._run_id = preflight.host.project, preflight.spec.run_id
        self._plan_file = plan_file
        self._seen_text = preflight.plan_text  # as last read, even if it cannot run
        self.edited = preflight.spec.plan  # the newest version that can run
        self._fault = ""  # why the text that was last read cannot
        self._received = 0
        earlier = earlier_messages(self._project, self._run_id)
        self.read_earlier = len(earlier.texts) if earlier.are_read else 0
        self._now = Steering(tuple(earlier.texts))

    async def get(self) -> Steering:
        return self.look()

    def look(self) -> Steering:
        for text in read_messages(self._project, self._run_id)[self._received :]:
            self._received += 1
            self._journal.record(MessageReceived(text))
            self._add_message(text)
        self._look_at_plan()
        return self._now

    def require_runnable_plan(self) -> None:
        if self._fault:
            raise AnchorError(f"the plan was edited, and cannot run as it is: {self._fault}")

    def start_again(self, commit: str | None) -> Preflight:
        """Return what to run now: the plan as it is, from the run's last commit."""
        self.preflight = with_edited_plan(self.preflight, self.edited, commit)
        self._now = Steering(self._now.messages)
        return self.preflight

    def _add_message(self, text: str) -> None:
        messages = (*self._now.messages, self._journal.secrets.hide(text))
        self._now = replace(self._now, messages=messages)

    def _look_at_plan(self) -> None:
        if not self._plan_file:
            return
        try:
            text = read_text(self._plan_file)
        except FileNotFoundError:
            return  # An editor is replacing it, or it was moved, which the lease will show.
        except (AnchorError, OSError) as error:
            self._fault, self._seen_text = str(error), "\0"
            return
        if text == self._seen_text:
            return
        self._seen_text, old = text, self.edited
        new = read_plan(self._project, text)
        self._fault = new.why_it_cannot_run
        if self._fault:  # It may be half saved, so the run goes on for now.
            return
        self.edited = new
        has_new_work = _work_of(new) != _work_of(old)
        before, after = lines_for_a_worker(old.text), lines_for_a_worker(text)
        diff = "\n".join(list(difflib.unified_diff(before, after, n=1, lineterm=""))[2:])
        if not (has_new_work or diff):
            return
        self._journal.record(PlanEdited(has_new_work))
        if diff and not isinstance(self.preflight.router, ReplayRouter):
            self._add_message(
                f"I edited the plan:\n{fenced(head_and_tail(diff, MAX_TEXT), 'diff')}"
            )
        if has_new_work or self._now.has_new_work:
            scope = edited_scope(self.preflight, new)
            self._now = replace(self._now, has_new_work=True, scope=scope)
        else:
            self._now = replace(self._now, plan=new)


def _work_of(plan: PlanBody) -> object:
    """Return what the steps, the gates and the grade depend on."""
    return plan.steps, plan.scope, plan.granted, plan.final_checks, plan.review_notes
