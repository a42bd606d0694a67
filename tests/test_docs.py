"""The docs are current, and their examples work. Nothing here names a page but the README."""

import re
import shlex
import textwrap

import pytest
import yaml

from anchor_tui.cli.main import SUMMARIES, build_parser, split_command
from anchor_tui.engine.agent_api.config import load_agent_config
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.custom_commands import commands_file, read_custom_commands
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import replace_file
from anchor_tui.engine.fleet.registry import load_registry
from anchor_tui.engine.flows.files import audit, load_flows
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.lint import lint
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.scope import read_scope
from anchor_tui.keys.actions import ACTIONS
from anchor_tui.keys.keymap import remapped
from docs.generate import HERE, pages
from tests.app.driver import running
from tests.support.server import ModelServer

README = HERE.parent / "README.md"
PAGES = {page.name: page.read_text() for page in [README, *sorted(HERE.glob("*.md"))]}
FOOTER = "## Result\nDone.\n\n## How to verify\nRun the check."
FENCE = re.compile(r"^ *(`{3,})(\w*)\n(.*?)^ *\1$", re.S | re.M)


def blocks(text, language):
    return [textwrap.dedent(body) for _, tag, body in FENCE.findall(text) if tag == language]


def pages_with(language):
    return [name for name, text in PAGES.items() if blocks(text, language)]


def command_lines(text):
    """Each `anchor-tui …` in a block or a code span, and whether it stands in a block."""
    for _, _, body in FENCE.findall(text):
        for line in re.findall(
            r"^[ $]*(?:\w+=\S+ )*anchor-tui( .*|$)", body.replace("\\\n", ""), re.M
        ):
            yield line, True
    for span in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        if span.startswith("anchor-tui "):
            yield span.removeprefix("anchor-tui").replace("\n", " "), False


def words_of(line):
    """Up to a pipe or a comment. Of a synopsis, the first of each set of alternatives."""
    if synopsis := re.search(r" \[.*", line):
        line = line[: synopsis.start()] + re.sub(r" \|[^\]]*|[\[\]]|\.\.\.", "", synopsis[0])
    return shlex.split(re.split(r" (?:[|>]|&&) |; (?=[^\"]*$)", line)[0], comments=True)


def fault_in(line, is_whole):
    words = [word for word in words_of(line) if word not in ("…", "help", "--help", "--version")]
    if words[:1] == ["COMMAND"]:
        return None
    try:
        name, arguments = split_command(words)
        args = build_parser(name).parse_args(arguments)
        if passed_on := getattr(args, "run_flags", None):
            build_parser("run").parse_args(["--goal=any", *passed_on])
    except AnchorError as error:
        # Prose may name a command without its arguments, and a synopsis has N for a number.
        is_short = not is_whole or "help" in line
        if is_short and re.match(r"missing|name an action|one of|.*expected one", str(error)):
            return None
        return None if re.search(r"'[A-Z:]+'", str(error)) else f"anchor-tui{line}: {error}"
    return None


def test_generated_pages_are_current():
    assert {name: PAGES[name] for name in pages()} == pages(), "run `make docs`"


def test_every_link_leads_somewhere():
    for page in [*HERE.parent.glob("*.md"), *HERE.glob("*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for target, part in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", prose):
            linked = page.parent / (target or page.name)
            assert linked.exists(), f"{page.name} links to {target}"
            if part:
                headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.M)
                assert part.replace("-", " ") in headings, f"{page.name} links to {target}#{part}"


def test_every_command_line_parses():
    """The generated page of commands holds each command's EXAMPLES."""
    found = [(name, *line) for name, text in PAGES.items() for line in command_lines(text)]
    assert len(found) > len(SUMMARIES)
    assert [(name, fault) for name, *line in found if (fault := fault_in(*line))] == []


@pytest.mark.parametrize("line", [" plan nwe", " fit [--jsn]", " runs stop", " work --run -- --no"])
def test_a_wrong_line_would_be_caught(line):
    assert fault_in(line, True)


