"""The commands that serve a model, and the endpoint that they make."""

import functools
import math
import os
import re
import shlex
from dataclasses import dataclass
from typing import Any

from anchor_tui.engine.device.address import LOOPBACK, Address, with_port
from anchor_tui.engine.device.catalogue import DATA, Weights
from anchor_tui.engine.device.fit import LLAMA, MARGIN_MIB, MLX, OLLAMA, VLLM, Fit, Server
from anchor_tui.engine.device.placement import split_over
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.editing import typed_endpoint
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.yamlfile import read_yaml

_HUB = "https://huggingface.co"
_MOST_OF_A_CARD = 0.92  # vLLM's own default share
_INSTALL = {
    LLAMA: "`brew install llama.cpp`, or conda-forge's llama.cpp, or a build for your GPU from"
    " https://github.com/ggml-org/llama.cpp/releases",
    OLLAMA: "`brew install ollama`, or https://ollama.com/download",
    VLLM: "`uv tool install vllm`; for AMD cards see https://docs.vllm.ai",
    MLX: "`uv tool install mlx-lm`, on Apple silicon",
}
# A key is passed in a variable, since other users can read a command's arguments.
_KEY_VARIABLES = {LLAMA: "LLAMA_API_KEY", VLLM: "VLLM_API_KEY"}
_UNKNOWN_FAMILY = {"tools": "hermes", "guess": True}


class OpenToAll(AnchorError):
    """The server would answer anyone on the internet."""


@dataclass(frozen=True)
class Recipe:
    """The shell commands that serve a model.

    `command` starts the server, and `then` runs once it listens.
    """

    fit: Fit
    address: Address
    port: int
    command: str
    then: str
    weights: str  # a link, or a local path
    install: str
    endpoint: Endpoint
    notes: tuple[str, ...]  # what to know before running the command

    @property
    def server(self) -> Server:
        return self.fit.settings.server

    @property
    def signature(self) -> str:
        return self.fit.signature(self.port)

    @property
    def script(self) -> str:
        """Both commands as one script, which runs as long as the server does."""
        if not self.then:
            return self.command
        listens = f"{_ollama_host(self.address, self.port)} ollama list >/dev/null 2>&1"
        return (
            f"{self.command} &\n"
            f"until {listens} || ! kill -0 $!; do sleep 0.2; done\n"
            f"{self.then} || kill $!\nwait"
        )


def endpoint_name(fit: Fit, address: Address) -> str:
    return f"{_alias(fit)}-{'local' if address.is_loopback else _slug(address.host)}"


def recipe_for(
    fit: Fit, port: int | None = None, name: str | None = None, address: Address = LOOPBACK
) -> Recipe:
    server = fit.settings.server
    port = port or address.port or server.port
    if not 0 < port < 65536:
        raise AnchorError("a port is a number from 1 to 65535")
    if not fit.weights:
        raise AnchorError(missing_weights(fit))
    if not fit.offered:
        raise AnchorError(fit.problem)
    source, then = _source(fit, fit.weights), ""
    model, quirks = _alias(fit), _quirks(fit)
    if server is OLLAMA:
        command, then, model = _ollama(fit, fit.weights, _ollama_host(address, port))
    else:
        words = {LLAMA: _llama, VLLM: _vllm, MLX: _mlx}[server](fit, source)
        words = [server.program, *words, "--host", address.listen, "--port", port]
        command = _visible_cards(fit) + shlex.join(map(str, words))
        model = source if server is MLX else model  # MLX loads whichever model a request names
    if not address.is_loopback and server in _KEY_VARIABLES:
        # With `:?` the shell refuses an unset or empty key, which would leave the server open.
        command = f'{_KEY_VARIABLES[server]}="${{{address.key_variable}:?}}" {command}'
        quirks["api_key_env"] = address.key_variable
    elif address.ip and address.ip.is_global:
        raise OpenToAll(
            f"{server.name} takes no key, so it would be open to the internet at {address.host};"
            " use llama.cpp or vllm, or give no address and reach it with `ssh -L`"
        )
    url = f"http://{with_port(address.host, port)}/v1"
    name = name or endpoint_name(fit, address)
    return Recipe(
        fit=fit,
        address=address,
        port=port,
        command=command,
        then=then,
        weights=source if fit.weights.is_local else f"{_HUB}/{source}",
        install=_INSTALL[server],
        endpoint=typed_endpoint(name, fit.model.tier, url, model, quirks),
        notes=(*_address_notes(fit, address), *_vllm_notes(fit)),
    )


