"""Whole runs: whose fault a denial is, hosts with fewer mechanisms, and what the operator sees."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from anchor_tui.engine.config import SandboxSettings, load_settings
from anchor_tui.engine.errors import UnreadableFile
from tests.app.driver import SMALL, running
from tests.engine.runs.test_processes import is_gone
from tests.support.other_host import OWN_ADDRESS, OWN_PORT
from tests.support.past_runs import journal_lines
from tests.support.projects import COMMAND, ScratchProject, wait_until
from tests.support.rig import BUGGY, CHECK, FIX, WRONG, Rig, whole
from tests.support.sandbox import LINUX_MECHANISMS, WORKING, as_root, needs_sandbox, on_host

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="imitates other Linux hosts")
NEITHER = on_host("no-namespaces", "no-landlock")
NOBODY = 65534


def test_a_denial_on_the_base_is_no_strike(rig, mechanism):
    mine = rig.box.write("other.py", "uncommitted work\n")
    rig.plan(check=f"echo gone > {mine} && {CHECK}")
    server = rig.serve(FIX)
    cause = rig.run(code=2)["cause"]
    assert "untouched base" in cause and "`sandbox: {write: [other.py]}`" in cause
    assert mine.read_text() == "uncommitted work\n" and len(server.requests) == 1
    assert rig.box.lane("bugs") == ["fix.md"] and not rig.ledger()


def test_a_denial_that_only_the_models_code_meets_is_a_failed_check(rig, mechanism):
    mine = rig.box.write("other.py", "uncommitted work\n")
    rig.plan(check=f"{sys.executable} calc.py && {CHECK}")
    server = rig.serve(whole("calc.py", f"{BUGGY}open({str(mine)!r}, 'w')\n"), FIX)
    assert rig.run()["results"][0]["attempts"] == 2
    assert "the sandbox refused" in server.requests[1].prompt
    assert mine.read_text() == "uncommitted work\n"


def test_a_refused_server_is_no_strike_though_nothing_prints_its_port(rig, mechanism):
    with socket.create_server(("127.0.0.1", 0)) as database:
        port = database.getsockname()[1]
        connect = f"import socket; socket.create_connection(('localhost', {port - 1} + 1))"
        rig.plan(check=f'{sys.executable} -c "{connect}"')
        rig.serve(FIX)
        assert f"{{connect: [{port}]}}" in rig.run(code=2)["cause"]


def test_a_landings_checks_are_confined(rig, mechanism):
    rig.serve(FIX)
    rig.run()
    rig.settings(verify=f"touch {rig.box.root}/planted")
    assert (
        "the sandbox refused to write" in rig.box.cli("review", "fix", "--approve", code=2).stderr
    )
    assert not (rig.box.root / "planted").exists() and rig.box.lane("review-needed") == ["fix.md"]


def test_setup_reads_only_the_files_that_it_names(rig, mechanism):
    for name in ("named", "other"):
        rig.box.write(name, name)
    rig.settings(setup='cp "$ANCHOR_PROJECT/named" . && cd "$ANCHOR_PROJECT" && cat ./other')
    rig.serve(FIX)
    assert "setup failed" in rig.run(code=2)["cause"] and (rig.pool / "named").exists()


def test_what_setup_puts_in_its_home_is_there_for_checks_to_read(rig, mechanism):
    rig.settings(setup="mkdir -p ~/.cache/tool && echo x > ~/.cache/tool/a")
    rig.plan(check=f"grep -q x ~/.cache/tool/a && ! rm ~/.cache/tool/a 2>&- && {CHECK}")
    rig.serve(FIX)
    assert rig.run()["verified"] and not (Path.home() / ".cache/tool").exists()


def test_an_agent_commits_and_renews_its_login_but_reaches_nothing_else(rig, mechanism):
    login, key = (rig.box.write(Path.home() / p, "old") for p in (".codex/auth.json", ".ssh/key"))
    script = (
        "#!/bin/sh\nset -e\nsed -i 's/-/+/' calc.py\necho new > ~/.codex/auth.json\n"
        f"git commit -qam Mine && git branch -f main && cat {key} || touch {rig.box.root}/x || true"
    )
    rig.box.write("tools/codex", script).chmod(0o755)
    rig.settings(agents=[{"name": "codex", "tier": "mid", "command": "tools/codex"}])
    report = rig.run()
    assert report["verified"] and "old" not in report["results"][0]["output"]
    assert login.read_text() == "new\n" and not (rig.box.root / "x").exists()
    assert rig.box.git("rev-parse", "main") == rig.base


def test_a_named_checkouts_git_folder_and_dependencies_stay_read_only(rig, mechanism):
    helper = rig.box.write("node_modules/helper.js", "mine")
    rig.plan(check=f"echo x > {helper}; echo x > .git/hooks/pre-push; {CHECK}")
    rig.serve(FIX)
    assert rig.run(worktree=str(rig.box.root))["verified"]
    assert helper.read_text() == "mine" and not (rig.box.root / ".git/hooks/pre-push").exists()


def test_a_named_checkout_takes_a_new_folder_or_the_denial_says_how(rig, mechanism):
    rig.plan(check=f"mkdir -p build && {CHECK}")
    rig.serve(FIX)
    if mechanism == "landlock":
        assert "{write: [.]}" in rig.run(code=2, worktree=str(rig.box.root))["cause"]
        rig.settings(sandbox={"write": ["."]})
    assert rig.run(worktree=str(rig.box.root))["verified"]


def test_a_checkout_under_a_toolchains_folder_stays_hidden(rig, mechanism):
    inner = Rig(ScratchProject(Path.home() / "sdk/shop"), rig._cleanup)
    inner.plan(
        check=f"! cat {inner.box.root}/other.py {inner.box.root}/.plans/*/* 2>&- | grep .".replace(
            "|", "\\|"
        )
    )
    inner.serve(FIX)
    assert inner.run()["checks_passed"]


def test_doctor_deep_never_changes_the_checkout(rig, unconfined):
    kept = rig.box.write("dist/app", "mine")
    assert deep(rig, verify="rm -f dist/*; false")["status"] == "fail" and kept.exists()


def test_a_repository_planted_in_a_submodules_folder_runs_nothing(rig, mechanism, tmp_path):
    rig.box.git("update-index", "--add", "--cacheinfo", f"160000,{rig.base},lib")
    rig.box.git("commit", "-m", "Add a submodule")
    (rig.box.root / "lib").mkdir()
    plant = f"git init -q lib && git -C lib config core.fsmonitor 'touch {tmp_path}/ran'"
    rig.plan(check=f"{plant} && {CHECK}")
    rig.serve(WRONG, FIX)
    rig.run(code=None)
    assert (rig.pool / "lib/.git").exists() and not (tmp_path / "ran").exists()


def test_a_killed_run_takes_its_confined_check_and_temporary_space_along(rig, mechanism):
    rig.plan(check='echo "$HOME" > home; sleep 300')
    rig.serve(FIX)
    run = psutil.Process(journal_lines(rig.project, rig.start())[0]["pid"])
    home = wait_until(lambda: (rig.pool / "home").exists() and (rig.pool / "home").read_text())
    children = run.children(recursive=True)
    run.kill()
    wait_until(lambda: all(is_gone(child.pid) for child in children))
    assert not os.path.exists(home.strip())


def pytest_under(restrictions, mechanism):
    """The confinement tests again, in a process with those restrictions."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o1777)
        tests = str(Path(__file__).with_name("test_confinement.py"))
        flags = ("-q", "-k", mechanism, "-p", "no:cacheprovider", f"--basetemp={folder}/t")
        done = subprocess.run(
            [*on_host(*restrictions), sys.executable, "-m", "pytest", tests, *flags],
            env={**os.environ, "HOME": folder},
            cwd=folder,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@as_root
@pytest.mark.parametrize("name", LINUX_MECHANISMS)
def test_an_ordinary_user_is_confined_alike(name):
    if "passed" not in pytest_under([f"uid={NOBODY}"], name):
        pytest.skip(f"only root has {name} here")


@pytest.mark.skipif("landlock" not in WORKING, reason="no Landlock here")
def test_the_guard_holds_where_it_cannot_connect_for_the_command():
    assert "skipped" not in pytest_under(["docker"], "landlock")


@as_root
@pytest.mark.parametrize("name", LINUX_MECHANISMS)
def test_another_address_needs_the_network_setting(rig, name):
    """In a network of the test's own, where a server listens beyond loopback."""
    connect = f"import socket; socket.create_connection(('{OWN_ADDRESS}', {OWN_PORT}))"
    for network, code in ((False, "fail"), (True, "ok")):
        sandbox = {"mechanism": name, "network": network}
        rig.settings(verify=f'{sys.executable} -c "{connect}"', sandbox=sandbox)
        command = [*on_host("own-network"), *COMMAND, "doctor", "--deep", "--json"]
        done = subprocess.run(command, cwd=rig.box.root, capture_output=True)
        row = json.loads(done.stdout)["checks"][-1]
        assert row["status"] == code and ("{network: true}" in row["fix"]) != network


def cli_on(host, *arguments, cwd):
    env = {**os.environ, "ANCHOR_TUI_SANDBOX": ""}
    return subprocess.run(
        [*host, *COMMAND, *arguments], cwd=cwd, env=env, capture_output=True, text=True
    )


@pytest.mark.skipif("landlock" not in WORKING, reason="no Landlock here")
def test_landlock_is_chosen_where_namespaces_are_refused(rig):
    said = cli_on(on_host("no-namespaces"), "doctor", cwd=rig.box.root).stdout
    assert "landlock; it cannot stop" in said


@linux_only
def test_with_no_mechanism_a_run_is_refused_until_the_sandbox_is_off(rig):
    server = rig.serve(FIX)
    refused = cli_on(NEITHER, "run", "fix", cwd=rig.box.root)
    assert refused.returncode == 2 and "`sandbox: off`" in refused.stderr
    assert rig.box.lane("bugs") == ["fix.md"] and not server.requests
    assert cli_on(NEITHER, "doctor", cwd=rig.box.root).returncode == 5
    rig.box.write(".anchor/tui.yaml", "sandbox: off\n")
    assert cli_on(NEITHER, "run", "fix", cwd=rig.box.root).returncode == 0


@linux_only
def test_the_demo_works_with_no_mechanism(tmp_path):
    assert cli_on(NEITHER, "demo", "shop", cwd=tmp_path).returncode == 0
    landed = cli_on(NEITHER, "review", "show-cents", "--approve", cwd=tmp_path / "shop")
    assert landed.returncode == 0, landed.stderr


async def test_the_app_asks_before_a_projects_file_widens_the_sandbox(rig):
    server = rig.serve(FIX)
    rig.settings(sandbox={"read": ["~/models"], "network": True})
    async with running(rig.project, SMALL) as app:
        await app.see("Allow a wider sandbox?", "Let checks use the network", "Let commands read")
        await app.press("n", "r")
        await app.see("Allow a wider sandbox?")
        assert not server.requests
        await app.press("y")
        await app.until(lambda: rig.box.lane("review-needed"))
        rig.settings(sandbox="off")
        await app.press("3")
        await app.see("calc.py")
        await app.press("a")
        await app.see("with no sandbox")
        assert rig.box.lane("review-needed") == ["fix.md"]


async def test_the_fleet_page_names_the_mechanism_and_its_limits(rig, mechanism):
    async with running(rig.project) as app:
        await app.press("4")
        await app.see(f"Sandbox: {mechanism}; it cannot stop", "disk")


def deep(rig, **settings):
    rig.settings(**settings)
    return rig.box.json("doctor", "--deep", code=None)["checks"][-1]


@needs_sandbox
def test_doctor_deep_explains_a_difference_from_the_checkout(rig, mechanism, monkeypatch):
    assert deep(rig, setup="touch made", verify="test -f made")["status"] == "ok"
    assert "setup failed" in deep(rig, setup="false")["detail"]
    monkeypatch.setenv("SHOP_MODE", "test")
    assert "{env: [SHOP_MODE]}" in deep(rig, verify='test "$SHOP_MODE" = test')["fix"]
    rig.box.write(".env", "A=1\n")
    assert (
        "passes with your files; only your checkout has .env"
        in deep(rig, verify="test -s .env")["fix"]
    )
    assert ".env is in your checkout" in deep(rig, verify="cat .env")["fix"]
    assert "only your checkout has .env" in deep(rig, verify="test -s .env && false")["fix"]
    rig.box.write("calc.py", BUGGY.replace("-", "+"))
    assert "differs from that commit in calc.py" in deep(rig, verify=CHECK)["fix"]
    assert [path.name for path in rig.box.pool.glob("run@?")] == ["run@1"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("off", {"mechanism": "off"}),
        ('"off"', {"mechanism": "off"}),
        ("on", {}),
        ("{read: $HOME/my data, memory: 16}", {"read": ("~/my data",), "memory": 16 * 10**9}),
        ("{env: 'A, $B', memory: 512 MiB}", {"env": ("A", "B"), "memory": 512 << 20}),
        (
            "{connect: ['localhost:5432', 80, /run/a]}",
            {"connect": (5432, 80, "/run/a")},
        ),
        ("{netwrok: true}", "did you mean network"),
        ("{connect: [db.example.test:5432]}", "network: true"),
        ("{env: [TOKEN=abc]}", "not their values"),
        ("{read: [~]}", "bare ~"),
        ("{read: 'a, b'}", "list of paths"),
        ("{memory: lots}", "number of GB"),
        ("{mechanism: off}", "namespaces or landlock"),
        ("[network]", "must be `off`"),
    ],
)
def test_the_setting_as_people_type_it(box, text, expected):
    box.write(".anchor/tui.yaml", f"sandbox: {text}\n")
    if isinstance(expected, dict):
        assert load_settings(box.project).sandbox == SandboxSettings(**expected)
    else:
        with pytest.raises(UnreadableFile, match=expected):
            load_settings(box.project)
