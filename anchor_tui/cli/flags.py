"""Flags that several commands share."""

import argparse
import contextlib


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
    """An unset shell variable must not read as a flag that was left out."""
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
