"""The first messages for a model that is offered tools. See `text_prompt` for one that is not."""

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.briefing import brief, file_sections, scope_sections, task_section
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.executors.sources import SHORT_ENOUGH, Sources
from anchor_tui.engine.fleet.messages import Message

_SYSTEM = """\
You are a careful programmer, working alone in a git checkout. Change the code so that it does \
what the task asks, in the project's own style. Do not weaken a test or special-case its inputs. \
Do not commit. Make independent calls in one reply.

A reply with no tool call hands the work in. The checks then run, and you are told if one fails, \
so do not run them yourself just to finish. Write that reply as:

Subject: a commit subject that describes the change, without quoting the plan
## Result
What you changed, and anything that is not done.
## How to verify
A command or a step for the reviewer."""
_OWN_CHARACTERS = 2400  # the text above, and the tools' descriptions


def tool_prompt(
    context: StepContext, reader: FileReader, window: int
) -> tuple[list[Message], Sources]:
    briefing = brief(context, reader, window, _OWN_CHARACTERS, longest=SHORT_ENOUGH)
    parts = [
        *(*briefing.shared, briefing.plan, briefing.so_far),
        *file_sections(context, briefing.sources),
        *scope_sections(context),
        *(*briefing.checks, *briefing.failures),
        task_section(context),
    ]
    messages = [Message("system", _SYSTEM), Message("user", "\n\n".join(filter(None, parts)))]
    return messages, briefing.sources
