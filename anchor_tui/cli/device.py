"""`device`: which model a machine can serve, the command for it, and its endpoint."""

import argparse
from dataclasses import asdict
from typing import Any

from anchor_tui.cli import flags, output
from anchor_tui.engine.device import serve
from anchor_tui.engine.device.catalogue import catalogue
from anchor_tui.engine.device.fit import (
    SERVERS,
    Fit,
    ServerSettings,
    default_context,
    default_server,
    fit_model,
    gib,
    rank,
)
from anchor_tui.engine.device.machine import MACHINE_EXAMPLES, Machine, machine_with, typed_machine
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.device.serve import (
    Recipe,
    StartedServer,
    is_installed,
    missing_weights,
    recipe_for,
)
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.fleet.editing import stanza
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.yamlfile import parse_yaml

EXAMPLES = """
  anchor-tui device --probe
  anchor-tui device --machine "2x RTX 3090" --context 65536 --slots 4
  anchor-tui device --memory 48 --emit-endpoint
  anchor-tui device --model ~/models/coder-Q4_K_M.gguf --start --register
  anchor-tui device --stop coder-local
"""

_RUNNERS_UP = 5


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the machine").add_argument
    add("--probe", action="store_true", help="look at this one")
    add("--machine", type=flags.nonempty, metavar="TEXT", help=f"another: {MACHINE_EXAMPLES}")
    add("--memory", type=float, metavar="GB", help="only its usable memory, across its cards")
    backends = ("metal", "mlx", "cuda", "rocm", "cpu")
    add("--backend", type=str.lower, choices=backends, help="(default: the machine's, or metal)")
    add("--gpus", type=flags.positive, default=1, metavar="N", help="the cards that share --memory")

    add = parser.add_argument_group("the model").add_argument
    add("--model", type=flags.nonempty, metavar="ID|PATH", help="a name, GGUF file or config.json")
    add("--quant", default="q4", help="q4 (default), q5, q6, q8, fp8, fp16, or a GGUF name")
    add("--context", type=flags.positive, metavar="N", help="tokens across all slots (8192)")
    add("--slots", type=flags.positive, default=1, metavar="N", help="requests at once (1)")
    add("--kv-type", type=str.lower, default="f16", metavar="K[/V]", help="the cache's type (f16)")
    add("--server", type=str.lower, choices=SERVERS, help="(default: one that reads --quant)")
    add("--ubatch", type=flags.positive, default=512, metavar="N", help="llama.cpp's batch (512)")
    add("--flash-attn", choices=("on", "off"), help="llama.cpp's (on, but off on a CPU)")
    add("--swa-full", action="store_true", help="give sliding layers the whole context")

    add = parser.add_argument_group("serving").add_argument
    add("--name", type=flags.nonempty, help="the endpoint's (default: MODEL-local)")
    add("--port", type=flags.positive, metavar="N", help="(default: the server's, or a free one)")
    add("--start", action="store_true", help="start it detached, and follow its log until ready")
    add("--register", action="store_true", help="write the stanza, and send a test request")
    add("--replace", action="store_true", help="let --register replace an endpoint of that name")

    add = parser.add_argument_group("instead").add_mutually_exclusive_group().add_argument
    add("--emit-endpoint", action="store_true", help="print only the stanza")
    add("--list", action="store_true", help="print the catalogue")
    add("--running", action="store_true", help="list the servers that were started here")
    add("--log", type=flags.nonempty, metavar="NAME|PORT", help="print the end of one's log")
    add("--stop", type=flags.nonempty, metavar="NAME|PORT", help="stop one")
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.list:
        return _answer(args, *of_catalogue())
    if args.running or args.log or args.stop:
        return _manage(args)
    if args.register and not (args.model or args.start or args.memory or args.machine):
        raise AnchorError("say which model the server has, with --model")
    machine = _machine(args)
    fit, ranked = _choose(args, machine)
    if fit.problem and not args.model:
        nearest = f"{fit.model.name} is the nearest, at {fit.problem}"
        raise Unavailable(f"nothing fits: {nearest}; try a smaller --context or --quant")
    acts = args.start or args.register or args.emit_endpoint
    # A server that is to be registered may already be using the memory.
    if fit.problem and (args.start or args.emit_endpoint):
        raise Unavailable(f"{fit.model.name} does not fit: {fit.problem}")
    recipe = _recipe(args, fit) if fit.weights or acts else None
    facts = as_json(fit, ranked, recipe)
    if recipe and args.emit_endpoint and not args.json:
        output.say("\n".join(f"  {line}" for line in stanza(recipe.endpoint).splitlines()))
    elif not args.json:
        output.say(as_text(fit, ranked, recipe))
    code = _serve(args, fit, recipe, facts) if recipe and (args.start or args.register) else 0
    if args.json:
        output.say_json(facts)
    return Exit.IDLE if fit.problem and not args.register else code


