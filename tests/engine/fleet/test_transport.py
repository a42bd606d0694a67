import json

import pytest

from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.transport import server_error

UPSTREAM = {"raw": json.dumps({"error": {"message": "prompt is too long: 9 > 8"}})}


@pytest.mark.parametrize(
    ("status", "error", "retry_after", "kind"),
    [
        # OpenAI
        (429, {"message": "Check your plan.", "code": "insufficient_quota"}, None, "Rejected"),
        (429, {"message": "Request too large for m on tokens per min"}, None, "Rejected"),
        (429, {"message": "Rate limit reached", "code": "rate_limit_exceeded"}, None, "busy"),
        (200, {"message": "Slow down", "code": "rate_limit_exceeded"}, None, "busy"),
        # LiteLLM, whose codes are strings
        (429, {"message": "Spent", "type": "budget_exceeded", "code": "429"}, None, "Rejected"),
        (200, {"message": "Slow down", "code": "429"}, None, "busy"),
        (200, {"message": "No such key", "code": "401"}, None, "Unauthorized"),
        # OpenRouter
        (402, {"message": "Prompt is too large for your credit"}, None, "Rejected"),
        (402, {"message": "Too much in flight"}, "3", "busy"),
        (403, {"message": "m requires moderation. Your input was flagged"}, None, "Rejected"),
        (400, {"message": "Provider error", "metadata": UPSTREAM}, None, "ContextOverflow"),
        (400, {"metadata": {"error_type": "context_length_exceeded"}}, None, "ContextOverflow"),
        (529, {"message": "Overloaded"}, None, "busy"),
        (
            400,
            {"message": "The input token count (9) exceeds the maximum"},
            None,
            "ContextOverflow",
        ),
        # Ollama
        (503, {"message": "server busy, please try again."}, None, "busy"),
        (400, {"message": "the prompt is longer than the context length"}, None, "ContextOverflow"),
        (500, {"message": "timeout exceeded: context canceled"}, None, "Outage"),
    ],
)
def test_what_an_error_means(status, error, retry_after, kind):
    endpoint = Endpoint("e", "executor", "", "m")
    found = server_error(endpoint, status, json.dumps({"error": error}), retry_after)
    assert ("busy" if getattr(found, "busy", False) else type(found).__name__) == kind
