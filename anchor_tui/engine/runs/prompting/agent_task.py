"""What an agent command is told. It reads the files for itself, so none is shown."""

from anchor_tui.engine.runs.job import Job, may_change_nothing
from anchor_tui.engine.runs.prompting.prompts import Brief
from anchor_tui.engine.text import list_paths

# It comes first: aider would run a message that starts with `/` or `!` as a command.
_OPENING = (
    "Do one step of a plan by editing the files in this folder. Nobody can answer questions. "
    "Do not commit or switch branches. Leave `.plans/` and files that git ignores alone. "
    "End your answer with two `##` headings: Result, and How to verify."
)


def task_text(job: Job, brief: Brief) -> str:
    step, work, scope = brief.step, job.work, job.gate.scope
    permitted = scope.allowed + scope.generated if scope else ()
    parts = [
        _OPENING,
        work.goal and f"Goal: {work.goal}",
        work.constraints and f"Rules:\n{work.constraints}",
        job.context and f"Background:\n{job.context}",
        work.decisions and f"Decided already:\n{work.decisions}",
        *(f"An earlier step found:\n{finding}" for finding in brief.findings),
        f"Changed so far: {list_paths(set(brief.related), 40)}" if brief.related else "",
        f"You may edit only: {list_paths(permitted, 200)}" if permitted else "",
        f"Do not edit: {list_paths(scope.forbidden, 200)}" if scope and scope.forbidden else "",
        *(f"An earlier try failed and was undone.\n{failure}" for failure in brief.failures),
        f"Task: {step.task}",
        f"Files: {list_paths(step.touches, 200)}" if step.touches else "",
        "This step may need no edit. Put what you find under Result." * may_change_nothing(step),
        step.criterion and f"Done when: {step.criterion}",
        *(f"This command must pass afterwards: {command}" for command in brief.commands),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
