"""load-logs.csv holds figures from public load logs; each row links to its own."""

import csv
from pathlib import Path

import pytest

from anchor_tui.engine.device.catalogue import catalogue, catalogue_model
from anchor_tui.engine.device.fill import Choices, rank
from anchor_tui.engine.device.fit import MLX, VLLM, ServerSettings, fit_model, read_quant
from anchor_tui.engine.device.machine import (
    Machine,
    Pool,
    bandwidth_of,
    known_machines,
    typed_machine,
)
from anchor_tui.engine.errors import AnchorError

LOGS = list(csv.DictReader((Path(__file__).parent / "load-logs.csv").read_text().splitlines()))
# engine/device/README.md says why.
OUTSIDE = {
    ("openai/gpt-oss-20b", "cache"),
    ("openai/gpt-oss-20b", "total"),
    ("Qwen/Qwen3.6-35B-A3B", "cache"),
}


def flags_of(row):
    flags = ["--model", row["model"], "--context", row["context"], "--slots", row["slots"]]
    flags += ["--kv-type", row["kv_type"], "--quant", row["quant"] or "q4"]
    flags += ["--gpus", max(int(row["gpus"]), 1), "--ubatch", row["ubatch"] or 512]
    flags += ["--flash-attn", "off" if row["flash_attn"] == "off" else "on"]
    flags += ["--swa-full"] * (row["swa_cells"] == row["context"])
    return [*flags, "--server", "vllm" if row["engine"] == "vLLM" else "llama.cpp"]


@pytest.mark.parametrize("row", LOGS, ids=lambda row: f"{row['model']}-{row['context']}")
def test_the_command_agrees_with_public_load_logs(box, row):
    estimate = box.json("device", *flags_of(row))["estimate"]
    logged = {
        "cache": float(row["kv_mib"]) + float(row["state_mib"] or 0),
        "total": row["total_mib"],
    }
    for part, tolerance in (("cache", 0.02), ("total", 0.08)):
        if logged[part]:
            is_close = estimate[f"{part}_mib"] == pytest.approx(float(logged[part]), rel=tolerance)
            assert is_close == ((row["model"], part) not in OUTSIDE), (part, estimate)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("q4", "Q4_K_M"),
        ("iq4_xs", "IQ4_XS"),
        ("ud-q5_k_xl", "Q5_K_M"),
        ("UD-Q8_K_XL", "Q8_0"),
        ("UD-Q2_K_XL", "Q2_K"),
        ("Fp16", "F16"),
    ],
)
def test_quant_names(typed, name):
    assert read_quant(typed).name == name


def test_the_artefact_that_is_served_is_the_one_that_is_sized():
    model = catalogue_model("qwen3-32b")
    sizes = {}
    for settings in (
        ServerSettings(),
        ServerSettings(VLLM),
        ServerSettings(MLX),
        ServerSettings(quant="fp8"),
    ):
        fit = fit_model(model, settings, None)
        sizes[fit.quant] = round(fit.estimate.weights_mib / 1024)
    assert sizes == {"Q4_K_M": 19, "FP8": 32, "4bit": 17, "Q8_0": 32}
    assert (
        fit_model(catalogue_model("gpt-oss-20b"), ServerSettings(quant="q8"), None).quant == "MXFP4"
    )


@pytest.mark.parametrize(
    ("typed", "name", "gib", "bandwidth"),
    [
        ("rtx4090", "RTX 4090", 24, 1008),
        ("2x RTX 3090", "2 × RTX 3090", 48, 936),
        ("NVIDIA GeForce RTX 4060Ti 16GB", "RTX 4060 Ti", 16, 288),
        ("m4 max 64", "M4 Max", 64, 546),
        ("DGX Spark", "GB10 (DGX Spark)", 128, 273),
        ("RTX 4090 + 2x RTX A6000", "RTX 4090 + 2 × RTX A6000", 120, 768),
        ("Ryzen AI Max+ 395 128", "Ryzen AI Max+ 395", 128, 256),
        ("cpu 32 GB", "cpu 32 GB", 32, None),
    ],
)
def test_a_typed_machine(typed, name, gib, bandwidth):
    machine = typed_machine(typed)
    total = sum(pool.total_mib for pool in machine.pools) / 1024
    assert (machine.name, total, bandwidth_of(machine)) == (name, gib, bandwidth)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("M4 Max", "36 or 48"),
        ("toaster", "not a machine"),
        ("h100", "H100 PCIe or H100 SXM"),
        ("RTX 4090 + MI210", "one maker's"),
        ("M1 16 + M2 16", "separate cards"),
        ("2x M1 16", "separate cards"),
    ],
)
def test_a_machine_that_is_unclear(typed, cause):
    with pytest.raises(AnchorError, match=cause):
        typed_machine(typed)


@pytest.mark.parametrize(
    ("name", "bandwidth"),
    [
        ("NVIDIA H100 80GB HBM3", 3350),
        ("NVIDIA A100-SXM4-80GB", 2039),
        ("NVIDIA A100-PCIE-40GB", 1555),
        ("Tesla T4", 320),
        ("AMD Radeon RX 7900 XTX", 960),
        ("Apple M2", 100),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
    ],
)
def test_bandwidth_by_the_name_that_a_driver_gives(name, bandwidth):
    assert bandwidth_of(Machine(name, "cuda", (Pool(name, 1, 1),))) == bandwidth


def test_every_listed_machine_is_recognised():
    assert [machine.name for machine in known_machines() if not bandwidth_of(machine)] == []


def test_ranking_puts_what_fits_first_and_what_crawls_last():
    fits = rank(catalogue(), Choices(context=8192), typed_machine("cpu 48"))
    order = [2 if fit.problem else int(fit.slow) for fit in fits]
    assert order == sorted(order) and set(order) == {0, 1, 2}
    assert fits[0].model.name == "Qwen3.6-35B-A3B"
    too_long = fit_model(catalogue_model("qwen3-8b"), ServerSettings(context=65536), None)
    assert too_long.problem == "context over 40,960"


def test_each_card_pays_its_own_margin_and_vllm_is_held_to_the_smallest():
    machine = Machine("two", "cuda", (Pool("a", 24576, 24000), Pool("b", 8192, 8000)))
    rooms = [
        fit_model(catalogue()[0], s, machine).room_mib
        for s in (ServerSettings(), ServerSettings(VLLM))
    ]
    assert rooms == [32000 - 2048, 16000 - 2048]
