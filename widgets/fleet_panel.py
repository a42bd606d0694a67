"""The home page's fleet panel: a row for each endpoint."""

from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size

from anchor_tui.engine.fleet import readings
from anchor_tui.keys.keymap import key, with_keys
from anchor_tui.widgets.lines import Line, ScrollingLines, Span, sparkline, wrapped

if TYPE_CHECKING:
    from anchor_tui.engine.config import Agent
    from anchor_tui.engine.fleet.overview import FleetOverview
    from anchor_tui.engine.fleet.readings import AgentReading, EndpointReading
    from anchor_tui.engine.fleet.registry import Endpoint

MARKS: dict[str, Span] = {
    "up": ("●", "good"),
    "loading": ("◐", "warn"),
    "draining": ("◑", "warn"),
    "off": ("○", "muted"),
    "down": ("○", "bad"),
    "unauthorized": ("✗", "bad"),
    "installed": ("▶", "other"),
    "missing": ("✗", "bad"),
}
_SPEED_WIDTH = len(" 212 tok/s")


def why_empty(fleet: "FleetOverview | None", keys_to_add: str) -> Span:
    if fleet is None:
        return "Looking for endpoints…", "muted"
    if fleet.error:
        return fleet.error, "bad"
    if fleet.replay:
        return "No model is running. For a real one: anchor-tui demo --base-url URL", "muted"
    if fleet.consent:
        return f"Not contacted yet. {key('command_palette')}, then Allow endpoints.", "warn"
    ways = f"Press {keys_to_add} to add one, or {{go_device}} for the device wizard to set one up."
    return with_keys(f"No endpoints. {ways}"), "muted"


def agents_of(fleet: "FleetOverview | None") -> "tuple[AgentReading, ...]":
    """Return the agents, or none until the user has consented to them."""
    return fleet.agent_readings if fleet and not fleet.consent else ()


def remark(reading: "EndpointReading") -> Span:
    """Return the most important remark to show beside an endpoint's status, if any."""
    if reading.health.cause:
        return reading.cause, MARKS[reading.health.status][1]
    if reading.status == "draining":
        return "takes no new runs", "warn"
    if any(holder.suspended for holder in reading.holders):
        return "▲ a suspended run holds a slot", "warn"
    if reading.warnings:
        return f"▲ {'; '.join(reading.warnings)}", "warn"
    state = reading.served.state
    return (state if state and state != "loaded" else ""), "muted"


def trend(reading: "EndpointReading", width: int) -> str:
    """Return a sparkline of traffic.

    It is blank when idle, so that an idle screen is never repainted.
    """
    return sparkline(reading.history, width) if any(reading.history[-width:]) else ""


class FleetPanel(ScrollingLines):
    def __init__(self) -> None:
        super().__init__("Fleet")
        self._fleet: FleetOverview | None = None

    def show_fleet(self, fleet: "FleetOverview | None") -> None:
        self._fleet = fleet
        self.redraw()

    def rows(self) -> list[Line]:
        fleet, width = self._fleet, self.size.width
        if not fleet or not (fleet.readings or agents_of(fleet)):
            text, tone = why_empty(fleet, "{go_fleet}, then {add_endpoint},")
            title = [Line([("▶ Replay of recordings", "other")])] if fleet and fleet.replay else []
            return [*title, *wrapped(text, width, tone)]
        members: list[Endpoint | Agent] = [*fleet.endpoints, *fleet.agents]
        names = min(max(cell_len(member.name) for member in members), width // 3)
        tiers = max(len(member.tier) for member in members)
        rows = [_row(reading, names, tiers, width) for reading in fleet.readings]
        return rows + [_agent_row(reading, names) for reading in agents_of(fleet)]


def _lead(status: str, name: str, width: int) -> list[Span]:
    name = set_cell_size(name, width - 1) + "…" if cell_len(name) > width else name
    return [MARKS[status], (f" {set_cell_size(name, width)} ", "plain")]


def _agent_row(reading: "AgentReading", names: int) -> Line:
    cells = readings.agent_cells(reading)
    about: Span = ("{Tier} agent {Slots}".format_map(cells), "busy" if reading.holders else "muted")
    about = (reading.cause, "bad") if reading.cause else about
    return Line([*_lead(cells["Status"], reading.agent.name, names), about])


def _row(reading: "EndpointReading", names: int, tiers: int, width: int) -> Line:
    status = reading.status
    left = _lead(status, reading.endpoint.name, names)
    if reading.health.status != "up":
        words = f"{status}{' ' if reading.known.down_since else ': '}{reading.cause}"
        return Line([*left, (reading.cause if status == "off" else words, MARKS[status][1])])
    slots, rate = readings.slots(reading), reading.traffic.tokens_per_second
    room = width - names - 3 - len(slots) - (_SPEED_WIDTH if rate else 0)
    if room > tiers:
        left.append((f"{reading.endpoint.tier:<{tiers}} ", "muted"))
        room -= tiers + 1
    left.append((slots, "busy" if reading.slots_in_use else "muted"))
    note, note_tone = remark(reading)
    if note and not rate:
        return Line([*left, (f" {note}", note_tone)])
    chart = trend(reading, min(room - 1, 16)) if room > 2 else ""
    words = f" {readings.speed(rate):>3} tok/s" if rate else ""
    return Line(left, [(chart, "info"), (words, "plain")])
