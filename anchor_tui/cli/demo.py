"""`anchor-tui demo`: make a small project and open it."""

import argparse

from anchor_tui.cli import board, flags, output
from anchor_tui.engine.config import load_settings

EXAMPLES = """
  anchor-tui demo
  anchor-tui demo ~/teahouse --base-url http://127.0.0.1:8080/v1"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        metavar="DIR",
        help="a new or empty folder, or an earlier demo (default: a temporary folder)",
    )
    parser.add_argument(
        "--base-url", metavar="URL", help="a model server to use (default: replay recorded answers)"
    )
    parser.add_argument("--model", help="the model to ask for (default: the server's first)")
    parser.add_argument("--once", action="store_true", help="print the board and exit")
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from anchor_tui.engine.demo.build import open_demo

    project, is_new = open_demo(args.folder, args.base_url, args.model)
    mode = "replay recorded answers" if load_settings(project).replay else "use your model server"
    output.warn(
        f"{'Made a' if is_new else 'Reopened the'} demo in {project.root}; its runs {mode}."
    )
    return board.show(project, once=args.once, as_json=args.json)
