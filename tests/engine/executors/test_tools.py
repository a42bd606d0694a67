"""What each tool answers, in a real worktree."""

import sys

import pytest

from tests.support.rig import BUGGY, CHECK, DONE, FIX, MEND, whole
from tests.support.server import call, calls

TOKEN = "tok_9fQ2xLm81ZzKp0aVb7Tc"


def answers(rig, *each, then=(MEND, DONE), code=0, **options):
    """Make these calls in one reply, and return what each was answered."""
    server = rig.serve(calls(*each), *then)
    rig.report = rig.run(code=code, **options)
    return [message["content"] for message in server.requests[1].body["messages"][3:]]


@pytest.fixture
def stocked(rig):
    rig.box.write(
        "src/shop/cart.py", "".join(f"def total_{n}(x):\n    pass\n" for n in range(3000))
    )
    rig.box.write("src/shop/tax.py", "RATE = 2\n")
    rig.box.write(".env", f"API_TOKEN={TOKEN}\nPLAIN=visible\n")
    (rig.box.root / "link").symlink_to("/etc/passwd")
    rig.box.git("add", "-f", ".env")
    rig.box.commit()
    return rig


def test_a_search_gives_one_file_the_lines_that_others_leave(rig):
    rig.box.write("many.txt", "needle\n" * 40)
    for number in range(10):
        rig.box.write(f"few{number}.txt", "needle\n")
    rig.box.commit()
    (found,) = answers(rig, ("search", {"pattern": "needle"}))
    assert found.count(":needle") == 50 and "more in" not in found


def test_read_and_search(stocked):
    folder, part, long, regex, literal, none, many = answers(
        stocked,
        ("read", {"path": "src/"}),
        ("read", {"path": "./src/shop/cart.py", "start": "3", "end": 4}),
        ("read", {"path": "src/shop/cart.py"}),
        ("search", {"pattern": r"total_(7|8)\b", "path": "src"}),
        ("search", {"pattern": "add(a"}),
        ("search", {"pattern": "add", "path": "src/*.py"}),
        ("search", {"pattern": "pass"}),
    )
    assert folder == "shop/ (2 files)"
    assert part == "src/shop/cart.py, lines 3-4 of 6000:\ndef total_1(x):\n    pass\n"
    assert "of 6000" in long and len(long) < 17_000
    assert regex == "src/shop/cart.py:15:def total_7(x):\nsrc/shop/cart.py:17:def total_8(x):"
    assert (literal, none) == ("calc.py:1:def add(a, b):", "No match.")
    assert many.endswith("(2940 more in src/shop/cart.py)")


def test_the_text_spelling_has_the_same_tools_and_no_limit_of_rounds(stocked):
    looks = [
        "READ src/shop/",
        r"SEARCH `total_9\(`",
        "READ src/shop/cart.py:5-5",
        "RUN echo $((6*7))",
    ]
    server = stocked.serve(*looks, FIX, tools=False)
    assert stocked.run()["results"][0]["attempts"] == 1 and not server.requests[0].tools
    assert [request.last.strip().rpartition("\n")[2] for request in server.requests[1:]] == [
        *("tax.py", "src/shop/cart.py:19:def total_9(x):", "def total_2(x):", "42")
    ]


def test_secrets_plans_links_and_the_outside_are_withheld(stocked):
    stocked.plan(("Fix add", "calc.py, .env", CHECK))
    *refused, found, shown = answers(
        stocked,
        *(("read", {"path": p}) for p in (".env", "link", "../x", "/etc/passwd", ".git", ".plans")),
        ("edit", {"path": ".env", "old": "visible", "new": "x"}),
        ("search", {"pattern": "visible|root:"}),
        ("run", {"command": r"sed 's/tok_/tok_\x1b[31m/' .env"}),
    )
    assert all(text.startswith("Error: ") for text in refused) and found == "No match."
    assert "[secret:API_TOKEN]" in shown
    assert not any(TOKEN[4:] in request.prompt for request in stocked.server.requests)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("x = a.b + 1\r\n", "b + 1", "c", "x = a.c\r\n"),
        ("a\nb\nc", "b\n", "", "a\nc"),
        ("a\nb\nc\n", "a\nb", "z", "z\nc\n"),
        ("a\nb\n", "b\n", "b\nc\n", "a\nb\nc\n"),
        (
            "if a:\n        b\n        c\n",
            "    b\n",
            "    b\n    d\n",
            "if a:\n        b\n        d\n        c\n",
        ),
        ("\tx = 1\n", "    x = 1", "    x = 2", "\tx = 2\n"),
        (
            "say('a\u00a0b')\nend\n",
            "say('a b')\nend",
            "say('a b')\nstop",
            "say('a\u00a0b')\nstop\n",
        ),
    ],
)
def test_an_edit_changes_only_what_it_names(rig, before, old, new, after):
    rig.box.write("text.txt", before.encode())
    rig.box.commit()
    rig.plan(("Fix add", "calc.py, text.txt", CHECK))
    answers(rig, ("edit", {"path": "text.txt", "old": old, "new": new}))
    assert (rig.pool / "text.txt").read_bytes() == after.encode()


