"""The fields of the plan form."""

import heapq
from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import Input, TextArea

from anchor_tui.engine.git.file_names import FileNames, join_paths, path_at, split_paths
from anchor_tui.engine.plans.form import clean_text
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.scope import is_pattern
from anchor_tui.engine.text import one_line
from anchor_tui.widgets.lines import Line, Lines, Span

_MOST_OFFERED = 200


class PlanText(TextArea):
    def __init__(self, text: str, placeholder: str) -> None:
        super().__init__(text, placeholder=placeholder, compact=True, highlight_cursor_line=False)
        self.cursor_blink = False

    async def _on_paste(self, event: events.Paste) -> None:
        event.text = clean_text(event.text)  # TextArea's own handler runs next.
        event.stop()


class LineField(Input):
    """One line, which takes the whole of a paste."""

    JOINER = " "

    def __init__(self, value: str, placeholder: str) -> None:
        super().__init__(clean_text(value), placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def _on_paste(self, event: events.Paste) -> None:
        lines = clean_text(event.text).replace("\\\n", " ").replace("\t", " ").split("\n")
        event.text = self.JOINER.join(filter(None, map(str.strip, lines)))


class CommandField(LineField):
    JOINER = " && "


class ListField(LineField):
    """A line with a list of things to pick from."""

    VERB = ""
    IF_EMPTY = ""

    def offers(self) -> dict[str, Line]:
        raise NotImplementedError

    def pick(self, offer: str) -> None:
        raise NotImplementedError

    def summary(self) -> Span:
        raise NotImplementedError

    @property
    def is_unfinished(self) -> bool:
        """Whether what is typed is only the start of something, which Tab should complete."""
        raise NotImplementedError


class FilesField(ListField):
    VERB = "complete"
    IF_EMPTY = "kept as typed: a new path, or a pattern such as src/*.py"
    names: FileNames | None = None  # once git has listed them

    @property
    def paths(self) -> tuple[str, ...]:
        return split_paths(self.value)

    @property
    def _word(self) -> str:
        return self.value[slice(*path_at(self.value, self.cursor_position))].strip('"')

    @property
    def is_unfinished(self) -> bool:
        return bool(self._word and self.names and self._word not in self.names)

    def offers(self) -> dict[str, Line]:
        found = self.names.matching(self._word, _MOST_OFFERED) if self.names else []
        return {path: Line([(path, "plain")]) for path in found}

    def pick(self, offer: str) -> None:
        # After a folder the cursor stays in the path, to go on into it.
        goes_on = offer.endswith("/") and offer != self._word
        span = path_at(self.value, self.cursor_position)
        self.replace(join_paths([offer]) + ("" if goes_on else " "), *span)

    def summary(self) -> Span:
        if self.names is None:
            return "", "muted"
        typing = self._word if self.has_focus else ""
        new = [p for p in self.paths if p not in self.names and p != typing and not is_pattern(p)]
        return f"new to git: {', '.join(new)}" if new else "", "muted"


class DependenciesField(ListField):
    VERB = "pick"
    IF_EMPTY = "no plan that this could wait on"

    def __init__(self, chosen: Sequence[str], plans: Sequence[Plan]) -> None:
        super().__init__("", "type to search other plans")
        self.chosen = {key_of(slug): slug for slug in chosen}
        self._plans = {plan.key: plan for plan in plans}
        # Those it has come first, and stay listed even if they are finished or unknown.
        self._rows = {key: (slug, slug, "") for key, slug in self.chosen.items()}
        self._rows |= {p.key: (self.chosen.get(p.key, p.slug), p.label, p.lane) for p in plans}

    @property
    def is_unfinished(self) -> bool:
        return bool(self.value.strip())

    def offers(self) -> dict[str, Line]:
        words, found = self.value.casefold().split(), dict[str, Line]()
        texts = {key: f"{title} {slug}".casefold() for key, (slug, title, _) in self._rows.items()}
        matches = (key for key, text in texts.items() if all(word in text for word in words))
        # A title that has the words near its start is more likely the one that is meant.
        for key in heapq.nsmallest(
            _MOST_OFFERED, matches, lambda k: sum(map(texts[k].find, words))
        ):
            _, title, lane = self._rows[key]
            mark: Span = ("[x] ", "good") if key in self.chosen else ("[ ] ", "muted")
            found[key] = Line([mark, (title, "plain")], [(f" {lane}", "muted")])
        return found

    def pick(self, offer: str) -> None:
        if self.chosen.pop(offer, None) is None:
            self.chosen[offer] = self._rows[offer][0]
        self.value = ""

    def summary(self) -> Span:
        titles = (self._plans[k].titled if k in self._plans else s for k, s in self.chosen.items())
        return one_line(", ".join(titles)), "plain"


class Offers(Lines):
    """The list under a `ListField`. The field keeps the focus."""

    def __init__(self, if_empty: str) -> None:
        super().__init__()
        self._offers: Mapping[str, Line] = {}
        self._if_empty, self._index = if_empty, 0

    @property
    def selected(self) -> str | None:
        return list(self._offers)[self._index] if self._offers else None

    def show_offers(self, offers: Mapping[str, Line]) -> None:
        if list(offers) != list(self._offers):
            self._index = 0
        self._offers = offers
        self.redraw()

    def move(self, step: int) -> None:
        self._index = max(min(self._index + step, len(self._offers) - 1), 0)
        self.redraw()

    def draw(self) -> list[Line]:
        if not self._offers:
            return [Line([(f" {self._if_empty}", "muted")])]
        top = max(self._index - max(self.size.height, 1) + 1, 0)
        return [
            Line(
                [("▌" if at == self._index else " ", "info"), *row.left],
                row.right,
                at == self._index,
            )
            for at, row in list(enumerate(self._offers.values()))[top : top + self.size.height]
        ]


class Choice(Lines, can_focus=True):
    """One of a few words. Arrows, Space and a word's own letter or digit choose."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)"),
        Binding("right", "step(1)"),
        Binding("space", "cycle"),
    ]

    def __init__(self, meanings: Mapping[str, str], value: str) -> None:
        super().__init__()
        self.value, self._meanings, self._words = value, meanings, list(meanings)

    def draw(self) -> list[Line]:
        spans: list[Span] = []
        for word in self._words:
            if word == self.value:
                spans.append((f"● {word}", "current" if self.has_focus else "strong"))
            else:
                spans.append((f"○ {word}", "muted"))
            spans.append(("  ", "plain"))
        return [Line([*spans, (f" {self._meanings[self.value]}", "muted")])]

    def on_focus(self) -> None:
        self.call_later(self.redraw)

    on_blur = on_focus

    def on_key(self, event: events.Key) -> None:
        for word in self._words:
            if event.character == (word[-1] if word[-1].isdigit() else word[0]):
                self._choose(word)

    def on_click(self, event: events.Click) -> None:
        end = 0
        for word in self._words:
            start, end = end, end + len(f"○ {word}  ")
            if start <= event.x < end:
                self._choose(word)

    def action_step(self, step: int) -> None:
        index = self._words.index(self.value) + step
        self._choose(self._words[max(min(index, len(self._words) - 1), 0)])

    def action_cycle(self) -> None:
        self._choose(self._words[(self._words.index(self.value) + 1) % len(self._words)])

    def _choose(self, word: str) -> None:
        self.value = word
        self.redraw()
