import asyncio
import json
import subprocess

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.supervisor.watch_rules import RuleWatcher, follow_rules

RULE = {"match": "*.spec.md", "title": "Implement {path}", "touches": "{folder}/{stem}.py"}


def watching(box, **changes):
    box.write(".anchor/tui.yaml", json.dumps({"watch": [RULE | changes]}))
    box.write(".gitignore", "build/\n")
    box.write("src/old.spec.md", "As it was.")
    box.commit()
    watcher = RuleWatcher(box.project)
    assert settle(watcher) == []
    return watcher


def settle(watcher):
    return [*watcher.look(), *watcher.look()]


def move(box, rel, lane):
    (box.plans / lane).mkdir(exist_ok=True)
    moved = rel.replace(rel.partition("/")[0], lane, 1)
    (box.plans / rel).rename(box.plans / moved)
    return moved


def test_a_change_becomes_one_draft_once_it_stands_still(box):
    watcher = watching(box, priority="p1")
    for text in ("one", "one two", "one two three"):
        box.write("src/login.spec.md", text)
        assert list(watcher.look()) == []
    (rel,) = watcher.look()
    (plan,) = Snapshot(box.project).plans()
    assert (plan.rel, plan.lane, plan.header.priority) == (rel, "drafts", "P1")
    assert plan.label == "Implement src/login.spec.md"
    assert "`src/login.py`" in (box.plans / rel).read_text()
    box.cli("check")


def test_a_restart_repeats_nothing_and_misses_nothing(box):
    watcher = watching(box)
    box.write("a.spec.md", "new")
    (rel,) = settle(watcher)
    (box.plans / rel).unlink()
    box.write("b.spec.md", "written while nothing watched")
    (rel,) = settle(RuleWatcher(box.project))
    assert "b-spec" in rel


def test_a_waiting_plan_covers_a_change_and_one_under_way_delays_it(box):
    watcher = watching(box)
    box.write("a.spec.md", "first")
    (rel,) = settle(watcher)
    box.write("a.spec.md", "second")
    assert settle(watcher) == []
    rel = move(box, rel, "review-needed")
    box.write("a.spec.md", "the third")
    assert settle(watcher) == []
    move(box, rel, "completed")
    (rel,) = settle(watcher)
    move(box, rel, "completed")
    box.write("a.spec.md", "first")
    assert settle(watcher) == []


def test_what_never_triggers(box):
    watcher = watching(box, match="*")
    for name in ("build/a", "var/a", ".plans/a", "a~", "src/.a.swp", ".#a", "#a#", "a.tmp", "4913"):
        box.write(name, "noise")
    (box.root / ".gitignore").touch()
    (box.root / "src/old.spec.md").unlink()
    (box.root / "link").symlink_to("a~")
    assert settle(watcher) == []


def test_a_thousand_changes_share_one_draft(box):
    watcher = watching(box)
    for number in range(1000):
        box.write(f"specs/{number}.spec.md", "from another branch")
    (rel,) = settle(watcher)
    assert "1,000 changed files" in (box.plans / rel).read_text()
    assert settle(RuleWatcher(box.project)) == []


@pytest.mark.parametrize("stem", ["it's a $HOME; `true` | x", "-n", "<!-- 設計", "{name}"])
def test_a_file_name_stays_text(box, stem):
    watcher = watching(box, verify="cat {path}")
    box.write(f"{stem}.spec.md", "its content")
    (rel,) = settle(watcher)
    (step,) = read_body((box.plans / rel).read_text()).steps
    assert subprocess.check_output(["sh", "-c", step.check], cwd=box.root) == b"its content"


@pytest.mark.parametrize(
    ("watch", "cause"),
    [
        ("*.md", "must be a list"),
        ([{"match": "*.md"}], "rule 1: it needs a title"),
        ([RULE | {"titel": "x"}], "did you mean title"),
        ([RULE | {"verify": 'cat "{path}"'}], "outside any quotes"),
        ([RULE | {"title": {"path": None}}], "put it in quotes"),
    ],
)
def test_a_faulty_rule_is_named(box, watch, cause):
    box.write(".anchor/tui.yaml", json.dumps({"watch": watch}))
    with pytest.raises(AnchorError, match=cause):
        load_settings(box.project)


def test_without_rules_not_even_git_is_asked(box, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert settle(RuleWatcher(box.project)) == []
    assert not (box.root / "var").exists()


async def test_the_task_outlasts_broken_settings(box, monkeypatch):
    monkeypatch.setattr("anchor_tui.engine.supervisor.watch_rules.QUIET_SECONDS", 0.01)
    monkeypatch.setattr("anchor_tui.engine.supervisor.watch_rules._REST_FACTOR", 0)
    watching(box)
    good = (box.root / ".anchor/tui.yaml").read_text()
    box.write(".anchor/tui.yaml", "watch: 3")
    box.write("a.spec.md", "new")
    told = asyncio.Queue()
    task = asyncio.create_task(follow_rules(box.project, told.put_nowait, told.put_nowait))
    async with asyncio.timeout(20):
        assert "must be a list" in await told.get()
        box.write("next.yaml", good).replace(box.root / ".anchor/tui.yaml")
        assert (await told.get()).startswith("drafts/implement-a-spec")
    task.cancel()
