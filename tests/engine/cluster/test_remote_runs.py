"""Both ends of a remote run, joined directly, so that a test decides when a node is lost."""

import asyncio
import contextlib
import pickle
import random
import sys
import tempfile
import threading

import pytest

from anchor_tui.engine.cluster import coordinator, worker
from anchor_tui.engine.cluster.channel import Channel
from anchor_tui.engine.runs.launch import resume_arguments
from tests.support.projects import ScratchProject
from tests.support.rig import FIX, WRONG, Rig, whole
from tests.support.sandbox import needs_sandbox

TWO_STEPS = [("Fix add", "calc.py", "true"), ("Make b.txt", "b.txt", "test -f b.txt")]


class Nodes:
    """`meddle` sees each message from a node, and returns messages to send ahead of it."""

    def __init__(self, socket):
        self.socket, self.meddle, self.bundled = socket, lambda message: (), []
        self._loop, self._count = asyncio.new_event_loop(), 0
        self._server = self._loop.run_until_complete(asyncio.start_unix_server(self._host, socket))
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def close(self):
        async def drain():
            self._server.close()
            await asyncio.gather(
                *asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True
            )

        asyncio.run_coroutine_threadsafe(drain(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _host(self, reader, writer):
        def send(*message):
            for each in (*self.meddle(message), message):
                line.send_packed(pickle.dumps(each))

        async def receive():
            message = await line.receive() or ("stop",)
            if message[0] == "answer" and isinstance(message[2], bytes):
                self.bundled.append(len(message[2]))
            return message

        with contextlib.closing(Channel(reader, writer)) as line:
            if await line.receive():
                self._count += 1
                line.send("placed", f"n{self._count}")
                await worker.serve_run(send, receive)


@pytest.fixture
def nodes():
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        contextlib.closing(Nodes(f"{folder}/socket")) as nodes,
    ):
        yield nodes


@pytest.fixture
def rig(box):
    with contextlib.ExitStack() as cleanup:
        yield Rig(box, cleanup)


def is_delivery(message):
    return message[0] == "call" and message[2] == "deliver"


def test_a_late_commit_from_a_lost_node_is_refused_and_only_its_step_is_redone(rig, nodes):
    server = rig.serve(FIX, whole("b.txt", "late\n"), whole("b.txt", "timely\n"))
    rig.plan(*TWO_STEPS)
    deliveries = []

    def lose_the_second(message):
        deliveries.extend([message[3]] if is_delivery(message) else [])
        return [("lost", "it went quiet")] if is_delivery(message) and len(deliveries) == 2 else ()

    nodes.meddle = lose_the_second
    report = rig.run(cluster=nodes.socket)
    assert rig.box.git("rev-list", "main..feature/fix").split() == [deliveries[2], deliveries[0]]
    assert rig.box.git("show", "feature/fix:b.txt") == "timely"
    assert [result["attempts"] for result in report["results"]] == [1, 1]
    assert (report["verified"], len(server.requests), rig.status().node) == (True, 3, "n2")
    assert "lost n1: it went quiet" in rig.log and "does not allow" not in rig.log


def test_a_run_that_loses_node_after_node_gives_its_plan_back(rig, nodes):
    rig.serve(FIX)
    nodes.meddle = lambda message: [("lost", "gone")] * is_delivery(message)
    assert "lost 3 nodes in a row" in rig.run(cluster=nodes.socket, code=2)["cause"]
    assert (rig.box.lane("bugs"), rig.branches()) == (["fix.md"], ["main"])


def test_later_runs_send_only_new_commits_and_a_large_bundle_goes_in_parts(rig, nodes, monkeypatch):
    for module in (coordinator, worker):
        monkeypatch.setattr(module, "CHUNK_BYTES", 20_000)
    rig.box.write("large.bin", random.Random(1).randbytes(50_000))
    rig.box.git("add", "large.bin")
    rig.box.git("commit", "-m", "Large")
    rig.serve(FIX)
    rig.run(cluster=nodes.socket)
    assert nodes.bundled[:2] == [20_000] * 2
    rig.plan(rel="bugs/same.md")
    rig.run("bugs/same.md", cluster=nodes.socket)
    assert len(nodes.bundled) == 3
    rig.box.git("commit", "--allow-empty", "-m", "Later")
    rig.plan(rel="bugs/later.md")
    rig.run("bugs/later.md", cluster=nodes.socket)
    assert len(nodes.bundled) == 4 and nodes.bundled[-1] < 1000


def test_a_shallow_clone_with_the_project_in_a_subfolder_keeps_its_author_and_ignore_rules(
    box, nodes, tmp_path
):
    box.write("sub/calc.py", "old\n")
    box.commit()
    box.commit("Second")
    box.git("clone", "-q", "--depth=1", f"file://{box.root}", str(tmp_path / "clone"))
    sub = ScratchProject(tmp_path / "clone/sub")
    sub.git("config", "user.name", "An Operator")
    sub.git("config", "user.email", "operator@example.test")
    sub.write("../.git/info/exclude", "notes.txt\n")
    sub.commit = lambda: (sub.git("add", "-A"), sub.git("commit", "-m", "Bug"))
    with contextlib.ExitStack() as cleanup:
        rig = Rig(sub, cleanup)
        rig.serve(FIX, whole("notes.txt", "hidden\n"))
        rig.plan(TWO_STEPS[0], ("Write notes", "notes.txt", "true"))
        assert "ignored by git" in rig.run(cluster=nodes.socket, code=5)["cause"]
    shown = sub.git("show", "--format=%an", "--name-only", "feature/fix")
    assert shown.split("\n") == ["An Operator", "", "sub/calc.py"]


def test_prompts_diffs_and_the_ledger_come_home_from_a_race(rig, nodes):
    rig.settings(max_hand_ins=1)
    rig.serve(WRONG, WRONG, FIX, slots=2)
    report = rig.run(cluster=nodes.socket, race=2)
    assert "a * b" in rig.kept(report, "step-1-try-1-racer-2.diff")
    assert "Fix add" in rig.kept(report, "step-1-try-1.prompt.md")
    assert [row["actual_verify_exit"] for row in rig.ledger()] == [0]


@needs_sandbox
def test_a_nodes_checks_are_confined(rig, nodes, tmp_path, monkeypatch):
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", "")
    rig.plan(check=f"git status && touch {tmp_path}/outside")
    rig.serve(FIX)
    cause = rig.run(code=2, cluster=nodes.socket)["cause"]
    assert "on node n1" in cause and "the sandbox refused to write" in cause
    assert not (tmp_path / "outside").exists()


def test_a_key_that_a_server_echoes_never_leaves_the_node(rig, nodes, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "key-of-this-node")
    rig.serve("Your key is key-of-this-node", FIX)
    sent = []
    nodes.meddle = lambda message: sent.append(message) or ()
    rig.run(cluster=nodes.socket)
    assert b"[secret:" in pickle.dumps(sent) and b"key-of-this-node" not in pickle.dumps(sent)


def test_an_agent_works_on_the_node(rig, nodes):
    fix = "open('calc.py', 'w').write('a + b')"
    rig.settings(agents=[{"name": "fixer", "tier": "mid", "command": [sys.executable, "-c", fix]}])
    assert rig.run(cluster=nodes.socket)["verified"]
    assert not rig.pool.exists()


def test_a_branch_that_moved_at_home_is_not_overwritten(rig, nodes):
    def reply(_):
        rig.box.git("branch", "feature/fix")
        return FIX

    rig.serve(reply)
    report = rig.run(cluster=nodes.socket, code=2)
    assert "could not advance feature/fix" in report["cause"] and report["commit"] is None
    assert rig.box.git("rev-parse", "feature/fix") == rig.base


def test_a_run_resumes_on_its_cluster_while_that_lasts(rig, nodes):
    rig.serve(WRONG)
    run = rig.run(cluster=nodes.socket, hold_on_fail=True, code=5)["run"]
    assert resume_arguments(rig.project, run)[1].cluster == nodes.socket
    gone = rig.run(cluster=f"{nodes.socket}-gone", code=2)
    assert "lost the connection" in gone["cause"]
    assert resume_arguments(rig.project, gone["run"])[1].cluster is None


def test_a_node_is_held_to_the_operators_budget(rig, nodes):
    rig.settings(plan_token_budget=1)
    server = rig.serve(WRONG)
    assert "plan_token_budget" in rig.run(cluster=nodes.socket, code=5)["cause"]
    assert (len(server.requests), rig.box.lane("blocked")) == (1, ["fix.md"])


def test_a_node_gets_messages_and_edits_of_the_plan(rig, nodes):
    def answer(request):
        if len(server.requests) == 1:
            rig.box.cli("runs", "say", "fix", "Mind the floats.")
        elif len(server.requests) == 2:
            rig.plan(*TWO_STEPS, rel="in-progress/fix.md")
        return whole("b.txt", "b\n") if "Task: Make b.txt" in request.last else FIX

    server = rig.serve(answer)
    rig.plan(TWO_STEPS[0])
    assert rig.run(cluster=nodes.socket)["verified"] and rig.delivered() == ["b.txt", "calc.py"]
    assert "Mind the floats." in server.requests[1].last
