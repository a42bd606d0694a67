"""The dark and light themes, and their colours for text that Rich renders."""

import functools
from dataclasses import replace
from typing import Literal, get_args

from rich.style import Style
from rich.theme import Theme as RichTheme
from textual.theme import Theme

# The only colours that widgets name.
Tone = Literal[
    "plain", "strong", "muted", "rule", "info", "key",
    "good", "warn", "bad", "busy", "other", "badge", "current", "selected",
    "heading", "hunk", "added", "removed", "added-word", "removed-word", "match",
    "keyword", "string", "comment", "constant", "definition",
]  # fmt: skip

_SYNTAX: tuple[Tone, ...] = ("keyword", "string", "comment", "constant", "definition")
_CHANGES: tuple[Tone, ...] = ("added", "added-word", "removed", "removed-word")

DARK = Theme(
    name="anchor-dark",
    dark=True,
    primary="#6cb6ff",
    secondary="#b392f0",
    accent="#f69d50",
    success="#6bc46d",
    warning="#e3c35a",
    error="#ff7b72",
    foreground="#d5dce4",
    background="#14181e",
    surface="#1c222b",
    panel="#252d38",
    variables={"muted": "#8b98a8", "rule": "#3a4554", "selection": "#263b55"},
)

LIGHT = Theme(
    name="anchor-light",
    dark=False,
    primary="#0b5cc4",
    secondary="#7040c8",
    accent="#b34d00",
    success="#176f2f",
    warning="#856000",
    error="#c4202c",
    foreground="#1f252c",
    background="#fcfcfa",
    surface="#f1f2f1",
    panel="#e4e7ea",
    variables={"muted": "#5c6773", "rule": "#c3cad1", "selection": "#d6e6fa"},
)

# For terminals with fewer colours, where automatic matching would turn dark greys navy and make
# text invisible.
_DARK_256 = replace(
    DARK,
    name="anchor-dark-256",
    background="#121212",
    surface="#1c1c1c",
    panel="#303030",
    variables={"muted": "#9e9e9e", "rule": "#4e4e4e", "selection": "#3a3a3a"},
)

_DARK_16 = Theme(
    name="anchor-dark-16",
    dark=True,
    primary="#55ffff",
    secondary="#ff55ff",
    accent="#ffff55",
    success="#55ff55",
    warning="#ffff55",
    error="#ff5555",
    foreground="#ffffff",
    background="#000000",
    surface="#000000",
    panel="#000000",
    variables={"muted": "#aaaaaa", "rule": "#555555", "selection": "#0000aa"},
)

_LIGHT_16 = Theme(
    name="anchor-light-16",
    dark=False,
    primary="#0000aa",
    secondary="#aa00aa",
    accent="#aa5500",
    success="#00aa00",
    warning="#aa5500",
    error="#aa0000",
    foreground="#000000",
    background="#ffffff",
    surface="#ffffff",
    panel="#ffffff",
    variables={"muted": "#555555", "rule": "#aaaaaa", "selection": "#aaaaaa"},
)

# For NO_COLOR. These colours only fill the stylesheet's variables, and never reach the terminal.
_PLAIN = replace(DARK, name="anchor-plain")
_PLAIN_TONES: dict[Tone, Style] = {
    **dict.fromkeys(get_args(Tone), Style()),
    **dict.fromkeys(("strong", "key", "warn", "bad"), Style(bold=True)),
    **dict.fromkeys(("badge", "current", "selected"), Style(reverse=True)),
    **dict.fromkeys(("added-word", "removed-word"), Style(reverse=True)),
    **dict.fromkeys(("heading", "match"), Style(bold=True, underline=True)),
}

