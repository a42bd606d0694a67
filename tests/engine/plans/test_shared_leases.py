"""Clones of one bare remote, which share their claims through its `leases` branch."""

import json
import os
import re
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.usage import RunHistory
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.runs import session
from tests.support.desk import FIXED
from tests.support.projects import COMMAND, wait_until
from tests.support.remote import Remote, commit_file
from tests.support.rig import BUGGY, FIX, whole

PLANS = int(os.environ.get("CLONE_PLANS", "24"))
DAY = 86400


@pytest.fixture
def origin(rig):
    rig.box.commit()
    return Remote(rig.box)


@pytest.fixture
def shared(rig, origin):
    rig.settings(shared_leases=True)
    return origin


def leases(origin):
    found = (json.loads(origin.git("show", f"leases:{path}")) for path in origin.files("leases"))
    return {lease["slug"]: lease for lease in found}


def anchor_claims(origin, slug, expires_in=DAY, **files):
    """Write a lease as Anchor's scripts on another host would, replacing the branch's history."""
    clone, now = origin.clone(f"anchor-{time.monotonic_ns()}"), time.time()
    clone.git("switch", "--orphan", "new")
    lease = {"slug": slug, "agent_id": "mid-1", "host": "gpu-b", "claimed_at": now - DAY}
    for path, text in {
        f"leases/{slug}.json": lease | {"expires_at": now + expires_in},
        **files,
    }.items():
        commit_file(clone, path, text if isinstance(text, str) else json.dumps(text))
    clone.git("push", "--force", "origin", "new:leases")


def clone_of(rig, origin, name="second", *options):
    clone = origin.clone(name, *options)
    if (registry := rig.box.root / ".anchor/endpoints.yaml").exists():
        clone.write(".anchor/endpoints.yaml", registry.read_text())
    return clone


def test_nothing_is_pushed_unless_the_remote_or_the_settings_ask(rig, origin):
    rig.box.cli("work", "--slug", "fix")
    assert origin.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"


def test_a_claim_is_written_as_anchor_reads_it(rig, shared):
    rig.box.cli("work", "--slug", "fix", "--agent-id", "me", env={"ANCHOR_LEASE_HOST": "gpu-a"})
    lease = leases(shared)["fix"]
    assert (lease["agent_id"], lease["host"]) == ("me", "gpu-a")
    assert lease["expires_at"] == pytest.approx(time.time() + DAY, abs=60)
    assert lease["heartbeat_at"] == lease["claimed_at"]
    blob = subprocess.check_output(["git", "show", "leases:leases/fix.json"], cwd=shared.path)
    assert blob.decode() == json.dumps(lease, indent=2) + "\n"
    assert shared.git("log", "--format=%an: %s", "leases").split("\n") == [
        "anchor-leases: lease: claim fix by me",
        "anchor-leases: leases: init orphan branch",
    ]
    assert not shared.files("leases~") and rig.branches() == ["main"]


@pytest.mark.parametrize("options", [(), ("--depth=1",)])
def test_a_live_lease_is_honoured_though_it_was_never_fetched(rig, origin, options):
    box = clone_of(rig, origin, "second", *options)
    anchor_claims(origin, "fix", **{"leases/bad.json": "{", "leases/odd.json": "[1]"})
    assert "held by mid-1 on gpu-b" in box.cli("work", "--slug", "fix", code=2).stderr
    box.cli("work", code=1)
    assert box.lane("bugs") == ["fix.md"] and leases_holder(origin) == "mid-1"


def leases_holder(origin):
    return json.loads(origin.git("show", "leases:leases/fix.json"))["agent_id"]


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_board_and_triage_show_the_holder_without_the_network(rig, origin, is_packed):
    anchor_claims(origin, "fix")
    rig.box.git("fetch")
    rig.box.git("branch", "leases", "origin/leases")
    rig.box.git("pack-refs", "--all") if is_packed else None
    origin.git("update-ref", "-d", "refs/heads/leases")  # A fetch would now free the plan.
    assert "mid-1 on gpu-b" in rig.box.cli("board", "--once").stdout
    assert "lease held by mid-1 on gpu-b" in rig.box.cli("work", "--triage", code=1).stdout
    assert rig.box.json("merges") == []
    rig.box.cli("work")
    assert rig.box.lane("in-progress") == ["fix.md"]


