"""The official client against the real servers, over stdio."""

import asyncio
import json
import os
import signal
import subprocess
import tomllib

import pytest
from mcp import Client, MCPError, StdioServerParameters

from anchor_tui.engine.plans.moves import Mover
from tests.app.driver import running
from tests.support.projects import COMMAND
from tests.support.server import Hang, ModelServer, Say, closed_url

DAY = 86400
LIFECYCLE = {"plans_claim", "plans_heartbeat", "plans_release", "plans_complete"}
FAILURES = ('{"ok": false', "Unknown ", "No endpoint", "Fleet unavailable", "Error executing")


def connect(box, *arguments, command=(*COMMAND, "mcp")):
    program, *rest = [*command, *arguments]
    launch = StdioServerParameters(command=program, args=rest, cwd=box.root, env=dict(os.environ))
    return Client(launch, read_timeout_seconds=60)


async def text(client, tool, progress=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress)
    (content,) = result.content
    assert result.is_error == content.text.startswith(FAILURES)
    return content.text


async def ask(client, tool, plan=None, **arguments):
    return json.loads(await text(client, tool, **arguments, **({"plan_ref": plan} if plan else {})))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


async def test_an_agents_whole_cycle_shows_on_the_board_and_ends_with_a_person(box):
    box.plan("bugs/login.md", title="Fix login")
    box.commit()
    launch = json.loads(box.cli("mcp", "config", "claude").stdout)["mcpServers"]
    launch = launch["project-orchestrator"]
    async with connect(box, *launch["args"], command=[launch["command"]]) as client:
        tools = (await client.list_tools()).tools
        assert len(tools) == 11
        assert {tool.name for tool in tools if not tool.annotations.read_only_hint} == LIFECYCLE
        assert [plan["rel"] for plan in (await ask(client, "plans_list"))["plans"]] == [
            "bugs/login.md"
        ]
        assert "## Goal" in (await ask(client, "plan_read", "login"))["text"]
        assert not (await ask(client, "plans_complete", "login"))["ok"]
        async with running(box.project) as board:
            await board.on("bugs/login.md")
            assert (await ask(client, "plans_claim", "login"))["origin_rel"] == "bugs/login.md"
            await board.see("In Progress 1", "mcp-claude")
        assert (await ask(client, "plans_release", "login"))["action"] == "return_to_ready"
        assert (await ask(client, "plans_release", "login"))["dropped"] is False
        claim = await ask(client, "plans_claim", ".plans/bugs/login.md")
        assert (await ask(client, "plans_heartbeat", "login"))["expires_at"] > claim["expires_at"]
        assert (await ask(client, "plans_list"))["plans"][0]["mine"]
        box.git("switch", "-qc", "feature/login")
        box.write("login.py", "fixed = True\n")
        box.git("add", "login.py")
        box.git("commit", "-qm", "Fix login")
        box.git("switch", "-q", "main")
        delivery = {"summary": "Ended the loop", "unproven": ["Safari"], "files": ["login.py"]}
        done = await ask(client, "plans_complete", "login", delivery=delivery)
        assert (done["plan_rel"], done["mismatches"]) == ("review-needed/login.md", [])
    shown = box.cli("review", "login").stdout
    assert "Ended the loop" in shown and "Safari" in shown
    box.cli("review", "login", "--approve")
    assert len(box.lane("completed")) == 1


