import pytest
from rich.cells import cell_len

from tests.engine.flows.conftest import TIDY


def test_build_counts_and_needs_no_plans_tree(box, flow, tidy, monkeypatch):
    box.plans.rmdir()
    monkeypatch.chdir(tidy.parent)
    assert flow("build") == "1 flow, 3 steps, 2 results, 3 links\n"


def test_no_flows_is_fine_and_an_unreadable_file_is_not(box, flow):
    assert flow("build", "--json")["flows"] == 0
    box.write("flows/old.flow.md", b"### OLD-P01 caf\xe9\n")
    assert "old.flow.md: not UTF-8" in flow("build", code=2)


def test_an_unrouted_result_only_warns(box, flow, tidy):
    box.write("flows/actions/more.action.md", "# LINT-R03 - CRASHED: no answer\n")
    assert "tidy.flow.md:1: warning: unrouted result: TIDY-P01 has no exit for LINT-R03" in flow(
        "build"
    )


def test_each_fault_has_its_file_and_line(box, flow, tidy):
    lines = ["<!--", "-->", "# ZIP-P01 go", "- `ZIP-P09` never", "- `ZIP-O01` → `TIDY-P02`"]
    box.write("flows/zip.flow.md", "\n".join([*lines, "# ZIP-P02", "# TIDY-P03", "# LINT-O01"]))
    findings = flow("build", "--json", code=1)["findings"]
    assert {finding["file"] for finding in findings} == {"flows/zip.flow.md"}
    assert [(finding["line"], finding["kind"]) for finding in findings] == [
        (4, "dangling link"),
        (5, "dangling link"),
        (6, "dead end"),
        (6, "unreachable step"),
        (7, "duplicate code"),
        (8, "duplicate code"),
    ]


def test_next_gives_each_exit_sorted_by_result(flow, tidy):
    step = flow("next", "tidy-p01", "--json")
    assert step["action"] == "LINT"
    assert [(way["name"], way["to"], way["suggestion"]) for way in step["exits"]] == [
        ("CLEAN", "TIDY-P03", None),
        ("DIRTY", "TIDY-P02", "run the formatter first"),
    ]
    assert "once edits are saved ─► TIDY-P01" in flow("next", "TIDY-P02")
    assert "no step 'TIDY-P04' (did you mean" in flow("next", "TIDY-P04", code=2)


def test_next_flags_an_undeclared_action_and_a_dead_end(box, flow):
    box.write("flows/a.flow.md", "# ABC-P01\nfits: nope\n")
    assert "NOPE, which is not declared" in (text := flow("next", "abc-p01"))
    assert "dead end" in text


@pytest.mark.parametrize(
    "saved",
    [
        TIDY.replace("\n", "\r\n").encode("utf-16"),
        TIDY.replace(" ", "\u00a0").replace("\n", "  \r"),
        TIDY.replace("→", "->").replace(" —", ":").replace("- `", "  * `"),
        TIDY.replace("Fits: `LINT`", "- **fits:** lint").replace("> @terminal", "@Terminal"),
        TIDY.replace("### TIDY-P02", "## **`TIDY-P02`**").replace("→ `TIDY-P03`", "→ TIDY-P03"),
        TIDY.replace("- `LINT-O01` CLEAN → `TIDY-P03`", "| LINT-O01 | CLEAN | `TIDY-P03` |"),
        TIDY + "```\n### TIDY-P04\n- `TIDY-P09`\n```\n<!--\n- `TIDY-P08`\n### TIDY-P05\n-->\n",
        TIDY + "## Notes\nSuggests: `LINT-O01` → `TIDY-P09`\nSee TIDY-P01 or TIDY-P02.\n",
        f"\x1b[32m{TIDY}\x1b[0m",
    ],
    ids=range(9),
)
def test_a_file_reads_the_same_however_it_was_saved(box, flow, tidy, saved):
    clean = flow("show")
    box.write("flows/tidy.flow.md", saved)
    assert flow("show") == clean


def test_show_matches_part_of_a_name_or_lists_them(flow, tidy):
    assert [one["name"] for one in flow("show", "ID", "--json")["flows"]] == ["tidy"]
    assert "there are: tidy, lifecycle, run" in flow("show", "nope", code=2)


def test_drawings_fit_80_columns_and_carry_no_escapes(box, flow):
    box.write("flows/wide.flow.md", f"# WIDE-P01 \x1b[2J{'漢字' * 60}\n- `WIDE-P01` {'so ' * 60}")
    text = flow("show") + flow("show", "lifecycle") + flow("show", "run")
    assert max(map(cell_len, text.splitlines())) <= 80
    assert (text.count("漢"), text.count("\x1b")) == (120, 0)


def test_mermaid(flow, tidy):
    lines = flow("show", "--mermaid", "--direction", "lr").splitlines()
    assert lines[0] == "flowchart LR"
    assert set(map(str.strip, lines)) >= {
        'TIDY_P01["TIDY-P01 — lint the branch<br/>LINT"]',
        'TIDY_P03(["TIDY-P03 — ready for review"])',
        'TIDY_P01 -->|"CLEAN"| TIDY_P03',
        'TIDY_P02 -->|"once edits are saved"| TIDY_P01',
        "class TIDY_P01 entry",
        "class TIDY_P03 terminal",
    }
    assert flow("show", "--mermaid", "--direction", "up").startswith("flowchart TD\n")


def test_a_title_cannot_become_mermaid_syntax(box, flow):
    box.write("flows/odd.flow.md", '# ODD-P01 "a"] #1; `<b>` 検証 direction TB\n')
    label = "#34;a#34;#93; #35;1#59; #96;#60;b#62;#96; 検証 direction#32;TB"
    assert f'ODD_P01["ODD-P01 — {label}"]' in flow("show", "--mermaid")
