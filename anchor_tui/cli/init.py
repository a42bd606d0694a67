"""`init`: sets a project up, or adopts one."""

import argparse
import os

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.scaffold import init_project

EXAMPLES = """
  anchor-tui init
  anchor-tui init ~/src/myapp
"""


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
        output.say("Next: name a model server in .anchor/endpoints.yaml, then run `anchor-tui`.")
    return Exit.DONE
