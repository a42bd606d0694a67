"""`up --ray` on a real cluster: a head, and workers that share no folder with it."""

import contextlib
import re
import shutil
from pathlib import Path

import psutil
import pytest

import anchor_tui
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.supervisor import control
from tests.app.driver import running
from tests.support.cluster import RayCluster
from tests.support.past_runs import journal_lines
from tests.support.projects import wait_until
from tests.support.rig import DONE, FIX, Rig, table, whole
from tests.support.sandbox import needs_sandbox
from tests.support.server import Hang, Say, call, closed_url

PLANS = 24
KEYS = {"a": "key-of-node-a", "b": "key-of-node-b"}
on_the_cluster = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def cluster():
    with RayCluster() as cluster:
        cluster.add("a", 2, gpus=1, ANCHOR_API_KEY=KEYS["a"])
        cluster.add("b", 2, ANCHOR_API_KEY=KEYS["b"])
        yield cluster


@pytest.fixture
def rig(box):
    with contextlib.ExitStack() as cleanup:
        yield Rig(box, cleanup)


def events_of(rig, name):
    journals = (journal_lines(rig.project, run) for run in run_ids(rig.project))
    return [event for journal in journals for event in journal if event["event"] == name]


@on_the_cluster
def test_24_plans_come_home_verified_while_a_node_is_killed(rig, cluster):
    (rig.box.plans / "bugs/fix.md").unlink()
    rig.box.write(".env", "never travels")
    for n in range(PLANS):
        names = [f"p{n}s{step}.txt" for step in (1, 2)]
        rows = [(f"Make {name}", name, f"test -f {name} -a ! -e .env") for name in names]
        rig.box.plan(f"features/plan-{n}.md", steps=table(*rows))
    asked, interrupted = [], []

    def reply(request):
        asked.append(name := re.findall(r"Make (\w+\.txt)", request.prompt)[-1])
        is_b = KEYS["b"] in request.headers["authorization"]
        if is_b and len(asked) > 12 and name.endswith("s2.txt") and not interrupted:
            interrupted.append(name)
            cluster.kill("b")
            return Hang()
        return Say([whole(name, "made\n")], delay=0.05)

    server = rig.serve(reply, slots=2)
    flags = "--until-idle", f"--review-limit={PLANS}", f"--ray={cluster.address}"
    ending = rig.box.json("up", *flags, env=cluster.env)

    assert (ending["passed"], ending["failed"]) == (PLANS, 0)
    assert [event["verified"] for event in events_of(rig, "ended")] == [True] * PLANS
    for n in range(PLANS):
        changed = rig.box.git("log", "--format=", "--name-only", f"main..feature/plan-{n}")
        assert changed.split() == [f"p{n}s2.txt", f"p{n}s1.txt"]
    assert {event["node"] for event in events_of(rig, "placed")} == {"a", "b"}
    assert {event["node"] for event in events_of(rig, "node-lost")} - {""} == {"b"}
    assert (asked.count(interrupted[0]), asked.count(interrupted[0].replace("s2", "s1"))) == (2, 1)
    assert server.peak <= 2
    assert not rig.box.pool.exists()
    assert all(list(cluster.folder.glob(f"{name}/.local/state/**/calc.py")) for name in KEYS)
    assert not list(cluster.folder.glob("**/.env"))


@on_the_cluster
async def test_a_run_gets_its_gpu_outlives_the_supervisor_and_shuns_another_version(
    rig, cluster, tmp_path
):
    other = tmp_path / "other/anchor_tui"
    shutil.copytree(Path(anchor_tui.__file__).parent, other)
    (other / "engine/newer.py").write_text("NEW = True\n")
    cluster.add("newer", 1, gpus=1, PYTHONPATH=str(other.parent))
    server = rig.serve(Say(FIX, hold_after=1))
    rig.plan(check='test "$CUDA_VISIBLE_DEVICES:$RAY_AUTH_TOKEN$RAY_ADDRESS" = 0:')
    rig.settings(ray_resources={"gpus": 1})
    rig.box.cli("up", "--detach", f"--ray={cluster.address}", env=cluster.env)
    try:
        wait_until(lambda: server.requests)
        wait_until(
            lambda: any(node.runs for node in control.read_supervisor_status(rig.project).nodes)
        )
        assert rig.box.json("up", "status")["running"][0]["node"] == "a"
        assert re.search(r"node newer has anchor-tui \S+ \(\w+\), not", rig.box.cli("fleet").stdout)
        async with running(rig.project) as app:
            await app.see("running on node a")
            await app.press("4")
            await app.see("Cluster", "● busy", "newer", "○ unused")
    finally:
        control.stop(rig.project)
        server.release()
        cluster.kill("newer")
    assert rig.wait(None).checks_passed
    assert rig.box.json("runs", "list")["runs"][0]["node"] == "a"


