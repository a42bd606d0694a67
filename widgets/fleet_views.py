"""The fleet page's panes: endpoints, nodes, this host, and each model's scores."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anchor_tui.engine.cluster.nodes import NodeState
from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.device.load import host_meters
from anchor_tui.engine.doctor.diagnosis import Diagnosis
from anchor_tui.engine.fleet import readings
from anchor_tui.engine.fleet.overview import FleetOverview
from anchor_tui.engine.fleet.readings import UNKNOWN, AgentReading, EndpointReading, figure, speed
from anchor_tui.engine.models.bench_files import BenchScore
from anchor_tui.engine.models.fitness import ModelFitness
from anchor_tui.engine.models.history_scores import HistoryReport
from anchor_tui.engine.tiers import fit_tier
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.fleet_panel import MARKS, agents_of, remark, trend, why_empty
from anchor_tui.widgets.lines import (
    Line,
    ScrollingLines,
    Span,
    ago,
    meter,
    sparkline,
    stopwatch,
    wrapped,
)
from anchor_tui.widgets.table import Column, Table

if TYPE_CHECKING:
    from anchor_tui.engine.device.load import HostLoad


_TREND_WIDTH = 10
_MOST_NODES = 6  # before the table scrolls
_COLUMNS = (
    Column("Endpoint", most=18),
    Column("Status"),
    Column("Tier", spare=1),
    Column("Server", spare=6),
    Column("Model", spare=8, most=24),
    Column("Context", right=True, spare=7),
    Column("Latency", right=True, spare=5, least=8),
    Column("Slots", right=True),
    Column("Run", right=True, spare=4),
    Column("Wait", right=True, spare=3),
    Column("Cache", right=True, spare=4),
    Column("tok/s", right=True),
    Column("Trend", spare=2, least=_TREND_WIDTH),
    Column("Notes", least=20),
)

_SECONDS = "{:,.1f} s"


class EndpointTable(Table):
    def __init__(self) -> None:
        super().__init__("Endpoints", _COLUMNS)

    def show_fleet(self, fleet: FleetOverview | None) -> None:
        rows = {r.endpoint.name: _cells(r) for r in fleet.readings} if fleet else {}
        rows |= {r.agent.name: _agent_cells(r) for r in agents_of(fleet)}
        self.show_rows(rows, *why_empty(fleet, "{add_endpoint}"))


def _cells(reading: EndpointReading) -> list[Span]:
    mark, tone = MARKS[reading.status]
    cells: dict[str, Span] = {
        title: (text, "muted" if text == readings.UNKNOWN else "plain")
        for title, text in readings.endpoint_cells(reading).items()
    }
    cells["Status"] = f"{mark} {reading.status}", tone
    cells["Slots"] = cells["Slots"][0], "busy" if reading.slots_in_use else "plain"
    cells["Trend"] = trend(reading, _TREND_WIDTH), "info"
    cells["Notes"] = remark(reading)
    return [cells[column.title] for column in _COLUMNS]


def _agent_cells(reading: AgentReading) -> list[Span]:
    texts = readings.agent_cells(reading)
    cells: dict[str, Span] = {title: (text, "plain") for title, text in texts.items()}
    mark, tone = MARKS[texts["Status"]]
    cells["Status"] = f"{mark} {texts['Status']}", tone
    cells["Slots"] = texts["Slots"], "busy" if reading.holders else "plain"
    cells["Notes"] = (reading.cause, "bad") if reading.cause else ("an agent command", "muted")
    return [cells.get(column.title, ("", "plain")) for column in _COLUMNS]


class NodeTable(Table):
    def __init__(self) -> None:
        numbers = [Column(title, right=True) for title in ("CPUs", "GPUs", "Runs")]
        first = Column("Node", most=24), Column("Status"), Column("Address", spare=1)
        super().__init__("Cluster", [*first, *numbers, Column("Notes", least=30)])
        self.display = False

    def show_nodes(self, nodes: Sequence[NodeState]) -> None:
        self.display = bool(nodes)
        self.styles.height = min(len(nodes), _MOST_NODES) + 3
        self.show_rows({node.name: _node_cells(node) for node in nodes})


def _node_cells(node: NodeState) -> list[Span]:
    status: Span = ("● busy", "busy") if node.runs else ("● ready", "good")
    if node.objection:
        status = ("○ unused", "warn" if node.cpus else "muted")
    numbers: list[Span] = [(f"{n:g}", "plain") for n in (node.cpus, node.gpus, node.runs)]
    notes: Span = node.objection, "warn" if node.cpus else "muted"
    return [(node.name, "plain"), status, (node.address, "muted"), *numbers, notes]


class EndpointDetails(ScrollingLines):
    def __init__(self) -> None:
        super().__init__("Details")
        self._reading: EndpointReading | AgentReading | None = None

    def show_reading(self, reading: EndpointReading | AgentReading | None) -> None:
        self._reading = reading
        self.redraw()

    def rows(self) -> list[Line]:
        reading, width = self._reading, self.size.width
        if reading is None:
            return wrapped("The selected endpoint is shown here.", width)
        if isinstance(reading, AgentReading):
            return _agent_facts(reading, width)
        endpoint, served, quirks = reading.endpoint, reading.last_served, reading.endpoint.quirks
        cells, rows = readings.endpoint_cells(reading), []
        if reading.health.cause:
            rows += wrapped(reading.cause, width, MARKS[reading.health.status][1])
        for warning in reading.warnings:
            rows += wrapped(f"▲ {warning}", width, "warn")
        stated = f"registry: {figure(quirks.max_context)}"
        state = f", {served.state}" if served.state else ""
        rows += [
            _fact("Server", f"{cells['Server']}, {cells['Latency']}", endpoint.base_url),
            _fact("Model", cells["Model"] + state, f"registry: {endpoint.model}"),
            _fact("Context", cells["Context"], stated if quirks.max_context else ""),
            _fact("Slots", figure(served.slots), f"registry: {quirks.slots}"),
            _fact("Tier", endpoint.tier, f"for plans whose model is {fit_tier(endpoint.tier)}"),
            _fact("Load", "{Run} running, {Wait} waiting, cache {Cache}".format_map(cells)),
            *(_fact("Held by", readings.holder(holder)) for holder in reading.holders),
        ]
        if quirks.tools is None and reading.known.tools is False:
            rows.append(
                _fact("Tools", "not used", f"it called none; {key('edit_endpoint')} sets this")
            )
        if fields := reading.known.left_out:
            rows.append(_fact("Left out", ", ".join(fields), "the server refuses it"))
        if any(history := reading.history[-max(width - 20, 1) :]):
            peak = readings.speed(max(filter(None, history)))
            chart: Span = (sparkline(history, len(history)), "info")
            rows.append(Line([("tok/s    ", "muted"), chart, (f" peak {peak}", "muted")]))
        if served.models and not served.model:
            rows += wrapped(f"It lists {', '.join(served.models[:20])}", width)
        return rows


def _agent_facts(reading: AgentReading, width: int) -> list[Line]:
    agent = reading.agent
    return [
        *(wrapped(reading.cause, width, "bad") if reading.cause else ()),
        _fact("Agent", agent.command[0], f"set in {SETTINGS_FILE}"),
        _fact("Slots", str(agent.slots)),
        _fact("Timeout", f"{agent.timeout:,g} s a try"),
        *(_fact("Held by", readings.holder(holder)) for holder in reading.holders),
    ]


def _fact(label: str, text: str, aside: str = "") -> Line:
    return Line([(f"{label:<9}", "muted"), (text, "plain"), (f"  {aside}", "muted")])


class HostPane(ScrollingLines):
    def __init__(self) -> None:
        super().__init__("This host")
        self._load: HostLoad | None = None
        self._sandbox: Diagnosis | None = None

    def show_sandbox(self, sandbox: Diagnosis) -> None:
        self._sandbox = sandbox
        self.redraw()

    def show_load(self, load: "HostLoad") -> None:
        self._load = load
        self.redraw()

    def rows(self) -> list[Line]:
        meters = host_meters(self._load) if self._load else []
        bar = min(max(self.size.width - 22, 4), 20)
        rows = [
            Line([(f"{name:<6}", "muted"), *meter(share, bar), (f" {words}", "plain")])
            for name, share, words in meters
        ]
        if sandbox := self._sandbox:
            tone: Tone = "muted" if sandbox.status == "ok" else "warn"
            rows += wrapped(f"Sandbox: {sandbox.detail}", self.size.width, tone)
        return rows


class FitnessTable(Table):
    def __init__(self) -> None:
        columns = (
            Column("Model", most=22),
            Column("Tier", spare=2),
            Column("Tasks", right=True),
            Column("Claims true", right=True),
            Column("Passed", right=True),
            Column("Reply", right=True),
            Column("Tokens", right=True, spare=1),
        )
        super().__init__("Fitness in runs", columns)

    def show_models(self, models: Sequence[ModelFitness]) -> None:
        rows = {
            repr((one.model, one.tier)): _plain(
                one.model,
                one.tier,
                figure(one.n),
                figure(one.claim_accuracy, "{:.0%}"),
                figure(one.verify_pass_rate, "{:.0%}"),
                figure(one.median_seconds, _SECONDS),
                figure(one.mean_tokens),
            )
            for one in models
        }
        self.show_rows(rows, "No runs yet. Run a plan, and its model's record starts here.")


class BenchTable(Table):
    def __init__(self) -> None:
        columns = (
            Column("Endpoint", most=18),
            Column("Model", spare=2, most=20),
            Column("Passed", right=True),
            Column("Reply", right=True),
            Column("Tokens", right=True, spare=1),
            Column("tok/s", right=True),
            Column("When", least=12),
        )
        super().__init__("Benchmark", columns)

    def show_scores(self, scores: Sequence[BenchScore]) -> None:
        rows = {
            one.endpoint: [
                *_plain(
                    one.endpoint,
                    one.model,
                    f"{one.passed}/{one.total}",
                    figure(one.median_seconds, _SECONDS),
                    figure(one.tokens),
                    speed(one.tokens_per_second),
                ),
                _when(one),
            ]
            for one in scores
        }
        self.show_rows(rows, f"No benchmark yet. Press {key('bench')} to run one.")


class HistoryTable(Table):
    def __init__(self) -> None:
        columns = (
            Column("Endpoint", most=18),
            Column("Solved", right=True),
            Column("False ✓", right=True),
            Column("Turns", right=True, spare=1),
            Column("Tokens", right=True),
            Column("Cached", right=True),
            Column("Took", right=True),
            Column("When", spare=2, least=10),
        )
        super().__init__("Past commits", columns)

    def show_report(self, report: HistoryReport) -> None:
        rows: dict[str, list[Span]] = {
            one.endpoint: [
                *_plain(one.endpoint, f"{one.solved}/{one.total}"),
                (str(one.falsely_verified), "bad" if one.falsely_verified else "plain"),
                *_plain(str(one.turns), figure(one.tokens), figure(one.cached_share, "{:.0%}")),
                (stopwatch(one.seconds), "plain"),
                (ago(time.time() - report.time), "muted"),
            ]
            for one in report.scores
        }
        self.show_rows(rows)


def _when(score: BenchScore) -> Span:
    when = ago(time.time() - score.time)
    if score.errors:
        return f"{when}; {score.errors} failed: {score.first_error}", "bad"
    return when, "muted"


def _plain(*cells: str) -> list[Span]:
    return [(cell, "muted" if cell == UNKNOWN else "plain") for cell in cells]
