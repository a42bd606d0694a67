"""`board`, `fit`, `next` and `check`: keys, their order, line prefixes and exit codes."""

import json
from datetime import datetime

import pytest

from tests.support.projects import plan_text
from tests.support.trees import contents, write_lease


@pytest.fixture
def box(box):
    box.plan("bugs/a.md", title="Plan: Fix Á", goal="x " * 150, preferred_models="mid, critic")
    box.plan("features/b.md", depends_on="a", assignee="ai")
    box.plan("review-needed/c.md")
    box.write(".plans/logs/c.csv", "2020-01-01T00:00:00,c,entered-review-needed\n")
    box.plan("completed/d.md")
    return box


def keys(text):
    return text.split()


def test_board_json(box):
    before = contents(box.root)
    text = box.cli("--json").stdout
    board = json.loads(text)
    assert text == json.dumps(board, indent=2) + "\n"
    assert list(board) == keys(
        "schema_version project_root plans_root generated_at include_parked throughput columns"
    )
    assert datetime.fromisoformat(board["generated_at"]).tzinfo
    assert board["throughput"] == {"window_days": 7, "completed": 1, "processed": 0}
    assert [(column["name"], column["lanes"], column["count"]) for column in board["columns"]] == [
        ("Drafts", ["drafts"], 0),
        ("Ready", ["bugs", "features"], 2),
        ("In Progress", ["in-progress"], 0),
        ("Review Needed", ["review-needed"], 1),
        ("Completed", ["completed"], 1),
    ]
    assert list(board["columns"][1]["plans"][0].items()) == [
        ("slug", "a"),
        ("rel", "bugs/a.md"),
        ("lane", "bugs"),
        ("title", "Plan: Fix Á"),
        ("priority", "P2"),
        ("value", "medium"),
        ("preferred", "mid, critic"),
        ("assignee", None),
        ("agent_assignable", True),
        ("depends_on", []),
        ("path", f"{box.plans}/bugs/a.md"),
        ("last_event", None),
    ]
    waiting = list(board["columns"][1]["plans"][1].items())[12:]
    assert waiting == [("deps_unmet", ["a"]), ("owner", None), ("stale", None), ("problems", [])]
    assert board["columns"][3]["plans"][0]["last_event"] == "Sent for review"
    assert contents(box.root) == before


def test_a_long_board_is_still_plain_indented_json(box):
    for number in range(100):
        box.plan(f"blocked/{number}.md")
    text = box.cli("board", "--json", "--include-parked").stdout
    assert text == json.dumps(json.loads(text), indent=2) + "\n"
    parked = [(column["name"], len(column["plans"])) for column in json.loads(text)["columns"][5:]]
    assert parked == [("Ambiguous", 0), ("Blocked", 100)]


def test_board_text_is_literal_in_any_encoding(box):
    box.plan("bugs/e.md", title="修复 \x1b[2J[/b]")
    text = box.cli("--once", "--no-color", "--interval", "0").stdout
    assert text.startswith("Completed (7d): 1   Processed (7d): 0\n")
    assert "修复 [/b]" in text
    assert "waits on a" in text
    assert "?? [/b]" in box.cli(env={"PYTHONIOENCODING": "ascii"}).stdout


def test_fit_text(box):
    lines = box.cli("fit", "--tier", "mid", "--effort", "high").stdout.splitlines()
    assert lines[:3] == [
        "take: bugs/a.md — good (Preferred: mid, critic) → effort high→low (overpaying)",
        "skip: features/b.md — deps UNMET: a",
        "1 eligible · 1 skipped  [you: mid/mid, effort high]",
    ]
    assert lines[3].startswith("claim: ")
    assert "skip:" not in box.cli("fit", "--eligible-only").stdout
    assert box.cli("fit", "--ignore-deps").stdout.count("take:") == 2
    assert box.cli("fit", "--next", "--json").stdout == f"{box.plans}/bugs/a.md\n"
    lines = box.cli("fit", "--tier", "small", code=1).stdout.splitlines()
    assert lines[0] == "skip: bugs/a.md — underqualified (Preferred: mid, critic; you: small)"
    assert lines[-1].startswith("none for you")


def test_fit_json(box):
    report = box.json("fit", "--model", "m", "--profile", "critic")
    assert list(report) == keys("worker eligible skipped next")
    assert report["worker"] == {"name": "m", "tier": "mid", "effort": None, "profile": "critic"}
    [eligible], [skipped] = report["eligible"], report["skipped"]
    assert list(eligible) == keys(
        "rel lane slug priority value preferred fit specialty_hint effort"
    )
    assert list(eligible["effort"]) == keys("verdict suggested band should_change")
    assert list(eligible["specialty_hint"].values()) == [["critic"], "critic", True, None]
    assert list(skipped) == keys(
        "rel lane slug preferred fit specialty_hint deps_met deps_unmet assignee agent_assignable"
        " reason"
    )
    assert (skipped["deps_unmet"], skipped["specialty_hint"]["match"]) == (["a"], None)
    assert report["next"] == "bugs/a.md"


