"""The ways in which an endpoint fails, sorted by what the caller should do next."""

from anchor_tui.engine.errors import AnchorError


class EndpointError(AnchorError):
    said = ""  # the server's own words, if it gave any

    def __init__(self, endpoint: str, cause: str) -> None:
        super().__init__(f"endpoint {endpoint}: {cause}")
        self.endpoint = endpoint
        self.cause = cause


class Outage(EndpointError):
    """The same request may work later, or elsewhere. `retry_after` is in seconds.

    `busy` means that the server asked for patience: it is rate-limiting, or loading its model.
    """

    def __init__(
        self, endpoint: str, cause: str, retry_after: float | None = None, busy: bool = False
    ) -> None:
        super().__init__(endpoint, cause)
        self.busy = busy
        self.retry_after = retry_after


class Unauthorized(EndpointError):
    """The key is missing or wrong."""


class Rejected(EndpointError):
    """This endpoint will never take this request: an unknown model, no credit left."""


class ContextOverflow(EndpointError):
    """The prompt does not fit the server's context, whether it said so or cut it silently."""
