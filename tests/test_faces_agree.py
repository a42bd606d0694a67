"""The app, the commands and MCP, asked about the same plans, give the same answers."""

import asyncio
import json
import os
import re
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review.record import LandingFailed
from tests.app.driver import running
from tests.support.desk import FIXED
from tests.support.projects import COMMAND
from tests.support.rig import CHECK, FIX, whole

# For each grade in the command's table: `verified` in JSON, the card, and the review page.
GRADES = {
    "verified": (True, "✓ verified", "✓ Verified"),
    "verified, but look closely": (True, "▲ verified", "▲ Verified, but look closely"),
    "checks pass": (False, "○ checks pass", "○ Checks pass"),
    "unchecked": (False, "? unchecked", "? Unchecked"),
    "landing failed (conflict)": (True, "✗ conflict", "✗ Did not land"),
    "no branch": (False, "? no branch", "? No branch"),
}


def passes(desk, *replies, **options):
    desk.serve(*(replies or [FIX]), critic=len(replies) > 1)
    return desk.run(**options)


def a_clean_run(desk):
    assert passes(desk)["verified"]


def a_commit_after_the_run(desk):
    assert passes(desk)["verified"]
    desk.commit_on("feature/fix", {"calc.py": "broken\n"})


def a_check_edited_after_the_run(desk):
    assert passes(desk)["verified"]
    plan = desk.box.plans / "review-needed/fix.md"
    plan.write_text(plan.read_text().replace("grep -q", "grep -qs"))


def a_check_that_already_passed(desk):
    desk.plan(check="grep -q add calc.py")
    passes(desk)


def work_by_hand_that_is_checked(desk):
    desk.hand_in()
    desk.box.cli("--once")  # so that its grade is cached
    desk.box.cli("review", "fix", "--check")


def a_critic_that_objects(desk):
    passes(desk, FIX, "Too clever.\nVerdict: REVISE")


def hidden_characters(desk):
    passes(desk, whole("calc.py", f"{FIXED}# \u200b\n"))


def a_step_with_no_check(desk, **options):
    desk.plan(("Fix add", "calc.py", CHECK), ("Write notes", "notes.md", None))
    desk.serve(FIX, whole("notes.md", "Notes\n"))
    assert desk.run(**options)["verified"] == bool(options)


def a_steps_check_given_for_every_step(desk):
    a_step_with_no_check(desk, verify=CHECK)


def a_conflict_at_landing(desk):
    passes(desk)
    desk.commit_on("dev", {"calc.py": "def add(a, b):\n    return sum((a, b))\n"})
    with pytest.raises(LandingFailed):
        desk.approve()


def a_deleted_branch(desk):
    passes(desk)
    desk.box.git("branch", "-D", "feature/fix")


def work_by_hand(desk):
    desk.hand_in()


@pytest.mark.parametrize(
    ("history", "grade"),
    [
        (a_clean_run, "verified"),
        (a_steps_check_given_for_every_step, "verified, but look closely"),  # Step 2 is "by eye".
        (a_critic_that_objects, "verified, but look closely"),
        (hidden_characters, "verified, but look closely"),
        (work_by_hand_that_is_checked, "verified"),
        (a_check_that_already_passed, "checks pass"),
        (a_check_edited_after_the_run, "unchecked"),
        (a_commit_after_the_run, "unchecked"),
        (a_step_with_no_check, "unchecked"),
        (work_by_hand, "unchecked"),
        (a_conflict_at_landing, "landing failed (conflict)"),
        (a_deleted_branch, "no branch"),
    ],
)
async def test_a_plan_in_review_has_one_grade(desk, history, grade):
    await asyncio.to_thread(history, desk)
    box, (verified, on_card, on_page) = desk.box, GRADES[grade]
    row = box.cli("review").stdout.splitlines()[1]
    assert re.split("  +", row)[:2] == ["fix", grade]
    headline = box.cli("review", "fix").stdout.splitlines()[1]
    assert re.search(rf": {re.escape(grade)}(, \d|$)", headline)
    (listed,) = json.loads(box.cli("review", "--json").stdout)
    assert listed == json.loads(box.cli("review", "fix", "--json").stdout)
    assert listed["verified"] == verified
    assert re.search(rf"\[fix\] \| {re.escape(grade)}( [|·]|\n)", box.cli("--once").stdout)
    cards = [card for column in box.json("board")["columns"] for card in column["plans"]]
    over_mcp = json.loads((await call_tool(box, "plan_read", "fix")).content[0].text)
    keys = ("grade", "verified", "checks_passed")
    for answer in (*cards, box.json("plan", "show", "fix"), over_mcp):
        assert [answer[key] for key in keys] == [listed[key] for key in keys]
        assert answer.get("concerns", listed["concerns"]) == listed["concerns"]
    async with running(box.project) as app:
        await app.see(on_card)
        await app.press("3")
        await app.see(on_page)
        await app.see(f"▌{on_card[0]} A plan")


