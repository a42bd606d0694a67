"""Writes the pages that come from the code. A test fails when they are out of date."""

import textwrap
from importlib import import_module
from pathlib import Path

from anchor_tui.cli.main import COMMANDS
from anchor_tui.keys.actions import ACTIONS
from anchor_tui.keys.keymap import keys_as_markdown

HERE = Path(__file__).parent
_REMAPPING = """
## Changing keys

Put the names above in `~/.config/anchor-tui/keys.yaml` (or under `$XDG_CONFIG_HOME`), and start the
app again. The key bar, help, the palette, hints and `flow next` follow. A project cannot set keys.

```yaml
run: ctrl+r            # replaces r
down: [down, ctrl+n]   # several keys
command_palette: ":"   # a symbol goes in quotes
discard: []            # in the palette only
```

A key is one character, `ctrl+` and a letter, `f1` to `f12`, `enter`, `esc`, `space`, `backspace`,
`tab` or `shift+tab`; or one of `up`, `down`, `left`, `right`, `home`, `end`, `pageup`, `pagedown`,
`insert` and `delete`, alone or after `ctrl+` or `shift+`.

On a page, a key has one action. If you take a key that is in use, its action stays in the palette;
the palette and the moving keys keep their last key. The app lists unknown names, unknown keys and
clashes when it starts, and those actions keep their defaults. In dialogs `Enter`, `Esc`, `Tab`, `y`
and `n` are fixed.
"""
_PREFACE = """\
`anchor-tui help COMMAND [ACTION]`, or `--help`, gives the flags, file formats and JSON keys.
Results go to standard output; errors and progress go to standard error. `NO_COLOR` is honoured."""
_EXIT_CODES = """\
| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | Idle: nothing to take or to show. Also a failed `check` |
| 2 | An error, or a crash |
| 3 | A scope violation (`scope`) |
| 4 | A role violation |
| 5 | A task, a merge or a health check did not pass |
| 130, 141 | Ended by Ctrl+C, or by a closed pipe |"""


def commands_as_markdown() -> str:
    lines = [_PREFACE, "", _EXIT_CODES]
    for group, commands in COMMANDS.items():
        lines += ["", f"## {group}"]
        for name, summary in commands.items():
            examples = textwrap.dedent(import_module(f"anchor_tui.cli.{name}").EXAMPLES).strip()
            lines += ["", f"**`{name}`**: {summary}", "", f"```sh\n{examples}\n```"]
    return "\n".join(lines) + "\n"


def pages() -> dict[str, str]:
    bodies = {"Keys": keys_as_markdown(ACTIONS) + _REMAPPING, "Commands": commands_as_markdown()}
    return {
        f"{title.lower()}.md": f"# {title}\n\n<!-- Written by `make docs`. -->\n\n{body}"
        for title, body in bodies.items()
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (HERE / name).write_text(text, encoding="utf-8")
