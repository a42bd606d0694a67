"""Agent commands as executors, played by shell scripts."""

import psutil
import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.doctor.checks import check_endpoints, check_registry
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.consent import give_consent
from anchor_tui.engine.fleet.overview import read_fleet
from anchor_tui.engine.runs.launch import stop_run
from tests.support.projects import wait_until
from tests.support.rig import CHECK, FIX, WRONG

MEND = "printf 'def add(a, b):\\n    return a + b\\n' > calc.py"
COMMIT = "git add -A && git commit -qm mine"


def agent(script, *arguments, name="bot", tier="executor", **more):
    return {"name": name, "tier": tier, "command": ["sh", "-c", script, "sh", *arguments], **more}


def hire(rig, script, *arguments, **more):
    rig.settings(agents=[agent(script, *arguments, **more)])


def status(report):
    return report["results"][0]["status"]


def assert_clean(rig):
    assert rig.box.git("-C", str(rig.pool), "status", "--porcelain", "--ignored") == ""


def test_its_commits_renames_and_deletions_become_one_commit_without_its_scratch(rig):
    rig.box.write("pkg", "a file that becomes a folder\n")
    rig.box.commit()
    rig.plan(("Fix $(touch pwned) it", "calc.py, other.py, lib/, pkg", CHECK))
    hire(
        rig,
        f"""cat; {MEND}; mkdir lib .aider.tags.cache.v4; git mv other.py lib/é.py
        rm pkg; mkdir pkg; touch pkg/a notes.tmp .aider.chat.history.md .aider.tags.cache.v4/db
        git switch -qc mine; {COMMIT}; touch lib/late.py; echo '.aider*' >> .gitignore""",
        scratch=["*.tmp"],
    )
    rig.run()
    changed = rig.box.git("diff", "--name-only", "--no-renames", "-z", "main", "feature/fix")
    wanted = {"calc.py", "other.py", "lib/é.py", "lib/late.py", "pkg", "pkg/a"}
    assert set(changed.strip("\0").split("\0")) == wanted
    assert rig.box.git("rev-list", "--count", "main..feature/fix") == "1"
    assert "Task: Fix $(touch pwned) it" in rig.log
    [row] = rig.ledger()
    assert (row["model"], row["scope_verdict"], row["actual_verify_exit"]) == ("bot", "pass", 0)
    assert_clean(rig)


@pytest.mark.parametrize(
    ("script", "ending", "named"),
    [
        (f"echo x > other.py; {COMMIT}", "failed-scope", "other.py"),
        ("git update-index --assume-unchanged other.py; rm other.py", "failed-scope", "other.py"),
        ("echo x > .env; exit 1", "failed-scope", "ignored by git: .env"),
        ("mkdir lib; echo '*' > lib/.gitignore", "failed-scope", "hidden from git: lib/"),
        ("ln -s /etc lib", "failed-scope", "link: lib"),
        ("git init -q lib", "failed-scope", "lib/"),
        ("mkdir -p .plans/bugs; touch .plans/bugs/é.md", "failed-role", ".plans/bugs/é.md"),
    ],
)
def test_a_forbidden_write_ends_the_step_and_is_undone(rig, script, ending, named):
    rig.plan(("Fix add", "calc.py, lib/, .env", CHECK))
    hire(rig, f"{MEND}; {script}")
    report = rig.run(code=4 if ending == "failed-role" else 5)
    assert (status(report), len(rig.ledger())) == (ending, 1)
    assert named in rig.log
    assert "feature/fix" not in rig.branches()
    assert_clean(rig)


def test_its_git_commands_reach_neither_our_branches_nor_our_settings(rig, unconfined):
    rig.box.git("branch", "side")
    hire(rig, f"{MEND}; git config alias.st status; git switch -qC side; {COMMIT}")
    assert rig.run()["verified"] and rig.box.git("rev-parse", "side") == rig.base
    assert "alias" not in rig.box.git("config", "--list")


def test_no_diff_is_a_strike_though_the_check_passes(rig):
    rig.plan(check="true")
    hire(rig, "touch .aider.input.history; echo All done")
    assert status(rig.run(code=5)) == "escalate"
    assert "left every file as it was" in rig.log


def test_two_strikes_of_an_endpoint_go_up_to_an_agent_with_their_history(rig):
    server = rig.serve(WRONG)
    script = f'case "$1" in "$PWD"/*) exit;; esac; grep -q "earlier try failed" "$1" && {MEND}'
    hire(rig, script, "{task_file}", tier="frontier")
    rig.run()
    assert (len(server.requests), rig.ledger()[0]["tier"]) == (6, "frontier")


@pytest.mark.parametrize("route", ["bot", "frontier"])
def test_route_to_reaches_an_agent(rig, route):
    server = rig.serve(FIX)
    rig.box.plan("bugs/fix.md", steps=f"| Task | Route to |\n|---|---|\n| Fix add | {route} |")
    hire(rig, MEND, tier="frontier")
    rig.run()
    assert not server.requests


