"""The first run, by keys alone."""

import contextlib
import os
import shutil
import sys

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.fleet.overview import read_fleet
from tests.app.driver import SMALL, Driver, make_app
from tests.support.rig import FOOTER
from tests.support.server import Fail, Hang, ModelServer, call, closed_url
from tests.support.terminal import Terminal

TEST = """\
import unittest, calc
class Calc(unittest.TestCase):
    def test_add(self): self.assertEqual(calc.add(2, 3), 5)
    def test_zero(self): self.assertEqual(calc.add(0, 0), 0)
"""


@pytest.fixture
def repo(box, monkeypatch):
    """A repository with a failing test, and no `.plans/`."""
    box.plans.rmdir()
    box.write("calc.py", "def add(a, b):\n    return a * b\n")
    box.write("test_calc.py", TEST)
    box.commit()
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:/usr/bin:/bin")
    return box


@contextlib.asynccontextmanager
async def setting_up(repo):
    async with make_app(repo.project).run_test(size=SMALL, notifications=True) as pilot:
        app = SetupDriver(pilot)
        await app.see("Set up this repository?")
        await app.press("y")
        await app.see("Where is your model server?")
        yield app


class SetupDriver(Driver):
    selected = None
    keys = 0

    async def press(self, *keys):
        self.keys += len(keys)
        await super().press(*keys)

    async def choose_later(self):
        await self.press("down", "down", "end", "enter")
        await self.see("How is the work checked?", "None yet")

    async def edit_test(self, command):
        await self.press("e")
        await self.see("The project's commands")
        await self.answer(command)
        await self.see("Nothing has been run yet")


def files_of(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def fixes_add(request):
    if "Reply with the word" in request.prompt:
        return "ready"
    if "Call the tool" in request.prompt:
        return call("read", path="README.md")
    if request.tools and request.body["messages"][-1]["role"] != "tool":
        return call("edit", path="calc.py", old="a * b", new="a + b")
    return f"Add the numbers.\n{FOOTER}"


async def test_four_keys_and_a_url_lead_to_a_task_that_is_merged(repo):
    with ModelServer(fixes_add) as server:
        async with setting_up(repo) as app:
            await app.answer(server.base_url)
            await app.see("Added mock-model", "python3 -m unittest", "Nothing has been run yet")
            assert not repo.pool.exists()
            await app.press("y")
            await app.see("1 test failing already: test_add", "Saved in", "AssertionError")
            await app.press("enter")
            await app.see("New plan")
            assert app.keys == 4
            await app.pilot.press(*"Make add add")
            await app.press("ctrl+r")
            await app.until(lambda: app.app.live.evidence, seconds=60)
            await app.press("v")
            await app.see(" Verified", "Evidence and diff")
            await app.press("a")
            await app.until(lambda: repo.lane("completed"))
            assert app.keys <= 8
    assert "a + b" in repo.git("show", "main:calc.py")


def test_nothing_is_written_until_the_person_agrees(repo):
    repo.write("src/deep/file.txt", "")
    before = files_of(repo.root)
    with Terminal(repo.root / "src/deep", size=(200, 50)) as terminal:
        terminal.wait_for(f"Folder    {repo.root}", "You are in src/deep/")
        terminal.type("1U!4\r")
        terminal.wait_for("Press y to set it up")
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    for flags in ([], ["--once"], ["--json"]):
        assert "no .plans/ folder" in repo.cli(*flags, code=1).stderr
    assert files_of(repo.root) == before


@pytest.mark.parametrize(("has_git", "needed"), [(False, "git init"), (True, "no commit yet")])
def test_it_says_what_a_folder_lacks(repo, has_git, needed):
    shutil.rmtree(repo.root / ".git")
    if has_git:
        repo.git("init", "-q")
    with Terminal(repo.root, size=(300, 24)) as terminal:
        terminal.wait_for(needed)
        assert terminal.wait_for_exit() == 1
    assert not repo.plans.exists()


async def test_a_bad_url_is_kept_and_a_typed_key_needs_no_consent(repo, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "a-secret-value")
    models = Fail(200, {"data": [{"id": "coder"}, {"id": "chatter"}]})
    with ModelServer(models=models) as server, ModelServer(models=Hang()) as silent:
        async with setting_up(repo) as app:
            await app.answer(url := closed_url())
            await app.see("correct the URL")
            assert app.app.focused.value == url
            await app.answer(silent.base_url)
            await app.see("Asking the server", "Esc cancel")
            await app.press("escape")
            await app.see("Enter connect")
            app.app.focused.value = server.base_url
            await app.press("tab")
            await app.answer("DESK_KEY")
            await app.see("Which model?")
            await app.press("down", "enter")
            await app.see("Added chatter")
        assert server.requests[0].headers["authorization"] == "Bearer a-secret-value"
    assert read_fleet(repo.project, None).consent == ()


async def test_an_installed_agent_is_offered_and_needs_no_consent(repo, tmp_path, monkeypatch):
    (program := tmp_path / "aider").touch(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    async with setting_up(repo) as app:
        await app.press("down", "down", "down")
        await app.see("Run the agent aider")
        await app.press("enter")
        await app.see("Using aider")
    fleet = read_fleet(repo.project, None)
    assert ([agent.name for agent in fleet.agents], fleet.consent) == (["aider"], ())


async def test_the_wizard_leads_back_and_a_known_fleet_is_not_asked_for(repo):
    with ModelServer() as server:
        async with setting_up(repo) as app:
            await app.press("down", "down", "enter")
            await app.see("Which machine will serve?")
            await app.press("escape")
            await app.see("Where is your model server?")
            await app.press("enter")
            await app.see("Which machine will serve?")
            repo.write(".anchor/endpoints.yaml", server.registry())
            await app.press("1")
            await app.see("Using mock", "How is the work checked?")
        shutil.rmtree(repo.plans)
        with Terminal(repo.root) as terminal:
            terminal.wait_for("Set up this repository?")
            terminal.type("yy")  # The second must not agree to commands that nobody has seen.
            terminal.wait_for("Using what you have already: mock", "Nothing has been run yet")
            terminal.type("\x03")
            assert terminal.wait_for_exit() == 0
        assert not repo.pool.exists()


async def test_a_command_that_would_stop_every_run_is_not_kept(repo):
    settings = repo.write(".anchor/tui.yaml", before := "# mine\nmax_turns: 7  # few\n")
    async with setting_up(repo) as app:
        await app.choose_later()
        await app.edit_test("no-such-runner -q")
        await app.press("y")
        await app.see("cannot start no-such-runner. Install it", "it was not saved")
        assert settings.read_text() == before
        await app.edit_test("echo begun; sleep 600")
        await app.press("y")
        await app.see("│ begun")
        await app.press("x")
        await app.see("y try ", "s skip")
        assert settings.read_text() == before
        await app.press("w")
        await app.see("New plan")
        await app.press("escape")
        await app.see("Press n to write your first plan")
    assert settings.read_text() == f"{before}test: echo begun; sleep 600\n"


async def test_a_slow_suite_holds_nobody_up(repo):
    async with setting_up(repo) as app:
        await app.choose_later()
        await app.edit_test(slow := "echo begun; until [ -e go ]; do sleep 0.05; done; exit 3")
        await app.press("y")
        await app.see("│ begun")
        await app.press("enter")
        await app.see("New plan")
        assert load_settings(repo.project).test == slow
        await app.press("escape")
        await app.see("◐ Trying")
        (repo.pool / "run@1/go").touch()
        await app.until(lambda: "trial" not in app.app.banners)
        await app.see("failed with exit code 3", "was not saved")
    assert load_settings(repo.project).test is None
