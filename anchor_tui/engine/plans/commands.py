"""Tell the commands in a plan's prose, which must exit 0, from everything else.

This is strict. What it does not take stays prose, and the review lists it as unchecked.
"""

import re
from itertools import pairwise
from typing import NamedTuple

from anchor_tui.engine.scope import CODE_SPAN
from anchor_tui.engine.text import one_line

# Programs that check something when they are run with no arguments.
_COMPLETE = {
    *("pytest", "tox", "nox", "mypy", "pyright", "flake8", "make", "just", "jest", "vitest"),
    *("mocha", "tsc", "eslint", "rspec", "rake", "rubocop", "ctest", "phpunit"),
}
_PROGRAM = re.compile(
    r"python[\d.]*|uvx?|poetry|pdm|hatch|pipenv|ruff|black|isort|pylint|pre-commit|coverage"
    r"|node|npm|npx|pnpm|yarn|bun|deno|prettier|cargo|go|gofmt|golangci-lint|mvn|gradle|java"
    r"|ruby|bundle|dotnet|swift|mix|php|composer|cmake|bazel|sh|bash|shellcheck|bats|cd"
    r"|grep|rg|test|\[|diff|cmp|git"
)
# Commands that a plan may describe, but that never end or that act on the world.
_NOT_A_CHECK = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|make|just|cargo|uv|poetry|mvn|go)(?: run)? "
    r"(?:start|dev|serve|watch|install|i|add)(?![\w-])"
    r"|(?:^|&& )(?:\S+ (?:run |manage\.py )?)?(?!-)\S*(?<![a-z])(?<!test_)"
    r"(?:deploy|publish|release|reset|drop|seed|migrate|watch)\b"
    r"|--watch\b(?!(?:All)?=false)|\brunserver\b|\bhttp\.server\b"
    # These exit 0 whatever they find.
    r"|\bgit (?!grep|.*--(?:exit-code|quiet|check|error-unmatch|is-ancestor))|^gofmt "
)
_SEARCH = re.compile(r"(?:git )?(?:grep|rg) (?!-\w*q)")
_PLACEHOLDER = re.compile(
    r"<[\w -]+>|path/to/| (?:FILE|PATH|NAME|ARGS|DIR|URL)(?!\S)|…|(?<!\S)\.\.\.(?!\S)"
)
_VARIABLES = r"(?:! +|\(|timeout \w+ +|[A-Za-z_]\w*=\S* +)*"
_SCRIPT = re.compile(
    r"(?:\./|\.?venv/bin/|(?:scripts?|bin|tools|\.?ci)/)[\w./-]*\w|[\w./-]+/[\w-]+\.sh"
)
_PROGRAM_NAME = re.compile(r"[a-z][a-z\d-]*|(?!(?:src|lib|app|docs?)/)[\w.~/-]+/[a-z][\w-]*")