def test_fit_takes_its_worker_from_the_registry(box):
    entry = "{name: tiny, tier: swarm, model: m, base_url: 'http://127.0.0.1:9/v1'}"
    registry = box.write("mine.yaml", f"endpoints:\n  - {entry}\n")
    worker = box.json("fit", "--endpoint", "tiny", "--registry", registry, code=1)["worker"]
    assert (worker["name"], worker["tier"]) == ("m", "small")
    for command in ("fit", "work"):
        assert (
            "tiny" in box.cli(command, "--endpoint", "tny", "--registry", registry, code=2).stderr
        )


def test_next(box):
    lines = box.cli("next", "--next").stdout.splitlines()
    assert lines[0] == "next: bugs/a.md  [P2/medium, fit=good]"
    assert lines[1].startswith("goal: x x")
    text = box.cli("next", "--claim", "--json").stdout
    assert text == json.dumps(json.loads(text)) + "\n"
    assert list(json.loads(text).items()) == [
        ("ok", True),
        ("rel", "in-progress/a.md"),
        ("lane", "bugs"),
        ("slug", "a"),
        ("priority", "P2"),
        ("value", "medium"),
        ("fit", "good"),
        ("goal", "x " * 100),
        ("path", f"{box.plans}/in-progress/a.md"),
        ("claimed", True),
        ("agent_id", "work-tester"),
    ]
    assert box.json("next", code=1) == {"ok": True, "plan": None, "note": "nothing ready"}
    assert box.cli("next", code=1).stdout.startswith("nothing ready")
    assert " (claimed → in-progress/)\n" in box.cli("next", "--claim", "--no-dep-check").stdout
    assert box.cli("fit", code=1).stdout.startswith("(no ready plans")


def test_next_reports_errors_as_json(box):
    done = box.cli("next", "--json", "--effort", "lots", code=2)
    assert (done.stdout, list(json.loads(done.stderr))) == ("", ["ok", "error"])
    assert box.json("next", "--tier", "small", "--no-fit-check")["fit"] == "underqualified"


def test_the_queue_moves_past_a_stuck_lease_and_a_name_clash(box):
    write_lease(box, "bugs/a.md", "dead")
    box.plan("bugs/clash.md")
    box.plan("in-progress/clash.md")
    box.plan("features/free.md")
    assert box.json("next", "--claim")["slug"] == "free"
    assert "bugs/clash.md: the same slug is also at" in box.cli("check", code=1).stdout


def test_check_passes_with_work_in_hand(box):
    box.plan("README.md")
    box.plan(".releases/one.md")
    assert box.cli("check", box.root, cwd="/").stdout == "check_plans: OK\n"
    box.plan("in-progress/orphan.md")
    box.plan("drafts/rough.md", "- **Priority:** soon\n")
    box.write(".plans/logs/saved.csv", "2020-01-01T00:00:00;c;entered-completed\n")
    assert box.cli("check").stdout.count("  warning: ") == 3


def test_check_names_every_problem(box):
    problems = {
        "todo/x.md": (plan_text(), "not directly in a lane"),
        "notes/README.md": ("", "not directly in a lane"),
        "loose.md": (plan_text(), "not directly in a lane"),
        "bugs/sub/x.md": (plan_text(), "not directly in a lane"),
        "drafts/status.md": (plan_text(status="open"), "Status:"),
        "bugs/lane.md": (plan_text() + "\nLane: bugs\n", "Lane:"),
        "bugs/short.md": ("## Goal\n<the outcome>\n", "nothing to do"),
        "bugs/empty.md": ("", "## Goal"),
        "bugs/self.md": (plan_text(depends_on="self"), "self → self"),
        "bugs/typo.md": (plan_text(depends_on="aa"), "no plan has that slug"),
        "completed/old.md": ("café".encode("cp1252"), "not UTF-8"),
    }
    for rel, (text, _) in problems.items():
        box.plan(rel, text)
    first, *lines = box.cli("check", code=1).stdout.splitlines()
    assert first == "check_plans: FAIL"
    for rel, (_, cause) in problems.items():
        assert any(line.startswith(f"  - {rel}: ") and cause in line for line in lines), rel
    assert box.json("check", code=1)["ok"] is False


def test_a_filter_keeps_the_plans_with_every_word(box):
    box.plan("bugs/login.md", title="Fix Login loop", priority="P1")
    box.plan("features/sso.md", title="Login by SSO")
    ready = box.json("board", "--filter", "login p1")["columns"][1]
    assert (ready["count"], [plan["slug"] for plan in ready["plans"]]) == (1, ["login"])
