import json

from tests.app.test_fleet_panel import registry
from tests.support.server import Fail, ModelServer, closed_url

REGISTRY = ".anchor/endpoints.yaml"


def test_the_report_generates_nothing_and_names_the_gaps(box):
    box.plan("features/hard.md", preferred_models="frontier")
    box.plan("features/easy.md", preferred_models="mid")
    with ModelServer() as server:
        box.write(REGISTRY, registry(desk=server.base_url, shed=closed_url()))
        report, table = box.json("fleet"), box.cli("fleet").stdout
    desk, shed = report["endpoints"]
    assert (desk["status"], desk["running"], desk["tokens_per_second"]) == ("up", None, None)
    assert (shed["status"], shed["cause"]) == ("down", "connection refused")
    assert report["unserved_roles"] == []
    assert (report["unfit_plans"], server.requests) == (["features/hard.md"], [])
    assert "does not list m\n" in table and "1 ready plan: hard (frontier)" in table


def test_check_goes_by_a_real_request(box):
    with ModelServer([Fail(401), "ready"]) as server:
        box.write(REGISTRY, server.registry(roles={"critic": ["executor"], "planner": []}))
        key = {"ANCHOR_API_KEY": "secret"}
        failed = box.json("fleet", "--check", code=5, env=key)
        assert "check passed" in box.cli("fleet", "--check", env=key).stdout
    assert failed["unserved_roles"] == ["tuner", "executor", "critic"]
    assert "HTTP 401" in failed["endpoints"][0]["check"]["cause"]
    assert [r.headers["authorization"] for r in server.requests] == ["Bearer secret"] * 2


def test_check_fails_only_for_a_role_in_use(box):
    with ModelServer(["ready"] * 4) as server:
        for roles, code in (
            ({}, 0),
            ({"executor": ["executor"]}, 0),
            ({"critic": ["reasoner"]}, 5),
        ):
            desk = {"name": "desk", "tier": "executor", "model": "m", "base_url": server.base_url}
            box.write(REGISTRY, json.dumps({"endpoints": [desk], "roles": roles}))
            unserved = box.json("fleet", "--check", code=code)["unserved_roles"]
            assert unserved == (["critic"] if code else [])
        shed = {**desk, "name": "shed", "tier": "reasoner", "base_url": closed_url()}
        box.write(REGISTRY, json.dumps({"endpoints": [desk, shed]}))
        box.cli("fleet", "--check", code=5)


def test_an_installed_agent_is_a_fleet_by_itself(box):
    box.plan("features/easy.md", preferred_models="mid")
    for command, code in (("git", 0), ("./absent", 5)):
        box.write(".anchor/tui.yaml", f"agents: [{{name: a, tier: executor, command: {command}}}]")
        report = box.json("fleet", "--check", code=code)
        unfit = ["features/easy.md"] if code else []
        assert (report["endpoints"], report["unfit_plans"]) == ([], unfit)
        assert [(one["name"], one["installed"]) for one in report["agents"]] == [("a", not code)]
    row, note = box.cli("fleet").stdout.splitlines()[1:3]
    assert row.split()[:2] == ["a", "missing"] and note.endswith("absent does not exist")


def test_add_and_remove(box):
    add = (
        "fleet",
        "--registry",
        "own.yaml",
        "add",
        "desk",
        "--base-url",
        "127.0.0.1:9",
        "--no-check",
    )
    assert "did you mean slots" in box.cli(*add, "--model=m", "--quirk=slot=2", code=2).stderr
    box.cli(*add, "--model=m", "--quirk=slots=2", "--quirk=sampling={top_p: 0.9}")
    assert "top_p: 0.9" in (box.root / "own.yaml").read_text()
    box.cli("fleet", "remove", "desk", "--registry", "own.yaml")
    assert (box.root / "own.yaml").read_text() == "endpoints: []\n"