def _address_notes(fit: Fit, address: Address) -> list[str]:
    if address.is_loopback:
        return []
    server, where = fit.settings.server, address.listen
    notes = [f"{server.name} takes no key: anyone who can reach {where} can use it."]
    if server in _KEY_VARIABLES:
        notes = [
            f"Set {address.key_variable} to the same secret on both machines."
            " Requests are not encrypted, so use a network that you trust."
        ]
    if server is VLLM:
        notes.append("vllm asks for the key on /v1, but leaves other routes open.")
    if not address.ip:
        notes.append(f"{address.host} was not found from here; its IP address is surer.")
    if fit.weights and fit.weights.is_local:
        notes.append("The weights must be at the same path on that machine.")
    return notes


def _vllm_notes(fit: Fit) -> list[str]:
    if fit.settings.server is not VLLM:
        return []
    notes = []
    if (parsers := _parsers(fit)).get("guess"):
        notes.append(f"No tool-call parser is known for this model; {parsers['tools']} is a guess.")
    if _visible_cards(fit):
        used = ", ".join(f"{card.name} ({card.index})" for card in fit.cards)
        notes.append(
            f"vllm gives each card an equal part, so it holds the most on {used} alone."
            " The numbers must be those of nvidia-smi."
        )
    return notes


def _visible_cards(fit: Fit) -> str:
    """Return the variables that hide the unused cards, if there are any."""
    if not fit.machine or fit.cards == fit.machine.pools:
        return ""
    indices = shlex.quote(",".join(card.index for card in fit.cards))
    return f"CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES={indices} "


def missing_weights(fit: Fit) -> str:
    name, server = fit.model.name, fit.settings.server.name
    if fit.model.gguf:
        return f"{server} is not offered for a GGUF file; serve it with llama.cpp or ollama"
    if fit.model.checkpoint:
        return f"{server} needs a GGUF file; convert {name}, or serve it with vllm or mlx"
    return f"{name} has no weights beside its config.json; download them, or name a GGUF file"


def _alias(fit: Fit) -> str:
    return _slug(fit.model.name) or "model"


def _slug(name: str) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", name.lower()).strip("-.")


def _source(fit: Fit, weights: Weights) -> str:
    if fit.settings.server is not MLX or weights.is_local:
        return weights.source
    return f"mlx-community/{fit.model.name}-{'MXFP4-Q4' if weights.size else fit.quant}"