# In these patterns `@` stands for a code span.
_SPANS = r"@(?:(?:,| and|, and| &) @)*"
_WELL = r"(?:still |all |both |now |must |should |continues? to )*"
_PASSES = (
    rf"{_WELL}(?:pass(?:es)?|succeeds?|(?:is|are|be|stays?|remains?) (?:green|clean)|green|clean"
    r"|(?:run|complete|build|compile)s? (?:clean(?:ly)?|green|successfully|without errors?)"
    r"|exits?(?: with)?(?: exit)?(?: code| status)? (?:0|zero)"
    r"|returns? (?:exit )?(?:code|status) (?:0|zero)"
    r"|(?:reports?|finds?|has|shows?) no (?:errors|failures|issues|warnings))"
    r"(?: cleanly| locally(?: and in ci)?| again| \((?:all )?\d+ tests?\)|,? including [a-z ]{1,60}"
    r"| with(?: no|out) (?:new )?(?:errors|failures|warnings))?"
)
_SUBJECT = r"(?:(?!\b(?:no|not|never|if|unless|except|fails?|before)\b)[a-z /'-]){1,40}"
_LABEL = r"(?:verify(?: by| with)?|verification|checks?|tests?|lint|commands?|run)"
_CLAIMS = re.compile(
    rf"(?:run(?:ning)? )?{_SPANS}(?:(?: and it| ?[:—–→-])? {_PASSES})?"
    rf"|{_LABEL}: {_SPANS}(?: {_PASSES})?"
    rf"|(?:{_SUBJECT} )?{_PASSES}(?:: {_SPANS}| \((?:run |via )?{_SPANS}\))"
    rf"|(?:{_SUBJECT} )?tests {_PASSES} (?:with|via|under) {_SPANS}"
    rf"|{_SUBJECT} \({_SPANS}\) {_PASSES}"
)
_ITEM_START = re.compile(r"[ \t]*(?:[-*+]|\d{1,4}[.)])[ \t]+(?:\[[ xX]\][ \t]+)?")
# One that is never closed runs to the end, as in markdown, which also keeps the search linear.
_FENCE = re.compile(
    r"^[ \t]*+(`{3,}+(?!.*`)|~{3,}+)[ \t]*+(\w*+).*\n((?s:.*?))(?:^[ \t]*+\1[ \t]*$|\Z)", re.M
)
# In a sentence that introduces commands, these words ask for something other than exit code 0.
_ASKS_FOR_MORE = re.compile(
    r"\b(?:fail|reject|refus|error|raise|print|output|show|return"
    r"|non-?zero|not\b|never|no longer|in `)",
    re.I,
)
_PARAGRAPH, _HEADING = -1, -2
_EXPECTS_ELSE = re.compile(
    r"expect(?:ed)?(?: \w+)?:(?!(?!.*\b(?:fail|except)).*\b(?:pass|green|exits? (?:code )?0))"
)
_LONGEST_CLAIM = 2000
# A new draft ends so. It asks for nothing that the grade does not say.
_ONLY_THE_CHECKS = re.compile(r"(?:every step's|all(?: the)?|the) checks? pass(?:es)?\.?", re.I)


class _Item(NamedTuple):
    depth: int  # a list item's indentation, or _PARAGRAPH or _HEADING
    text: str


def read_criteria(section: str) -> tuple[list[str], list[str]]:
    """Split a section such as Done when into its commands and its remaining items."""
    commands, prose, start = list[str](), list[str](), 0
    for fence in [*_FENCE.finditer(section), None]:
        items = _items(section[start : fence.start() if fence else None])
        leads: list[_Item] = []  # the items that the present one stands under
        for item in items:
            leads = [lead for lead in leads if lead.depth < item.depth]
            claimed = [] if _asks_for_more(leads) else claimed_commands(item.text)
            commands += claimed
            prose += [] if claimed or item.depth == _HEADING else [item.text]
            leads += [] if claimed else [item]
        if fence:
            in_fence = [] if _asks_for_more(leads) else _fenced_commands(fence[2], fence[3])
            if in_fence and leads and leads[-1].text.endswith(":") and leads[-1].text in prose[-1:]:
                prose.pop()  # It only introduces the block.
            commands += in_fence
            prose += [] if in_fence else [one_line(fence[3])]
            start = fence.end()
    prose = [text for text in prose if text and not _ONLY_THE_CHECKS.fullmatch(text)]
    return list(dict.fromkeys(commands)), prose


def _asks_for_more(leads: list[_Item]) -> bool:
    texts = (re.sub(_PASSES, "", lead.text[-_LONGEST_CLAIM:].lower()) for lead in leads)
    return any(map(_ASKS_FOR_MORE.search, texts))


def claimed_commands(sentence: str) -> list[str]:
    """Return the commands of a sentence that says no more than that they pass."""
    if "`" not in sentence or len(sentence) > _LONGEST_CLAIM:
        return []
    if "@" in re.sub(CODE_SPAN, "", sentence):
        return []
    shape = _plain(re.sub(CODE_SPAN, "@", sentence))
    spans = [span[2].strip().removeprefix("$ ") for span in re.finditer(CODE_SPAN, sentence)]
    # A search that "is clean" finds nothing, and then exits 1.
    is_plain = re.search(r"pass|succe|exit", shape) or not any(map(_SEARCH.match, spans))
    if "clean" in shape and any(" " not in span and "/" in span for span in spans):
        return []  # It is the file that is clean.
    is_claim = is_plain and _CLAIMS.fullmatch(shape) and all(map(_is_command, spans))
    return spans if is_claim else []


def check_in_cell(cell: str) -> str | None:
    """Return the command in a step's `Verify by`. A lone code span may start with any program."""
    span = re.match(CODE_SPAN, cell)
    if span and span[0] == cell:
        return None if _is_name(text := span[2].strip()) else text or None
    return _in_turn(claimed_commands(cell))


