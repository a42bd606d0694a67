"""The output of systemctl, loginctl and crontab here is constructed."""

import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from anchor_tui.engine.doctor.checks import examine
from anchor_tui.engine.plans.leases import Lease, create_lease
from tests.support.sandbox import MECHANISM
from tests.support.server import Fail, ModelServer, closed_url
from tests.support.tools import Tools

AREAS = ["git", "tree", "registry", "endpoints", "leases", "disk", "storage", "sandbox", "timers"]
EVERY_ROLE = {role: ["executor"] for role in ("critic", "planner")}


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    return Tools(tmp_path / "bin", monkeypatch, keep=["git"])


def rows(box, area):
    checks = examine(box.project)
    assert all(check.fix for check in checks if check.status != "ok")
    return [f"{c.status}: {c.detail} | {c.fix}" for c in checks if c.area == area]


def test_a_sound_project_is_left_untouched(box):
    def files():
        paths = (p for p in [box.root, *box.root.rglob("*")] if "/.git/anchor-tui" not in str(p))
        return {path: path.stat().st_mtime_ns for path in paths if path.name != ".git"}

    with ModelServer() as server:
        box.plan("bugs/a.md")
        box.write(".anchor/endpoints.yaml", server.registry(roles=EVERY_ROLE))
        box.commit()
        before = files()
        report = box.json("doctor")
    statuses = [(c["area"], c["status"]) for c in report["checks"] if c["area"] != "disk"]
    expected = {area: "ok" for area in AREAS if area != "disk"}
    assert set(statuses) == {
        *(expected | {"sandbox": "warn"} if MECHANISM == "off" else expected).items()
    }
    assert files() == before and server.requests == []


def test_no_tree_no_git_and_a_broken_registry(box, tools):
    box.plans.rmdir()
    (tools.folder / "git").unlink()
    box.write(".anchor/endpoints.yaml", "endpoints: [")
    report = box.json("doctor", code=5)
    statuses = [check["status"] for check in report["checks"]]
    assert statuses[:5] == ["fail", "fail", "fail", "unknown", "unknown"]
    text = box.cli("doctor", code=5).stdout
    assert "fix: install git" in text and "could not check: 2, FAILED: 3" in text


def test_git(box, tools):
    assert "git init" in rows(box, "git")[0]
    box.git("init", "-q")
    assert rows(box, "git")[0].endswith("has no commit yet | commit your files first")
    (tools.folder / "git").unlink()
    tools.script("git", "echo git version 2.25.1")
    assert "too old" in rows(box, "git")[0]


def test_tree_problems_are_named_up_to_a_limit(box):
    for number in range(7):
        box.plan(f"bugs/{number}.md", depends_on="nothing-such")
    found = rows(box, "tree")
    assert "bugs/0.md" in found[0] and found[5].startswith("fail: 2 more problems")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Fail(401), "fail: mock: needs $ANCHOR_API_KEY"),
        (Fail(503, {"error": {"message": "Loading model"}}), "warn: mock: loading"),
        (Fail(200, {"data": [{"id": "x"}, {"id": "y"}]}), "mock-model"),
    ],
)
def test_endpoints(box, answer, expected):
    with ModelServer(models=answer) as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        (row,) = rows(box, "endpoints")
    assert expected in row and not row.startswith("ok")


def test_a_dead_endpoint_and_no_executor(box):
    entry = f"{{name: a, tier: frontier, model: m, base_url: '{closed_url()}'}}"
    box.write(
        ".anchor/endpoints.yaml", f"endpoints: [{entry}]\nroles: {{executor: [swarm], critic: []}}"
    )
    assert re.match(r"fail: a: since .+: connection refused", rows(box, "endpoints")[0])
    assert not any("critic" in row for row in rows(box, "registry"))
    assert any(row.startswith("fail: no endpoint for the exec") for row in rows(box, "registry"))


def test_a_stale_leases_fix_works(box):
    box.plan("in-progress/a.md")
    create_lease(box.project, Lease("in-progress/a.md", "gone", 1, 2))
    box.write(".plans/.leases/bugs__b.md.json", "")
    stale, stray = rows(box, "leases")
    assert stale.startswith("fail: in-progress/a.md: expired, held by gone")
    assert stray.startswith("warn: bugs__b.md.json")
    os.unlink(stray.partition("| rm ")[2])
    box.cli(*stale.partition("| anchor-tui ")[2].split())
    assert rows(box, "leases") == ["ok: 1 in progress, none stale | "]


@pytest.mark.parametrize(("mib", "status"), [(50, "fail"), (500, "warn"), (5000, "ok")])
def test_disk(box, monkeypatch, mib, status):
    disk = SimpleNamespace(f_bavail=mib, f_frsize=1 << 20, f_files=0, f_favail=0)
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    assert rows(box, "disk")[0].startswith(status)
    box.write("var", "")
    assert "is not a folder" in "".join(rows(box, "disk"))


def install(folder, program=sys.executable):
    units = Path.home() / ".config/systemd/user"
    units.mkdir(parents=True, exist_ok=True)
    (units / "anchor-watch-myapp-a.timer").write_text("[Timer]\nOnUnitActiveSec=5min\n")
    service = f"[Service]\nWorkingDirectory={folder}\nExecStart={program} work\n"
    (units / "anchor-watch-myapp-a.service").write_text(service)


@pytest.mark.parametrize(
    ("active", "result", "linger", "expected"),
    [
        ("active", "success", "yes", ["ok"]),
        ("active", "success", "no", ["ok", "warn"]),
        ("active", "exit-code", "yes", ["fail"]),
        ("inactive", "success", "yes", ["fail"]),
    ],
)
def test_timer_states(box, tools, active, result, linger, expected):
    install(box.root)
    timer = f"ActiveState={active}\nUnitFileState=enabled"
    tools.answer("systemctl", {".timer": timer, ".service": f"Result={result}"})
    tools.answer("loginctl", {"Linger": f"Linger={linger}"})
    assert [row.partition(":")[0] for row in rows(box, "timers")] == expected


def test_unit_files(box, tools):
    tools.script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1")
    for arguments, expected in [
        ([box.root], "unknown: anchor-watch-myapp-a: systemctl failed"),
        ([box.root, box.root / "gone"], "gone is missing"),
        ([f"'{box.root}'"], "no quotes"),
        ([box.root / "moved"], "moved is gone"),
        ([tools.folder], "ok: none installed"),
    ]:
        install(*arguments)
        assert expected in rows(box, "timers")[0]


def test_cron_lines(box, tools):
    def line(step, agent, root=box.root, program=sys.executable):
        log = f"{root}/.plans/watch-{agent}.log"
        return f"*/{step} * * * *  cd {root} && A=b {program} work >>{log} 2>&1"

    lines = [line(5, "a"), line(90, "b"), line(5, "c", program=box.root / "gone"), line(5, "d%")]
    tools.answer("crontab", {"-l": "\n".join([*lines, "# " + line(5, "e"), line(5, "f", "/x")])})
    assert [row.partition(":")[0] for row in rows(box, "timers")] == ["ok", "fail", "fail", "fail"]
    tools.script("crontab", "echo 'no crontab for tester' >&2; exit 1")
    assert rows(box, "timers")[0].startswith("ok: none")
    tools.script("crontab", "echo 'Permission denied' >&2; exit 1")
    assert rows(box, "timers")[0].startswith("unknown")
