"""Create the demo project: commits, plans, and three real runs that wait for review."""

import asyncio
import os
import shutil
import tempfile
from dataclasses import replace
from typing import Any

import yaml

from anchor_tui.engine.commands.mechanism import NoSandbox, choose_mechanism
from anchor_tui.engine.config import OFF, SETTINGS_FILE, SandboxSettings
from anchor_tui.engine.demo import DEMO_MARKER
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import remove_file, replace_file
from anchor_tui.engine.fleet.consent import give_consent
from anchor_tui.engine.fleet.examination import chat_models
from anchor_tui.engine.fleet.registry import PLACES, Endpoint, base_url
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.worktree import TOOL_IDENTITY
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.events import log_move
from anchor_tui.engine.plans.inbox import escalate
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.session import run_plan
from anchor_tui.engine.yamlfile import read_yaml

_ANSWERS = ".anchor/replay"
# One for each grade: verified, checks pass, and unchecked.
_DELIVERED = ("bugs/show-cents.md", "features/explain-the-code.md", "features/write-the-hours.md")
_TOUR_BRANCH, _LEFT_ON_A_BRANCH = "feature/iced-tea", "Make room for iced tea"
_QUESTION = "All day, or mornings only?"
_ROUNDS_OF_NOTES = 4
_WATCHABLE_SPEED = 12


def open_demo(
    folder: str | None, base_url: str | None = None, model: str | None = None
) -> tuple[Project, bool]:
    """Open or create the demo in `folder`, or in a new temporary folder.

    Also return whether it is new.
    """
    if model and not base_url:
        raise AnchorError("--model needs --base-url")
    is_new = not folder or _is_vacant(folder)
    endpoint = _find_endpoint(base_url, model) if base_url else None
    project = Project(os.path.realpath(folder or tempfile.mkdtemp(prefix="teahouse-")))
    if is_new:
        os.makedirs(project.root, exist_ok=True)
        try:
            _build(project)
        except BaseException:
            # The folder was empty before, and a half-made demo would be refused next time.
            _empty(project.root)
            raise
    if endpoint:
        _use_endpoint(project, endpoint)
    return project, is_new


def _is_vacant(folder: str) -> bool:
    """Return whether the folder is empty, or False if it holds an earlier demo.

    Raise for anything else.
    """
    if os.path.isfile(os.path.join(folder, DEMO_MARKER)):
        return False
    if os.path.lexists(folder) and (not os.path.isdir(folder) or os.listdir(folder)):
        raise AnchorError(f"{folder} is not empty: name a new folder, or none for a temporary one")
    return True


def _find_endpoint(typed: str, model: str | None) -> Endpoint:
    try:
        url = base_url(typed)
    except ValueError as error:
        raise AnchorError(str(error).replace("`base_url`", "--base-url")) from None
    endpoint = Endpoint("local", "executor", url, model or "")
    return endpoint if model else replace(endpoint, model=asyncio.run(chat_models(endpoint))[0])


def _use_endpoint(project: Project, endpoint: Endpoint) -> None:
    entry = {key: getattr(endpoint, key) for key in ("name", "tier", "base_url", "model")}
    _write(project, PLACES[0], yaml.safe_dump({"endpoints": [entry]}, sort_keys=False))
    settings: Any = read_yaml(path) if os.path.exists(path := project.path(SETTINGS_FILE)) else {}
    if settings and "replay" in settings and settings.get("sandbox") is False:
        del settings["sandbox"]  # The replay needed this, but a real model must not run unconfined.
    if kept := {key: value for key, value in (settings or {}).items() if "replay" not in key}:
        _write(project, SETTINGS_FILE, yaml.safe_dump(kept, sort_keys=False))
    else:
        remove_file(path)


def _build(project: Project) -> None:
    git(project.root, "init", "--quiet", "--initial-branch=main", "--template=")
    for message, files in _load("project").items():
        if is_left_on_branch := message == _LEFT_ON_A_BRANCH:
            git(project.root, "switch", "--quiet", "--create", _TOUR_BRANCH)
        for path, text in files.items():
            _write(project, path, text)
        _commit(project, message)
        if is_left_on_branch:
            git(project.root, "switch", "--quiet", "main")
    _write_answers(project)
    for rel, text in _load("plans").items():
        _add_plan(project, rel, text)
    _replay_at(project, 100_000)
    for rel in reversed(_DELIVERED):
        outcome = run_plan(project, rel, RunOptions(), lambda _: None)
        if outcome.exit_code:
            cause = outcome.report["cause"]
            raise AnchorError(f"a run of the demo failed: {cause}\nit needs `python3` on PATH")
    _replay_at(project, _WATCHABLE_SPEED)
    _commit(project, "Plan the week")
    _write(
        project, DEMO_MARKER, "Made by `anchor-tui demo`, which reopens a folder with this file.\n"
    )


def _write_answers(project: Project) -> None:
    prepared, notes = _load("answers"), _load("notes")
    for slug, place in notes["plans"].items():
        for step in range(place["step"], place["step"] + _ROUNDS_OF_NOTES):
            prepared[slug][f"step-{step}-try-{place['try']}"] = notes["answer"].format(**place)
    for slug, answers in prepared.items():
        for label, text in answers.items():
            _write(project, f"{_ANSWERS}/{slug}/{label}.reply.md", text)


def _add_plan(project: Project, rel: str, text: str) -> None:
    lane, name = lanes.split_rel(rel)
    if lane == lanes.IN_PROGRESS:
        _write(project, f".plans/{lanes.FEATURES}/{name}", text)
        Mover(project, "shopkeeper").take(f"{lanes.FEATURES}/{name}")
        return
    if lane == lanes.AMBIGUOUS:
        _write(project, f".plans/{lanes.FEATURES}/{name}", text)
        (plan,) = (p for p in take_snapshot(project).lane(lanes.FEATURES) if p.name == name)
        escalate(Mover(project, "shopkeeper"), plan, _QUESTION)
        return
    _write(project, f".plans/{rel}", text)
    if lane == lanes.COMPLETED:
        log_move(project, name, lanes.IN_PROGRESS, lanes.REVIEW)
        log_move(project, name, lanes.REVIEW, lane)


def _replay_at(project: Project, speed: int) -> None:
    """Replay the recorded run.

    Its replies are our own, so it may run on a host that has no sandbox.
    """
    text = f"replay: {_ANSWERS}\nreplay_speed: {speed}\n"
    try:
        asyncio.run(choose_mechanism(SandboxSettings()))
    except NoSandbox:
        text += "sandbox: off\n"
        give_consent(project, list(SandboxSettings(OFF).requests(project.root)))
    _write(project, SETTINGS_FILE, text)


def _commit(project: Project, message: str) -> None:
    # The user's own ignore rules, hooks and signing key are not meant for this repository.
    plain = ("core.excludesFile=/dev/null", "core.hooksPath=/dev/null", "commit.gpgSign=false")
    options = [part for setting in plain for part in ("-c", setting)]
    git(project.root, *options, "add", "--all")
    git(project.root, *options, "commit", "--quiet", "--message", message, env=TOOL_IDENTITY)


def _load(name: str) -> Any:
    return read_yaml(os.path.join(os.path.dirname(__file__), f"{name}.yaml"))


def _write(project: Project, path: str, text: str) -> None:
    replace_file(project.path(path), text.encode())


def _empty(folder: str) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path)
        else:
            remove_file(entry.path)
