"""The argument parser, and the flags that several commands share."""

import argparse
import contextlib
import importlib
import re
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

from anchor_tui.engine.errors import AnchorError

AddFlags = Callable[[argparse.ArgumentParser], None]


class Parser(argparse.ArgumentParser):
    """An argument parser with our error messages.

    `prog` is `anchor-tui COMMAND`, plus any action.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, formatter_class=_formatter, allow_abbrev=False)
        self._typed: list[str] = []

    @property
    def actions(self) -> dict[str, "Parser"]:
        listed = (one for one in self._actions if isinstance(one, argparse._SubParsersAction))
        return {name: parser for one in listed for name, parser in one.choices.items()}

    @property
    def examples(self) -> list[str]:
        module = importlib.import_module(f"anchor_tui.cli.{self.prog.split()[1]}")
        lines = [line.strip() for line in module.EXAMPLES.strip().splitlines()]
        is_action = len(self.prog.split()) > 2
        return [one for one in lines if not is_action or f"{one} ".startswith(f"{self.prog} ")]

    def format_help(self) -> str:
        from pathlib import Path

        # Formats, JSON keys and exit codes, in a file such as `help/plan-import.txt`.
        notes = Path(__file__).with_name("help") / f"{'-'.join(self.prog.split()[1:])}.txt"
        self.epilog = notes.read_text(encoding="utf-8") + "\n" if notes.exists() else ""
        self.epilog += "\n  ".join(["examples:", *self.examples])
        return super().format_help()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse unknown arguments here, where this action's flags can be suggested."""
        self._typed = list(args)
        parsed, strays = super().parse_known_args(args, namespace)
        if strays:
            self.error(f"{strays[0]!r} is one word too many")
        return parsed, strays

    def error(self, message: str) -> NoReturn:
        # Report a mistyped flag first, since it probably caused any other error.
        if flag := self._unknown_flag():
            message = f"no flag {flag}{suggest(flag, self._option_string_actions)}"
        message = message.replace("the following arguments are required:", "missing")
        if message == "missing ACTION":
            message = f"name an action: {', '.join(self.actions)}"
        raise AnchorError(f"{message.removeprefix('argument ')}; see `{self.prog} --help`")

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            if elsewhere := self.get_default(f"instead of {value}"):
                raise AnchorError(f"no action {value!r}: {elsewhere}")
            choices = list(map(str, action.choices))
            name = (
                "/".join(action.option_strings)
                or str(action.metavar or action.dest).strip("[]").lower()
            )
            hint = suggest(str(value), choices) or f" (choose from {', '.join(choices)})"
            self.error(f"{name} cannot be {value!r}{hint}")

    def _unknown_flag(self) -> str | None:
        known = self._option_string_actions
        for word in self._typed:
            if word == "--" or word in self.actions:
                break
            flag = word.partition("=")[0]
            if re.fullmatch(r"--?[A-Za-z][\w-]*", flag) and not {flag, flag[:2]} & known.keys():
                return flag
        return None


class Actions:
    """A command's actions. The `shared` flags may stand before an action or after it."""

    def __init__(
        self, parser: argparse.ArgumentParser, *shared: AddFlags, default: object = None
    ) -> None:
        self._parser, self._shared = parser, shared
        for add_flags in shared:
            add_flags(parser)
        parser.set_defaults(action=default)
        self._parsers = parser.add_subparsers(
            title="actions",
            prog=parser.prog,
            metavar="ACTION" if default is None else "[ACTION]",
            required=default is None,
        )

    def add(
        self, name: str, action: object, summary: str, *shared: AddFlags
    ) -> argparse.ArgumentParser:
        sub = self._parsers.add_parser(name, help=summary, description=summary)
        for add_flags in (*self._shared, *shared):
            add_flags(sub)
        for flag in sub._actions:  # A default here would replace a flag given before the action.
            flag.default = argparse.SUPPRESS
        sub.set_defaults(action=action)
        return sub

    def point(self, words: Iterable[str], elsewhere: str) -> None:
        """Add an action that people expect here, only to say which command has it."""
        self._parser.set_defaults(**{f"instead of {word}": elsewhere for word in words})


def _formatter(prog: str) -> argparse.HelpFormatter:
    # A fixed width spares argparse from importing shutil to ask the terminal.
    return argparse.RawDescriptionHelpFormatter(prog, width=80)


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the only choice that starts with the word, or else a similar one, ignoring dashes."""
    from difflib import get_close_matches

    bare = {choice.lstrip("-"): choice for choice in choices}
    typed = word.lstrip("-").lower()
    begun = [name for name in bare if name.startswith(typed)]
    close = begun if len(begun) == 1 else get_close_matches(typed, bare, n=1, cutoff=0.65)
    return f" (did you mean {bare[close[0]]}?)" if close else ""


def add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--project",
        "--root",
        type=nonempty,
        metavar="DIR",
        help="the project (default: the nearest folder upward with .plans/)",
    )


def add_registry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--registry", metavar="FILE", help="the endpoints file (default: .anchor/endpoints.yaml)"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def nonempty(text: str) -> str:
    """Refuse an empty value, so that an unset shell variable does not act like an omitted flag."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def seconds(text: str) -> float:
    return _amount(text, "seconds")


def days(text: str) -> float:
    return _amount(text, "days")


def _amount(text: str, unit: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= float(text) < 1e10:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of {unit}")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)