def _answer(args: argparse.Namespace, facts: object, text: str) -> int:
    if args.json:
        output.say_json(facts)
    else:
        output.say(text)
    return Exit.DONE


def _manage(args: argparse.Namespace) -> int:
    if args.running:
        servers = serve.running_servers()
        rows = [f"{s.name}  port {s.port}  pid {s.pid}  {s.log}" for s in servers]
        listed = [of_server(server) for server in servers]
        return _answer(args, {"servers": listed}, "\n".join(rows) or "no server is running")
    server = serve.find_server(args.log or args.stop)
    if args.log:
        lines, _ = serve.read_log(server)
        return _answer(args, {"log": lines}, "\n".join(lines))
    serve.stop_server(server)
    return _answer(args, {"stopped": server.name}, f"stopped {server.name}")


def _machine(args: argparse.Namespace) -> Machine | None:
    if args.machine and (args.probe or args.memory is not None or args.start):
        raise AnchorError("--machine is another machine; leave out --probe, --memory and --start")
    if args.machine:
        return typed_machine(args.machine)
    if args.probe or args.start:
        from anchor_tui.engine.device.probe import probe_machine

        probed = probe_machine()
        if args.memory is None:
            return probed
        return machine_with(args.memory, args.backend or probed.backend, args.gpus)
    if args.memory is not None:
        return machine_with(args.memory, args.backend or "metal", args.gpus)
    return None


def _choose(args: argparse.Namespace, machine: Machine | None) -> tuple[Fit, list[Fit]]:
    model = find_model(args.model) if args.model else None
    backend = args.backend or (machine.backend if machine else "metal")
    server = SERVERS.get(args.server) or default_server(backend, args.quant, args.kv_type, model)
    settings = ServerSettings(
        server=server,
        quant=args.quant,
        context=args.context or default_context(model, args.slots),
        slots=args.slots,
        kv_type=args.kv_type,
        ubatch=args.ubatch,
        flash_attention=args.flash_attn and args.flash_attn == "on",
        swa_full=args.swa_full,
    )
    if model:
        return fit_model(model, settings, machine, args.gpus), []
    if not machine:
        raise Unavailable("the memory is unknown; give --probe, --machine or --memory GB")
    ranked = rank(catalogue(), settings, machine)
    return ranked[0], ranked


def _recipe(args: argparse.Namespace, fit: Fit) -> Recipe:
    port = args.port
    if not port and (args.start or args.register):
        from anchor_tui.engine.device.register import choose_port

        project = locate_project(args.project)
        port = choose_port(project, args.registry, fit, args.name, free=args.start)
    return recipe_for(fit, port, args.name)


def _serve(args: argparse.Namespace, fit: Fit, recipe: Recipe, facts: dict[str, Any]) -> int:
    import asyncio

    from anchor_tui.engine.device.register import NameTaken, comparison, follow, measure, register

    async def wait_for(server: serve.StartedServer) -> None:
        async for state, lines in follow(server, recipe.endpoint):
            for line in lines:
                output.warn(line)
            if state == "ready":
                return
        raise AnchorError(f"{server.name} ended before it was ready; see {server.log}")

    say = output.warn if args.json or args.emit_endpoint else output.say
    if args.start:
        server = serve.start_server(recipe)
        facts["started"] = of_server(server)
        say(f"\nStarted {server.name}; `anchor-tui device --stop {server.port}` stops it.")
        asyncio.run(wait_for(server))
        say(f"Ready at {recipe.endpoint.base_url}")
    if not args.register:
        return Exit.DONE
    try:
        path = register(locate_project(args.project), args.registry, recipe.endpoint, args.replace)
    except NameTaken as error:
        raise AnchorError(f"{error}; give another --name, or --replace") from None
    say(f"\nRegistered {recipe.endpoint.name} in {path}")
    measured = asyncio.run(measure(recipe.endpoint))
    facts |= {"registered": path, "measured": asdict(measured)}
    if measured.cause:
        output.warn(f"the test request failed: {measured.cause}")
        return Exit.NOT_PASSED
    for row in [("", "Estimated", "Measured"), *comparison(fit, measured)]:
        say("{:<13}{:<14}{}".format(*row))
    for warning in measured.warnings:
        output.warn(f"warning: {recipe.endpoint.name}: {warning}")
    return Exit.DONE


