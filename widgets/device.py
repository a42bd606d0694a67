"""The device wizard's panes, and the rows that they show."""

import re
from collections.abc import Callable, Sequence

from anchor_tui.engine.device.fill import SLOT_CONTEXT
from anchor_tui.engine.device.fit import Fit, gib
from anchor_tui.engine.device.machine import Machine, bandwidth_of
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.styles.themes import Tone
from anchor_tui.widgets.lines import BLANK, Line, Lines, ScrollingLines, Span, folded, wrapped
from anchor_tui.widgets.table import Column

STEPS = ("Machine", "Model", "Serve", "Register")
MACHINE_COLUMNS = (
    Column("Machine", most=36),
    Column("GiB", right=True),
    Column("Free", right=True),
    Column("GB/s", right=True, spare=1),
    Column("Backend"),
)
MODEL_COLUMNS = (
    Column("Model, best for coding first", most=34),
    Column("Tier", spare=4),
    Column("Quant", spare=3),
    Column("Slots", right=True),
    Column("Memory", most=80),
    Column("GiB", right=True),
    Column("Fit", least=17),
)
# Each part has a glyph as well as a colour.
_PARTS: tuple[tuple[str, str, Tone], ...] = (
    ("weights", "▆", "info"),
    ("cache", "▄", "other"),
    ("compute", "▂", "busy"),
)
_LABEL = 10

Drawing = Callable[[int], list[Line]]


class StepBar(Lines):
    def show_step(self, step: int, chosen: Sequence[str], servers: str) -> None:
        spans: list[Span] = []
        for number, title in enumerate(STEPS):
            if number < step:
                choice = chosen[number] if self.size.width >= 120 and chosen[number:] else title
                spans.append((f"✓ {choice}", "good"))
            else:
                spans.append((f"● {title}", "key") if number == step else (f"○ {title}", "muted"))
            spans.append((" › ", "rule"))
        self.show([Line(spans[:-1], [(servers, "busy")])])


class Sheet(ScrollingLines):
    """A pane of rows that are laid out for its width.

    With `follows`, it stays scrolled to its end.
    """

    def __init__(self, id: str, *, scrolls: bool = True, follows: bool = False) -> None:
        super().__init__("", id=id)
        self.can_focus = scrolls
        self._follows = follows
        self._drawing: Drawing = lambda width: []

    def show_drawing(self, title: str, drawing: Drawing) -> None:
        if title != self.border_title:
            self.border_title = title
            self.action_top()
        self._drawing = drawing
        stays_at_end = self._follows and not (self.has_focus and self.border_subtitle)
        self.redraw()
        if stays_at_end:
            self.scroll_end(animate=False)
        self.refresh(layout=True)

    def rows(self) -> list[Line]:
        return self._drawing(self.size.width)

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return len(self._drawing(width))


def machine_row(machine: Machine, is_this: bool) -> list[Span]:
    bandwidth = bandwidth_of(machine)
    return [
        (f"This one: {machine.name}", "strong") if is_this else (machine.name, "plain"),
        (f"{sum(pool.total_mib for pool in machine.pools) / 1024:,.0f}", "plain"),
        (gib(sum(pool.free_mib for pool in machine.pools)), "plain"),
        (f"{bandwidth:,.0f}" if bandwidth else "?", "muted"),
        (machine.backend + (", unified memory" if machine.unified else ""), "muted"),
    ]


def machine_lines(machine: Machine, width: int) -> list[Line]:
    lines = []
    for pool in machine.pools:
        free = f"  {gib(pool.free_mib)} of {gib(pool.total_mib)} GiB free"
        lines.append(Line([(pool.name, "strong"), (free, "good")]))
    unknown = ["Its memory bandwidth is unknown, so there is no speed estimate."]
    for note in [*machine.notes, *([] if bandwidth_of(machine) else unknown)]:
        lines += wrapped(note, width)
    return lines


