"""The flags by which a worker says who it is."""

import argparse
import os
from functools import partial

from anchor_tui.cli import flags
from anchor_tui.engine.plans.fit import Worker, describe_worker
from anchor_tui.engine.plans.triage import Checks
from anchor_tui.engine.project import Project
from anchor_tui.engine.tiers import fit_tier


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = partial(parser.add_argument, type=flags.nonempty)
    add("--tier", help="small, mid, reasoner or frontier (default: mid)")
    add("--model", help="your model's name, matched against Preferred models")
    add("--effort", help="none, minimal, low, medium, high or xhigh")
    add("--endpoint", metavar="ENDPOINT", help="take tier and model from the registry")
    flags.add_registry(parser)


def add_claim_flags(parser: argparse.ArgumentParser, prefix: str) -> None:
    parser.add_argument(
        "--agent-id",
        type=flags.nonempty,
        metavar="ID",
        help=f"who holds the lease; unique to each worker (default: {prefix}-$USER)",
    )
    parser.add_argument("--no-fit-check", action="store_true", help="take plans of any tier")
    parser.add_argument("--no-dep-check", action="store_true", help="ignore unmet dependencies")
    parser.set_defaults(agent_prefix=prefix, allow_assigned=False)


def agent_id(args: argparse.Namespace) -> str:
    default = f"{args.agent_prefix}-{os.environ.get('USER') or 'agent'}"
    return default if args.agent_id is None else str(args.agent_id)


def checks(args: argparse.Namespace) -> Checks:
    return Checks(not args.no_fit_check, not args.no_dep_check, not args.allow_assigned)


def worker(project: Project, args: argparse.Namespace, profile: str | None = None) -> Worker:
    tier, model = args.tier, args.model
    if args.endpoint:
        from anchor_tui.engine.config import load_settings
        from anchor_tui.engine.fleet.agents import find_member, load_optional_registry

        agents = load_settings(project).agents
        registry = load_optional_registry(project, args.registry, agents)
        endpoint = find_member(registry, agents, args.endpoint)
        tier, model = tier or fit_tier(endpoint.tier), model or endpoint.model
    return describe_worker(tier, model, args.effort, profile)
