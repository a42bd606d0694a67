"""`device`: which model a machine can serve, the command for it, and its endpoint."""

import argparse
from dataclasses import asdict
from typing import Any

from anchor_tui.cli import flags, output
from anchor_tui.engine.device import serve
from anchor_tui.engine.device.address import LOOPBACK, typed_address
from anchor_tui.engine.device.catalogue import Model, catalogue
from anchor_tui.engine.device.fill import Choices, caveat, fill, passed_over, rank
from anchor_tui.engine.device.fit import (
    SERVERS,
    VLLM,
    Fit,
    ServerSettings,
    default_server,
    gib,
)
from anchor_tui.engine.device.machine import MACHINE_EXAMPLES, Machine, machine_with, typed_machine
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.device.recipe import Recipe, missing_weights, recipe_for
from anchor_tui.engine.device.serve import StartedServer, is_installed
from anchor_tui.engine.errors import AnchorError, Exit, Unavailable
from anchor_tui.engine.fleet.editing import stanza
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.yamlfile import parse_yaml

EXAMPLES = """
  anchor-tui device --probe
  anchor-tui device --machine "2x RTX 3090" --context 65536 --slots 4
  anchor-tui device --machine "H100 SXM" --server vllm --host 192.168.1.20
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
    add("--quant", help="q4, q5, q6, q8, fp8, fp16, or a GGUF name (what fits)")
    add("--context", type=flags.positive, metavar="N", help="tokens across all slots (what fits)")
    add("--slots", type=flags.positive, metavar="N", help="requests at once (what fits)")
    add("--kv-type", type=str.lower, default="f16", metavar="K[/V]", help="the cache's type (f16)")
    add("--server", type=str.lower, choices=SERVERS, help="(default: one that reads --quant)")
    add("--ubatch", type=flags.positive, default=512, metavar="N", help="llama.cpp's batch (512)")
    add("--flash-attn", choices=("on", "off"), help="llama.cpp's (on, but off on a CPU)")
    add("--swa-full", action="store_true", help="give sliding layers the whole context")

    add = parser.add_argument_group("serving").add_argument
    add("--name", type=flags.nonempty, help="the endpoint's (default: MODEL-local or MODEL-HOST)")
    add("--host", type=flags.nonempty, metavar="ADDRESS", help="the other machine's name or IP")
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
    if args.host and args.start:
        raise AnchorError("--host is another machine; leave out --start, and run the command there")
    model = find_model(args.model) if args.model else None
    machine = _machine(args)
    choices = _choices(args, machine, model)
    fit, ranked = _choose(args, machine, model, choices)
    if fit.problem and not args.model:
        nearest = f"{fit.model.name} is the nearest, at {fit.problem}"
        advice = f"{nearest}; try fewer --slots, or a smaller --context or --quant"
        raise Unavailable(f"nothing fits: {advice if fit.offered else fit.problem}")
    acts = args.start or args.register or args.emit_endpoint
    # A server that is to be registered may already be using the memory.
    if fit.problem and (args.start or args.emit_endpoint or (acts and not fit.offered)):
        raise Unavailable(f"{fit.model.name} does not fit: {fit.problem}")
    recipe = _recipe(args, fit) if (fit.weights and fit.offered) or acts else None
    notes = _notes(fit, ranked, choices, recipe)
    facts = as_json(fit, ranked, recipe) | {"notes": notes}
    if recipe and args.emit_endpoint and not args.json:
        output.say("\n".join(f"  {line}" for line in stanza(recipe.endpoint).splitlines()))
        for note in notes:
            output.warn(note)
    elif not args.json:
        output.say(as_text(fit, ranked, recipe, notes))
        if recipe and args.machine and not args.host:
            output.say("\nIt listens on that machine alone; to reach it, give --host ADDRESS.")
    serves = args.start or args.register
    code = _serve(args, choices, recipe, facts) if recipe and serves else 0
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
        for_vllm = args.server == VLLM.name or args.kv_type == "fp8"
        return machine_with(
            args.memory, args.backend or ("cuda" if for_vllm else "metal"), args.gpus
        )
    return None


def _choices(args: argparse.Namespace, machine: Machine | None, model: Model | None) -> Choices:
    backend = args.backend or (machine.backend if machine else "metal")
    usual = default_server(backend, args.quant or "q4", args.kv_type, model)
    base = ServerSettings(
        server=SERVERS.get(args.server, usual),
        kv_type=args.kv_type,
        ubatch=args.ubatch,
        flash_attention=args.flash_attn and args.flash_attn == "on",
        swa_full=args.swa_full,
    )
    return Choices(base, quant=args.quant, context=args.context, slots=args.slots)


def _choose(
    args: argparse.Namespace, machine: Machine | None, model: Model | None, choices: Choices
) -> tuple[Fit, list[Fit]]:
    is_here = (args.probe or args.start or args.register) and not (args.machine or args.host)
    running = [
        server
        for server in (serve.running_servers() if is_here else ())
        if args.port in (None, server.port) and args.name in (None, server.name)
    ]
    if model:
        return fill(model, choices, machine, args.gpus, running), []
    if not machine:
        raise Unavailable("the memory is unknown; give --probe, --machine or --memory GB")
    ranked = rank(catalogue(), choices, machine, running)
    return ranked[0], ranked


def _notes(fit: Fit, ranked: list[Fit], choices: Choices, recipe: Recipe | None) -> list[str]:
    notes = [caveat(fit, choices, is_best=bool(ranked))]
    if ranked and (other := passed_over(ranked)):
        tokens = f"{other.settings.request_context:,} tokens a slot"
        notes.append(f"{other.model.name} is better, but leaves only {tokens}; --model chooses it.")
    return [note for note in (*notes, *(recipe.notes if recipe else ())) if note]


def _recipe(args: argparse.Namespace, fit: Fit) -> Recipe:
    port, address = args.port, typed_address(args.host) if args.host else LOOPBACK
    if port and address.port not in (None, port):
        raise AnchorError("--host and --port name different ports; give one")
    if not port and (args.start or args.register):
        from anchor_tui.engine.device.register import choose_port

        project = locate_project(args.project)
        port = choose_port(project, args.registry, fit, args.name, free=args.start, address=address)
    return recipe_for(fit, port, args.name, address)


def _serve(
    args: argparse.Namespace, choices: Choices, recipe: Recipe, facts: dict[str, Any]
) -> int:
    import asyncio

    from anchor_tui.engine.device.register import (
        NameTaken,
        as_served,
        comparison,
        follow,
        measure,
        register,
    )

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
    endpoint = asyncio.run(as_served(recipe.endpoint, choices))
    try:
        path = register(locate_project(args.project), args.registry, endpoint, args.replace)
    except NameTaken as error:
        raise AnchorError(f"{error}; give another --name, or --replace") from None
    say(f"\nRegistered {recipe.endpoint.name} in {path}")
    measured = asyncio.run(measure(endpoint))
    facts |= {"endpoint": _of_endpoint(endpoint), "registered": path, "measured": asdict(measured)}
    if measured.cause:
        output.warn(f"the test request failed: {measured.cause}")
        return Exit.NOT_PASSED
    for row in [("", "Estimated", "Measured"), *comparison(recipe.fit, measured)]:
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
        "kv_type": settings.kv_type,
        "machine": fit.machine and asdict(fit.machine),
        "room_mib": fit.room_mib,
        "models": [_of_fit(other) for other in ranked],
    }
    if recipe:
        facts |= {
            "command": recipe.command,
            "then": recipe.then or None,
            "weights": recipe.weights,
            "installed": is_installed(recipe),
            "install": recipe.install,
            "endpoint": _of_endpoint(recipe.endpoint),
        }
    return facts


def as_text(fit: Fit, ranked: list[Fit], recipe: Recipe | None, notes: list[str]) -> str:
    need, lines = fit.estimate, []
    if fit.machine:
        lines += [f"{fit.machine.name} ({fit.machine.backend})", *fit.machine.notes, ""]
    room = "" if fit.room_mib is None else f", of {gib(fit.room_mib)} free after the margin"
    lines += [
        f"{fit.model.name} · {fit.quant} · {fit.settings.server.name} · {fit.settings.summary}",
        f"  weights {gib(need.weights_mib)} + cache {gib(need.cache_mib)} + compute"
        f" {gib(need.compute_mib)} = {gib(need.total_mib)} GiB{room}",
    ]
    if fit.settings.slots > 1:
        lines.append(f"  {fit.settings.request_context:,} tokens for each slot")
    if fit.problem or fit.speed:
        lines.append(f"  does not fit: {fit.problem}" if fit.problem else f"  {fit.verdict}")
    if notes:
        lines += ["", *notes]
    if others := [other for other in ranked[1:] if not other.problem][:_RUNNERS_UP]:
        lines += ["", "Also fit:", *map(_runner_up, others)]
    if not recipe:
        return "\n".join(lines if fit.weights else [*lines, "", missing_weights(fit)])
    lines += ["", f"Weights: {recipe.weights}", f"Install: {recipe.install}"]
    lines += ["", "Serve:", f"  {recipe.command}"]
    if recipe.then:
        lines += ["Then, once it listens:", f"  {recipe.then}"]
    lines += ["", "Endpoint:", *(f"  {line}" for line in stanza(recipe.endpoint).splitlines())]
    return "\n".join(lines)


def _runner_up(fit: Fit) -> str:
    size = f"{gib(fit.estimate.total_mib):>6} GiB"
    return (
        f"  {fit.model.name:<36}{fit.quant:<8}{fit.settings.slots_summary:>9}{size}  {fit.verdict}"
    )


def _of_endpoint(endpoint: Endpoint) -> object:
    entries: Any = parse_yaml(stanza(endpoint), "the stanza")
    return entries[0]


def _of_fit(fit: Fit) -> dict[str, object]:
    parts = {**asdict(fit.estimate), "total_mib": fit.estimate.total_mib}
    return {
        "model": fit.model.name,
        "quant": fit.quant,
        "context": fit.settings.context,
        "slots": fit.settings.slots,
        "fits": not fit.problem if fit.problem or fit.machine else None,
        "problem": fit.problem or None,
        "estimate": {name: round(mib, 1) for name, mib in parts.items()},
        "tokens_per_second": fit.speed and round(fit.speed, 1),
    }
