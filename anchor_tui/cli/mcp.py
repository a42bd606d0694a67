"""`mcp`: serve an outside agent over stdio, or print how to register the servers."""

import argparse
import json
import os
import signal
import sys

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import locate_project, open_project
from anchor_tui.engine.scope import ROLES

EXAMPLES = """
  anchor-tui mcp config claude
  anchor-tui mcp project --agent-id reviewer --role critic
  anchor-tui mcp prompts
  anchor-tui mcp fleet --registry ~/endpoints.yaml
"""
_CLIENT_FILES = {"claude": ".mcp.json", "codex": ".codex/config.toml", "cursor": ".cursor/mcp.json"}
_SERVERS = {"anchor-prompts": "prompts", "model-fleet": "fleet", "project-orchestrator": "project"}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project)
    prompts = actions.add("prompts", "prompts", "serve the doctrine, templates and task specs")
    fleet = actions.add("fleet", "fleet", "serve delegation to the fleet")
    project = actions.add("project", "project", "serve the plans: list, claim and deliver")
    config = actions.add("config", "config", "print the registration for a client")
    for action in (prompts, fleet):
        flags.add_registry(action)
    add = project.add_argument
    add(
        "--agent-id",
        type=flags.nonempty,
        metavar="ID",
        help="who holds the leases (default: mcp-agent)",
    )
    add("--tier", type=flags.nonempty, help="small, mid, reasoner or frontier (default: mid)")
    add("--role", choices=ROLES, help="a planner or a critic gets no tool that moves a plan")
    config.add_argument("client", nargs="?", choices=list(_CLIENT_FILES), help="default: all three")


def run(args: argparse.Namespace) -> int:
    # The SDK reads stdin in a thread, and after Ctrl+C would wait for that read to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if args.action == "config":
        _say_config(open_project(args.project).root, args.client)
    elif args.action == "project":
        from anchor_tui.engine.agent_api.config import load_agent_config

        config = load_agent_config(args.project, args.agent_id, args.tier, args.role)
        from anchor_tui.mcp.project import project_server

        project_server(config).run()
    else:
        from anchor_tui.mcp.fleet import fleet_server
        from anchor_tui.mcp.prompts import prompts_server

        build = fleet_server if args.action == "fleet" else prompts_server
        build(locate_project(args.project), args.registry).run()
    return Exit.DONE


def _say_config(root: str, only: str | None) -> None:
    """Print the client configuration.

    Headings go to stderr, so that one client's output is a valid file.
    """
    for client in [only] if only else _CLIENT_FILES:
        output.warn(f"# {client}: add to {os.path.join(root, _CLIENT_FILES[client])}")
        servers = {name: _launch(action, root, client) for name, action in _SERVERS.items()}
        if client == "codex":
            output.say("\n".join(_toml_table(name, launch) for name, launch in servers.items()))
        else:
            output.say(json.dumps({"mcpServers": servers}, indent=2))


def _launch(action: str, root: str, client: str) -> dict[str, object]:
    # A client may lack our PATH. -P keeps the project's own modules from shadowing ours.
    arguments = ["-P", "-m", "anchor_tui", "mcp", action, "--project", root]
    own_id = ["--agent-id", f"mcp-{client}"] if action == "project" else []
    return {"command": sys.executable, "args": arguments + own_id}


def _toml_table(name: str, launch: dict[str, object]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in launch.items())
    return f"[mcp_servers.{name}]\n{''.join(lines)}"
