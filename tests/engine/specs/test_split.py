import json
import re

import pytest

from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.specs import filing
from anchor_tui.engine.specs.architect import read_areas
from anchor_tui.engine.specs.manager import read_plans
from anchor_tui.engine.specs.split import split_spec
from tests.support.projects import plan_text
from tests.support.server import Fail, ModelServer, Say

SPEC = "# Shop\nUse Python.\n\n## Auth\nPeople log in.\n\n## Billing\nPeople pay.\n"
AREAS = json.dumps({"areas": [{"name": "Auth", "sections": [1]}, {"name": "Pay", "sections": [2]}]})


def plan(title, needs="none", goal="It works."):
    return plan_text(f"Plan: {title}", goal, depends_on=needs, status="ready")


@pytest.fixture
def shop(box):
    box.replies = {
        "architect": AREAS,
        "Auth": plan("Users", "users, ghost, login") + plan("Login", "Users"),
        "Pay": plan("Invoices", "auth"),
    }

    def answer(request):
        area = re.search(r"^Area: (.*)", request.prompt, re.M)
        return box.replies[area[1] if area else "architect"]

    def split(**quirks):
        registry = Registry("", (box.server.endpoint(tier="frontier", slots=2, **quirks),))
        return split_spec(box.project, registry, str(box.root / "spec.md"))

    box.write("spec.md", SPEC)
    with ModelServer(answer) as box.server:
        box.split = split
        yield box


def needs(box):
    return {p.slug: p.header.depends_on for p in Snapshot(box.project).plans()}


async def test_drafts_are_soundly_linked_and_a_rerun_asks_nothing(shop):
    await shop.split()
    assert needs(shop) == {"users": ("login",), "login": (), "invoices": ("users", "login")}
    assert "Status" not in (shop.plans / "drafts/users.local.md").read_text()
    Mover(shop.project, "me").promote("drafts/users.local.md")
    (shop.plans / "drafts/invoices.local.md").unlink()
    await shop.split()
    assert len(shop.server.requests) == 3 and shop.lane("drafts") == ["login.local.md"]


async def test_an_edit_replans_its_area_and_spares_what_a_person_touched(shop):
    shop.replies["Auth"] = "".join(map(plan, ("Edited", "Moved", "Plain", "Dropped")))
    await shop.split()
    edited = shop.plan("drafts/edited.local.md", goal="Mine.")
    moved = shop.plans / Mover(shop.project, "me").promote("drafts/moved.local.md")
    shop.write("spec.md", SPEC.replace("log in", "use passkeys").replace("\n", "\r\n"))
    shop.replies["Auth"] = "".join(plan(t, goal="Passkeys.") for t in ("Edited", "Moved", "Plain"))
    states = {p.slug: p.state for p in (await shop.split()).plans}
    assert len(shop.server.requests) == 4
    assert (states["plain"], states["dropped"], states["moved"]) == ("updated", "removed", "kept")
    assert "Passkeys" not in edited.read_text() + moved.read_text()
    assert set(needs(shop)["invoices"]) == {"edited", "moved", "plain"}


async def test_a_crash_while_writing_costs_no_call_and_no_duplicate(shop, monkeypatch):
    create = filing.create_file
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(filing, "create_file", lambda *given: (create(*given), 1 / 0))
        await shop.split()
    await shop.split()
    assert len(shop.server.requests) == 3 and len(shop.lane("drafts")) == 3


async def test_managers_work_at_once_and_a_taken_slug_is_left_alone(shop):
    theirs = shop.plan("features/invoices.md")
    shop.replies |= {name: Say(shop.replies[name], delay=0.01) for name in ("Auth", "Pay")}
    await shop.split()
    assert shop.server.peak == 2 and theirs.read_text() == plan_text()
    assert "invoices-2" in needs(shop)


async def test_a_failed_area_is_retried_alone_and_then_linked(shop):
    shop.write(".anchor/endpoints.yaml", shop.server.registry(tier="frontier"))
    good, shop.replies["Auth"] = shop.replies["Auth"], Fail(400)
    report = shop.json("plan", "split", "spec.md", code=5)
    assert [area["state"] for area in report["areas"]] == ["failed", "planned"]
    shop.replies["Auth"] = good
    await shop.split()
    assert len(shop.server.requests) == 4 and needs(shop)["invoices"] == ("users", "login")


@pytest.mark.parametrize("cause", ["unusable", "too large"])
async def test_the_specs_own_sections_stand_in_for_the_architect(shop, cause):
    shop.replies |= {"architect": "I cannot say.", "Billing": plan("Invoices")}
    shop.write("spec.md", SPEC.replace("People", "word " * 2200 * (cause == "too large")))
    split = await shop.split(max_context=5000)
    assert cause in split.notes[0]
    assert [area[:2] for area in split.areas] == [("Auth", "planned"), ("Billing", "planned")]


@pytest.mark.parametrize(
    "reply",
    [
        AREAS,
        f"Sure:\n```json\n{AREAS}\n```\nDone.",
        '["Auth", "Billing"]',
        '{"Auth": "logins", "Billing": "money"}',
        "Areas:\n1. **Auth**: logins\n   - more\n2. **Pay** - money (section 2)",
        "# Areas\n## Area 1: Auth\n- logins\n## Area 2: Pay\nSections: 2",
    ],
)
def test_areas_are_read_in_any_form(reply):
    assert [a.sections for a in read_areas(reply, ["Auth", "Billing"])] == [["Auth"], ["Billing"]]


A, B = plan("A", goal="Run:\n```sh\n# now\nmake\n```"), plan("B")


@pytest.mark.parametrize(
    "reply",
    [
        f"Here:\n{A}\n---\n{B}\nLet me know.",
        f"```markdown\n{A}```\nAnd:\n```markdown\n{B}```\nBye",
        f"```\n{A}```\n```\n{B}```",
        f"```md\n{A}\n{B}```",
        (A + B).replace("Plan: ", ""),
        (A + B).replace("## ", "### ").replace("# Plan:", "## Plan 1:"),
    ],
)
def test_plans_are_told_apart(reply):
    assert read_plans(reply) == {"a": A, "b": B}