def check_in_task(task: str) -> str | None:
    """Return the command of a numbered step's lines such as "Verify: `make test`"."""
    commands: list[str] = []
    lines = [_without_bullet(line) for line in _FENCE.sub("", task).split("\n") if line.strip()]
    for line, following in pairwise([*lines, ""]):
        if len(line) > _LONGEST_CLAIM or _EXPECTS_ELSE.match(_plain(following[:200])):
            continue
        for sentence in re.split(r"(?<=[a-z`]\.) +(?=[A-Z`*])", line):
            # A bare command, or "Run `x`", may be how the step is done and not how it is checked.
            if not re.fullmatch(rf"(?i:run )?{CODE_SPAN}\.?", sentence):
                commands += claimed_commands(sentence)
    return _in_turn(commands)


def _in_turn(commands: list[str]) -> str | None:
    """Join commands into one, each starting in the same folder."""
    *others, last = dict.fromkeys(commands or [""])
    return " && ".join([*(f"({c})" if "cd " in c else c for c in others), last]) or None


def _is_command(text: str) -> bool:
    words = re.sub(f"^{_VARIABLES}", "", text).split()
    if not words or _PLACEHOLDER.search(text) or _NOT_A_CHECK.search(text):
        return False
    program = words[0].rpartition("bin/")[2]
    is_program = program in _COMPLETE or bool(words[1:] and _PROGRAM.fullmatch(program))
    is_script = _SCRIPT.fullmatch(words[0]) and not re.search(r"\.(?!sh$|py$)\w+$", words[0])
    return is_program or bool(is_script)


def _is_name(text: str) -> bool:
    """Return whether a code span is the name of a file, a function or a test."""
    if " " in text:
        return bool(re.fullmatch(r"[\w.:]+\(.*\)", text, re.S))
    is_script = _SCRIPT.fullmatch(text) or text.startswith(("/", "../")) or text.endswith(".sh")
    is_program = text == "py.test" or _PROGRAM_NAME.fullmatch(text)
    return not (is_script or is_program or re.search(r"[;&|$=<>]|^:$", text))


def _items(text: str) -> list[_Item]:
    """Split markdown into headings, paragraphs and list items, each on one line."""
    items: list[tuple[int, list[str]]] = []
    previous = ""
    for line in text.split("\n"):
        if line.lstrip().startswith("#"):
            items.append((_HEADING, []))
        elif _ITEM_START.match(line):
            items.append((len(line) - len(line.lstrip()), []))
        elif not previous or previous[0] == "#" or (line[:1] == "`" and previous[-1] in "`."):
            items.append((_PARAGRAPH, []))
        previous = line.strip()
        items[-1][1].append(_without_bullet(line))
    return [_Item(depth, " ".join(lines).strip()) for depth, lines in items if any(lines)]


def _without_bullet(line: str) -> str:
    bullet = _ITEM_START.match(line)
    return line[bullet.end() if bullet else 0 :].strip()


def _fenced_commands(language: str, block: str) -> list[str]:
    """Return a block's commands, if it holds nothing else. Output or a comment may ask for more."""
    lines = [line.strip().removeprefix("$ ") for line in block.replace("\\\n", " ").split("\n")]
    lines = [line for line in lines if line]
    if any(len(line) > _LONGEST_CLAIM for line in lines):
        return []
    remarks = " ".join(re.findall(r"(?m)(?:^|\s)#.*", block))
    lines = [re.sub(r"\s+#\s[^'\"]*$", "", line) for line in lines if not line.startswith("#")]
    expects_more = re.search(r"fail|expect|should|print|output|=>|→|\d", remarks, re.I)
    if language not in ("", "sh", "bash", "shell", "zsh", "console") or expects_more:
        return []
    # The worktree has the project's environment active already.
    lines = [line for line in lines if not re.fullmatch(r"(?:source|\.) \S+/activate", line)]
    if any(map(_SEARCH.match, lines)):
        return []
    if not all(_is_command(line) or line.startswith("export ") for line in lines):
        return []
    shares_state = any(line.startswith(("cd ", "export ")) for line in lines)
    return [" && ".join(lines)] if shares_state else lines


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("*", "").split()).rstrip(".; ✅✓")