def _llama(fit: Fit, source: str) -> list[object]:
    settings, machine = fit.settings, fit.machine
    keys, values = settings.cache_types
    words: list[object] = ["-m", source]
    if not os.path.isabs(source):
        words = ["-hf", f"{source}:{fit.quant}", "--no-mmproj"]
    words += ["--alias", _alias(fit), "-c", settings.context, "-np", settings.slots]
    words += ["-ctk", keys, "-ctv", values, "-fa", "on" if settings.flash_attention else "off"]
    if settings.slots > 1 and fit.model.shape.sliding_widths:
        words.append("--kv-unified")  # separate caches would each need room for a whole batch
    if settings.ubatch != 512:
        words += ["-ub", settings.ubatch, "-b", max(settings.ubatch, 2048)]
    if settings.swa_full:
        words.append("--swa-full")
    if machine:
        words += ["-ngl", 0 if machine.backend == "cpu" else 999]
        if machine.shares_memory:
            # Saved prompts may take 8 GiB by default, out of the same memory as the model.
            words += ["--cache-ram", int(min(_spare_mib(fit) / 2, 8192)) // 256 * 256]
    return [*words, "--jinja", "--metrics"]


def _spare_mib(fit: Fit) -> float:
    return max((fit.room_mib or 0) - fit.estimate.total_mib, 0)


def _vllm(fit: Fit, source: str) -> list[object]:
    settings, parsers = fit.settings, _parsers(fit)
    words: list[object] = ["serve", source, "--served-model-name", _alias(fit)]
    words += ["--max-model-len", settings.request_context, "--max-num-seqs", settings.slots]
    if fit.quant == "FP8":
        words += ["--quantization", "fp8"]
    if settings.kv_type == "fp8":
        words += ["--kv-cache-dtype", "fp8"]
    words += ["--enable-auto-tool-choice", "--tool-call-parser", parsers["tools"]]
    if "reasoning" in parsers:
        words += ["--reasoning-parser", parsers["reasoning"]]
    words += ["--enable-prompt-tokens-details", *parsers.get("flags", ())]
    if fit.cards:
        for kind, size in split_over(fit.model.shape, len(fit.cards))._asdict().items():
            if size > 1:
                words += [f"--{kind}-parallel-size", size]
        words += ["--gpu-memory-utilization", f"{_vllm_share(fit):.3f}"]
    return words


def _vllm_share(fit: Fit) -> float:
    """Return the share of its own memory that each card gives.

    It must hold an equal part of the model on the smallest card, and be free on every card.
    """
    smallest = min(card.total_mib for card in fit.cards)
    needed = fit.estimate.total_mib / len(fit.cards) / max(smallest, 1)
    free = min((card.free_mib - MARGIN_MIB) / max(card.total_mib, 1) for card in fit.cards)
    if fit.machine and fit.machine.shares_memory:
        # vLLM fills whatever share it is given, which would starve the system.
        free = needed + (free - needed) / 4
    return min(math.ceil(max(needed, min(free, _MOST_OF_A_CARD)) * 1000) / 1000, 0.99)


def _mlx(fit: Fit, source: str) -> list[object]:
    return ["--model", source, "--decode-concurrency", fit.settings.slots]


def _ollama_host(address: Address, port: int) -> str:
    return f"OLLAMA_HOST={shlex.quote(with_port(address.listen, port))}"


def _ollama(fit: Fit, weights: Weights, host: str) -> tuple[str, str, str]:
    settings = fit.settings
    command = (
        f"{host} OLLAMA_CONTEXT_LENGTH={settings.request_context}"
        f" OLLAMA_NUM_PARALLEL={settings.slots} OLLAMA_FLASH_ATTENTION=1"
        f" OLLAMA_KV_CACHE_TYPE={settings.cache_types[0]} OLLAMA_NO_CLOUD=1 OLLAMA_NOPRUNE=1"
        " ollama serve"
    )
    if not weights.is_local:
        model = f"hf.co/{weights.source}:{fit.quant}"
        return command, f"{host} ollama pull {shlex.quote(model)}", model
    if re.search(r'["\n]', weights.source):
        raise AnchorError("ollama cannot load a path with a quote; use llama.cpp")
    # `ollama create` replaces a model of the same name, so choose a name that no pulled model has.
    model = f"{_alias(fit)}:local-gguf"
    modelfile = shlex.join(["printf", r'FROM "%s"\n', weights.source])
    return command, f"{modelfile} | {host} ollama create {model} -f /dev/stdin", model


@functools.cache
def _data(name: str) -> Any:
    return read_yaml(os.path.join(DATA, f"{name}.yaml"))


def _by_name(data: str, fit: Fit) -> dict[str, Any]:
    return next((row for row in _data(data) if re.search(row["match"], _alias(fit))), {})


def _parsers(fit: Fit) -> dict[str, Any]:
    by_type = (row for row in _data("parsers") if fit.model.architecture in row.get("types", ()))
    return _by_name("parsers", fit) or next(by_type, _UNKNOWN_FAMILY)


def _quirks(fit: Fit) -> dict[str, object]:
    quirks, settings = _by_name("families", fit).get("quirks", {}), fit.settings
    return {**quirks, "max_context": settings.request_context, "slots": settings.slots}
