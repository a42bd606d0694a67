"""The actions of `fleet` that find, add, change, switch and remove endpoints."""

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.project import Project

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.examination import Examined, SeveralModels
    from anchor_tui.engine.fleet.readings import Switch
    from anchor_tui.engine.fleet.registry import Endpoint

_URL = "such as http://127.0.0.1:8080/v1"
_MOST_OFFERED = 30  # models in a numbered list


def add_to(actions: Actions) -> None:
    actions.add("discover", _discover, "look for model servers on this host's usual ports")
    add = actions.add("add", _add, "ask a server what it offers, and add it").add_argument
    add("name", type=flags.nonempty, metavar="NAME", help="what to call it")
    add("--base-url", required=True, metavar="URL", help=_URL)
    add("--model", type=flags.nonempty, help="needed only if the server has several")
    add("--tier", default="executor", help="a tier (default: executor)")
    add("--quirk", action="append", default=[], metavar="NAME=VALUE", help="such as slots=4")
    add("--no-check", action="store_true", help="with --model, do not contact the server")
    edit = actions.add("edit", _edit, "change an endpoint in the registry").add_argument
    edit("name", type=flags.nonempty, metavar="ENDPOINT", help="its name")
    edit("--base-url", metavar="URL", help=_URL)
    edit("--model", help="the name that the server knows it by")
    edit("--tier", help="a tier")
    edit("--quirk", action="append", default=[], metavar="NAME=VALUE", help="NAME= removes it")
    for verb, action, summary in (
        ("drain", partial(_switch, "draining"), "let its runs finish, and give it no new ones"),
        ("off", partial(_switch, "off"), "send an endpoint nothing more"),
        ("on", partial(_switch, "on"), "use a drained or switched-off endpoint again"),
        ("remove", _remove, "remove an endpoint from the registry"),
    ):
        named = actions.add(verb, action, summary).add_argument
        named("name", type=flags.nonempty, metavar="ENDPOINT", help="its name")


def _discover(_project: Project, args: argparse.Namespace) -> Exit:
    import asyncio
    import shlex

    from anchor_tui.engine.fleet.examination import USUAL_PORTS, discover

    found = asyncio.run(discover())
    if args.json:
        output.say_json({"servers": list(map(vars, found))})
        return Exit.DONE if found else Exit.IDLE
    if not found:
        ports = ", ".join(map(str, USUAL_PORTS))
        raise Unavailable(f"no model server answers on this host at port {ports}")
    rows = [[s.base_url, s.server or "?", s.cause or ", ".join(s.models)] for s in found]
    heading, *lines = output.aligned([["URL", "Server", "Models"], *rows])
    output.say_heading(heading)
    command = shlex.join(["anchor-tui", "fleet", "add", "local", "--base-url", found[0].base_url])
    output.say("\n".join([*lines, "", f"To add one: {command}"]))
    return Exit.DONE


def _add(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.editing import add_endpoint, require_free_name, typed_endpoint

    quirks = _typed_quirks(args.quirk, may_be_empty=False)
    endpoint = typed_endpoint(args.name, args.tier, args.base_url, args.model or "", quirks)
    if args.no_check:
        if not args.model:
            raise AnchorError("--no-check needs --model")
        return _edited("added", add_endpoint(project, args.registry, endpoint), args)
    require_free_name(project, args.registry, endpoint.name)
    found = _examine(project, endpoint, has_slots="slots" in quirks)
    # Whoever names the model may be registering a server that is yet to start.
    if found.trial.cause and not args.model:
        raise AnchorError(f"{endpoint.base_url} did not answer a request: {found.trial.cause}")
    path = add_endpoint(project, args.registry, found.endpoint)
    if args.json:
        output.say_json({"added": args.name, "registry": path, **_as_json(found)})
        return Exit.DONE
    _edited("added", path, args)
    if found.trial.cause:
        output.warn(f"warning: it did not answer a request: {found.trial.cause}")
        return Exit.DONE
    output.say(
        "\n".join(f"  {line}" for line in output.aligned(list(map(list, found.facts.items()))))
    )
    for warning in found.warnings:
        output.warn(f"warning: {warning}")
    return Exit.DONE


def _examine(project: Project, endpoint: "Endpoint", *, has_slots: bool) -> "Examined":
    import asyncio
    from dataclasses import replace

    from anchor_tui.engine.fleet.examination import SeveralModels, examine
    from anchor_tui.engine.journal.calls import dispatcher_for

    dispatcher = dispatcher_for(project, "fleet add", "trial", is_trial=True)
    try:
        return asyncio.run(examine(endpoint, dispatcher, has_slots=has_slots))
    except SeveralModels as several:
        return _examine(project, replace(endpoint, model=_choose(several)), has_slots=has_slots)


def _choose(several: "SeveralModels") -> str:
    models = {str(number): name for number, name in enumerate(several.models, 1)}
    if len(models) > _MOST_OFFERED or not (
        sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()
    ):
        raise several
    output.warn("\n".join(f"{number:>3}  {name}" for number, name in models.items()))
    output.warn("Which model? Type its number.")
    if (answer := sys.stdin.readline().strip()) not in (*models, *several.models):
        raise AnchorError("that is none of them, so nothing was added")
    return models.get(answer, answer)


def _as_json(found: "Examined") -> dict[str, object]:
    trial = found.trial
    return {
        "server": found.reading.server,
        "model": found.endpoint.model,
        "family": found.family,
        "context": found.context,
        "slots": found.endpoint.slots,
        "tools": found.uses_tools,
        "check": {
            "passed": not trial.cause,
            "cause": trial.cause or None,
            "seconds": trial.seconds,
        },
        "warnings": found.warnings,
    }


def _edit(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.editing import change_endpoint

    given = {key: getattr(args, key) for key in ("base_url", "model", "tier")}
    typed = _typed_quirks(args.quirk, may_be_empty=True)
    typed |= {key: value for key, value in given.items() if value is not None}
    if not typed:
        raise AnchorError("say what to change: --base-url, --model, --tier or --quirk")
    return _edited("changed", change_endpoint(project, args.registry, args.name, typed), args)


def _typed_quirks(pairs: list[str], *, may_be_empty: bool) -> dict[str, object]:
    from anchor_tui.engine.yamlfile import parse_yaml

    quirks: dict[str, object] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals if may_be_empty else value):
            raise AnchorError("--quirk takes NAME=VALUE, such as slots=4")
        quirks[name] = parse_yaml(value, f"--quirk {name}") if value.startswith("{") else value
    return quirks


def _switch(switch: "Switch", project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.known import set_switch
    from anchor_tui.engine.fleet.readings import SWITCHED
    from anchor_tui.engine.fleet.registry import load_registry

    endpoint = load_registry(project, args.registry).endpoint(args.name)
    set_switch(endpoint, switch)
    if args.json:
        output.say_json({"endpoint": endpoint.name, "switch": switch})
    else:
        output.say(f"{endpoint.name} {SWITCHED[switch]}")
    return Exit.DONE


def _remove(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.fleet.editing import remove_endpoint

    return _edited("removed", remove_endpoint(project, args.registry, args.name), args)


def _edited(verb: str, path: str, args: argparse.Namespace) -> Exit:
    if args.json:
        output.say_json({verb: args.name, "registry": path})
    else:
        output.say(f"{verb} {args.name}: {path}")
    return Exit.DONE