async def claims_by_command(box):
    done = subprocess.run([*COMMAND, "work", "--slug=a", "--agent-id=me"], cwd=box.root)
    return done.returncode == 0


async def claims_over_mcp(box):
    return not (await call_tool(box, "plans_claim", "a")).is_error


async def call_tool(box, tool, plan):
    program, *arguments = [*COMMAND, "mcp", "project", "--agent-id=me"]
    launch = StdioServerParameters(
        command=program, args=arguments, cwd=box.root, env=dict(os.environ)
    )
    async with Client(launch, read_timeout_seconds=60) as client:
        return await client.call_tool(tool, {"plan_ref": plan})


async def claims_in_the_app(box):
    async with running(box.project) as app:
        app.app.screen.kanban.follow(take_snapshot(box.project).resolve("a"))
        await app.press("c")
        await app.until(lambda: app.app._notifications)
        return "Claimed “A plan”" in app.text


@pytest.mark.parametrize("claims", [claims_by_command, claims_over_mcp, claims_in_the_app])
@pytest.mark.parametrize(
    ("state", "is_claimable"),
    [("ready", True), ("waiting", False), ("held", False), ("orphaned", False), ("draft", False)],
)
async def test_a_claim_is_allowed_or_refused_alike(box, claims, state, is_claimable):
    box.plan("features/first.md")
    lane = {"orphaned": "in-progress", "draft": "drafts"}.get(state, "bugs")
    box.plan(f"{lane}/a.md", **({"depends_on": "first"} if state == "waiting" else {}))
    if state == "held":
        Mover(box.project, "other").take("bugs/a.md")
    offered = json.loads(box.cli("flow", "next", "a", "--json").stdout)["next"]
    assert any(one["action"] == "claim" for one in offered) == is_claimable
    assert await claims(box) == is_claimable
    snapshot = take_snapshot(box.project)
    assert (snapshot.holding(snapshot.resolve("a")).owner not in (None, "other")) == is_claimable


async def test_what_needs_a_person_is_the_same_everywhere(rig):
    box = rig.box
    rig.serve(whole("calc.py", "wrong\n"), whole("calc.py", "still wrong\n"))
    cause = (await asyncio.to_thread(rig.run, code=5))["cause"]
    box.plan("features/theme.md")
    box.cli("plan", "escalate", "theme", "Dark or light?")
    items = json.loads(box.cli("needs", "--json").stdout)["items"]
    assert [(item["kind"], item["slug"]) for item in items] == [
        ("failed", "fix"),
        ("question", "theme"),
    ]
    assert items[0]["detail"].startswith(cause)
    blocked = json.loads(box.cli("up", "status", "--json").stdout)["blocked"]
    assert [(b["kind"], b["slug"], b["reason"]) for b in blocked] == [
        (item["kind"], item["slug"], item["detail"]) for item in items
    ]
    async with running(box.project) as app:
        await app.press("P")
        await app.see("1 failed", "1 needs you", "? Dark or light?", "✗ step 1:")
        await app.press("!")
        await app.see("1 failed, 1 question")
