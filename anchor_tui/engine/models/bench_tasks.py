"""A benchmark's tasks: JSON objects, usually one to a line."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.text import did_you_mean, one_line

_DEFAULT_TASKS = os.path.join(os.path.dirname(__file__), "bench_tasks.jsonl")
_MAX_BYTES = 32 << 20
_KEYS = ("id", "prompt", "check", "thinking", "roles")
_BETWEEN_TASKS = re.compile(r"(?:[\s,\[\]\ufeff]+|(?:#|//|```).*)*")
_TRUTH = {"true": True, "1": True, "false": False, "0": False, "none": False}


@dataclass(frozen=True)
class BenchTask:
    id: str
    prompt: str
    check: re.Pattern[str] | None = None
    thinking: bool = False


def load_tasks(path: str | None = None) -> tuple[BenchTask, ...]:
    """A file's tasks, or the default set. The first fault is raised, with its line."""
    path = path or _DEFAULT_TASKS
    try:
        text = read_text(path, _MAX_BYTES)
    except FileNotFoundError:
        raise UnreadableFile(path, "no such file; name none to use the default tasks") from None
    tasks: dict[str, BenchTask] = {}
    for start, given in _objects(path, text):
        try:
            task = _task(given)
            if tasks.setdefault(task.id, task) is not task:
                raise ValueError(f"the id {task.id} is used twice; rename one")
        except ValueError as error:
            line = text.count("\n", 0, start) + 1
            raise UnreadableFile(path, f"line {line}: {error}") from None
    if not tasks:
        raise UnreadableFile(path, 'no tasks; add a line such as {"id": "a", "prompt": "Say hi"}')
    return tuple(tasks.values())


def _objects(path: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each value and where it starts, so that an indented file or an array reads the same."""
    decoder, end = json.JSONDecoder(), 0
    while (gap := _BETWEEN_TASKS.match(text, end)) and (start := gap.end()) < len(text):
        try:
            given, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            first = text.count("\n", 0, start) + 1
            place = f"line {first}" + (f" to {error.lineno}" if error.lineno > first else "")
            hint = "; write each backslash twice" if "escape" in error.msg else ""
            cause = error.msg.removesuffix(" at")
            raise UnreadableFile(path, f"{place}: not JSON ({cause}){hint}") from None
        except (RecursionError, ValueError):
            raise UnreadableFile(path, "a value is too large or too deeply nested") from None
        yield start, given


def _task(given: object) -> BenchTask:
    if not isinstance(given, dict):
        raise ValueError("expected an object with `id` and `prompt`")
    # Other keys may be the user's notes, but a misspelt `check` would pass every reply.
    for key in given:
        hint = did_you_mean(key.strip().lower(), [name for name in _KEYS[:4] if name not in given])
        if key not in _KEYS and hint:
            raise ValueError(f"unknown key `{key}`{hint}")
    name, prompt = given.get("id"), given.get("prompt")
    if type(name) not in (str, int, float) or not (name := one_line(_whole(str(name)))):
        raise ValueError("`id` is missing or empty")
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("`prompt` is missing, empty or not text")
    if (thinking := _TRUTH.get(str(given.get("thinking")).lower())) is None:
        raise ValueError("`thinking` must be true or false")
    return BenchTask(name, _whole(prompt), _check(given.get("check")), thinking)


def _check(pattern: object) -> re.Pattern[str] | None:
    if pattern in (None, ""):
        return None
    if not isinstance(pattern, str):
        raise ValueError("`check` must be a regular expression in quotes")
    if "\b" in pattern:
        raise ValueError(r"in JSON, \b is a backspace; write \\b in `check`")
    try:
        return re.compile(pattern, re.S)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"`check` is not a regular expression: {error}") from None


def _whole(text: str) -> str:
    """JSON can carry half of a surrogate pair, which no request or file takes."""
    return text.encode(errors="replace").decode()
