"""`fleet add` from a URL alone, and finding, changing and switching endpoints."""

import asyncio
import time
from urllib.parse import urlsplit

import pytest
import yaml

from anchor_tui.engine.fleet import examination
from tests.engine.fleet.test_probe import llama_pages
from tests.support.projects import wait_until
from tests.support.rig import DONE, FIX, MEND
from tests.support.server import Fail, ModelServer, Say, call, closed_url

REGISTRY = ".anchor/endpoints.yaml"


def capable(request):
    if "README.md" in request.last:
        return call("read", path="README.md")
    if "Verdict" in request.prompt:
        return "Verdict: ACCEPT"
    return FIX if request.tools else "ready"


def entries(box):
    return yaml.safe_load((box.root / REGISTRY).read_text())["endpoints"]


def test_a_url_alone_leads_to_reviewed_work_with_no_warning(rig):
    box, pages = rig.box, llama_pages()
    pages["/props"] |= {"total_slots": 3, "model_path": "/m/Qwen3-Coder-30B-Q4.gguf"}
    pages["/props"]["default_generation_settings"]["n_ctx"] = 65_536
    with ModelServer(capable) as server:
        server.pages = pages
        found = box.json("fleet", "add", "desk", "--base-url", urlsplit(server.base_url).netloc)
        assert [
            found[key] for key in ("server", "model", "family", "context", "slots", "tools")
        ] == [*("llama.cpp", "smol", "Qwen3-Coder", 65_536, 3, True)]
        assert entries(box)[0]["quirks"] == {"slots": 3} and not found["warnings"]
        assert "warning" not in box.cli("fleet").stdout
        assert "role" not in box.cli("doctor", code=None).stdout
        rig.run()
    assert box.json("review", "fix")["critic"]["is_author"]
    assert "Critic (the model that wrote the work): ACCEPT" in box.cli("review", "fix").stdout


def test_another_model_as_critic_is_not_called_the_author(rig):
    rig.fleet(("desk", "executor", [FIX]), ("cloud", "frontier", ["Verdict: ACCEPT"]))
    rig.run()
    assert rig.box.json("review", "fix")["critic"]["is_author"] is False


def test_a_stronger_tier_is_not_drafted_in_while_a_weaker_can_stand_in(rig):
    servers = rig.fleet(
        ("desk", "executor", capable),
        ("cloud", "frontier", capable),
        roles={"critic": ["reasoner", "executor-heavy"]},
    )
    rig.run()
    assert [len(server.requests) for server in servers.values()] == [2, 0]


def test_several_models_are_offered_and_nothing_is_added(box):
    names = ["nomic-embed-text", "coder", "chatter"]
    with ModelServer(capable, models=Fail(200, {"data": [{"id": n} for n in names]})) as server:
        add = "fleet", "add", "desk", "--base-url", server.base_url
        assert "--model: coder, chatter" in box.cli(*add, code=2).stderr
        assert not (box.root / REGISTRY).exists()
        assert box.json(*add, "--model", "coder")["check"]["passed"]


@pytest.mark.parametrize(
    "answer", ["I cannot.", Fail(400, {"error": {"message": "mock-model does not support tools"}})]
)
def test_a_model_that_makes_no_call_gets_the_text_prompt_from_the_start(rig, answer):
    with ModelServer(["ready", answer, FIX]) as server:
        assert rig.box.json("fleet", "add", "desk", "--base-url", server.base_url)["tools"] is False
        rig.run()
    assert not server.requests[2].tools


def test_a_server_that_does_not_answer_is_added_only_with_its_model(box):
    add = "fleet", "add", "desk", "--base-url"
    assert "connection refused" in box.cli(*add, closed_url(), code=2).stderr
    with ModelServer([Fail(401)]) as server:
        assert "set $ANCHOR_API_KEY" in box.cli(*add, server.base_url, code=2).stderr
    assert not (box.root / REGISTRY).exists()
    assert "did not answer" in box.cli(*add, closed_url(), "--model", "m", "--tier", "mid").stderr
    assert entries(box)[0]["tier"] == "executor"


def test_discovery_sends_no_key_and_skips_what_is_no_model_server(monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "a-secret")
    with ModelServer() as model, ModelServer(models=Fail(200, "<html>")) as site:
        ports = [urlsplit(url).port for url in (site.base_url, closed_url(), model.base_url)]
        monkeypatch.setattr(examination, "USUAL_PORTS", ports)
        (found,) = asyncio.run(examination.discover())
    assert (found.base_url, found.models) == (model.base_url, ["mock-model"])
    assert "a-secret" not in str([probe.headers for probe in model.probes + site.probes])