def test_a_refusal_is_the_tools_answer(stocked):
    stocked.box.write("quote.txt", "It\u2019s fine, they said\n")
    stocked.box.commit()
    stocked.plan(("Fix add", "calc.py, quote.txt, src/", CHECK))
    expected = [
        ("edit", {"path": "other.py", "old": "1", "new": "2"}, "`ask`"),
        ("write", {"path": ".plans/bugs/x.md", "content": "x"}, "not for the executor"),
        ("edit", {"path": "src/shop/cart.py", "old": "pass", "new": "x"}, "several places"),
        ("edit", {"path": "quote.txt", "old": "It's fine", "new": "x"}, "U+2019 RIGHT SINGLE"),
        ("write", {"path": "src/shop/cart.py", "content": "x\n"}, "without having seen"),
        ("write", {"path": "calc.py", "content": "x = 1\n"}, "drops add"),
        ("edit", {"path": "calc.py", "old_string": "a"}, "takes path, old, new"),
        ("read", {"path": "calc.py", "start": "top"}, "`start` must be of type integer"),
        ("read", {"path": "cart.py"}, "no file or folder"),
        ("bash", {"command": "ls"}, "no tool `bash`"),
        ("ask", {"question": "All?", "files": ["**"]}, "plain paths"),
        ("ask", {"question": "All?", "files": ["{a.md,.}"]}, "plain paths"),
        ("ask", {"question": "All?", "files": "[" * 3000}, "must be of type array"),
        ("search", {"pattern": "a", "path": "a" * 2000}, "1,000 characters"),
    ]
    for text, (*_, cause) in zip(
        answers(stocked, *(e[:2] for e in expected)), expected, strict=True
    ):
        assert text.startswith("Error: ") and cause in text
    assert stocked.delivered() == ["calc.py"]


def test_a_syntax_error_is_reported_at_the_edit(rig):
    broken, mended = answers(
        rig,
        ("edit", {"path": "calc.py", "old": "b):", "new": "b:"}),
        ("edit", {"path": "calc.py", "old": "b:", "new": "b):"}),
    )
    assert "syntax error" in broken and "line 1" in broken and mended == "Done (+1 −1)."


def test_touches_admits_new_tests_but_not_old_ones_or_a_runners_settings(rig):
    rig.box.write("tests/test_old.py", "X = 1\n")
    rig.box.commit()
    new, old, setting = answers(
        rig,
        ("write", {"path": "tests/test_new.py", "content": "# tests/test_new.py\n"}),
        ("edit", {"path": "tests/test_old.py", "old": "1", "new": "2"}),
        ("write", {"path": "tests/conftest.py", "content": "X = 1\n"}),
    )
    assert new == "Done (+1 −0)." and "scope" in old and "scope" in setting
    assert rig.delivered() == ["calc.py", "tests/test_new.py"]
    assert not rig.box.json("review", "fix")["outside_scope"]


NOISY = r"printf '\033[31mfirst\033[0m\n'; seq 200000; printf '10%%\r\033[1mlast\033[0m\n'; false"


def test_output_is_plain_and_bounded_with_its_head_and_tail(rig):
    rig.settings(command_timeout=1)
    rig.plan(check=f"{CHECK} || {{ {NOISY}; }}")
    noisy, slow = answers(
        rig,
        ("run", {"command": NOISY}),
        ("run", {"command": "echo began; sleep 60"}),
        then=(whole("calc.py", BUGGY.replace("-", "*")), FIX),
    )
    for text in (noisy, rig.server.requests[2].last):
        assert "first\n1\n2\n" in text and "200000\nlast\n" in text
        assert "\x1b" not in text and len(text) < 12_000
    assert slow == "began\nIt timed out after 1 s."