def test_an_expired_lease_is_taken_over_once_clocks_cannot_differ_by_so_much(rig, origin):
    anchor_claims(origin, "fix", expires_in=-200)
    rig.box.cli("work", "--agent-id", "me", code=1)
    anchor_claims(origin, "fix", expires_in=-400)
    rig.box.cli("work", "--agent-id", "me")
    anchor_claims(origin, "fix", expires_in=-400)
    assert "--recover" in rig.box.cli("work", "--slug", "fix", "--agent-id", "me", code=2).stderr
    rig.box.cli("work", "--recover", "--slug", "fix", "--agent-id", "me")
    assert leases_holder(origin) == "me"


def test_the_same_agent_id_on_the_same_host_does_not_make_two_clones_one(rig, shared):
    rig.box.cli("work")
    clone_of(rig, shared).cli("work", "--slug", "fix", code=2)


def test_a_person_can_free_a_plan_whose_clone_is_gone(rig, origin):
    anchor_claims(origin, "fix")
    assert "--release fix --force" in rig.box.cli("work", "--slug", "fix", code=2).stderr
    rig.box.cli("work", "--release", "fix")
    assert "fix" in leases(origin)
    rig.box.cli("work", "--release", "fix", "--force")
    rig.box.cli("work", "--slug", "fix")


def test_a_private_plan_never_reaches_the_remote(rig, shared):
    rig.box.cli("work", "--slug", "fix")
    rig.plan(rel="bugs/layoffs.local.md")
    rig.box.cli("work", "--slug", "layoffs", env={"ANCHOR_LEASE_PUBLISH_LOCAL": "1"})
    rig.box.cli("plan", "deliver", "layoffs", "Done", "--agent-id", "work-once-tester")
    assert "layoffs" not in shared.git("log", "--all", "--patch")


@pytest.mark.parametrize("fault", ["gone", "declines", "hangs"])
def test_a_remote_that_fails_gives_a_clear_message_and_no_claim(rig, shared, fault):
    if fault == "gone":
        shared.path.rename(shared.path.with_name("away"))
    elif fault == "declines":
        (shared.path / "hooks/pre-receive").symlink_to("/bin/false")
    else:
        rig.box.git("config", "remote.origin.uploadpack", "sleep 5; git-upload-pack")
    server = rig.serve(FIX)
    for command in (["work"], ["run", "fix"]):
        said = rig.box.cli(*command, code=2, env={"ANCHOR_LEASE_NET_TIMEOUT": "1"}).stderr
        assert "fix was not claimed, since another clone may have it: cannot use origin/" in said
    assert rig.box.lane("bugs") == ["fix.md"] and not server.requests
    rig.box.cli("work", env={"ANCHOR_LEASE_BRANCH": "off"})


def test_a_clone_that_has_seen_the_branch_refuses_offline_and_any_other_goes_on(rig, origin):
    alone = clone_of(rig, origin)
    anchor_claims(origin, "other")
    rig.box.git("fetch")
    origin.path.rename(origin.path.with_name("away"))
    rig.box.cli("work", code=2)
    alone.cli("work")


def test_a_branch_of_that_name_with_other_work_is_left_alone(rig, origin):
    rig.box.git("push", "origin", "main:leases")
    rig.box.cli("work")
    rig.box.cli("work", "--return-ready", "--slug", "fix")
    rig.settings(shared_leases=True)
    assert "holds other work" in rig.box.cli("work", code=2).stderr
    assert origin.tip("leases") == origin.tip("main")


def test_a_name_that_the_protocol_forbids_is_refused(rig, shared):
    rig.plan(rel="bugs/a b.md")
    assert "rename the plan" in rig.box.cli("work", "--slug", "a b", code=1).stderr