@pytest.mark.parametrize("page", pages_with("yaml"))
def test_every_yaml_example_loads(box, page):
    for text in blocks(PAGES[page], "yaml"):
        keys = set(yaml.safe_load(text))
        if "$ANCHOR_BRANCH" in text:
            replace_file(commands_file(), text.encode())
            assert set(read_custom_commands()) == keys
        elif keys & {"endpoints", "roles"}:
            box.write(".anchor/endpoints.yaml", text)
            load_registry(box.project, None)
        elif keys <= {action.name for action in ACTIONS}:
            remapped(str(box.write("keys.yaml", text)))
        elif "jobs" not in keys:  # A workflow is for a CI service to read.
            box.write(".anchor/tui.yaml", text)
            load_settings(box.project)


def help_examples(name):
    text = build_parser(name).format_help().partition("\n\nexamples:")[0]
    return [textwrap.dedent(block) for block in re.findall(r":\n\n((?:    .*\n)+)", text)]


def test_each_help_file_is_shown_by_its_command():
    parsers = [build_parser(name) for name in SUMMARIES]
    parsers += [action for parser in parsers for action in parser.actions.values()]
    shown = "".join(parser.format_help() for parser in parsers)
    files = list((HERE.parent / "anchor_tui/cli/help").iterdir())
    assert files and [file.name for file in files if file.read_text() not in shown] == []


def test_the_flow_files_in_help_load(box):
    results, steps = help_examples("flow")
    box.write("flows/actions/lint.action.md", results)
    box.write("flows/tidy.flow.md", steps)
    assert audit(load_flows(box.project)) == []


def test_the_mcp_settings_in_help_are_the_defaults(box):
    defaults = load_agent_config(str(box.root), None, None, None)
    box.write(".anchor/mcp.yaml", *help_examples("mcp"))
    written = load_agent_config(str(box.root), None, None, None)
    assert written == defaults


@pytest.mark.parametrize("page", pages_with("markdown"))
def test_every_plan_example_loads(box, page):
    for n, text in enumerate(blocks(PAGES[page], "markdown")):
        if text.startswith("# "):
            box.plan(f"features/example-{n}.md", text)
            for slug in take_snapshot(box.project).resolve(f"example-{n}").header.depends_on:
                box.plan(f"completed/{slug}.md")
            assert read_body(text).steps
        elif text.startswith("## Files in scope"):
            assert read_scope(Outline(text))
        else:
            steps = read_body(text if text.startswith("#") else f"## Steps\n{text}").steps
            assert steps, f"no reader is known for:\n{text}"
    assert lint(take_snapshot(box.project)) == []


async def test_the_guides_sequence_ends_in_a_verified_commit(box, monkeypatch):
    lines = "".join(blocks(PAGES["guide.md"], "sh")).splitlines(keepends=True)
    script = "".join(line for line in lines if re.match("anchor-tui (init|fleet|plan)", line))
    commands = [words_of(line) for line, _ in command_lines(f"```sh\n{script}```")]
    touched = re.search(r"--touches (\S+)", script)[1]
    box.plans.rmdir()
    box.write(touched, "fixed = False\n")
    check = box.write(
        "bin/" + re.search(r'--verify "?(\w+)', script)[1], f"#!/bin/sh\ngrep True {touched}\n"
    )
    check.chmod(0o755)
    monkeypatch.setenv("PATH", str(check.parent), prepend=":")
    box.commit()
    with ModelServer([f"File: {touched}\n```python\nfixed = True\n```\n{FOOTER}"]) as server:
        for words in filter(None, commands):
            box.cli(*(server.base_url if "127.0.0.1" in word else word for word in words))
        (plan,) = take_snapshot(box.project).plans()
        async with running(box.project) as board:
            await board.on(plan.rel)
            await board.press("r")
            await board.see("Review Needed 1", "✓ verified")
    assert box.git("show", f"feature/{plan.slug}:{touched}") == "fixed = True"
    assert (box.root / touched).read_text() == "fixed = False\n"