def test_what_a_command_changes_is_judged_like_an_edit(rig):
    fix, stray, undo = answers(
        rig,
        (
            "run",
            {"command": "sed -i s/-/+/ calc.py; mkdir .ruff_cache; touch .ruff_cache/x"},
        ),
        ("run", {"command": "echo 2 > other.py; touch junk.txt"}),
        ("run", {"command": "git checkout other.py; rm junk.txt; git diff --stat"}),
        then=[DONE],
    )
    assert fix == "It changed calc.py." and "Undo this" in stray and "Undo" not in undo
    assert "calc.py | 2" in undo and rig.report["verified"] and rig.delivered() == ["calc.py"]


@pytest.mark.parametrize(
    ("command", "status", "code"),
    [
        ("rm other.py", "failed-scope", 5),
        ("mkdir -p .plans/bugs; touch .plans/bugs/x.md", "failed-role", 4),
        ("rm other.py; mkfifo other.py", "failed-scope", 5),
        (r"touch $(printf 'a\377b')", "failed-scope", 5),
        ("touch test_a.env", "failed-scope", 5),
        ("ln -sf /etc/passwd calc.py", "failed-scope", 5),
    ],
)
def test_a_forbidden_change_that_is_still_there_ends_the_step_before_any_check(
    rig, command, status, code
):
    rig.plan(("Fix add", "calc.py, test_a.env", CHECK))
    answers(rig, ("run", {"command": command}), then=[DONE], code=code)
    assert rig.report["results"][0]["status"] == status and f"\n$ {CHECK}" not in rig.log


@pytest.mark.parametrize("planted", ["build/ok", "node_modules/dep/index.js", "notes.log"])
def test_a_check_cannot_pass_on_what_a_command_left_outside_git(rig, planted):
    rig.box.write(".gitignore", ".anchor/\nbuild/\nnode_modules/\n*.log\n")
    rig.box.write("package.json", "{}")
    rig.box.commit()
    rig.box.write("node_modules/dep/index.js", "original\n")
    rig.plan(check=f"grep -q planted {planted}")
    rig.settings(max_hand_ins=1)
    plant = f"mkdir -p build; rm -f {planted}; echo planted > {planted}; cat {planted}"
    assert answers(rig, ("run", {"command": plant}), code=5)[0].startswith("planted")
    assert "exit code" in rig.report["results"][0]["history"][0]


def test_a_changed_dependency_file_is_not_installed_at_hand_in(rig):
    rig.box.write("requirements.txt", "one\n")
    rig.box.write(".gitignore", ".anchor/\ninstalled/\n")
    rig.box.commit()
    rig.settings(setup="mkdir -p installed; cp requirements.txt installed/list")
    rig.plan(("Fix add", "calc.py, requirements.txt", f"{CHECK} && grep -x one installed/list"))
    answers(rig, ("run", {"command": "echo two > requirements.txt; rm -r installed"}))
    assert rig.report["verified"] and rig.delivered() == ["calc.py", "requirements.txt"]


def test_a_command_is_confined_and_its_git_is_its_own(rig, tmp_path):
    rig.settings(sandbox={"read": [sys.prefix]})
    commit = "git -c user.name=a -c user.email=a@b commit -qam mine && git branch theirs"
    answers(
        rig,
        ("run", {"command": f"touch {tmp_path}/out; sed -i s/-/+/ calc.py; {commit}"}),
        then=[DONE],
    )
    assert not (tmp_path / "out").exists() and "theirs" not in rig.branches()
    assert rig.box.git("log", "--format=%s", "main..feature/fix") == "Fix add"


@pytest.mark.parametrize("in_checkout", [False, True])
def test_there_is_no_shell_without_the_sandbox_or_in_the_operators_checkout(rig, in_checkout):
    rig.settings(sandbox="on" if in_checkout else "off")
    server = rig.serve(call("run", command="touch ran"), "RUN touch ran", MEND, DONE)
    rig.run(worktree=str(rig.box.root) if in_checkout else None)
    assert "run" not in server.requests[0].tools
    assert all("no tool `run`" in request.last for request in server.requests[1:3])
