"""Whether an endpoint is offered tools: by its quirk, by what it did before, or by its family."""

from anchor_tui.engine.fleet.known import learn, recall, served_family
from anchor_tui.engine.fleet.registry import Endpoint


class ToolSupport:
    """What one run knows. What it learns is also saved for the user's other runs."""

    def __init__(self) -> None:
        self._known: dict[str, bool | None] = {}

    def of(self, endpoint: Endpoint) -> bool | None:
        """Return whether the endpoint uses tools, or None if nothing says."""
        if endpoint.name not in self._known:
            family = served_family(endpoint)
            answers = (endpoint.quirks.tools, recall(endpoint).tools, family and family.uses_tools)
            self._known[endpoint.name] = next((a for a in answers if isinstance(a, bool)), None)
        return self._known[endpoint.name]

    def learn(self, endpoint: Endpoint, *, uses_tools: bool) -> None:
        if self.of(endpoint) is not uses_tools:
            self._known[endpoint.name] = uses_tools
            learn(endpoint, tools=uses_tools)