def model_row(fit: Fit, width: int) -> list[Span]:
    tone: Tone = "muted" if fit.problem else "plain"
    is_short = not fit.problem and fit.settings.request_context < SLOT_CONTEXT
    bar = "".join(text for text, _ in _bar(fit, min(max(width - 112, 0) + 6, 60)))
    return [
        (fit.model.name, tone),
        (fit.model.tier, "muted"),
        (fit.quant, "muted"),
        (fit.settings.slots_summary, "warn" if is_short else "muted"),
        (bar, "muted" if fit.problem else "info"),
        (gib(fit.estimate.total_mib), tone),
        (fit.verdict, "bad" if fit.problem else "warn" if fit.slow else "good"),
    ]


def fit_lines(fit: Fit, warning: str, width: int) -> list[Line]:
    need, settings = fit.estimate, fit.settings
    legend: list[Span] = []
    for (name, glyph, tone), mib in zip(_PARTS, _sizes(fit), strict=True):
        legend += [(glyph, tone), (f" {name} {gib(mib)}  ", "plain")]
    total = f"{gib(need.total_mib)} of {gib(fit.room_mib or 0)} GiB usable"
    controls = (
        ("set_context", "context", f"{settings.context:,}"),
        ("set_slots", "slots", str(settings.slots)),
        ("choose_quant", "quant", fit.quant),
        ("choose_cache", "cache", settings.kv_type),
        ("choose_server", "by", settings.server.name),
    )
    keys: list[Span] = []
    for action, name, value in controls:
        keys += [(key(action), "key"), _muted(f" {name} "), (f"{value}  ", "strong")]
    params = f"{fit.model.params / 1e9:,.1f}B parameters"
    limits = f"{settings.request_context:,} tokens a request, of {fit.model.max_context:,} at most"
    return [
        Line([(fit.model.name, "strong"), _muted(f" · {params} · {fit.model.tier}")]),
        Line(_bar(fit, width)),
        Line(legend, [(total, "bad" if need.total_mib > (fit.room_mib or 0) else "good")]),
        Line([_muted(limits)]),
        *([Line([(row, "warn")]) for row in folded(warning, width)] if warning else [BLANK]),
        Line(keys),
    ]


def labelled(label: str, text: str, width: int, tone: Tone = "plain") -> list[Line]:
    rows = folded(text, width - _LABEL)
    return [
        Line([_muted(("" if number else label).ljust(_LABEL)), (row.rstrip(), tone)])
        for number, row in enumerate(rows)
    ]


def command_lines(label: str, command: str, width: int) -> list[Line]:
    """Wrap a command, breaking before flags and variables so that each keeps its value."""
    rows = [""]
    for part in re.split(r" (?=-|[A-Z_]+=|ollama |vllm |llama-server )", command):
        if rows[-1] and len(rows[-1]) + len(part) + 1 > width - _LABEL:
            rows.append("")
        rows[-1] = f"{rows[-1]} {part}".lstrip()
    return labelled(label, "\n".join(rows), width, "info")


def _muted(text: str) -> Span:
    return text, "muted"


def _sizes(fit: Fit) -> tuple[float, float, float]:
    return fit.estimate.weights_mib, fit.estimate.cache_mib, fit.estimate.compute_mib


def _bar(fit: Fit, width: int) -> list[Span]:
    """Draw memory use as a bar whose full width is the free memory. An arrow marks an overflow."""
    room = max(fit.room_mib or 0, 1)
    over = fit.estimate.total_mib > room
    spans: list[Span] = []
    filled, reached = 0, 0.0
    for (_, glyph, tone), mib in zip(_PARTS, _sizes(fit), strict=True):
        reached += mib
        end = min(max(round(reached / room * width), filled, 1), width - over)
        spans.append((glyph * (end - filled), tone))
        filled = end
    return [*spans, ("▶", "bad") if over else ("·" * (width - filled), "rule")]
