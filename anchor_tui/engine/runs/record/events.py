"""The fields that readers rely on in each event. A line that lacks one is skipped as damage."""

from types import NoneType
from typing import Any

STREAMED = ("tokens", "reasoning", "output")
_LARGEST = 1e11  # as a time, it is still a date

_TEXT, _COUNT, _NUMBER, _FLAG = (str,), (int,), (int, float), (bool,)
_NONE = (NoneType,)  # it may be null, or left out

_ALL = {"time": _NUMBER, "racer": _COUNT + _NONE}
_SIZE = {"added": _COUNT, "removed": _COUNT}
_FIELDS: dict[str, dict[str, tuple[type, ...]]] = {
    "started": {
        **dict.fromkeys(("agent_id", "branch", "base", "base_name"), _TEXT),
        **dict.fromkeys(("rel", "plan_file"), _TEXT + _NONE),
        "pid": _COUNT + _NONE,
        "steps": _COUNT,
        "replay": _FLAG,
        "scoped": _FLAG + _NONE,
        "stall_after": _NUMBER + _NONE,
        "options": (dict, NoneType),
    },
    **{name: {"text": _TEXT} for name in ("note", "outage", "output")},
    **{name: {"text": _TEXT, "pieces": _COUNT} for name in ("tokens", "reasoning")},
    **{name: {"endpoint": _TEXT} for name in ("planning", "sending", "reviewing")},
    **{name: {"node": _TEXT, "queued": _FLAG} for name in ("queued", "placed")},
    "node-lost": {"node": _TEXT, "cause": _TEXT},
    "planned": {"steps": _COUNT, "file": _TEXT},
    "skipped": {"step": _COUNT, "why": _TEXT},
    "attempt": {"step": _COUNT, "attempt": _COUNT, "endpoint": _TEXT, "task": _TEXT},
    "replied": {
        **dict.fromkeys(("role", "label", "endpoint", "model"), _TEXT),
        **dict.fromkeys(("prompt_tokens", "completion_tokens", "cached_tokens"), _COUNT + _NONE),
        "cost": _NUMBER + _NONE,
        "seconds": _NUMBER,
        "estimated": _FLAG + _NONE,
        "slug": _TEXT + _NONE,
    },
    "looked-up": {"verb": _TEXT, "subject": _TEXT},
    "escalated": {"step": _COUNT, "to": _TEXT},
    "handoff": {"remaining": _COUNT},
    "won": {"racer": _COUNT},
    "edited": {"action": _TEXT, "path": _TEXT, **_SIZE},
    "check": {"command": _TEXT},
    "checked": {
        **dict.fromkeys(("command", "tree", "failure"), _TEXT),
        "exit_code": _COUNT + _NONE,
        "seconds": _NUMBER,
    },
    "refused": {"cause": _TEXT},
    "rolled-back": {"diff": _TEXT},
    "committed": {"commit": _TEXT, **_SIZE},
    "reviewed": {"verdict": _TEXT + _NONE, "cause": _TEXT, "commit": _TEXT + _NONE},
    "moved": {"rel": _TEXT},
    "ended": {
        "state": _TEXT,
        "cause": _TEXT,
        "verified": _FLAG,
        "commit": _TEXT + _NONE,
        "exit_code": _COUNT + _NONE,
        **_SIZE,
    },
    "synthesises": {"rel": _TEXT, "commit": _TEXT},
    "landing-failed": {
        **dict.fromkeys(("kind", "summary", "output", "commit", "onto"), _TEXT),
        "files": (list,),
    },
}


def is_sound(event: dict[str, Any]) -> bool:
    """An event or field that we do not know is sound: the format may gain them."""
    if type(name := event.get("event")) is not str:
        return False
    for fields in (_ALL, _FIELDS.get(name, {})):
        for field, kinds in fields.items():
            kind = type(value := event.get(field))
            if kind not in kinds or (kind in _NUMBER and not abs(event[field]) < _LARGEST):
                return False
            if isinstance(value, list) and not all(isinstance(item, str) for item in value):
                return False
    return name != "ended" or event["state"] in ("passed", "failed", "stopped")
