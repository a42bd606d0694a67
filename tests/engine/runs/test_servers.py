"""Whole runs against servers and replies that go wrong."""

import json

import pytest

from tests.engine.executors.edits import test_real_replies as real
from tests.support.projects import wait_until
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, whole
from tests.support.server import Fail, Hang, Say, closed_url

KEY = "sk-" + "very-secret-key"
TOO_LONG = {"error": {"type": "exceed_context_size_error", "message": "exceeds the context size"}}
OUTAGES = {
    "500": Fail(500),
    "400": Fail(400),
    "401": Fail(401),
    "hang": Hang(),
    "broken stream": Say(FIX, cut_after=3),
    "cut body": Fail(200, '{"choices": [{"mess'),
    "web page": Fail(200, "<html>Sign in</html>"),
    "no choices": Fail(200, {"choices": []}),
}


def block(old, new, path="calc.py"):
    return whole(path, f"<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n")


def completion(**message):
    return Fail(200, {"choices": [{"message": message, "finish_reason": "stop"}]})


@pytest.mark.parametrize("name", OUTAGES)
def test_a_lasting_outage_gives_the_plan_back_with_a_report(rig, name):
    rig.serve(OUTAGES[name], **{"timeout": 0.1} if name == "hang" else {})
    report = rig.run(code=2)
    [result] = report["results"]
    assert (result["status"], result["attempts"]) == ("failed-endpoint", 0)
    assert report["cause"].startswith("endpoint mock") and "endpoint mock" in result["message"]
    assert json.loads(rig.kept(report, "report.json"))["state"] == "failed"
    assert rig.box.lane("bugs") == ["fix.md"] and rig.ledger() == []


def test_passing_outages_are_no_strike_and_show_in_the_log(rig):
    limited = Fail(429, headers={"Retry-After": "0"})
    rig.serve(limited, Fail(500), Say(FIX, cut_after=3), FIX, retry_seconds=2, busy_seconds=1)
    assert rig.run()["results"][0]["attempts"] == 1
    assert rig.log.count("trying again") == 3 and "429" in rig.log


def test_dead_endpoints_are_passed_over(rig):
    rig.fleet(
        ("off", "executor", closed_url()), ("sick", "executor", [Fail(500)]), ("up", "swarm", [FIX])
    )
    assert rig.run()["results"][0]["attempts"] == 1
    assert rig.log.count("trying another") == 2 and rig.status().endpoint == "up"


def test_runs_in_other_processes_share_one_slot(rig):
    server = rig.serve(Say(FIX, hold_after=1))
    names = ["fix", "two", "three"]
    for name in names:
        rig.plan(rel=f"bugs/{name}.md")
    runs = [rig.start(f"bugs/{name}.md") for name in names]
    journals = [rig.box.runs / run / "journal.jsonl" for run in runs]
    wait_until(lambda: sum("free slot" in file.read_text() for file in journals) == 2)
    server.release()
    assert all(rig.wait(run).verified for run in runs) and server.peak == 1


@pytest.mark.parametrize(
    "reply",
    [Fail(400, TOO_LONG), Fail(500, TOO_LONG), Say(FIX, usage={"prompt_tokens": 2050})],
)
def test_a_prompt_that_the_server_refuses_or_cuts_applies_nothing(rig, reply):
    rig.plan(goal="many words " * 4000)
    server = rig.serve(reply, retry_seconds=5)
    assert rig.run(code=5)["results"][0]["status"] == "failed-budget"
    assert len(server.requests) == 1 and "edited" not in rig.log and rig.ledger() == []


def test_the_text_of_a_cut_reply_is_kept(rig):
    rig.serve(Say(FIX[:30], finish_reason="length"))
    report = rig.run(code=5)
    assert report["results"][0]["output"] == rig.kept(report, "step-1-try-1.reply.md") == FIX[:30]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (completion(content=None), 5),
        (completion(content=None, reasoning=FIX), 5),
        (completion(content=[{"type": "text", "text": FIX}]), 0),
        (completion(content=FIX, reasoning="hm", reasoning_content="hm"), 0),
        (Say(["<thi", "nk>", whole("other.py", "KEEP = 2\n"), "</th", "ink>", FIX]), 0),
    ],
)
def test_only_the_answer_is_read_for_edits(rig, reply, code):
    rig.serve(reply)
    assert rig.run(code=code)["verified"] == (code == 0)