def test_the_lease_lasts_until_the_work_is_pushed_and_no_clone_does_it_again(rig, shared):
    rig.plan(("Add new", "new.py", "test -f new.py"), rel="bugs/next.md", depends_on="fix")
    rig.box.commit()
    rig.box.git("push", "origin", "main")
    server = rig.serve(FIX, whole("calc.py", FIXED + "# Adds.\n"), whole("new.py", "NEW = 1\n"))
    second = clone_of(rig, shared)
    rig.run()
    assert leases(shared)["fix"]["expires_at"] > time.time() + 20 * DAY
    rig.box.cli("review", "fix", "--needs-work", "Add a comment")
    second.cli("work", "--run", code=1)
    rig.run()
    rig.box.cli("review", "fix", "--approve")
    second.cli("work", "--run", code=1)
    rig.box.cli("review", "--push")
    assert not leases(shared)
    assert "already has the work of fix" in second.cli("work", "--run").stderr  # without a pull
    assert (second.lane("completed"), second.lane("review-needed")) == (["fix.md"], ["next.md"])
    assert len(server.requests) == 3 and list(leases(shared)) == ["next"]


def test_work_without_trailers_is_held_until_its_plans_move_is_pushed(rig, shared):
    rig.box.cli("work", "--agent-id", "me")
    rig.box.git("switch", "-c", "feature/fix")
    commit_file(rig.box, "calc.py", "# a + b\n")
    rig.box.git("switch", "main")
    rig.box.cli("plan", "deliver", "fix", "Done", "--agent-id", "me")
    rig.box.cli("review", "fix", "--approve", "--push")
    assert "fix" in leases(shared)
    rig.box.commit("Complete the plan")
    rig.box.cli("review", "--push", "--yes")
    assert not leases(shared)


@pytest.mark.parametrize(
    ("command", "is_kept"),
    [
        ("work --return-ready --slug fix", False),
        ("plan discard fix unwanted --force", False),
        ("plan move fix drafts --force", False),
        ("work --park blocked --slug fix", True),
    ],
)
def test_a_plan_that_is_given_up_is_released(rig, shared, command, is_kept):
    rig.box.cli("work")
    rig.box.cli(*command.split())
    assert ("fix" in leases(shared)) == is_kept


def test_a_release_that_an_outage_prevented_is_made_later(rig, shared):
    rig.box.cli("work")
    away = shared.path.rename(shared.path.with_name("away"))
    rig.box.cli("plan", "discard", "fix", "unwanted", "--force")
    away.rename(shared.path)
    assert "fix" in leases(shared)
    rig.box.cli("work", code=1)
    assert not leases(shared)


def test_a_heartbeat_is_pushed_only_when_due(rig, shared):
    mover = Mover(rig.project, "me")
    mover.renew(rel := mover.take("bugs/fix.md"))
    first = leases(shared)["fix"]
    assert first["heartbeat_at"] == first["claimed_at"]
    due = {"ANCHOR_LEASE_HEARTBEAT_SECONDS": "0"}
    rig.box.cli("work", "--heartbeat", rel, "--agent-id", "me", env=due)
    later = leases(shared)["fix"]
    assert later["claimed_at"] == first["claimed_at"] and later["expires_at"] > first["expires_at"]


def test_a_run_that_loses_its_lease_stops(rig, shared, monkeypatch):
    monkeypatch.setattr(session, "_RENEW_SECONDS", 0.1)
    monkeypatch.setenv("ANCHOR_LEASE_HEARTBEAT_SECONDS", "0")
    rig.plan(check="sleep 30")
    rig.serve(FIX)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(rig.run, code=2)
        wait_until(lambda: shared.tip("leases"))
        anchor_claims(shared, "fix")
        assert "lost the lease: fix: lease held by mid-1 on gpu-b" in running.result()["cause"]
    assert leases_holder(shared) == "mid-1"


@pytest.fixture
def landed(rig, origin):
    """A second clone that has pulled the plan's work, and still has the plan as ready."""
    server = rig.serve(FIX)
    second = clone_of(rig, origin)
    rig.run()
    rig.box.cli("review", "fix", "--approve", "--push")
    second.git("pull")
    server.requests.clear()
    return second


def test_a_clone_that_pulls_landed_work_completes_the_plan_until_asked_again(rig, landed):
    assert "already has the work of fix" in landed.cli("run", "fix", code=1).stderr
    assert landed.lane("completed") == ["fix.md"] and not rig.server.requests
    landed.cli("plan", "move", "fix", "bugs")
    landed.cli("work", "--slug", "fix")


