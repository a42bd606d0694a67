"""Give every call a count and a cost, whatever its server reports."""

from dataclasses import replace

from anchor_tui.engine.fleet.known import recall
from anchor_tui.engine.fleet.messages import Reply, Request, tokens
from anchor_tui.engine.fleet.quirks import Prices
from anchor_tui.engine.fleet.registry import Endpoint


def prices_of(endpoint: Endpoint) -> Prices | None:
    """Return the registry's prices, or else those in the server's list of models."""
    if endpoint.quirks.prices:
        return endpoint.quirks.prices
    listed = recall(endpoint).served.prices
    return Prices(*listed) if listed else None


def has_known_cost(endpoint: Endpoint) -> bool:
    return bool(prices_of(endpoint)) or recall(endpoint).reports_cost


def counted(endpoint: Endpoint, request: Request, reply: Reply) -> Reply:
    """Estimate the counts that the server left out, and price the call unless it did."""
    written = "".join([reply.reasoning, reply.text, *(call.as_text for call in reply.calls)])
    # Some gateways send zeros in place of counts.
    if not reply.tokens_read:
        reply = replace(reply, prompt_tokens=request.size, estimated=True)
    if reply.completion_tokens is None or (written and not reply.completion_tokens):
        reply = replace(reply, completion_tokens=tokens(written) if written else 0, estimated=True)
    if reply.cost is None and (prices := prices_of(endpoint)):
        reply = replace(reply, cost=prices.of(reply))
    return reply
