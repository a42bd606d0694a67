"""Every parser of ours, on noise and on long repetition."""

import contextlib
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anchor_tui.engine.diff.words import changed_words
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.edits.apply import MAX_FILE_BYTES, prepare_changes
from anchor_tui.engine.executors.edits.parse import MAX_EDITS, parse_edits
from anchor_tui.engine.executors.handoff import read_handoff
from anchor_tui.engine.executors.replies import read_claim, read_document
from anchor_tui.engine.executors.text_calls import text_calls
from anchor_tui.engine.fleet.tool_calls import calls_in_text
from anchor_tui.engine.flows.files import read_nodes
from anchor_tui.engine.importing.phases import split_phases
from anchor_tui.engine.importing.sources import from_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.body_edits import title_of
from anchor_tui.engine.plans.comment_notes import commented_places
from anchor_tui.engine.review.message import checked_message, with_trailers
from anchor_tui.engine.runs.subject import is_bookkeeping, only_names_files
from anchor_tui.engine.specs.architect import read_areas
from anchor_tui.engine.specs.manager import read_plans
from anchor_tui.engine.verification.runners import read_report
from anchor_tui.engine.verification.shell import simple_commands
from anchor_tui.engine.yamlfile import append_item

HANDOFF = "## Done\n## Decisions made\n## Files touched\n## Open concerns\n## Remaining\n### t\n"
PARSERS = {
    "steps": lambda text: read_body(f"## Steps\n{text}"),
    "scope": lambda text: read_body(f"## Files in scope\n{text}"),
    "progress": lambda text: read_body(f"## Progress\n{text}"),
    "flow": lambda text: list(read_nodes(f"### TIDY-P01\n{text}", "f")),
    "edits": lambda text: parse_edits(text, ["a.py"]),
    "claim": lambda text: read_claim(f"## How to verify\n## Result\n{text}"),
    "document": lambda text: read_document(text, "Plan"),
    "handoff": lambda text: read_handoff(HANDOFF + text),
    "areas": lambda text: read_areas(text, ["a"]),
    "criteria": lambda text: read_body(f"## Goal\nA\n## Done when\n- `{text}"),
    "front matter": lambda text: read_body(f"---\ntodos: {text}\n---\n"),
    "comments": lambda text: commented_places(f'Comment on "{text}'),
    "phases": lambda text: split_phases(f"## Phase 1\n- [ ] a\n{text}"),
    "pasted": lambda text: (title_of(text), from_text(f"a\n{text}")),
    "native calls": lambda text: calls_in_text(f"<tool_call>{text}"),
    "text calls": lambda text: text_calls(f"READ {text}"),
    "runner": read_report,
    "shell": simple_commands,
    "words": lambda text: changed_words(f"a{text}b", f"c{text[::-1]}d"),
    "message": lambda text: with_trailers(checked_message(text), [], "a"),
    "subject": lambda text: (is_bookkeeping(text), only_names_files(f"Change {text}")),
    "plans": lambda text: read_plans(f"# Plan: a\n## Steps\n1. a\n{text}"),
}
PIECES = [
    *'\n \t`~|*-#:,([{<!"²1a',
    *("```\n", "## ", "1. ", "|-|-|\n", "- Verify by: ", "`TIDY-P01`", "File: a.py\n", "<!--"),
    *("--- a\n+++ b\n", "@@\n", "<<<<<<< SEARCH\n", "=======\n", ">>>>>>> REPLACE\n"),
    *("- [ ] ", "\\", "'", "$(", "&&", '{"name":', "<function=", "</tool_call>", "[TOOL_CALLS]"),
    *("FAILED ", "1 passed", "test result: ", "not ok ", "RUN ", "\0", "\ud800"),
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join))
def test_noise_is_read_or_refused(text):
    outline = Outline(text)
    assert len(outline.text) == len(outline.prose) == len(text) + 1
    for parse in PARSERS.values():
        with contextlib.suppress(AnchorError):
            parse(text)


@pytest.mark.parametrize(
    ("parser", "text"),
    [
        *((name, piece * 40_000) for name in PARSERS for piece in "~ [a\n"),
        ("progress", "- [x] steps 1-999\n" * 20_000),
        ("scope", "".join("`" * n + "a" for n in range(1, 900))),
        ("document", "".join("`" * n + "\n" for n in range(500, 3, -1)) + "\n" * 300_000),
    ],
    ids=lambda value: value[:8],
)
def test_repetition_takes_linear_time(parser, text):
    started = time.process_time()
    with contextlib.suppress(AnchorError):
        PARSERS[parser](text + "x `y\n")
    assert time.process_time() - started < 2


def test_a_reply_has_a_limit_on_its_edits():
    reply = "".join(f"File: f{n}.py\n```\nx\n```\n" for n in range(MAX_EDITS + 1))
    with pytest.raises(AnchorError, match="more than 500 edits"):
        parse_edits(reply, [])


def test_a_file_past_the_limit_is_not_edited(tmp_path):
    (tmp_path / "a.py").write_bytes(b"x" * (MAX_FILE_BYTES + 1))
    with pytest.raises(AnchorError, match="limit of 8192 KiB"):
        prepare_changes(tmp_path, parse_edits("File: a.py\n```\nx\n```\n", []))


def test_a_yaml_list_with_tabs_between_its_tokens_can_be_edited():
    assert append_item("e:\n- a:\t1\t\n", "e", {"a": 2}) == "e:\n- a:\t1\t\n- a: 2\n"