@pytest.mark.parametrize(
    "edit", [("It works.", "It is fast."), ("Fix add", "Fix sub"), ("It holds.", "`false`")]
)
def test_a_plan_that_asks_for_something_else_is_not_taken_for_landed(landed, edit):
    file = landed.plans / "bugs/fix.md"
    file.write_text(file.read_text().replace(*edit))
    landed.cli("work")
    assert landed.lane("in-progress") == ["fix.md"]


@pytest.mark.parametrize("change", ["reverted", "undone by hand", "reopened"])
def test_work_that_was_undone_or_reopened_is_done_again(landed, change):
    if change == "reverted":
        landed.git("revert", "--no-edit", "HEAD")
    elif change == "undone by hand":
        commit_file(landed, "calc.py", BUGGY + "\n\n# As it was.\n")
    else:
        for move in (("bugs", "completed"), ("completed", "bugs")):
            landed.git("mv", *(f".plans/{lane}" for lane in move))
            landed.commit()
    landed.cli("work")
    assert landed.lane("in-progress") == ["fix.md"]


def test_work_that_only_a_diverged_remote_has_is_neither_done_nor_completed(rig, landed):
    landed.git("reset", "--hard", "HEAD~")
    commit_file(landed, "local", "1")
    with pytest.raises(AnchorError, match=r"origin/main already has the work of fix, .*; pull it"):
        Mover(landed.project, "me").take("bugs/fix.md")
    assert landed.lane("bugs") == ["fix.md"]


def test_three_clones_with_two_workers_each_do_every_plan_once(rig, unconfined):
    (rig.box.plans / "bugs/fix.md").unlink()
    for number in range(PLANS):
        file = f"part{number}.txt"
        rig.plan((f"Write {file}", file, f"test -f {file}"), rel=f"features/p{number}.md")
    rig.box.commit()
    origin, asked, victim = Remote(rig.box), Counter(), []

    def answer(request):
        file = re.findall(r"Write (part\d+\.txt)", request.prompt)[-1]
        asked[file] += 1
        return whole(file, "done\n")

    rig.serve(answer, slots=6)
    clones = [clone_of(rig, origin, f"clone{number}") for number in range(3)]
    for clone in clones:
        clone.write(".anchor/tui.yaml", "shared_leases: true\n")

    def work(clone, agent):
        """Take plans as a timer would, until none is left. Return False if killed."""
        while True:
            command = [*COMMAND, "work", "--run", "--max-plans=99", f"--agent-id={agent}"]
            with subprocess.Popen(
                command, cwd=clone.root, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL
            ) as one:
                victim.append(one) if (clone, agent) == (clones[0], "a") else None
                said = one.communicate()[1].decode()
            if one.returncode:
                assert one.returncode in (1, -signal.SIGKILL), said
                return one.returncode == 1

    def victims_plan():
        held = clones[0].plans.glob(".leases/in-progress__*.json")
        return any(json.loads(file.read_text())["agent_id"] == "a" for file in held)

    with ThreadPoolExecutor(6) as pool:
        workers = [pool.submit(work, clone, agent) for clone in clones for agent in "ab"]
        wait_until(lambda: len(asked) >= PLANS // 4 and victims_plan(), seconds=240)
        victim[-1].kill()
        assert [worker.result() for worker in workers] == [False, *[True] * 5]
    cut_short = clones[0].lane("in-progress")
    for name in cut_short:
        clones[0].cli("run", name.removesuffix(".md"))
    clones[0].cli("work", "--run", "--max-plans=99", code=None)  # one that it had yet to move

    delivered = Counter(name for clone in clones for name in clone.lane("review-needed"))
    assert delivered == {f"p{number}.md": 1 for number in range(PLANS)}
    assert all(clone.lane("review-needed") for clone in clones) and len(leases(origin)) == PLANS
    # The killed run's plan may have left in-progress already: its clone's other worker adopts it.
    runs = RunHistory(clones[0].project).poll(None)
    killed = {run.slug for run, _ in runs if run.state == "died"}
    again = {f"p{file[4:-4]}" for file, times in asked.items() if times > 1}
    assert len(killed) <= 1 and again <= killed