BLOCK = """\
endpoints:
  - name: a  # the first
    tier: executor
    base_url: http://127.0.0.1:1/v1  # moved in May
    model: m
{}  - {{name: b, tier: swarm, base_url: "http://127.0.0.1:2/v1", model: m{}}}
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        (("", ""), "a --quirk slots=2", ("    quirks: {slots: 2}\n", "")),
        (("", ""), "b --quirk slots=2", ("", ", quirks: {slots: 2}")),
        (("    quirks: {slots: 2}\n", ""), "a --quirk slots=", ("", "")),
        (
            ("    quirks:\n    # slots: 2\n", ""),
            "a --tier mid",
            ("    quirks:\n    # slots: 2\n", ""),
        ),
        (("    quirks: {}\n", ""), "a --quirk slots=2", ("    quirks: {slots: 2}\n", "")),
        (("    effort: off\n", ""), "a --quirk reasoning_effort=", ("", "")),
        (
            ("    quirks:\n      # why\n      slots: 2\n", ""),
            "a --quirk slots=",
            ("      # why\n", ""),
        ),
        (
            ("    quirks:\n      slots: 2\n      # timeout: 3\n      theirs: 1\n", ""),
            "a --quirk slots=",
            ("    quirks:\n      # timeout: 3\n      theirs: 1\n", ""),
        ),
        (
            ("", ", quirks: {slots: 2, theirs: 1}"),
            "b --quirk slots=",
            ("", ", quirks: {theirs: 1}"),
        ),
        (
            ("    quirks:\n      theirs: 1  # why\n      slots: 2\n", ""),
            "a --quirk slots= --quirk timeout=9",
            ("    quirks:\n      theirs: 1  # why\n      timeout: 9.0\n", ""),
        ),
    ],
)
def test_an_edit_keeps_every_other_byte(box, newline, before, change, after):
    file = box.write(REGISTRY, "")
    file.write_bytes(BLOCK.format(*before).replace("\n", newline).encode())
    box.cli("fleet", "edit", *change.split())
    box.cli("fleet", "edit", "a", "--base-url", "127.0.0.1:7")
    expected = BLOCK.format(*after).replace(":1/", ":7/").replace("\n", newline)
    assert file.read_bytes().decode() == expected
    box.cli("fleet", "edit", "a", "--quirk", "slots=many", code=2)
    assert file.read_bytes().decode() == expected


def test_an_entry_that_is_an_alias_is_left_alone(box):
    entry = "{name: a, tier: swarm, base_url: '127.0.0.1:1', model: m}"
    box.write(REGISTRY, f"spare: &one {entry}\nendpoints:\n  - *one\n")
    assert "by hand" in box.cli("fleet", "edit", "a", "--model", "n", code=2).stderr


def test_an_endpoint_stays_off_through_an_edit(box):
    with ModelServer() as server:
        box.write(REGISTRY, server.registry())
        box.cli("fleet", "off", "mock")
        box.cli("fleet", "edit", "mock", "--model", "other")
        assert box.json("fleet")["endpoints"][0]["status"] == "off" and not server.probes


def test_a_server_that_is_down_keeps_what_was_known_and_says_since_when(box):
    with ModelServer(
        models=Fail(200, {"data": [{"id": "mock-model", "max_model_len": 9000}]})
    ) as up:
        box.write(REGISTRY, up.registry())
        assert box.json("fleet")["endpoints"][0]["down_since"] is None
    first, second = (box.json("fleet")["endpoints"][0] for _ in range(2))
    assert first["down_since"] == second["down_since"] == pytest.approx(time.time(), abs=60)
    shown = box.cli("fleet").stdout
    assert (
        "9,000" in shown
        and time.strftime("%H:%M: conn", time.localtime(first["down_since"])) in shown
    )


@pytest.mark.parametrize(("verb", "requests"), [("drain", [2, 0]), ("off", [1, 1])])
def test_a_run_finishes_on_a_draining_endpoint_and_leaves_one_that_is_off(rig, verb, requests):
    held = Say(deltas=MEND.deltas, finish_reason="tool_calls", hold_after=0)
    first, second = rig.fleet(("a", "executor", [held, DONE]), ("b", "swarm", [DONE])).values()
    run = rig.start()
    wait_until(lambda: first.requests)
    rig.box.cli("fleet", verb, "a")
    first.release()
    assert rig.wait(run).state == "passed"
    assert [len(first.requests), len(second.requests)] == requests
    rig.plan(rel="bugs/next.md")
    rig.box.cli("fleet", "off", "b")
    assert "`anchor-tui fleet on a`" in rig.box.cli("run", "next", code=2).stderr
    assert "no executor is up" in rig.box.cli("up", "--until-idle", code=2).stdout
    rig.box.cli("fleet", "on", "a")
    first.replies = [FIX]
    rig.run("bugs/next.md")