async def test_reports_refusals_and_the_edge_of_the_tree(box):
    secret = box.write("../secret.md", "# hush\n")
    box.write(".anchor/mcp.yaml", "agent_id: me\nstale_after: 1d\n")
    (box.root / ".anchor/conventions.md").symlink_to(secret)
    box.write("CLAUDE.md", "**Preferred orchestrator:** `opus`\n")
    box.plan("features/schema.md", goal="Invoice tables exist.", age=2 * DAY)
    box.plan("features/export.md", depends_on="schema", age=2 * DAY)
    box.plan("features/hard.md", preferred_models="frontier", age=2 * DAY)
    box.plan("features/hers.md", assignee="Ada")
    box.plan("blocked/stuck.md", age=5 * DAY)
    box.plan("in-progress/orphan.md", age=2 * DAY)
    box.plan("drafts/idea.md")
    box.plan("bugs/theirs.md")
    Mover(box.project, "other").take("bugs/theirs.md")
    (box.plans / "features/link.md").symlink_to(secret)
    async with connect(box, "project") as client:
        info = await ask(client, "project_info")
        assert (info["agent_id"], info["stale_after_hours"]) == ("me", 24)
        conventions = await ask(client, "conventions_get")
        assert (conventions["file"], conventions["preferred_orchestrator"]) == ("CLAUDE.md", "opus")
        assert {
            w["slug"]: w["code"] for w in (await ask(client, "plans_stale_report"))["warnings"]
        } == {
            "orphan": "STALE-LEASE",
            "schema": "STALE-UNCLAIMED",
            "export": "STALE-DEPS",
            "hard": "STALE-TIER-GAP",
            "stuck": "STALE-PARKED",
        }
        for goal, expected in [("Fill the invoice tables of schema.", "schema"), ("zzz", "none")]:
            found = await ask(client, "plans_suggest_dependencies", goal_or_plan_text=goal)
            assert found["suggested_depends_on"] == [expected]
        page = await ask(client, "plans_inventory_for_deps", limit=2)
        assert (page["left_out"], page["next_offset"]) == ({"summaries": 7}, 2)
        assert (await ask(client, "plans_list", limit=1))["left_out"]["ready"] == 4
        for outside in (
            "link",
            str(secret),
            "../secret.md",
            "../CLAUDE.md",
            "bugs/../../CLAUDE.md",
        ):
            assert (await ask(client, "plan_read", outside))["ok"] is False
        for slug, cause in {
            "export": "UNMET",
            "hers": "Ada",
            "idea": "not ready",
            "theirs": "other",
        }.items():
            assert cause in (await ask(client, "plans_claim", slug, recover=True))["error"]
        for tool in LIFECYCLE:
            assert (await ask(client, tool, "orphan"))["ok"] is False
        assert "recover=true" in (await ask(client, "plans_claim", "orphan"))["error"]
        assert (await ask(client, "plans_claim", "orphan", recover=True))["ok"]
        assert (await ask(client, "plans_claim", "export", allow_unmet_deps=True))["ok"]
        box.plan("features/hers.md", assignee="ai")
        assert (await ask(client, "plans_claim", "hers"))["ok"]
        box.plan("review-needed/schema.md")
        assert "held:" in (await ask(client, "plans_claim", "features/schema.md"))["error"]
        (box.plans / "completed").symlink_to(secret.parent)
        assert "a link that leaves" in (await ask(client, "plan_read", "secret"))["error"]


@pytest.mark.parametrize("role", ["planner", "critic"])
async def test_these_roles_get_no_lifecycle_tools(box, role):
    box.write(".anchor/mcp.yaml", "capabilities: [L1]\n")
    async with connect(box, "project", "--role", role) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert len(names) == 7 and not names & LIFECYCLE
        assert "L0" in (await ask(client, "plans_list"))["error"]


async def test_prompts(box):
    box.write(".anchor/templates/plan.md", "Our own plan\n")
    async with connect(box, "prompts") as client:
        assert (await text(client, "get_doctrine")).startswith("#")
        core = await text(client, "get_system_prompt")
        assert (await text(client, "get_system_prompt", model="x")).startswith("Unknown model")
        assert await text(client, "get_template", name="plan") == "Our own plan\n"
        assert (await text(client, "get_template", name="../ANCHOR")).startswith("Unknown template")
        assert (await text(client, "preflight_check", task_spec="x")).startswith("MISSING SECTIONS")
        assert (await text(client, "tune_prompt", rough_task="x")).startswith("Fleet unavailable (")
        with ModelServer(["# Task: x\n\n## Goal\nTuned."]) as model:
            box.write(".anchor/endpoints.yaml", model.registry())
            assert "Tuned." in await text(client, "tune_prompt", rough_task="x")
        plan = (await client.get_prompt("plan_task", {"goal": "Fly"})).messages[0].content.text
        assert plan.startswith(core) and "Our own plan" in plan and plan.endswith("Fly")
        review = await client.get_prompt("critique_work", {"spec": "S1", "work": "W1"})
        assert "W1" in review.messages[0].content.text
        box.write(".anchor/templates/plan.md", "Café".encode("cp1252"))
        with pytest.raises(MCPError, match=r"plan\.md: not UTF-8"):
            await client.get_prompt("plan_task", {"goal": "Fly"})


