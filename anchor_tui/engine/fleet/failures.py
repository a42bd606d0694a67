"""What a server's error means. Servers and gateways agree on little but the words."""

import contextlib
import email.utils
import re
import time

from anchor_tui.engine.fleet.errors import (
    ContextOverflow,
    EndpointError,
    Outage,
    Rejected,
    Unauthorized,
)
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.untrusted import at, parse_json, string
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.text import one_line

_MAX_RETRY_AFTER = 3600.0
_OVERFLOW = re.compile(
    r"exceed_context_size|context_length_exceeded|maximum (context|model|input) (length|limit)"
    r"|(exceed|longer than|greater than|overflow).{0,80}(context|max_model_len)"
    r"(?! deadline| cancel)"
    r"|context[ _](size|length|window).{0,40}(exceed|too small|not enough|of only)"
    r"|(prompt|input).{0,40}too (long|large)|input token.{0,30}exceed|max_new_tokens` must be",
    re.I,
)
# These come as 429 or 403, but neither waiting nor another key helps.
_FOR_GOOD = re.compile(
    r"insufficient_quota|budget_exceeded|Request too large for|requires moderation|was flagged"
)
_BUSY = re.compile(r"rate_limit_e|overloaded|server busy", re.I)


def server_error(
    endpoint: Endpoint, status: int, body: str, retry_after: str | None = None
) -> EndpointError:
    """Inside a 200 response, the body's own code stands in for the status."""
    said, code, kind = _read_error(body)
    if status == 200 and re.fullmatch(r"[45][0-9][0-9]", code):
        status = int(code)
    said = one_line(Secrets([endpoint.key_variable]).hide(said)[:2000])
    error = _classify(endpoint, status, said, f"{code[:80]} {kind[:80]}", _seconds(retry_after))
    error.said = said
    return error


def is_loading(said: str) -> bool:
    return any(word in said.lower() for word in ("loading", "starting"))


def _classify(
    endpoint: Endpoint, status: int, said: str, labels: str, wait: float | None
) -> EndpointError:
    name, words = endpoint.name, f"{labels} {said}"
    cause = ": ".join(filter(None, [f"HTTP {status}" * (status != 200), said[:300]]))
    if _FOR_GOOD.search(words):
        return Rejected(name, cause)
    if status in (401, 403):
        advice = "check" if endpoint.read_key() else "set"
        return Unauthorized(name, f"{cause}; {advice} ${endpoint.key_variable}")
    if status == 413 or (status not in (402, 429) and _OVERFLOW.search(words)):
        return ContextOverflow(name, cause)
    if 300 <= status < 400:
        return Rejected(name, f"HTTP {status}: a redirect; set base_url to its target")
    if status == 404 or said.startswith("Unexpected endpoint"):
        return Rejected(name, f"{cause}; check its model and base_url")
    busy = (
        status in (429, 529)
        or (status in (402, 503) and wait is not None)
        or (status == 503 and is_loading(said))
        or (status in (200, 503) and bool(_BUSY.search(words)))
    )
    if not busy and 400 <= status < 500 and status not in (408, 409, 425):
        return Rejected(name, cause)
    return Outage(name, cause or "an error with no message", wait, busy)


def _read_error(body: str) -> tuple[str, str, str]:
    """Its message, code and type."""
    data = parse_json(body)
    if isinstance(data, list) and data:
        data = data[0]
    if not isinstance(data, dict):
        return "a web page, not an API" if body.lstrip().startswith("<") else body, "", ""
    error = data.get("error") or data
    if not isinstance(error, dict):
        return string(str(error)), "", ""
    kind = string(at(error, "metadata", "error_type") or error.get("type"))
    said = string(str(error.get("message") or error.get("detail") or kind))
    # OpenRouter says only "Provider returned error", and keeps the provider's words apart.
    raw = string(at(error, "metadata", "raw"))
    provider = string(at(parse_json(raw), "error", "message")) or raw
    return ": ".join(filter(None, [said, provider])), str(error.get("code")), kind


def _seconds(retry_after: str | None) -> float | None:
    """Retry-After holds seconds or a date."""
    for read in (
        float,
        lambda date: email.utils.parsedate_to_datetime(date).timestamp() - time.time(),
    ):
        with contextlib.suppress(ValueError, OverflowError):
            return min(max(0.0, read(retry_after or "")), _MAX_RETRY_AFTER)
    return None
