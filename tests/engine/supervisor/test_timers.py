import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anchor_tui.cli.main import main
from anchor_tui.engine.doctor.timers import check_timers
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import LOG_BYTES
from anchor_tui.engine.supervisor.timers.cron import cron_lines, schedules
from anchor_tui.engine.supervisor.timers.jobs import TimerJob, read_interval
from tests.support.projects import ScratchProject
from tests.support.tools import Tools

WORKER = "--worker=agent=a,tier=mid"
NAMES = [
    "my app",
    "it's",
    'say "hi"',
    "$HOME ${x}",
    "café",
    "a%hb",
    "a\\%b\\\\c\\",
    "end ",
    "x" * 250,
]
ANALYZE = shutil.which("systemd-analyze")


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """No test here can reach the real systemctl, loginctl or crontab."""
    return Tools(tmp_path / "bin", monkeypatch, keep=["git"])


@pytest.fixture
def watch(capsys):
    def call(box, *arguments, code=0):
        assert main(["watch", "-p", str(box.root), *map(str, arguments)]) == code
        return capsys.readouterr()

    return call


def as_cron_would(line):
    """`\\%` and `\\\\` lose their backslash, and a bare `%` ends the command."""
    command = re.match(r"(?:\\.|[^%])*", line.split(" ", 5)[5])[0]
    bare = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"]}
    return subprocess.run(["/bin/sh", "-c", re.sub(r"\\([%\\])", r"\1", command)], env=bare)


def test_units_have_the_names_and_settings_of_the_contract(box, watch):
    said = watch(box, "--emit=both", WORKER, "--up").out.splitlines()
    assert [line[4:] for line in said if line.startswith("### ")] == [
        *("anchor-watch-myapp-a.service", "anchor-watch-myapp-a.timer"),
        *("anchor-up-myapp.service", "crontab"),
    ]
    wanted = (
        "Type=oneshot|SuccessExitStatus=0 1|OnBootSec=2min|OnUnitActiveSec=5min|Persistent=true"
    )
    assert {*wanted.split("|"), "KillMode=process"} <= set(said)
    assert said[-2].startswith("*/5 * * * * ") and said[-1].startswith("@reboot ")


@pytest.mark.skipif(not ANALYZE, reason="needs systemd-analyze")
def test_systemd_reads_back_every_path(tmp_path, watch):
    for name in NAMES:
        odd = "--worker=agent=ü @%i;,tier=mid,interval=1d1h30m5s,run=1"
        watch(
            ScratchProject(tmp_path / name), "--write-dir", tmp_path / "units", WORKER, odd, "--up"
        )
    units = list((tmp_path / "units").iterdir())
    assert len(units) == 5 * len(NAMES)

    def verify(**env):
        command = [ANALYZE, "--user", "verify", "--man=no", *units]
        env["XDG_RUNTIME_DIR"] = str(tmp_path)
        return subprocess.run(command, env=env, capture_output=True, text=True)

    done = verify()
    assert done.returncode == 0 and "anchor-" not in done.stderr, done.stderr
    read = re.findall(r"WorkingDirectory: (.*)", verify(SYSTEMD_LOG_LEVEL="debug").stdout)
    assert {str(tmp_path.resolve() / name) for name in NAMES} <= set(read)


def test_cron_lines_claim_under_sh_and_satisfy_doctor(tmp_path, watch, tools):
    box = ScratchProject(tmp_path / "".join(NAMES[:-1]))
    box.plan("bugs/fix.md")
    table = watch(box, "--emit=cron", "--worker=agent=50% a,tier=mid,interval=45m").out
    assert as_cron_would(table.splitlines()[1]).returncode == 0
    assert (box.plans / "watch-50% a.log").read_text() == f"{box.plans}/in-progress/fix.md\n"
    tools.answer("crontab", {"-l": table})
    assert [(row.status, row.detail) for row in check_timers(box.project)] == [
        ("ok", "cron, 50% a: installed")
    ]


def test_every_cron_schedule_keeps_its_interval():
    def values(field, size):
        step = int(field[2:] or 1) if field[0] == "*" else None
        return range(0, size, step) if step else list(map(int, field.split(",")))

    for step in range(1, 1500):
        if 1440 % step:
            with pytest.raises(AnchorError, match="cron cannot"):
                schedules(step * 60)
            continue
        lines = [line.split() for line in schedules(step * 60)]
        times = [h * 60 + m for f in lines for m in values(f[0], 60) for h in values(f[1], 24)]
        assert sorted(times) == list(range(0, 1440, step))


