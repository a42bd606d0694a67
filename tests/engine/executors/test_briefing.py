"""What the first message holds, with tools and in text."""

import pytest

from tests.support.projects import plan_text
from tests.support.rig import BUGGY, CHECK, FIX, table, whole
from tests.support.shop import PYTEST

either_way = pytest.mark.parametrize("tools", [True, False])


def first_message(rig, *replies, plan="bugs/fix.md", **quirks):
    server = rig.serve(*replies or [FIX], **quirks)
    rig.run(plan, code=None)
    return server.requests[0].last


@either_way
def test_the_rules_the_whole_plan_and_the_failing_output(rig, tools):
    rig.box.write("AGENTS.md", "Use tabs in makefiles.\n")
    (rig.box.root / "CLAUDE.md").symlink_to("AGENTS.md")
    rig.box.commit()
    rig.box.write(".anchor/conventions.md", "No globals.\n")
    steps = table(("Fix add as under Design", "calc.py", f"{CHECK} || {{ expr 6 \\* 7; false; }}"))
    rig.box.plan(
        "bugs/fix.md", plan_text(steps=steps) + "\n## Design\nIt commutes.<!-- aside -->\n"
    )
    text = first_message(rig, tools=tools)
    places = [text.index(part) for part in ("No globals", "Use tabs", "It commutes", BUGGY)]
    assert "\n42\n" in text
    assert places == sorted(places) and text.count("Use tabs") == 1 and "aside" not in text


def test_rules_are_not_read_through_a_link_out_of_the_project(rig, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("home") / "diary.md").write_text("Dear diary")
    (rig.box.root / "AGENTS.md").symlink_to(outside)
    assert "Dear diary" not in first_message(rig)


def stock(rig):
    methods = "".join(
        f"  helper{n}(a) {{\n    return this.addOption(a + {n});\n  }}\n\n" for n in range(900)
    )
    body = "    this.options.push(option);\n\n    return this;\n"
    defined = f"  /** Register it. */\n  addOption(option) {{\n{body}  }}\n"
    rig.box.write(
        "lib/command.js", f"class Command {{\n{methods}{defined}\n  after() {{\n  }}\n}}\n"
    )
    rig.box.write("lib/zebra.js", "function stripes() {}\n")
    for n in range(40):
        rig.box.write(f"lib/user{n}.js", f"const z = require('./zebra');\nfunction use{n}() {{}}\n")
    rig.box.commit()
    return defined


@either_way
@pytest.mark.parametrize("touches", ["lib/command.js", ""])
def test_a_named_definition_is_shown_wherever_it_is(rig, tools, touches):
    defined = stock(rig)
    rig.plan(("Change `addOption` to refuse twins", touches, CHECK))
    text = first_message(rig, "SUGGEST-ESCALATE: no", tools=tools, max_context=16_000)
    assert f"{defined}```" in text and "helper500" not in text


def test_a_plain_word_can_name_a_function_and_its_nearest_test_is_shown(rig):
    stock(rig)
    rig.box.write("test/zoo.js", "test('zoo', () => {\n  check(stripes() === 3);\n});\n")
    rig.box.commit()
    rig.plan(("Have stripes count them", "", "true"))
    text = first_message(rig, "SUGGEST-ESCALATE: no")
    assert "function stripes() {}" in text and "check(stripes() === 3)" in text


def test_code_that_a_task_describes_is_found_and_its_built_copies_are_not(rig):
    stock(rig)
    wanted = "def _land(self):\n    self.position = self.final_position\n    self.draw()\n"
    others = "".join(f"def step{n}(self):\n    self.position += {n}\n\n\n" for n in range(50))
    for path in ("ui/progress.py", "dist/progress.py", "examples/progress.py"):
        rig.box.write(path, f"{others}{wanted}")
    rig.box.commit()
    rig.plan(("The progress bar stops short of its final positions", "", "true"))
    text = first_message(rig, "SUGGEST-ESCALATE: no")
    assert f"File: ui/progress.py (only lines 201-203 of 203)\n```python\n{wanted}```" in text
    assert text.count(wanted) == 1 and "step40" not in text


def test_the_map_is_ranked_and_plans_share_it(rig):
    stock(rig)
    rig.plan(("Mend the sum", "calc.py", CHECK), rel="bugs/other.md", title="Another")
    shared, other = (first_message(rig, plan=f"bugs/{name}.md") for name in ("fix", "other"))
    assert other.startswith(shared := shared.partition("The plan:")[0])
    assert shared.startswith("Map of the repository:\nlib/zebra.js: stripes\n")
    assert len(shared) < 3200


@either_way
def test_when_room_is_short_the_map_goes_and_then_distant_parts_of_the_plan(rig, tools):
    stock(rig)
    sections = f"\n## History\n{'Long ago. ' * 900}\n\n## Design\nIt commutes.\n"
    steps = table(("Fix add as under Design", "calc.py", CHECK))
    rig.box.plan("bugs/fix.md", plan_text(steps=steps) + sections)
    text = first_message(rig, tools=tools, max_context=1500)
    assert "Map of" not in text and "Long ago" not in text and "lack of room: history" in text
    assert "It commutes." in text and BUGGY in text


@either_way
def test_a_later_step_sees_the_change_of_an_earlier_one(rig, tools):
    rig.plan(("Fix add", "calc.py", CHECK), ("Add tests for it", "t.py", "test -f t.py"))
    first_message(rig, FIX, whole("t.py", "x = 1\n"), tools=tools)
    assert "-    return a - b\n+    return a + b" in rig.server.requests[1].last


def test_a_test_of_a_new_module_proves_it_though_pytest_cuts_its_name_short(shop):
    shop.stock(PYTEST, {PYTEST.tests: PYTEST.passing, "shop/__init__.py": ""}, test=PYTEST.command)
    shop.box.plan("bugs/fix.md", "# Tax\n\n## Goal\nAdd shop/taxes.py.\n")
    # At some length of the test's name, the summary's line ends within the package's name.
    tests = "".join(f"def test_{'x' * n}():\n    import shop.taxes\n" for n in range(1, 20))
    shop.serve(shop.reply({"shop/taxes.py": "RATE = 1\n", "test_t.py": tests}))
    assert shop.run()["verified"]


def test_a_goal_alone_runs_as_one_step_and_is_asked_for_a_test(shop):
    shop.stock(PYTEST, {PYTEST.tests: PYTEST.passing}, test=PYTEST.command)
    shop.box.plan("bugs/fix.md", "# Sums\n\n## Goal\nInvestigate why `add` multiplies.\n")
    server = shop.serve(shop.reply({PYTEST.source: PYTEST.fixed, PYTEST.tests: PYTEST.failing}))
    report = shop.run()
    assert report["verified"] and report["steps"] == len(server.requests) == 1
    assert "add a test that fails" in server.requests[0].last


@pytest.mark.parametrize(("has_tests", "check"), [(True, PYTEST.command), (False, "true")])
def test_no_test_is_asked_for_if_a_check_fails_or_the_project_has_none(shop, has_tests, check):
    if has_tests:
        shop.stock(PYTEST)
    shop.plan(check=check)
    assert "add a test" not in first_message(shop, "SUGGEST-ESCALATE: no")
