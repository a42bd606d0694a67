import json

import pytest

from tests.support.trees import contents, write_lease


@pytest.fixture
def box(box):
    box.plan("bugs/a.md", preferred_models="mid", depends_on="done")
    box.plan("features/b.md", age=50)
    box.plan("features/cheap.md", preferred_models="small", age=40)
    box.plan("features/hers.md", assignee="Alice (QA)", age=30)
    box.plan("features/later.md", depends_on="done, a", age=20)
    box.plan("completed/done.md")
    return box


def lease(box, name):
    return json.loads((box.plans / f".leases/in-progress__{name}.json").read_text())


def test_claims_print_paths_until_idle(box):
    paths = box.cli("work", "--once", "--max-plans", "9", "--lease-ttl", "0", "--print-only").stdout
    assert paths.split() == [f"{box.plans}/in-progress/{name}" for name in ("a.md", "b.md")]
    held = lease(box, "a.md")
    assert held["agent_id"] == "work-once-tester"
    assert held["expires_at"] - held["claimed_at"] == pytest.approx(1)
    idle = box.cli("work", code=1)
    assert (idle.stdout, idle.stderr[:12]) == ("", "[work_once] ")
    box.cli("work", "--no-fit-check")


def test_list_and_triage_cover_own_plans_then_ready_ones(box):
    box.cli("work", "--slug", "b")
    box.plan("in-progress/theirs.md")
    write_lease(box, "in-progress/theirs.md", "other")
    box.plan("in-progress/lapsed.md")
    write_lease(box, "in-progress/lapsed.md", "work-once-tester", seconds_left=-1)
    assert [line.split("\t") for line in box.cli("work", "--list").stdout.splitlines()] == [
        line.split("|")
        for line in (
            "path|lane|priority|value|preferred|fit|deps|assignee|owner",
            "in-progress/b.md|in-progress|P2|medium|(default mid)|unknown|none|ai|work-once-tester",
            "bugs/a.md|bugs|P2|medium|mid|good|met:done|ai|-",
            "features/cheap.md|features|P2|medium|small|overqualified|none|ai|-",
            "features/hers.md|features|P2|medium|(default mid)|unknown|none|Alice|-",
            "features/later.md|features|P2|medium|(default mid)|unknown|UNMET:a|ai|-",
        )
    ]
    write_lease(box, "bugs/a.md", "other")
    assert box.cli("work", "--triage").stdout.splitlines() == [
        "take: in-progress/b.md — unknown (Preferred: (none))",
        "skip: bugs/a.md — lease held by other",
        "skip: features/cheap.md — overqualified (Preferred: small; you: mid)",
        "reject: features/hers.md — assigned to Alice (QA) (agents don't complete this)",
        "reject: features/later.md — deps UNMET: a",
    ]
    box.cli("work", "--triage", "--agent-id", "third", code=1)


def test_named_plans(box):
    box.cli("work", "--path", "cheap.md", cwd=box.plans / "features")
    box.cli("work", "--path", ".plans/features/hers.md", "--allow-assigned")
    box.cli("work", "--path", "features/later.md", "--no-dep-check")
    assert box.cli("work", "--slug", "cheap").stdout == f"{box.plans}/in-progress/cheap.md\n"
    assert box.lane("features") == ["b.md"]


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("--slug hers", 1, "assigned to"),
        ("--slug later", 1, "deps UNMET"),
        ("--slug chaep", 1, "did you mean cheap?"),
        ("--path bugs/typo.md", 2, "no plan"),
        ("--slug done", 2, "not ready"),
        ("--slug theirs", 2, "held by other"),
        ("--slug theirs --recover", 2, "held by other"),
        ("--slug theirs --park blocked", 2, "held by other"),
        ("--release in-progress/theirs.md", 2, "held by other"),
        ("--heartbeat in-progress/typo.md", 2, "no plan"),
        ("--heartbeat bugs/a.md", 2, "no lease"),
        ("--slug a --return-ready", 2, "cannot return"),
        ("--park blocked", 2, "--slug or --path"),
        ("--slug=", 2, "empty"),
        ("--heartbeat=", 2, "empty"),
        ("--target-lane bugs", 2, "--return-ready"),
        ("cheap", 2, "--slug or --path"),
        ("--max-plans 0", 2, "1 or more"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(box, flags, code, cause):
    box.plan("in-progress/theirs.md")
    write_lease(box, "in-progress/theirs.md", "other")
    before = contents(box.root)
    assert cause in box.cli("work", *flags.split(), code=code).stderr
    assert contents(box.root) == before


def test_a_lease_from_claim_to_return(box):
    def work(*flags):
        return box.cli("work", *flags).stdout.strip()

    work()
    assert work("--heartbeat", ".plans/in-progress/a.md") == "in-progress/a.md"
    assert work("--release", "in-progress/a.md") == "released in-progress/a.md"
    assert work("--release", "in-progress/a.md") == "no lease in-progress/a.md"
    assert "a.md is stale (orphaned)" in box.cli("work", "--list").stderr
    assert work("--recover", "--slug", "a") == f"{box.plans}/in-progress/a.md"
    assert work("--park", "ambiguous", "--slug", "a") == f"{box.plans}/ambiguous/a.md"
    assert work("--return-ready", "--slug", "a") == f"{box.plans}/bugs/a.md"
    work()
    path = work("--return-ready", "--slug", "a", "--target-lane", "features")
    assert path == f"{box.plans}/features/a.md"


def test_a_claim_is_undone_if_its_worktree_cannot_be_made(box):
    box.cli("work", "--ensure-worktree", code=2)
    assert (box.lane("bugs"), list(box.plans.glob(".leases/*"))) == (["a.md"], [])
    box.commit()
    assert box.cli("work", "--ensure-worktree", "--agent-id", "w").stdout.splitlines() == [
        f"{box.plans}/in-progress/a.md",
        f"WORKTREE={box.root}/var/worktrees/w",
        "BRANCH=feature/a",
        "INTEGRATION=main",
    ]
    assert box.json("next", cwd=box.root / "var/worktrees/w")["slug"] == "b"


def test_a_run_goes_past_a_plan_that_it_refuses_but_not_past_a_broken_project(box):
    box.plan("bugs/a.md", steps="1. Again\n" * 501)
    done = box.cli("work", "--run", code=2)
    skipped, failure = done.stderr.splitlines()[:2]
    assert skipped.startswith("[work_once] skipped bugs/a.md: more than")
    assert "git" in failure
    box.plan("features/b.md", steps="1. Again\n" * 501)
    assert box.cli("work", "--run", code=1).stderr.count("more than") == 2
    assert box.lane("in-progress") == []


def test_recovery_from_a_dead_worker_keeps_its_worktree(box):
    box.commit()
    box.cli("work", "--ensure-worktree", "--agent-id", "dead")
    unsaved = box.write("var/worktrees/dead/half-done.py", "x = 1\n")
    write_lease(box, "in-progress/a.md", "dead", seconds_left=-1)
    assert "dead | stale: expired" in box.cli("--once").stdout
    box.cli("work", "--recover", "--slug", "a")
    box.cli("work", "--slug", "a", "--return-ready", "--agent-id", "dead", code=2)
    assert unsaved.read_text() == "x = 1\n"
