"""The files that a step's prompt shows."""

import contextlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.runs.gates import is_inside, is_pattern, normalise, select
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.runs.prompting.excerpts import Excerpt, relevant_parts
from anchor_tui.engine.runs.prompting.focus import Focus, find_focus
from anchor_tui.engine.secrets import is_secret_file

_MOST_FILES = 24
_SMALL_PROJECT = 12
_BACKGROUND_CHARACTERS = 12_000


@dataclass(frozen=True, slots=True)
class Sources:
    shown: dict[str, str] = field(default_factory=dict)  # path to text, the most relevant first
    excerpts: tuple[Excerpt, ...] = ()  # of files too large to show whole
    missing: tuple[str, ...] = ()  # named by the step, and yet to be made
    withheld: tuple[str, ...] = ()  # meant for the step, but not text or with no room left
    found: tuple[str, ...] = ()  # answers to the model's own requests
    has_more: bool = False  # the project has files that are not shown whole
    focus: Focus | None = None  # the one function that the step is about

    @property
    def excerpted(self) -> list[str]:
        return list(dict.fromkeys(excerpt.path for excerpt in self.excerpts))


class Shelf:
    """The files that a model may see: never a plan, a link, or an ignored or secret file."""

    def __init__(self, job: Job, checkout: Checkout, written: Collection[str]) -> None:
        self.root, self.files = checkout.root, checkout.files.union(written)
        self._specs, self._secrets, self._checkout = job.gate.specs, job.secrets, checkout

    def showable(self, paths: list[str]) -> list[str]:
        paths = [p for p in paths if p in self.files and p not in self._specs]
        paths = [p for p in paths if not p.startswith(".plans/") and self._checkout.is_plain(p)]
        paths = [p for p in paths if not is_secret_file(p)]
        ignored = set(self._checkout.ignored(paths))
        return [path for path in paths if path not in ignored]

    def read(self, paths: list[str]) -> dict[str, str]:
        texts = {}
        for path in self.showable(paths):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, UnreadableFile):
                texts[path] = self._secrets.hide(read_text(os.path.join(self.root, path)))
        return texts


def gather(job: Job, step: Step, shelf: Shelf, related: list[str], room: int) -> Sources:
    """At most `room` characters in all: whole files first, then parts of the step's long ones."""
    files = shelf.files
    named = [normalise(path) for path in step.touches] + named_files(step.task, files)
    wanted, background = _candidates(job, step, files, named, related)
    texts = shelf.read(list(dict.fromkeys(wanted + background)))
    shown: dict[str, str] = {}
    excerpts: list[Excerpt] = []
    for path, text in texts.items():
        if len(text) <= (room if path in wanted else min(room, _BACKGROUND_CHARACTERS)):
            shown[path] = text
            room -= len(text) + len(path) + 20
        elif path in named or (path in wanted and len(wanted) == 1):
            about = f"{step.task} {step.criterion} {job.work.goal}"
            parts = relevant_parts(path, text, about, min(room // 2, _BACKGROUND_CHARACTERS))
            excerpts += parts
            room -= sum(len(part.text) + len(path) + 50 for part in parts)
    missing = tuple(
        path
        for path in dict.fromkeys(named)
        if is_inside(path) and not is_pattern(path) and "." in os.path.basename(path)
        if not os.path.lexists(os.path.join(shelf.root, path))
    )
    seen = {*shown, *(excerpt.path for excerpt in excerpts)}
    withheld = tuple(path for path in wanted if path in named and path not in seen)
    has_more = any(path not in shown and not path.startswith(".") for path in files)
    editable = {path: shown[path] for path in wanted if path in shown and job.gate.in_scope(path)}
    focus = None if excerpts or missing else find_focus(step.task, editable)
    return Sources(shown, tuple(excerpts), missing, withheld, has_more=has_more, focus=focus)


def _candidates(
    job: Job, step: Step, files: set[str], named: list[str], related: list[str]
) -> tuple[list[str], list[str]]:
    """The files that the step is about, and those that may help."""
    scope = job.gate.scope
    background = named_files(f"{job.work.goal}\n{step.criterion}", files)
    wanted = select(files, [*step.touches, *named])
    if not step.touches:
        editable = select(files, scope.allowed) if scope else []
        is_small = not scope and not wanted and not background and len(files) <= _SMALL_PROJECT
        wanted += editable or (sorted(files) if is_small else [])
    background += [path for path in related if path in files]
    # In a folder of many files, those that the plan mentions come first.
    mentioned = {*named, *background}
    wanted = sorted(dict.fromkeys(wanted), key=lambda path: path not in mentioned)
    return wanted[:_MOST_FILES], background[:_MOST_FILES]


def named_files(text: str, files: Collection[str]) -> list[str]:
    """The files that a text names: by path, by a name that only one has, or as a Python module."""
    words = dict.fromkeys(word.rstrip(".") for word in re.findall(r"[\w./@+-]+", text))
    found, names = [], set()
    for word in words:
        module = word.replace(".", "/") + ".py"
        if path := next((p for p in (word.removeprefix("./"), module) if p in files), None):
            found.append(path)
        elif "." in word and "/" not in word:
            names.add(word)
    if names:
        nested = [path for path in files if path.rpartition("/")[2] in names]
        bare = [path.rpartition("/")[2] for path in nested]
        found += sorted(p for p, name in zip(nested, bare, strict=True) if bare.count(name) == 1)
    return found
