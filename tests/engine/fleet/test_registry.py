import json
from pathlib import Path

import pytest

from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.consent import consent_needed, give_consent
from anchor_tui.engine.fleet.quirks import Prices, Quirks
from anchor_tui.engine.fleet.registry import PLACES, NoRegistry, load_registry
from anchor_tui.engine.secrets import secrets_of

LOCAL = "http://127.0.0.1:8080/v1"
REMOTE = "https://gpu.example.test/v1"


def entry(name="desk", **keys):
    return {"name": name, "tier": "executor", "base_url": LOCAL, "model": "m", **keys}


def listing(*entries, **top):
    return json.dumps({"endpoints": entries, **top})


def load(box, *entries, **top):
    box.write(PLACES[0], listing(*entries, **top))
    return load_registry(box.project)


def user_overlay(*entries):
    file = Path.home() / ".config/anchor/endpoints.local.yaml"
    file.parent.mkdir(parents=True)
    file.write_text(listing(*entries))


def test_search_order(box):
    with pytest.raises(NoRegistry, match=r"\.anchor/endpoints\.yaml; create it"):
        load_registry(box.project)
    for place in reversed(PLACES):
        file = box.write(place, listing(entry(place)))
        registry = load_registry(box.project)
        assert (registry.path, registry.endpoints[0].name) == (str(file), place)
    assert load_registry(box.project, str(box.write("mine", "endpoints:"))).endpoints == ()
    with pytest.raises(NoRegistry, match="gone"):
        load_registry(box.project, str(box.root / "gone"))


def test_overlays_merge_by_name(box):
    user_overlay(
        {"name": "desk", "model": "user", "quirks": {"slots": 2}},
        {"name": "of-another-project", "base_url": LOCAL},
        entry("mine"),
    )
    assert [e.name for e in load_registry(box.project).endpoints] == ["mine"]
    box.write("var/endpoints.local.yaml", listing({"name": "desk", "model": "var"}))
    desk, mine = load(box, entry(quirks={"max_context": 99})).endpoints
    assert (desk.model, desk.quirks, mine.name) == ("var", Quirks(max_context=99, slots=2), "mine")


def test_roles(box):
    registry = load(
        box,
        *(
            entry(n, tier=t)
            for n, t in zip("abcd", ["swarm", "executor", "Swarm", "own"], strict=True)
        ),
        roles={"critic": "own, reasoner"},
    )
    names = {
        role: [[e.name for e in tier] for tier in registry.for_role(role)]
        for role in ("executor", "critic", "planner")
    }
    assert names == {"executor": [["b"], ["a", "c"]], "critic": [["d"]], "planner": [["b"]]}
    assert registry.endpoint("d").tier == "own"
    with pytest.raises(AnchorError, match="no endpoint named e; it has a, b, c, d"):
        registry.endpoint("e")


def test_quirks_are_typed_and_unknown_ones_ignored(box):
    quirks = {"max_context": "4096", "api_key_env": "$KEY", "hold_on_fail": 1, "timeout": None}
    prices = {"prices": {"input": 1, "output": 2.5}}
    registry = load(box, entry(quirks=quirks | prices, aliases=["x"], local=True))
    expected = Quirks(max_context=4096, api_key_env="KEY", prices=Prices(1, 2.5))
    assert registry.endpoints[0].quirks == expected
    assert secrets_of(box.project).key_variables >= {"KEY", "ANCHOR_API_KEY"}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((LOCAL + end, LOCAL) for end in ("/", " ", "/chat/completions", "/models")),
        ("127.0.0.1:8080", LOCAL),
        ("HTTP://127.0.0.1:8080/", LOCAL),
        ("localhost", "http://localhost/v1"),
        ("[::1]:80", "http://[::1]:80/v1"),
        ("https://a.test/v1beta/openai/", "https://a.test/v1beta/openai"),
    ],
)
def test_base_urls_as_typed(box, typed, meant):
    assert load(box, entry(base_url=typed)).endpoints[0].base_url == meant


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (listing(entry(tier="executer")), "did you mean executor?"),
        (listing(entry(), roles={"critic": ["reasonr"]}), "did you mean reasoner?"),
        (listing(entry(), roles={"critik": ["swarm"]}), "did you mean critic?"),
        (listing(entry(), entry()), "used twice"),
        (listing(entry(model="")), "`model` is missing"),
        (listing({"name": "desk"}), "desk has no `tier`"),
        (listing(entry(modle="m")), "did you mean model?"),
        (listing(entry(slots=2)), "belongs under `quirks`"),
        (listing(entry(quirks={"slots": 0})), "`slots` must be a whole number"),
        (listing(entry(quirks={"max_context": "32k"})), "digits only"),
        (listing(entry(quirks={"think_toggle": "qwen"})), "qwen3 or nemotron"),
        (listing(entry(base_url="api.example.test/v1")), "must start with http"),
        *((listing(entry(base_url=u)), "not an http") for u in ("ftp://a", "a:b", "http://a b")),
        (listing(entry(base_url="http://me:SECRET@a.test")), "api_key_env"),
        (listing(entry(base_url="http://a.test?key=SECRET")), "api_key_env"),
        (listing(entry(api_key="SECRET")), "api_key_env"),
        (listing(entry(quirks={"api_key_env": "sk-SECRET"})), "not the key itself"),
        ("endpoints:\n- base_url: 'http://me:SECRET@a\n", "line"),
        ("endpoint: []", "did you mean endpoints?"),
        ("endpoints: {desk: 1}", "must be a list"),
        ("- name: desk", "expected `endpoints:`"),
    ],
)
def test_mistakes_name_the_file_and_cause_but_no_secret(box, text, cause):
    file = box.write(PLACES[0], text)
    with pytest.raises(AnchorError) as caught:
        load_registry(box.project)
    message = str(caught.value)
    assert message.startswith(str(file)) and cause in message and "SECRET" not in message


def test_loopback_needs_consent_only_for_a_key(box, monkeypatch):
    registry = load(box, entry())
    assert consent_needed(box.project, registry, Settings()) == []
    monkeypatch.setenv("ANCHOR_API_KEY", "k")
    assert consent_needed(box.project, registry, Settings()) == [
        "Send the key in $ANCHOR_API_KEY to http://127.0.0.1:8080"
    ]


def test_consent_is_kept_outside_the_project_until_more_is_asked(box):
    registry = load(box, entry(base_url=REMOTE))
    assert consent_needed(box.project, registry, Settings()) == ["Contact https://gpu.example.test"]
    files = set(box.root.rglob("*"))
    give_consent(box.project, consent_needed(box.project, registry, Settings()))
    assert consent_needed(box.project, registry, Settings()) == []
    assert set(box.root.rglob("*")) == files
    assert consent_needed(box.project._replace(root=str(box.plans)), registry, Settings())
    registry = load(box, entry(base_url=REMOTE, quirks={"api_key_env": "OTHER"}))
    assert "$OTHER" in consent_needed(box.project, registry, Settings())[1]


def test_the_users_endpoint_is_trusted_until_the_project_redirects_it(box):
    user_overlay(entry(base_url=REMOTE, quirks={"api_key_env": "MINE"}))
    assert consent_needed(box.project, load(box), Settings()) == []
    box.write("var/endpoints.local.yaml", listing({"name": "desk", "base_url": LOCAL}))
    assert "$MINE" in consent_needed(box.project, load(box), Settings())[0]