def test_intervals():
    typed = ("300", "5m", "1h30m", "1d", "1H 30 min")
    assert list(map(read_interval, typed)) == [300, 300, 5400, 86400, 5400]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(([f"{WORKER},interval={i}"], "interval") for i in ("banana", "0", "-5m", "1h30", "999d")),
        ([f"{WORKER},interval=7m"], "cron cannot"),
        ([f"{WORKER},intervall=5m"], "did you mean interval"),
        ([f"{WORKER},run"], "key=value"),
        ([f"{WORKER},model=a\nb"], "no unit or crontab can hold"),
        ([f"{WORKER},model={'m' * 1000}"], "longer than cron's"),
        (["--worker=agent=a"], "tier= or endpoint="),
        (["--worker=agent=a,tier=huge"], "no tier"),
        ([WORKER, WORKER], "two workers"),
        ([WORKER, "--run"], "a timer takes them in --worker"),
        ([WORKER, "--python=/no/python"], "cannot run anchor-tui"),
        ([], "--worker"),
    ],
)
def test_refusals_print_no_unit(box, watch, arguments, cause):
    said = watch(box, "--emit=both", *arguments, code=2)
    assert cause in said.err and not said.out


def test_projects_of_one_name_get_distinct_and_lasting_names(tmp_path, watch):
    boxes = [ScratchProject(tmp_path / side / "App") for side in "ab"]
    names = [watch(box, "--emit=systemd", WORKER).out.split()[1] for box in boxes * 2]
    assert names[0] == "anchor-watch-app-a.service" != names[1]
    assert names[:2] == names[2:]


def test_a_broken_installation_does_not_read_as_idle(box, watch):
    start = re.search(r'-c "(.*?)"', watch(box, "--emit=systemd", WORKER).out)[1]
    arguments = ["-P", "-c", start, "work", f"--project={box.root}"]
    for flags, code in (([], 1), (["-I", "-S"], 2)):
        assert subprocess.run([sys.executable, *flags, *arguments]).returncode == code


def test_install_enables_warns_of_linger_and_replaces_only_when_told(box, watch, tools):
    calls = box.root / "calls"
    state = "ActiveState=active\\nUnitFileState=enabled\\nResult=success\\n"
    tools.script("systemctl", f'echo "$*" >> {calls}; printf "{state}"')
    tools.answer("loginctl", {"Linger": "Linger=no"})
    assert "enable-linger" in watch(box, "--install-user", WORKER, "--up").err
    assert calls.read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable --now anchor-watch-myapp-a.timer anchor-up-myapp.service",
    ]
    timer = Path.home() / ".config/systemd/user/anchor-watch-myapp-a.timer"
    assert "--yes" in watch(box, "--install-user", f"{WORKER},interval=1h", code=2).err
    assert "=5min" in timer.read_text()
    tools.answer("loginctl", {"Linger": "Linger=yes"})
    assert not watch(box, "--install-user", f"{WORKER},interval=1h", "--yes").err
    assert "=1h" in timer.read_text()
    assert [row.status for row in check_timers(box.project)] == ["ok", "ok"]
    assert "anchor-up-myapp.service  active" in watch(box, "--status").out


def test_install_without_a_user_session_says_what_is_left(box, watch, tools):
    tools.script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    assert "enable --now anchor-watch-myapp-a" in watch(box, "--install-user", WORKER, code=2).err


def test_status_and_a_turn_of_work(box, watch):
    box.write(".anchor/conventions.md", "- **Preferred orchestrator:** `big-model` (for now)\n")
    watch(box, "--once", "--tier=mid", code=1)
    box.plan("bugs/fix.md")
    said = watch(box, "--status").out
    assert re.search(r"bugs +1 plan", said) and "orchestrator: big-model\n" in said
    assert "--tier" in watch(box, "--once", code=2).err
    assert watch(box, "--triage", "--tier=mid").out.startswith("take: bugs/fix.md")
    watch(box, "--once", "--tier=mid")
    assert watch(box, "--list", "--tier=mid").out.endswith("\twatch-tester\n")
    shutil.rmtree(box.plans)
    watch(box, "--status", code=2)


def test_the_supervisors_unit_carries_its_cluster(box):
    unit = box.cli("watch", "--up", "--ray", "head:6379", "--emit", "systemd").stdout
    assert " --ray=head:6379\n" in unit


def test_a_cron_line_keeps_its_log_short(box):
    log = box.write(".plans/watch-a.log", b"x" * (LOG_BYTES + 1))
    (line,) = cron_lines(box.project, TimerJob("a", (), None, False), "true")
    subprocess.run(line.removeprefix("@reboot "), shell=True, env={"PATH": os.defpath}, check=True)
    assert not log.exists() and log.with_name("watch-a.log.1").exists()