def of_catalogue() -> tuple[object, str]:
    models = [
        {"name": m.name, "params_b": m.params / 1e9, "tier": m.tier, "max_context": m.max_context}
        for m in catalogue()
    ]
    row = "{name:<36}{params_b:>7.1f}B  {tier:<16}{max_context:>8,}"
    lines = [f"{'model':<36}{'params':>8}  {'tier':<16}{'context':>8}"]
    return {"models": models}, "\n".join([*lines, *(row.format(**model) for model in models)])


def of_server(server: StartedServer) -> dict[str, object]:
    return {"name": server.name, "port": server.port, "pid": server.pid, "log": server.log}


def as_json(fit: Fit, ranked: list[Fit], recipe: Recipe | None) -> dict[str, Any]:
    settings = fit.settings
    facts = {
        **_of_fit(fit),
        "server": settings.server.name,
        "context": settings.context,
        "slots": settings.slots,
        "kv_type": settings.kv_type,
        "machine": fit.machine and asdict(fit.machine),
        "room_mib": fit.room_mib,
        "models": [_of_fit(other) for other in ranked],
    }
    if recipe:
        entries: Any = parse_yaml(stanza(recipe.endpoint), "the stanza")
        facts |= {
            "command": recipe.command,
            "then": recipe.then or None,
            "weights": recipe.weights,
            "installed": is_installed(recipe),
            "install": recipe.install,
            "endpoint": entries[0],
        }
    return facts


def as_text(fit: Fit, ranked: list[Fit], recipe: Recipe | None) -> str:
    need, lines = fit.estimate, []
    if fit.machine:
        lines += [f"{fit.machine.name} ({fit.machine.backend})", *fit.machine.notes, ""]
    room = "" if fit.room_mib is None else f", of {gib(fit.room_mib)} free after the margin"
    lines += [
        f"{fit.model.name} · {fit.quant} · {fit.settings.server.name} · {fit.settings.summary}",
        f"  weights {gib(need.weights_mib)} + cache {gib(need.cache_mib)} + compute"
        f" {gib(need.compute_mib)} = {gib(need.total_mib)} GiB{room}",
    ]
    if fit.problem or fit.speed:
        lines.append(f"  does not fit: {fit.problem}" if fit.problem else f"  {fit.verdict}")
    if others := [other for other in ranked[1:] if not other.problem][:_RUNNERS_UP]:
        lines += ["", "Also fit:"]
        lines += [
            f"  {o.model.name:<36}{gib(o.estimate.total_mib):>6} GiB  {o.verdict}" for o in others
        ]
    if not recipe:
        return "\n".join([*lines, "", missing_weights(fit)])
    lines += ["", f"Weights: {recipe.weights}", f"Install: {recipe.install}"]
    lines += ["", "Serve:", f"  {recipe.command}"]
    if recipe.then:
        lines += ["Then, once it listens:", f"  {recipe.then}"]
    lines += ["", "Endpoint:", *(f"  {line}" for line in stanza(recipe.endpoint).splitlines())]
    return "\n".join(lines)


def _of_fit(fit: Fit) -> dict[str, object]:
    parts = {**asdict(fit.estimate), "total_mib": fit.estimate.total_mib}
    return {
        "model": fit.model.name,
        "quant": fit.quant,
        "fits": not fit.problem if fit.problem or fit.machine else None,
        "problem": fit.problem or None,
        "estimate": {name: round(mib, 1) for name, mib in parts.items()},
        "tokens_per_second": fit.speed and round(fit.speed, 1),
    }
