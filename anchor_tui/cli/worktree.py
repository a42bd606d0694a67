"""`anchor-tui worktree`: an outside agent's own checkout."""

import argparse
import os

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.output import aligned
from anchor_tui.engine.agent_api.session import take_over_branch
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.git import agent_worktrees
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trunk import ensure_integration
from anchor_tui.engine.project import Project, locate_project

EXAMPLES = """
  anchor-tui worktree ensure --agent-id mid-1 --slug fix-login
  anchor-tui worktree list
  anchor-tui worktree path --agent-id mid-1
  anchor-tui worktree remove --agent-id mid-1
  anchor-tui worktree ensure-integration
"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json)
    ensure = actions.add("ensure", _ensure, "make an agent's worktree, or find it")
    actions.add("list", _list, "list the agents' worktrees")
    path = actions.add("path", _path, "print where an agent's worktree is")
    remove = actions.add("remove", _remove, "remove an agent's worktree")
    base = actions.add("ensure-integration", _ensure_integration, "make the integration branch")
    for sub in (ensure, path, remove):
        sub.add_argument(
            "--agent-id", required=True, type=flags.nonempty, metavar="ID", help="whose it is"
        )
    ensure.add_argument("--slug", metavar="PLAN", help="check out its branch there")
    for sub in (ensure, base):
        sub.add_argument(
            "--push-integration", action="store_true", help="push the integration branch to origin"
        )
    remove.add_argument("--force", action="store_true", help="discard uncommitted work")
    remove.add_argument("--delete-branch", action="store_true", help="its branch too, if merged")


def run(args: argparse.Namespace) -> int:
    project = locate_project(args.project)
    if not args.project and not os.path.isdir(project.plans):
        project = Project(os.path.dirname(open_repository(project.root).common_dir))
    value, lines = args.action(project, args)
    if args.json:
        output.say_json(value)
    else:
        output.say("\n".join(lines))
    return Exit.DONE


_Answer = tuple[object, list[str]]


def _ensure(project: Project, args: argparse.Namespace) -> _Answer:
    if args.slug:
        take_over_branch(project, args.agent_id, args.slug, output.warn)
    made = agent_worktrees.ensure_agent_worktree(
        project, args.agent_id, args.slug, args.push_integration
    )
    return made._asdict(), [
        f"WORKTREE={made.path}",
        f"BRANCH={made.branch}",
        f"INTEGRATION={made.integration}",
        f"AGENT_ID={made.agent_id}",
        f"PROJECT={made.project}",
        "# Edit and commit in WORKTREE. Plans are claimed and moved in PROJECT.",
    ]


def _list(project: Project, args: argparse.Namespace) -> _Answer:
    found = agent_worktrees.list_agent_worktrees(project)
    lines = aligned(
        [["AGENT_ID", "BRANCH", "PATH"], *([w.agent_id, w.branch, w.path] for w in found)]
    )
    return [worktree._asdict() for worktree in found], lines


def _path(project: Project, args: argparse.Namespace) -> _Answer:
    worktree = agent_worktrees.find_agent_worktree(project, args.agent_id)
    return worktree._asdict(), [worktree.path]


def _remove(project: Project, args: argparse.Namespace) -> _Answer:
    removed = agent_worktrees.remove_agent_worktree(
        project, args.agent_id, force=args.force, delete_branch=args.delete_branch
    )
    return removed._asdict(), [f"removed {removed.path}"]


def _ensure_integration(project: Project, args: argparse.Namespace) -> _Answer:
    name, is_new = ensure_integration(project, args.push_integration)
    lines = [f"INTEGRATION={name}", f"CREATED={'yes' if is_new else 'no'}"]
    return {"integration": name, "created": is_new}, lines