@on_the_cluster
@needs_sandbox
def test_a_conversation_runs_its_commands_on_the_node_and_its_turns_come_home(rig, cluster):
    server = rig.serve(call("run", command="sed -i s/-/+/ calc.py; cat calc.py"), DONE)
    rig.box.cli("up", "--until-idle", f"--ray={cluster.address}", env=cluster.env)
    assert rig.status().verified and rig.status().node and not rig.box.pool.exists()
    assert "return a + b" in server.requests[1].last
    assert "It changed calc.py" in rig.box.cli("runs", "trace", "fix", "--turns").stdout


@on_the_cluster
def test_a_cluster_that_cannot_serve_is_named_and_nothing_is_claimed(rig, cluster):
    rig.serve(FIX)
    rig.settings(ray_resources={"cpus": 64})
    for env, said in (
        (cluster.env, "no node can take a run: .* offers 2 CPU, and a run asks for 64"),
        (cluster.env | {"RAY_AUTH_TOKEN": "wrong"}, "needs its token"),
    ):
        done = rig.box.cli("up", "--detach", f"--ray={cluster.address}", env=env, code=2)
        assert re.search(said, done.stderr), done.stderr
    assert (rig.box.lane("bugs"), run_ids(rig.project)) == (["fix.md"], [])


@on_the_cluster
def test_a_run_leaves_a_node_that_falls_silent(rig, cluster):
    cluster.add("c", 1, ANCHOR_API_KEY="key-of-node-c")
    frozen = []

    def reply(request):
        if not frozen:
            frozen.append(request.headers["authorization"][-1])
            for process in cluster.processes(frozen[0]):
                process.suspend()
        return FIX

    rig.serve(reply)
    rig.box.cli("up", "--until-idle", f"--ray={cluster.address}", env=cluster.env)
    assert [event["node"] for event in events_of(rig, "node-lost")][:1] == frozen
    assert rig.status().verified and rig.status().node not in frozen


def test_a_local_cluster_listens_on_loopback_only_and_leaves_nothing_running(rig):
    seen = []

    def reply(_):
        supervisor = psutil.Process(control.read_supervisor_status(rig.project).pid)
        for process in supervisor.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                seen.append((process, " ".join(process.cmdline()), process.net_connections()))
        return FIX

    rig.serve(reply)
    assert rig.box.json("up", "--until-idle", "--ray", "local")["passed"] == 1
    assert any("raylet" in command for _, command, _ in seen)
    assert not any(re.match(r"\S+ (-u )?\S*dashboard\.py", command) for _, command, _ in seen)
    hosts = {socket.laddr.ip for *_, sockets in seen for socket in sockets}
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    wait_until(lambda: not any(_lives(process) for process, *_ in seen))


def _lives(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(
    ("address", "said"),
    [(None, "no Ray cluster answers at"), ("ray://head:10001", "takes the head's HOST:PORT")],
)
def test_a_wrong_address_claims_nothing(rig, address, said):
    rig.serve(FIX)
    address = address or closed_url().split("/")[2]
    assert said in rig.box.cli("up", "--until-idle", "--ray", address, code=2).stderr
    assert run_ids(rig.project) == []


def test_without_the_extra_only_the_flag_is_refused(rig, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    env = {"PYTHONPATH": str(tmp_path)}
    rig.serve(FIX)
    assert "needs the `ray` extra" in rig.box.cli("up", "--ray=local", env=env, code=2).stderr
    assert rig.box.json("up", "--until-idle", env=env)["passed"] == 1
