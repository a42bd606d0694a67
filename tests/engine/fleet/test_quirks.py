import pytest

from anchor_tui.engine.fleet.messages import Message, Request
from anchor_tui.engine.fleet.quirks import Quirks, read_quirks
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.request_body import request_body
from anchor_tui.engine.yamlfile import parse_yaml

BOTH = (Message("system", "S"), Message("user", "U"))
FOLD = {"system_role": "fold_into_user"}


@pytest.mark.parametrize(
    ("quirks", "messages", "expected"),
    [
        ({"system_suffix": "X"}, BOTH, ["system S\nX", "user U"]),
        ({"system_suffix": "X"}, BOTH[1:], ["system X", "user U"]),
        ({**FOLD, "system_suffix": "X"}, BOTH, ["user S\nX\n\n---\n\nU"]),
        ({"think_toggle": "qwen3"}, BOTH, ["system S", "user U /no_think"]),
        ({"think_toggle": "nemotron"}, BOTH, ["system detailed thinking off\nS", "user U"]),
        (
            {**FOLD, "think_toggle": "nemotron"},
            BOTH,
            ["system detailed thinking off", "user S\n\n---\n\nU"],
        ),
    ],
)
def test_messages(quirks, messages, expected):
    body = request_body(
        Endpoint("e", "executor", "http://h/v1", "m", Quirks(**quirks)), Request(messages)
    )
    assert [f"{m['role']} {m['content']}" for m in body["messages"]] == expected


@pytest.mark.parametrize(
    ("quirks", "asked", "expected"),
    [
        ({}, {}, {"temperature": 0.2, "max_tokens": 32768}),
        ({"temperature": 0.9}, {"temperature": 0}, {"temperature": 0}),
        ({"temperature_thinking": 0.8}, {"thinking": True}, {"temperature": 0.8}),
        ({}, {"thinking": True, "temperature": 0}, {"temperature": 0.6}),
        ({"min_completion_tokens": 9000, "max_context": 8000}, {}, {"max_tokens": 7999}),
        ({"sampling": {"top_k": 5, "model": "x"}}, {}, {"top_k": 5, "model": "m"}),
        ({"sampling": {"top_k": 5}}, {"thinking": True}, {"top_k": None}),
        ({"reasoning_effort": "High"}, {}, {"reasoning_effort": "high", "think": None}),
        ({"openai_think": True}, {}, {"think": False}),
        ({"openai_think": True}, {"thinking": True}, {"think": True}),
    ],
)
def test_settings(quirks, asked, expected):
    body = request_body(
        Endpoint("e", "executor", "http://h/v1", "m", Quirks(**quirks)), Request(BOTH, **asked)
    )
    assert {key: body.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("{max_context: 16,384}", "has a comma"),
        ("{max_context:16384}", "a colon and a space"),
        ("{max-context: 16384}", "did you mean max_context"),
        ("{Slot: 4}", "did you mean slots"),
        ("{api_key: hunter2}", "put the key in a variable"),
    ],
)
def test_a_slip_is_not_taken_for_an_unknown_quirk(typed, cause):
    with pytest.raises(ValueError, match=cause):
        read_quirks(parse_yaml(typed, "r.yaml"))
