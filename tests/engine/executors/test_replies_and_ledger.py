import json
import subprocess
import sys

import pytest

from anchor_tui.engine.executors.replies import read_claim, read_suggestion
from anchor_tui.engine.journal.ledger import LedgerRow, append_row, task_id

CLAIMS = {
    "success": ["Done.", "**FIXED**", "No longer stuck: fixed", "Any errors? No\nDone"],
    "should-work": ["Done; it should\twork", "Fixed, but not verified", "I think so"],
    "blocked": [
        "BLOCKED, though half is done",
        "I can’t proceed",
        "Not done",
        "It is **not** yet complete",
        "The tests don't pass",
        "Could not be fixed",
        "It doesn't work",
    ],
    "unparseable": ["", "Undone and incomplete", "Implemented, but not working"],
}


@pytest.mark.parametrize(("claim", "said"), [(c, s) for c in CLAIMS for s in CLAIMS[c]])
def test_claims(claim, said):
    edit = "```md\n## Result\nblocked\n```\n"
    assert read_claim(f"{edit}## Result\n{said}\n## How to verify\nok\n## Result\ndone") == claim


def test_a_claim_needs_the_whole_footer():
    assert read_claim("## Result\ndone") == "unparseable"


def test_suggestions_count_only_near_the_top_and_outside_code():
    line = "suggest-reroute: vision — " + "x" * 400
    assert read_suggestion("a\n\n" * 11 + f"  {line}") == line[:300]
    assert read_suggestion("a\n" * 12 + line) is None
    assert read_suggestion(f"```\n{line}\n```\nI will not {line}") is None


def test_a_row_has_anchors_keys_in_order(tmp_path):
    path = tmp_path / "new/outcomes.jsonl"
    append_row(str(path), LedgerRow("mé", "swarm", task_id(" abc\n", "s"), "success", 7, None, 1.5))
    assert path.read_text() == (
        '{"model":"mé","tier":"swarm","task_id":"s:ba7816bf8f01cfea","claimed":"success",'
        '"actual_verify_exit":1,"scope_verdict":null,"timestamp":1.5,"role_verdict":null,'
        '"tokens":null,"endpoint":null,"task_slug":null,"grade":null}\n'
    )


def test_many_writers_after_a_torn_line(tmp_path):
    (path := tmp_path / "ledger").write_text('{"model": "to')
    script = (
        "import sys; from anchor_tui.engine.journal.ledger import *\n"
        "for n in range(50): append_row(sys.argv[1], LedgerRow('m' * 9000, tokens=n))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, path]) for _ in range(4)]
    assert [writer.wait(60) for writer in writers] == [0] * 4
    rows = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    assert sorted(row["tokens"] for row in rows) == sorted([*range(50)] * 4)