@pytest.mark.parametrize(
    "reply",
    [
        Say([*f"Your key is {KEY}.\n", FIX], delay=0.01),
        Say(FIX, reasoning=f"I saw {KEY}"),
        whole("calc.py", f"{BUGGY}KEY = '{KEY}'\n"),
        Fail(500, {"error": {"message": f"bad header Bearer {KEY}"}}),
        f"SUGGEST-REROUTE: {KEY}",
    ],
    ids=range(5),
)
def test_a_key_that_the_server_echoes_is_written_nowhere(rig, monkeypatch, reply):
    monkeypatch.setenv("ANCHOR_API_KEY", KEY)
    server = rig.serve(reply, FIX)
    (notes := rig.box.root.parent / "notes").write_text(KEY)
    done = rig.box.cli("run", "--plan-file=bugs/fix.md", f"--context={notes}", "--json", code=None)
    files = [file for file in rig.box.root.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    (journal,) = rig.box.runs.glob("*/journal.jsonl")
    streamed = "".join(
        json.loads(line).get("text", "") for line in journal.read_text().splitlines()
    )
    assert KEY not in done.stdout + done.stderr + streamed + server.requests[-1].prompt
    assert json.loads(done.stdout)["state"]


@pytest.mark.parametrize(
    "reply",
    [
        whole("calc.py", "def add(a, b):\n    return a + b\n\n# ... rest unchanged ...\n"),
        FIX,
        block("    return 1", "    return 2"),
        block("    return a % b", "    return a + b"),
        block("    return a - b", "    return a + b") + block("absent", "x"),
        "calc.py (no changes needed)\n" + FOOTER,
    ],
    ids=["placeholder", "gutted", "ambiguous", "absent", "half right", "no edit"],
)
def test_a_harmful_edit_changes_nothing(rig, reply):
    text = BUGGY + "".join(f"def f{n}():\n    return 1\n" for n in range(150))
    rig.box.write("calc.py", text)
    rig.box.commit()
    rig.plan(check="true")
    server = rig.serve(reply, tools=False)
    assert rig.run(code=5)["results"][0]["status"] == "escalate" and len(server.requests) == 6
    assert (rig.pool / "calc.py").read_text() == text


@pytest.mark.parametrize(
    "reply",
    [
        block("    return a - b", "    return a + b"),
        FIX.replace("File:", "#"),
        FIX.replace("File: calc.py", "Updated `calc.py`"),
        "--- a/calc.py\n+++ b/calc.py\n@@ -7 +7 @@\n-    return a - b\n+    return a + b\n\n"
        + FOOTER,
    ],
)
def test_every_form_of_edit_lands_in_the_right_file_and_keeps_crlf(rig, reply):
    rig.box.write("calc.py", BUGGY.replace("\n", "\r\n"))
    rig.box.commit()
    rig.plan(("Fix add in calc.py", "", CHECK))
    rig.serve(reply)
    rig.run()
    assert rig.delivered() == ["calc.py"]
    assert (rig.pool / "calc.py").read_bytes() == b"def add(a, b):\r\n    return a + b\r\n"


@pytest.mark.parametrize("name", sorted(file.stem for file in real.REPLIES.iterdir()))
def test_a_recorded_reply_passes_only_with_a_right_edit(rig, name):
    path = real.NO_CHANGE.get(name) or {**real.APPLIED, **real.REFUSED}[name][0]
    rig.box.write(path, real.FILES[path])
    rig.box.commit()
    rig.plan(("Fix it", path, "! grep -q 'xs.1.' seq.py" if path == "seq.py" else "true"))
    rig.serve(real.reply(name), tools=False)
    is_right = name in real.APPLIED and path != "seq.py"
    (result,) = rig.run(code=0 if is_right else 5)["results"]
    assert (result["status"], result["attempts"]) == (("ok", 1) if is_right else ("escalate", 2))


@pytest.mark.parametrize(
    ("check", "cause"), [("sleep 300", "timed out"), (r"printf '\377'; false", "exit code 1")]
)
def test_a_check_that_hangs_or_prints_bad_bytes_is_a_strike(rig, check, cause):
    rig.settings(check_timeout=0.2 if "sleep" in check else 60)
    rig.plan(check=check)
    rig.serve(FIX)
    report = rig.run(code=5)
    assert cause in report["cause"] and len(report["results"][0]["history"]) == 2


def test_our_own_files_break_no_scope_and_the_reports_folder_is_made(rig, tmp_path):
    rig.plan(("Fix add", "calc.py", CHECK), ("Add notes", "notes.txt", "true"))
    (tmp_path / "spec.md").write_text("## Files in scope\n- calc.py\n- notes.txt\n")
    rig.serve(FIX, whole("notes.txt", "hi\n"))
    out, root = tmp_path / "new/folder/report.json", rig.box.root
    options = {"worktree": str(root), "metrics_ledger": str(root / "rows.jsonl")}
    rig.run(scope_spec=str(tmp_path / "spec.md"), out=str(out), **options)
    assert json.loads(out.read_text())["verified"] and len(rig.ledger("rows.jsonl")) == 2


def test_work_passes_its_registry_and_endpoint_to_the_run(rig):
    servers = rig.fleet(("first", "executor", [FIX]), ("chosen", "swarm", [FIX]))
    (rig.box.root / ".anchor/endpoints.yaml").rename(mine := rig.box.root / ".anchor/mine.yaml")
    rig.box.cli("work", "--endpoint=chosen", f"--registry={mine}", "--no-fit-check", "--run")
    assert [len(server.requests) for server in servers.values()] == [0, 1]
