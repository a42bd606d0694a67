"""Agents by name, played by `support/agent_programs.py`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tests.support
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.doctor.checks import check_endpoints
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors import command
from anchor_tui.engine.fleet.overview import read_fleet
from anchor_tui.engine.journal.usage import usage
from anchor_tui.engine.runs.launch import stop_run
from tests.support.projects import wait_until
from tests.support.rig import BUGGY, CHECK

AGENTS = ["claude", "codex", "opencode", "aider", "mini-swe-agent"]
MEND = "sed -i.old s/-/+/ calc.py; rm calc.py.old"
PRICES = {"input": 1000, "output": 2000}


@pytest.fixture
def server(rig, tmp_path, monkeypatch):
    """Put the stand-ins on PATH, and return the file that says how their server behaves."""
    folder, home = tmp_path / "agents", tmp_path / "agents-home"
    folder.mkdir()
    (home / ".codex").mkdir(parents=True)
    source = Path(next(iter(tests.support.__path__)), "agent_programs.py").read_text()
    for name in ("claude", "codex", "opencode", "aider", "mini"):
        (folder / name).write_text(f"#!/usr/bin/env python3\n{source}")
        (folder / name).chmod(0o755)
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE", "CODEX_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(home))
    rig.plan(check=f"{CHECK} && echo tests-$((1 + 1))-passed")
    (mode := folder / "mode").write_text("working")
    return mode


def spent(rig):
    total = usage(rig.project)
    return total.prompt_tokens, total.completion_tokens


def printed_by_agent(rig):
    return rig.log.partition("I was given")[2].partition("edited calc.py")[0]


def assert_outage(rig):
    assert rig.run(code=2)["results"][0]["status"] == "failed-endpoint"
    assert (rig.ledger(), rig.box.lane("bugs")) == ([], ["fix.md"])


@pytest.mark.parametrize(
    ("name", "cached", "cost"),
    zip(AGENTS, [800, 800, 800, None, 800], [0.5, None, 0.5, 0.5, None], strict=True),
)
def test_a_name_is_enough_to_run_tests_finish_and_be_counted(rig, server, name, cached, cost):
    rig.settings(agents=[name])
    report = rig.run()
    assert "tests-2-passed" in printed_by_agent(rig) and '{"type"' not in rig.log
    assert rig.box.git("log", "-1", "--format=%s", "feature/fix") == "Make add return the sum"
    assert rig.kept(report, "step-1-try-1.reply.md").startswith("Fixed.\n")
    total = usage(rig.project)
    assert (*spent(rig), total.cached_tokens) == (2000, 100, cached)
    assert (total.cost, total.estimated_calls) == (cost, 0)
    assert load_settings(rig.project).agents[0].reports_cost == bool(cost)


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("mode", ["no-login", "refused", "quota", "down"])
def test_an_outage_is_no_strike_and_spends_nothing(rig, server, name, mode):
    server.write_text(mode)
    rig.settings(agents=[name])
    assert_outage(rig)
    assert spent(rig) == (0, 0) and "changed nothing" not in rig.log


@pytest.mark.parametrize("name", AGENTS)
def test_after_an_outage_midway_the_spending_counts_and_the_next_starts_afresh(rig, server, name):
    server.write_text("refused-later")
    script = f"grep -q 'a - b' calc.py && {{ {MEND}; }}"
    spare = {"name": "spare", "tier": "small", "command": ["sh", "-c", script]}
    rig.settings(agents=[{"name": name, "tier": "mid"}, spare])
    report = rig.run()
    assert [row["model"] for row in rig.ledger()] == ["spare"]
    assert report["results"][0]["attempts"] == 1
    theirs = usage(rig.project).by_model[name]
    assert (theirs.prompt_tokens, theirs.completion_tokens) == (1000, 50)
    assert "+    return a + b" in rig.kept(report, f"step-1-try-1-{name}.diff")


@pytest.mark.parametrize("name", ["claude", "codex"])
def test_endless_retries_are_cut_short(rig, server, name, monkeypatch):
    monkeypatch.setattr(command, "OUTAGE_SECONDS", 0.3)
    server.write_text("retrying")
    rig.settings(agents=[name])
    assert_outage(rig)


@pytest.mark.parametrize("name", AGENTS)
def test_a_stopped_try_is_counted(rig, server, name):
    server.write_text("hanging")
    rig.settings(agents=[name])
    run = rig.start()
    wait_until((rig.pool / "waiting").exists)
    stop_run(rig.project, run)
    assert rig.wait(run).state == "stopped"
    assert spent(rig) == (1000, 50)


def test_a_try_that_times_out_is_a_strike_and_is_priced(rig, server):
    server.write_text("hanging")
    rig.plan(("Fix add", "calc.py, waiting", CHECK))
    rig.settings(agents=[{"name": "codex", "timeout": 2, "prices": PRICES}])
    rig.run(code=5)
    assert spent(rig) == (2000, 100) and 0 < usage(rig.project).cost <= 2.2
    assert load_settings(rig.project).agents[0].reports_cost


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_with_no_sandbox_an_agent_keeps_its_own_limits(rig, server, unconfined, name):
    rig.settings(agents=[name])
    rig.run()
    assert "the command was denied" in printed_by_agent(rig)


@pytest.mark.parametrize("name", ["aider", "mini-swe-agent"])
def test_with_no_sandbox_an_agent_that_has_no_limits_is_refused(rig, server, unconfined, name):
    rig.settings(agents=[name])
    assert_outage(rig)
    assert "without the sandbox" in rig.log and (rig.pool / "calc.py").read_text() == BUGGY
    assert [row.status for row in check_endpoints(rig.project, None)] == ["fail"]


@pytest.mark.parametrize(
    ("entry", "given"),
    [
        ("claude", ["ANTHROPIC"]),
        ("opencode", ["ANTHROPIC", "OPENAI"]),
        ({"name": "opencode", "model": "openai/x", "env": ["MY_API_KEY"]}, ["MY", "OPENAI"]),
    ],
)
def test_it_gets_only_the_keys_that_it_needs_masked(rig, server, monkeypatch, entry, given):
    for name in ("ANTHROPIC", "OPENAI", "MY"):
        monkeypatch.setenv(f"{name}_API_KEY", f"sk-made-up-for-{name}")
    rig.settings(agents=[entry])
    folder = rig.box.runs / rig.run()["run"]
    assert f"given {' '.join(f'[secret:{name}_API_KEY]' for name in given)}." in rig.log
    assert not any("sk-made-up" in file.read_text() for file in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "variable", "folder", "seen_as"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "", "$CLAUDE_CONFIG_DIR"),
        ("opencode", "XDG_DATA_HOME", "opencode", "~/.local/share/opencode"),
    ],
)
def test_a_moved_login_is_found(
    rig, server, tmp_path, monkeypatch, name, variable, folder, seen_as
):
    (login := tmp_path / "moved" / folder).mkdir(parents=True)
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    script = f"touch {seen_as}/refreshed; {MEND}"
    rig.settings(agents=[{"preset": name, "command": ["sh", "-c", script]}])
    rig.run()
    assert (login / "refreshed").exists()


def hire(rig, script, **more):
    rig.settings(agents=[{"name": "bot", "tier": "mid", "command": ["sh", "-c", script], **more}])


@pytest.mark.parametrize("line", ["claude", "codex", "opencode", "env A=1 aider"])
def test_an_own_command_gets_no_flags_but_is_counted(rig, server, line):
    rig.settings(agents=[{"name": "claude", "tier": "mid", "command": line}])
    [agent] = load_settings(rig.project).agents
    assert (agent.command, agent.reports_cost) == (tuple(line.split()), False)
    rig.run()
    assert spent(rig) == (2000, 100)


def test_a_scripts_report_is_recognised_in_one_long_unfinished_line(rig):
    counts = {"input_tokens": 7, "cache_read_input_tokens": 30, "output_tokens": 5}
    result = {"type": "result", "result": "é " * 60_000 + "\nSubject: Sum the two"}
    rig.box.write("report", json.dumps(result | {"usage": counts, "total_cost_usd": 0.5}))
    rig.box.commit()
    hire(rig, f"""{MEND}; echo '{{"type": 3}} {{'; echo '{{"type": []}}'; cat report""")
    rig.run()
    assert (*spent(rig), usage(rig.project).cost) == (37, 5, 0.5)
    assert rig.box.git("log", "-1", "--format=%s", "feature/fix") == "Sum the two"


def test_a_command_that_reports_nothing_is_estimated(rig):
    hire(rig, f"{MEND}; printf %0400d 0", prices=PRICES)
    task = rig.kept(rig.run(), "step-1-try-1.task.md")
    total = usage(rig.project)
    assert (spent(rig), total.estimated_calls) == ((len(task) // 4 + 1, 100), 1)
    assert total.cost == pytest.approx(total.prompt_tokens / 1000 + 0.2)


def test_a_printed_error_is_an_outage_only_if_no_work_followed(rig):
    complain = "echo litellm.AuthenticationError: refused"
    hire(rig, complain)
    assert_outage(rig)
    hire(rig, f"{complain}; {MEND}")
    rig.run()


def test_a_model_that_talks_of_outages_and_does_nothing_gets_its_strikes(rig):
    said = {"type": "agent_message", "text": "API Error: 401 is the rate limit bug"}
    events = [{"type": "item.completed", "item": said}, {"type": "turn.completed", "usage": {}}]
    hire(rig, "; ".join(f"echo '{json.dumps(event)}'" for event in events))
    assert rig.run(code=5)["results"][0]["status"] == "escalate"


def test_consent_shows_all_that_a_preset_may_run(rig):
    entry = {"name": "cheap", "preset": "codex", "model": "small", "args": "--oss", "env": "MINE"}
    rig.settings(agents=[entry])
    start = "codex exec --json -c allow_login_shell=false --model small --sandbox"
    assert read_fleet(rig.project, None).consent == (
        f"Run the agent cheap with $MINE, $CODEX_API_KEY: {start} danger-full-access --oss",
        f"With no sandbox, run cheap as: {start} workspace-write --oss",
        "Let cheap write ~/.codex",
    )


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("[claud]", "agent claud: no such preset.*did you mean claude"),
        ("[gemini]", "no such preset"),
        ("[claude, claude]", "used twice"),
        ("[{claude: {slots: 2}}]", "write `- name: claude`"),
        ("[{name: a, preset: b}]", "no such preset"),
        ("[{name: a, tier: mid, command: a, model: b}]", "`model` needs a `preset`"),
        ("[{name: claude, model: --help}]", "`model` must be"),
        ("[{name: claude, args: [--max-turns, 3]}]", "of `args` in quotes"),
        ("[{name: codex, prices: 3}]", "`prices` must be"),
        ("[3]", "expected one of claude"),
    ],
)
def test_a_wrong_entry_is_refused_by_cause(box, typed, cause):
    box.write(".anchor/tui.yaml", f"agents: {typed}\n")
    with pytest.raises(AnchorError, match=cause):
        load_settings(box.project)


def test_settings_without_agents_do_not_load_the_presets(box):
    box.write(".anchor/tui.yaml", "verify: make\nagents: []\n")
    code = (
        "import sys; from anchor_tui.engine import config, project;"
        "print(config.load_settings(project.Project(sys.argv[1])).verify, *sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, box.root], text=True)
    assert loaded.startswith("make ") and "presets" not in loaded
