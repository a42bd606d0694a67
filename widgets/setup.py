"""The rows of the first run's setup."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.fleet.overview import FleetOverview
from anchor_tui.engine.fleet.registry import PLACES
from anchor_tui.engine.text import count
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.device import labelled
from anchor_tui.widgets.lines import BLANK, Line, Span, wrapped

if TYPE_CHECKING:
    from anchor_tui.engine.doctor.trial import Finding

STEPS = ("Project", "Model", "Checks", "First plan")
PROJECT, MODEL, CHECKS, FIRST_TASK = range(len(STEPS))
PURPOSES = {
    "setup": "installs what a fresh checkout lacks",
    "verify": "a linter or a build; it must pass already",
    "test": "runs the test suite",
}
_MARKS: dict[str, tuple[str, Tone]] = {
    "passes": ("✓", "good"),
    "doubtful": ("▲", "warn"),
    "broken": ("✗", "bad"),
}
_FILES = {
    ".plans/": "a folder for each column of the board",
    PLACES[0]: "your model servers",
    SETTINGS_FILE: "the commands that check the work",
    ".git/info/exclude": "lines that keep private plans out of git",
}


def step_spans(step: int) -> list[Span]:
    spans: list[Span] = []
    for number, title in enumerate(STEPS):
        ahead: Span = (f"● {title}", "key") if number == step else (f"○ {title}", "muted")
        spans += [(f"✓ {title}", "good") if number < step else ahead, (" › ", "rule")]
    return spans[:-1]


def offer_lines(root: str, subfolder: str, width: int) -> list[Line]:
    about = (
        "anchor-tui gives your tasks to a model, checks its work with your tests,"
        " and merges what you approve. This repository is not set up for it yet."
    )
    lines = [*wrapped(about, width, "plain"), BLANK, *labelled("Folder", root, width, "strong")]
    if subfolder:
        note = f"You are in {subfolder}/. To set up only that, run `anchor-tui --project .`"
        lines += labelled("", note, width, "warn")
    files = "\n".join(f"{path:<24}{purpose}" for path, purpose in _FILES.items())
    untouched = "Your files, and any settings. Nothing is committed."
    return [
        *lines,
        BLANK,
        *labelled("Writes", files, width),
        BLANK,
        *labelled("Keeps", untouched, width),
        BLANK,
        *labelled("Then", "A model's URL, a trial of your tests, and your first plan.", width),
        BLANK,
        Line([("y", "key"), (" sets it up. Until then, nothing is written.", "strong")]),
    ]


def fleet_in_words(fleet: FleetOverview) -> str:
    """Name the members that can take work, or return an empty string."""
    names = [f"{e.name} ({count(e.slots, 'slot')})" for e in fleet.endpoints]
    names += [reading.agent.name for reading in fleet.agent_readings if not reading.cause]
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more


def finding_span(finding: "Finding") -> Span:
    mark, tone = _MARKS[finding.state]
    return f"{mark} {finding.text}", tone


def command_lines(commands: Mapping[str, str], notes: Mapping[str, Span], width: int) -> list[Line]:
    lines: list[Line] = []
    for name, command in commands.items():
        text, tone = notes[name]
        lines += [*labelled(name, command, width, "info"), *labelled("", text, width, tone)]
    return lines