async def test_fleet_with_progress_and_cancellation(box):
    with ModelServer() as one, ModelServer() as two:
        places = [("a", "reasoner", one.base_url), ("b", "reasoner", two.base_url)]
        places.append(("off", "swarm", closed_url()))
        endpoints = [{"name": n, "tier": t, "base_url": u, "model": "m"} for n, t, u in places]
        async with connect(box, "fleet") as client:
            assert "no endpoint registry" in await text(client, "list_fleet")
            roles = {"executor": ["reasoner"]}
            box.write(
                ".anchor/endpoints.yaml", json.dumps({"endpoints": endpoints, "roles": roles})
            )
            assert "\n\nroles: tuner→['swarm', 'executor']" in await text(client, "list_fleet")
            assert (
                await text(client, "lookup_endpoint", name="a")
                == f"a [reasoner] m @ {one.base_url}"
            )
            assert "Known: a, b, off" in await text(client, "lookup_endpoint", name="x")
            health = await text(client, "fleet_health")
            assert health.startswith("OK    a [reasoner]\nOK    b [reasoner]\nDOWN  off [swarm] — ")
            assert "role=executor]\n\nFORMAT-FAIL:" in await text(client, "delegate", task_spec="x")
            await text(client, "delegate", task_spec='{"a": 1}')
            assert any(sent.prompt.endswith('{"a": 1}') for sent in one.requests + two.requests)
            assert "no role 'boss'" in await text(client, "delegate", task_spec="x", role="boss")

            def review(progress=None):
                return text(client, "delegate_parallel_review", progress, task_spec="s", work="w")

            heard = []

            async def hear(_progress, _total, message):
                heard.append(message)

            one.replies = two.replies = [Hang()]
            call = asyncio.create_task(review(hear))
            await until(lambda: one.active and two.active and {"asking a", "asking b"} <= {*heard})
            assert await text(client, "fleet_health") == health  # Busy is not down.
            call.cancel()
            await until(lambda: not one.active and not two.active)

            accept, vague = "Verdict: ACCEPT", "The acceptance criteria are unmet."
            for first, second, opening in [
                (accept, accept, "AGREEMENT: ACCEPT"),
                (accept, "Verdict: REVISE", "DISAGREEMENT ("),
                (accept, Say(accept, finish_reason="length"), "DISAGREEMENT ("),
                (vague, vague, "DISAGREEMENT (UNCLEAR vs UNCLEAR) — HOLD"),
            ]:
                one.replies, two.replies = [first], [second]
                assert (await review()).startswith(opening)


def test_codex_and_cursor_are_registered_under_their_own_ids(box):
    codex = tomllib.loads(box.cli("mcp", "config", "codex").stdout)["mcp_servers"]
    cursor = json.loads(box.cli("mcp", "config", "cursor").stdout)["mcpServers"]
    assert codex["model-fleet"] == cursor["model-fleet"]
    assert codex["project-orchestrator"]["args"][-1] == "mcp-codex"


def test_a_mistyped_setting_is_named(box):
    box.write(".anchor/mcp.yaml", "capabilites: [L0]\n")
    assert "did you mean capabilities" in box.cli("mcp", "project", code=2).stderr


def test_ctrl_c_ends_a_server_that_waits_for_input(box):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "mcp", "project"], cwd=box.root, **pipes) as server:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(signal.SIGINT)
        assert (server.wait(20), server.stderr.read()) == (-signal.SIGINT, b"")
