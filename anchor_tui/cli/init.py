"""`init`: sets a project up, or adopts one."""

import argparse
import os

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.scaffold import init_project
from anchor_tui.engine.suggestions import suggest_commands

EXAMPLES = """
  anchor-tui init
  anchor-tui init ~/src/myapp
"""
_NEXT = """\
Next:
  1. Add a model server: `anchor-tui fleet add NAME --base-url URL`. If you have none,
     `anchor-tui device` (key 5 in the app) fits one to this machine.
  2. In .anchor/tui.yaml, set `test` to your tests, and `setup` to what a fresh checkout needs.{}
  3. Run `anchor-tui`."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", metavar="DIR", help="the project, as with --project")
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    named = args.folder or args.project
    if named:
        os.makedirs(named, exist_ok=True)
    project = locate_project(named)
    added = init_project(project)
    if args.json:
        output.say_json({"project_root": project.root, "added": added})
        return Exit.DONE
    output.say(f"{project.root} is {'set up' if added else 'already set up; nothing was changed'}")
    for path in added:
        output.say(f"  added {path}")
    if ".anchor/endpoints.yaml" in added:
        found = suggest_commands(project)
        lines = "".join(f"\n       {name}: {found[name].command}" for name in found)
        output.say(_NEXT.format(lines and f"\n     The project's files suggest:{lines}"))
    return Exit.DONE