# For each theme, the colours of `_SYNTAX` and the backgrounds of `_CHANGES`. No syntax is red or
# green. Sixteen colours have no faint backgrounds, so there a change is coloured whole.
_DIFF_COLOURS = {
    DARK.name: ("#f69d50 #96d0ff #97a3b2 #e3c35a #cbb0ff", "#15301f #1f5c32 #3a1b20 #7a2a30"),
    LIGHT.name: ("#a34400 #0a4fa8 #566170 #755400 #6636c0", "#dcf7dc #a9eab4 #fde3e1 #f9b8b5"),
    _DARK_256.name: ("#ffaf5f #afd7ff #bcbcbc #ffd787 #d7afff", "#005f00 #008700 #5f0000 #af0000"),
    _DARK_16.name: ("#ffff55 #55ffff #aaaaaa #ffffff #ff55ff", ""),
    _LIGHT_16.name: ("#aa5500 #0000aa #555555 #000000 #aa00aa", ""),
}

_THEMES = {theme.name: theme for theme in (DARK, LIGHT, _DARK_256, _DARK_16, _LIGHT_16)}


def themes_for(colour_system: str | None) -> tuple[Theme, Theme]:
    """Return the dark and light themes for one of Rich's colour systems, or `plain`."""
    fewer = {
        "256": (_DARK_256, LIGHT),
        "standard": (_DARK_16, _LIGHT_16),
        "plain": (_PLAIN, _PLAIN),
    }
    return fewer.get(colour_system or "", (DARK, LIGHT))


@functools.cache
def tones(theme_name: str) -> dict[Tone, Style]:
    """Return the text styles.

    They are not in the stylesheet, because matching them for each widget would double the start-up
    time.
    """
    if theme_name == _PLAIN.name:
        return _PLAIN_TONES
    theme = _THEMES[theme_name]
    return {
        "plain": Style(color=theme.foreground),
        "strong": Style(color=theme.foreground, bold=True),
        "muted": Style(color=theme.variables["muted"]),
        "rule": Style(color=theme.variables["rule"]),
        "info": Style(color=theme.primary),
        "key": Style(color=theme.primary, bold=True),
        "good": Style(color=theme.success),
        "warn": Style(color=theme.warning),
        "bad": Style(color=theme.error),
        "busy": Style(color=theme.accent),
        "other": Style(color=theme.secondary),
        "badge": Style(color=theme.background, bgcolor=theme.secondary, bold=True),
        "current": Style(color=theme.background, bgcolor=theme.primary, bold=True),
        "selected": Style(bgcolor=theme.variables["selection"]),
        **_diff_tones(theme),
    }


def _diff_tones(theme: Theme) -> dict[Tone, Style]:
    syntax, backgrounds = map(str.split, _DIFF_COLOURS[theme.name])
    changes = [Style(bgcolor=colour) for colour in backgrounds]
    if changes:  # The text of a changed word is plain, to stand out on the stronger background.
        changes[1::2] = [style + Style(color=theme.foreground) for style in changes[1::2]]
    else:
        reverse = Style(reverse=True)
        changes = [Style(color=theme.success), reverse, Style(color=theme.error), reverse]
    return {
        **{tone: Style(color=colour) for tone, colour in zip(_SYNTAX, syntax, strict=True)},
        **dict(zip(_CHANGES, changes, strict=True)),
        "heading": Style(
            color=theme.foreground, bgcolor=theme.panel, bold=True, underline=not backgrounds
        ),
        "hunk": Style(color=theme.variables["muted"], bgcolor=theme.surface),
        "match": Style(color=theme.background, bgcolor=theme.warning, reverse=False),
    }


def markdown_theme(theme: Theme) -> RichTheme:
    muted = theme.variables["muted"]
    styles = {
        **{f"h{level}": f"bold {theme.primary}" for level in range(1, 7)},
        "code": "underline" if theme is _PLAIN else theme.accent,
        "em": f"italic {muted}",
        "code_block": theme.foreground,
        **dict.fromkeys(("block_quote", "list", "item.bullet", "item.number", "hr"), muted),
        "table.border": theme.variables["rule"],
        "table.header": "bold",
    }
    return RichTheme({f"markdown.{name}": str(style) for name, style in styles.items()})
