import random
import re
import shlex

import pytest

from anchor_tui.engine.device.catalogue import catalogue, table
from anchor_tui.engine.device.fill import Choices, caveat, fill, rank
from anchor_tui.engine.device.fit import LLAMA, MLX, OLLAMA, VLLM, ServerSettings, fit_model
from anchor_tui.engine.device.machine import Machine, Pool, known_machines, typed_machine
from anchor_tui.engine.device.recipe import recipe_for
from tests.engine.device.weights import flag

ROWS = {row["name"]: row for row in table("models")}


def test_an_80_gb_card_with_4_slots_is_filled(box):
    facts = box.json("device", "--machine", "H100 SXM", "--slots", 4)
    assert (facts["model"], facts["quant"], facts["slots"]) == ("Qwen3.8-27B", "Q8_0", 4)
    assert facts["endpoint"]["quirks"]["max_context"] == facts["context"] / 4 >= 131072
    assert 0.95 < facts["estimate"]["total_mib"] / facts["room_mib"] <= 1
    assert facts["notes"] == []


def test_open_slots_are_added_once_the_context_is_ample():
    small, large = (fill(catalogue()[0], Choices(), typed_machine(m)) for m in ("L40S", "H200"))
    assert small.settings.slots == 1 and small.settings.request_context > 131072
    assert large.settings.slots > 8 and large.settings.request_context >= 131072


def test_a_better_model_with_a_short_context_is_passed_over_and_named(box):
    facts = box.json("device", "--machine", "RTX 4090", "--slots", 4)
    assert facts["model"] == "gemma-4-26B-A4B-it" and facts["context"] >= 4 * 32768
    assert "Qwen3.8-27B is better, but leaves only" in facts["notes"][0]


def test_a_given_context_is_shared_by_the_slots_and_a_given_quant_is_kept(box):
    flags = ["device", "--machine", "H200", "--context", 65536]
    alone, shared = box.json(*flags), box.json(*flags, "--slots", 4, "--quant", "q4")
    assert (alone["context"], alone["slots"], alone["quant"]) == (65536, 1, "Q8_0")
    assert "-c 65536 -np 4" in shared["command"] and shared["quant"] == "Q4_K_M"
    assert "16,384 tokens, under the 32,768" in shared["notes"][0]


@pytest.mark.parametrize("face", [[], ["--json"], ["--emit-endpoint"]], ids=str)
def test_where_no_model_leaves_enough_it_says_so(box, face):
    done = box.cli("device", "--memory", 4, *face)
    assert "under the 32,768 that plans need: no model fits with" in done.stdout + done.stderr


def test_larger_weights_are_not_chosen_where_they_would_crawl():
    fit = fill(catalogue()[0], Choices(), typed_machine("DGX Spark"))
    assert fit.quant == "Q4_K_M" and fit.estimate.total_mib <= 0.85 * fit.room_mib


def machines(chance):
    known = known_machines()
    cards = [m.pools[0] for m in known if m.backend == "cuda" and not m.unified]
    yield from known
    yield from map(typed_machine, ("cpu 4", "cpu 16", "cpu 128", "3x MI210"))
    for _ in range(60):
        kinds = chance.sample(cards, chance.choice([1, 1, 2]))
        pools = []
        for index in range(chance.randint(2, 8)):
            card = chance.choice(kinds)
            free = int(card.free_mib * chance.choice([1, 1, 1, 0.97, 0.5]))
            pools.append(Pool(card.name, card.total_mib, free, str(index)))
        yield Machine.of_cards("cuda", pools)


def test_what_is_recommended_fits_leaves_enough_or_says_so_and_suits_the_cards():
    chance, seen = random.Random(1), set()
    for machine in machines(chance):
        server = chance.choice([LLAMA, OLLAMA, MLX if machine.backend == "metal" else VLLM])
        choices = Choices(ServerSettings(server), slots=chance.choice([None, 1, 3, 4, 8]))
        fits = [fit for fit in rank(catalogue(), choices, machine) if not fit.problem]
        for fit in fits:
            assert fit.estimate.total_mib <= fit.room_mib
            assert choices.slots in (None, fit.settings.slots)
            assert fit.settings.request_context <= fit.model.max_context
            assert bool(caveat(fit, choices)) == (fit.settings.request_context < 32768)
            if server is VLLM:
                assert_vllm_starts(fit)
        least = choices.settings("q4", 32768, 1)
        enough = [f for m in catalogue() if not (f := fit_model(m, least, machine)).problem]
        if enough:
            assert fits[0].model == min(enough, key=lambda fit: fit.slow).model
            assert fits[0].settings.request_context >= 32768
        seen.add((bool(enough), bool(fits)))
    assert seen >= {(True, True), (False, True), (False, False)}


def assert_vllm_starts(fit):
    """Apply the checks that vLLM 0.36.0 makes as it starts."""
    command, row, cards = recipe_for(fit).command, ROWS[fit.model.name], fit.machine.pools
    if visible := re.search(r"CUDA_VISIBLE_DEVICES=(\S+)", command):
        cards = [cards[int(index)] for index in visible[1].split(",")]
    tensor, pipeline = (
        int(flag(command, f"--{k}-parallel-size", 1)) for k in ("tensor", "pipeline")
    )
    assert tensor * pipeline == len(cards) and int(row["attn_heads"]) % tensor == 0
    for heads in map(int, filter(None, (row["kv_heads"], row["swa_kv_heads"]))):
        assert heads % tensor == 0 or tensor % heads == 0
    share = float(flag(command, "--gpu-memory-utilization"))
    for card in cards:
        assert fit.estimate.total_mib / len(cards) <= share * card.total_mib <= card.free_mib
    assert "--enable-auto-tool-choice" in shlex.split(command)