def test_an_agent_that_cannot_start_costs_no_strike(rig):
    rig.settings(agents=[{"name": "bot", "tier": "mid", "command": "no-such-agent --go"}])
    with pytest.raises(AnchorError, match="bot: no-such-agent is not on PATH"):
        rig.run()
    hire(rig, "echo Please log in; exit 1")
    assert status(rig.run(code=2)) == "failed-endpoint"
    assert "changed nothing: Please log in" in rig.log
    assert (rig.ledger(), rig.box.lane("bugs")) == ([], ["fix.md"])
    rig.serve(FIX)
    rig.run()
    assert [row["model"] for row in rig.ledger()] == ["mock-model"]


def test_the_time_limit_ends_all_that_it_started(rig, unconfined, tmp_path):
    hire(rig, f"{MEND}; sleep 60 & echo $! >> {tmp_path}/pids; wait", timeout=0.4)
    assert status(rig.run(code=5)) == "escalate"
    assert rig.log.count("bot timed out") >= 2
    assert not any(psutil.pid_exists(int(pid)) for pid in (tmp_path / "pids").read_text().split())
    assert_clean(rig)


def test_a_key_reaches_only_the_agent_that_names_it(rig, monkeypatch):
    monkeypatch.setenv("BOT_KEY", "sk-for-the-bot")
    monkeypatch.setenv("UNNAMED", "not-for-the-bot")
    rig.plan(check=f'test -z "$BOT_KEY" && {CHECK}')
    leak_once = 'grep -q "earlier try" || echo "# $BOT_KEY" >> calc.py'
    hire(rig, f'echo "<$BOT_KEY$UNNAMED>"; {MEND}; {leak_once}', env=["BOT_KEY"])
    report = rig.run()
    assert "<[secret:BOT_KEY]>" in rig.log
    assert "hold a secret" in rig.log
    folder = rig.box.runs / report["run"]
    assert not any("sk-for" in file.read_text() for file in folder.iterdir())
    assert "sk-for" not in rig.box.git("show", "feature/fix")


def test_its_slots_hold_across_processes(rig, unconfined, tmp_path):
    rig.plan(rel="bugs/second.md")
    hire(rig, f"echo >> {tmp_path}/in; until [ -e {tmp_path}/go ]; do sleep 0.05; done; {MEND}")
    first = rig.start()
    wait_until((tmp_path / "in").exists)
    second = rig.start("bugs/second.md")
    journal = rig.box.runs / second / "journal.jsonl"
    wait_until(lambda: journal.exists() and "free slot on bot" in journal.read_text())
    assert (tmp_path / "in").read_text() == "\n"
    (tmp_path / "go").touch()
    assert [rig.wait(run).state for run in (first, second)] == ["passed", "passed"]


def test_a_stop_undoes_its_work_and_the_next_run_is_judged_afresh(rig):
    hire(rig, f"{MEND}; touch new.py; {COMMIT}; touch in; sleep 60")
    run = rig.start()
    wait_until((rig.pool / "in").exists)
    stop_run(rig.project, run)
    assert rig.wait(run).state == "stopped"
    assert "new.py" in rig.kept({"run": run}, "step-1-try-1.diff")
    assert_clean(rig)
    hire(rig, f"{MEND}; touch .env")
    assert status(rig.run(code=5)) == "failed-scope"


def test_it_never_works_in_a_checkout_of_the_operator(rig):
    hire(rig, MEND)
    with pytest.raises(AnchorError, match="drop --worktree"):
        rig.run(worktree=str(rig.box.root))


def test_work_takes_an_agent_as_its_endpoint(rig):
    hire(rig, MEND)
    rig.box.cli("work", "--endpoint", "bot", "--run")
    assert rig.delivered() == ["calc.py"]


def test_consent_is_asked_for_each_command_and_the_project_has_a_fleet(rig):
    hire(rig, "one\ntwo", env="BOT_KEY")
    fleet = read_fleet(rig.project, None)
    assert fleet.consent == ("Run the agent bot with $BOT_KEY: sh -c 'one\\ntwo' sh",)
    give_consent(rig.project, fleet.consent)
    assert [found.agent.name for found in read_fleet(rig.project, None).agent_readings] == ["bot"]
    rows = [*check_registry(rig.project, None), *check_endpoints(rig.project, None)]
    assert [row.status for row in rows] == ["ok", "ok"]
    hire(rig, "three", env="BOT_KEY")
    assert read_fleet(rig.project, None).consent


@pytest.mark.parametrize(
    ("rest", "read"),
    [
        ("command: a 'b c'\u00a0{task_file}", ("a", "b c", "{task_file}")),
        ("command: [a, {task_file}]", ("a", "{task_file}")),
        ("command: |\n      a \\\n        -b", ("a", "-b")),
        ("command: a < {task_file}", "without a shell"),
        ("command: KEY=sk-secret a", "start it with `env`"),
        ("command: a 'b", "not closed"),
        ("command: [a, no]", "in quotes"),
        ("command: a\n    env: [KEY=sk-secret]", "names of variables"),
        ("command: a\n    slots: 0", "from 1 to 1024"),
        ("comand: a", "did you mean"),
    ],
)
def test_the_setting_is_read_as_typed_or_refused_by_cause(box, rest, read):
    box.write(".anchor/tui.yaml", f"agents:\n  - name: bot\n    tier: Mid\n    {rest}\n")
    if isinstance(read, tuple):
        assert load_settings(box.project).agents[0].command == read
        return
    with pytest.raises(AnchorError, match=f"agent bot: .*{read}") as refusal:
        load_settings(box.project)
    assert "sk-secret" not in str(refusal.value)
