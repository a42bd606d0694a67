"""What has been chosen in the device wizard, and the work that its keys ask for."""

import asyncio
import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Ask, Choose, Confirm
from anchor_tui.engine.device import register as registration
from anchor_tui.engine.device import serve
from anchor_tui.engine.device.address import ADDRESS_EXAMPLES, LOOPBACK, Address, typed_address
from anchor_tui.engine.device.catalogue import Model, catalogue
from anchor_tui.engine.device.fill import Choices, caveat, fill, rank
from anchor_tui.engine.device.fit import (
    SERVERS,
    Fit,
    Server,
    default_server,
    fit_model,
    gib,
    quants_of,
)
from anchor_tui.engine.device.machine import (
    MACHINE_EXAMPLES,
    Machine,
    known_machines,
    typed_machine,
)
from anchor_tui.engine.device.model_files import find_model
from anchor_tui.engine.device.probe import probe_machine
from anchor_tui.engine.device.recipe import OpenToAll, Recipe, recipe_for
from anchor_tui.engine.errors import AnchorError
from anchor_tui.keys.keymap import (
    key,
)

MACHINE, MODEL, SERVE, REGISTER = range(4)
_LOG_LINES = 300
_AUTO = "auto"
_QUESTIONS = {
    "context": ("Context", f"Tokens across all slots, such as 32768 or 32k; or {_AUTO}."),
    "slots": ("Slots", f"Requests at once, or {_AUTO}. They share the context equally."),
    "address": ("Address", f"Such as {ADDRESS_EXAMPLES}. The server listens only there."),
    "port": ("Port", "The port that the server listens on."),
    "name": ("Endpoint name", "Its name in the registry."),
}


class Wizard:
    """The wizard's state.

    `changed` is called after every change, with the key of a row to select, if any.
    """

    def __init__(self, host: BaseApp, changed: Callable[[str | None], None]) -> None:
        self._host, self._changed = host, changed
        self.step = MACHINE
        self.probed: Machine | None = None
        self.machines: dict[str, Machine] = {}
        self.machine: Machine | None = None
        self.choices = Choices()
        self.address = LOOPBACK
        self.fits: dict[str, Fit] = {}
        self.fit: Fit | None = None
        self.recipe: Recipe | None = None
        self.installed = False
        self.servers: list[serve.StartedServer] = []
        self.state: registration.ServerState | None = (
            None  # of the recipe's server, if we started it
        )
        self.log: deque[str] = deque(maxlen=_LOG_LINES)
        self.registered = ""
        self.measured: registration.Measured | None = None
        self._name: str | None = None
        self._opened: dict[str, Model] = {}
        self._following: asyncio.Task[None] | None = None

    @property
    def is_here(self) -> bool:
        return self.machine is self.probed

    @property
    def is_part_of_setup(self) -> bool:
        return "setup" in self._host.banners

    @property
    def can_start_here(self) -> bool:
        return self.is_here and self.address.host == LOOPBACK.host

    def warning(self, fit: Fit) -> str:
        """Return why a model is not offered, or what to know of its fit."""
        is_best = fit is next(iter(self.fits.values())) and fit.model in catalogue()
        return caveat(fit, self.choices, is_best) if fit.offered else fit.problem

    async def probe(self) -> None:
        self.servers = await asyncio.to_thread(serve.running_servers)
        probed = await asyncio.to_thread(probe_machine)
        known = await asyncio.to_thread(known_machines)
        listed = {str(number): machine for number, machine in enumerate(known)}
        if self.machine and self.is_here:
            self.machine = probed
            self._rank()
        self.probed = probed
        self.machines = {"this": probed, **self.machines, **listed} | {"this": probed}
        await self.look_for_servers()

    async def look_for_servers(self) -> None:
        self.servers = await asyncio.to_thread(serve.running_servers)
        self._changed(None)

    def go(self, step: int, select: str | None = None) -> None:
        self.step = step
        self._changed(select)

    def choose_machine(self, key: str) -> None:
        if self.machines[key] is not self.machine:
            self.machine, self.address = self.machines[key], LOOPBACK
        self._rank()
        self.go(MODEL, next(iter(self.fits)))

    async def type_machine(self) -> None:
        question = Ask("Another machine", "RTX 4090", "size it", f"Such as {MACHINE_EXAMPLES}")
        if typed := await self._host.push_screen_wait(question):
            self.machines = {typed: typed_machine(typed), **self.machines}
            self.choose_machine(typed)

    async def open_model(self) -> None:
        hint = "A GGUF file, any part of a split one, or a config.json."
        question = Ask("Open a model", "~/models/coder-Q4_K_M.gguf", "open", hint)
        if not (typed := await self._host.push_screen_wait(question)) or not self.machine:
            return
        model = await asyncio.to_thread(find_model, typed)
        if model not in catalogue():
            self._opened = {**self._opened, typed: model}
            if not fit_model(model, self.choices.base, None).weights:
                self.choices = self._on(default_server(self.machine.backend, model=model))
        self._rank()
        self.go(MODEL, next(key for key, fit in self.fits.items() if fit.model is model))

    def change(self, choices: Choices) -> None:
        self.choices = choices
        self._rank()
        self._changed(None)

    def scale_context(self, fit: Fit, factor: float) -> None:
        """Scale the context that this model was given, and keep its slots."""
        context = int(fit.settings.context * factor)
        self.change(replace(self.choices, context=context, slots=fit.settings.slots))

    async def ask(self, what: str) -> None:
        title, hint = _QUESTIONS[what]
        choices, recipe = self.choices, self.recipe
        now: dict[str, object] = {"context": choices.context, "slots": choices.slots}
        if recipe:
            now |= {"address": self.address.host, "port": recipe.port, "name": recipe.endpoint.name}
        question = Ask(title, str(now.get(what) or _AUTO), "set", hint)
        if not (typed := await self._host.push_screen_wait(question)):
            return
        if what == "context":
            self.change(replace(choices, context=_whole_or_auto(typed)))
        elif what == "slots":
            self.change(replace(choices, slots=_whole_or_auto(typed)))
        elif recipe and what == "address":
            address = await asyncio.to_thread(typed_address, typed)
            await self._use(recipe.fit, None, self._name, address)
        elif recipe and what == "port":
            await self._use(recipe.fit, _whole(typed), self._name, self.address)
        elif recipe:
            await self._use(recipe.fit, recipe.port, typed, self.address)

    async def pick(self, what: str, model: Model) -> None:
        """Let the user choose a setting.

        Each choice is listed with its effect on the selected model.
        """
        now = self.choices
        if what == "server":
            title, options = "Server", {name: self._on(server) for name, server in SERVERS.items()}
        elif what == "quant":
            quants = {q.name: replace(now, quant=q.name) for q in quants_of(now.base.server)[::-1]}
            title, options = "Quantisation", {_AUTO: replace(now, quant=None), **quants}
        else:
            bases = {kind: replace(now.base, kv_type=kind) for kind in now.base.server.cache_types}
            title, options = "Cache type", {k: replace(now, base=base) for k, base in bases.items()}
        about = {name: _effect(self._fill(model, option)) for name, option in options.items()}
        current = next((name for name, option in options.items() if option == now), None)
        current = current or self._fill(model, now).quant  # another server's name for it
        choose = Choose(f"{title} for {model.name}", about, current=current)
        if name := await self._host.push_screen_wait(choose):
            self.change(options[name])

    async def choose_model(self, row: str) -> None:
        fit = self.fits[row]
        if not fit.offered:
            raise AnchorError(f"{fit.model.name} is not offered: {fit.problem}")
        if fit.problem:
            question = (
                f"{fit.model.name} does not fit: {fit.problem}. A smaller context"
                f" ({key('halve_context')}) or quantisation ({key('choose_quant')}) may."
                " If its server already runs, it holds that memory."
            )
            if not await self._host.push_screen_wait(Confirm("Go on?", question, "go on")):
                return
        try:
            await self._use(fit, None, None, self.address)
        except OpenToAll as error:
            # The address can only be changed in the next step.
            await self._use(fit, None, None, LOOPBACK)
            self._host.notify(str(error), severity="warning")
        self.go(SERVE)

    async def start(self) -> None:
        if self.recipe and self.can_start_here:
            self._follow(await asyncio.to_thread(serve.start_server, self.recipe), self.recipe)
            await self.look_for_servers()
        else:
            raise AnchorError(
                f"This is not the machine that was chosen: {key('copy')} copies the command."
            )

    async def stop(self) -> None:
        await self.look_for_servers()
        servers = {f"{server.name} :{server.port}": server for server in self.servers}
        if not servers:
            raise AnchorError("No server that the wizard started is running.")
        name: str | None = next(iter(servers))
        if len(servers) > 1:
            about = {name: f"pid {server.pid}" for name, server in servers.items()}
            name = await self._host.push_screen_wait(Choose("Stop which server?", about))
        elif not await self._host.push_screen_wait(
            Confirm("Stop the server?", f"Requests to {name} will fail.", "stop it")
        ):
            return
        if name:
            await asyncio.to_thread(serve.stop_server, servers[name])
            self._host.notify(f"Stopped {name}")
            self._host.live.sweep_now()
            await self.probe()

    async def register(self) -> None:
        if not (recipe := self.recipe):
            return
        if self.state == "loading":
            raise AnchorError(f"The server is still loading. {key('previous_step')} shows its log.")
        live = self._host.live
        endpoint = await registration.as_served(recipe.endpoint, self.choices)
        where = (live.project, live.registry, endpoint)
        try:
            path = await asyncio.to_thread(registration.register, *where, False)
        except registration.NameTaken as error:
            question = Confirm(
                "Replace it?", f"The {error}. To keep both, rename this one.", "replace"
            )
            if not await self._host.push_screen_wait(question):
                return
            path = await asyncio.to_thread(registration.register, *where, True)
        self.recipe = recipe = replace(recipe, endpoint=endpoint)
        self.registered, self.measured = path.removeprefix(live.project.path("")), None
        self._changed(None)
        measured = await registration.measure(recipe.endpoint)
        live.sweep_now()
        if self.recipe is recipe:
            self.measured = measured
            self._changed(None)

    def _stop_following(self) -> None:
        if self._following:
            self._following.cancel()

    def _on(self, server: Server) -> Choices:
        return replace(self.choices, base=self.choices.base.on(server))

    @property
    def _running(self) -> list[serve.StartedServer]:
        return self.servers if self.is_here else []

    def _fill(self, model: Model, choices: Choices) -> Fit:
        return fill(model, choices, self.machine, running=self._running)

    def _rank(self) -> None:
        assert self.machine
        opened = {f"file:{key}": self._fill(m, self.choices) for key, m in self._opened.items()}
        ranked = rank(catalogue(), self.choices, self.machine, self._running)
        self.fits = opened | {fit.model.name: fit for fit in ranked}

    async def _use(self, fit: Fit, port: int | None, name: str | None, address: Address) -> None:
        live, is_local = self._host.live, self.is_here and address.host == LOOPBACK.host
        port = port or await asyncio.to_thread(
            registration.choose_port,
            live.project,
            live.registry,
            fit,
            name,
            free=is_local,
            address=address,
        )
        recipe = await asyncio.to_thread(recipe_for, fit, port, name, address)
        self.address, self._name = address, name
        self.installed = await asyncio.to_thread(serve.is_installed, recipe)
        self._stop_following()
        self.fit, self.recipe, self.registered, self.measured = fit, recipe, "", None
        self.state = None
        self.log.clear()
        await self.look_for_servers()
        if is_local and (ours := await asyncio.to_thread(serve.server_of, recipe)):
            self._follow(ours, recipe)

    def _follow(self, server: serve.StartedServer, recipe: Recipe) -> None:
        async def follow() -> None:
            self._following = asyncio.current_task()
            async for state, lines in registration.follow(server, recipe.endpoint):
                if lines or state != self.state:
                    self.state = state
                    self.log.extend(lines)
                    self._changed(None)
            await self.look_for_servers()

        self._stop_following()
        self.log.clear()
        self.state = "loading"
        self._changed(None)
        self._host.attempt(follow())


def _effect(fit: Fit) -> str:
    if not fit.offered:
        return fit.verdict
    return f"{gib(fit.estimate.total_mib)} GiB · {fit.settings.slots_summary} · {fit.verdict}"


def _whole_or_auto(typed: str) -> int | None:
    return None if typed.lower() == _AUTO else _whole(typed)


def _whole(typed: str) -> int:
    found = re.fullmatch(r"([1-9]\d{0,8})(k?)", re.sub(r"[,_ ]", "", typed.lower()))
    if not found:
        raise AnchorError(f"{typed} is not a whole number of 1 or more")
    return int(found[1]) * (1024 if found[2] else 1)
