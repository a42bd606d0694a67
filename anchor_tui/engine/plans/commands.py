"""Tell the commands in a plan's prose, which must exit 0, from everything else.

This is strict. What it does not take stays prose, and the review lists it as unchecked.
"""

import re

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
    r"(?:npm|pnpm|yarn|bun|make|just|cargo|uv|poetry|git|mvn|go)(?: run)? "
    r"(?:start|dev|serve|watch|deploy|publish|release|push|commit|merge|install|i|add)(?![\w-])"
    r"|--watch\b(?!(?:All)?=false)|\brunserver\b|\bhttp\.server\b"
)
_PLACEHOLDER = re.compile(r"<[\w -]+>|…|(?<!\S)\.\.\.(?!\S)")
_VARIABLES = r"(?:! +|[A-Za-z_]\w*=\S* +)*"
_SCRIPT = re.compile(
    r"(?:\./|\.?venv/bin/|(?:scripts?|bin|tools|\.?ci)/)[\w./-]*\w|[\w./-]+/[\w-]+\.sh"
)
_FILE_NAME = re.compile(r"[\w./@-]*\w\.[a-z]{1,5}(?:::[\w:.]+|:\d+)?|[\w./-]+/")
_CODE_NAME = re.compile(r"[\w.:]+\(.*\)|\w*(?:[a-z]_[a-z]|[a-z][A-Z])[\w.]*", re.S)

# In these patterns `@` stands for a code span.
_SPANS = r"@(?:(?:,| and|, and| &) @)*"
_WELL = r"(?:still |all |both |now |must |should |continues? to )*"
_PASSES = (
    rf"{_WELL}(?:pass(?:es)?|succeeds?|(?:is|are|be|stays?|remains?) (?:green|clean)|green|clean"
    r"|runs? (?:clean(?:ly)?|green|successfully|without errors?)"
    r"|(?:exits?|returns?)(?: with)?(?: exit)?(?: code| status)? (?:0|zero)"
    r"|(?:reports?|finds?|has|shows?) no (?:errors|failures|issues|warnings))"
    r"(?: cleanly| locally| again| with(?: no|out) (?:new )?(?:errors|failures|warnings))?"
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
_INTRODUCES_CHECKS = re.compile(rf"(?:{_SUBJECT} )?(?:{_PASSES}|{_LABEL})?:?")
_LONGEST_CLAIM = 2000


def read_criteria(section: str) -> tuple[list[str], list[str]]:
    """Split a section such as Done when into its commands and its remaining items."""
    commands, prose, start = list[str](), list[str](), 0
    for fence in [*_FENCE.finditer(section), None]:
        items = _items(section[start : fence.start() if fence else None])
        in_fence = _fenced_commands(fence[2], fence[3]) if fence else []
        # A sentence above the block may say that it fails, or what it prints.
        lead = items[-1] if items and items[-1].endswith(":") else ""
        if in_fence and _INTRODUCES_CHECKS.fullmatch(_plain(lead)):
            items = items[: -1 if lead else None]
        elif fence:
            in_fence = []
            items.append(one_line(fence[3]))
        for item in items:
            claimed = claimed_commands(item)
            commands += claimed
            prose += [] if claimed else [item]
        commands += in_fence
        start = fence.end() if fence else 0
    return list(dict.fromkeys(commands)), list(filter(None, prose))


def claimed_commands(sentence: str) -> list[str]:
    """Return the commands of a sentence that says no more than that they pass."""
    if "`" not in sentence or len(sentence) > _LONGEST_CLAIM:
        return []
    if "@" in re.sub(CODE_SPAN, "", sentence):
        return []
    shape = _plain(re.sub(CODE_SPAN, "@", sentence))
    spans = [span[2].strip().removeprefix("$ ") for span in re.finditer(CODE_SPAN, sentence)]
    is_claim = _CLAIMS.fullmatch(shape) and all(map(_is_command, spans))
    return spans if is_claim else []


def check_in_cell(cell: str) -> str | None:
    """Return the command in a step's `Verify by`. A lone code span may start with any program."""
    span = re.match(CODE_SPAN, cell)
    if span and span[0] == cell:
        return None if _is_name(text := span[2].strip()) else text or None
    return " && ".join(claimed_commands(cell)) or None


def check_in_task(task: str) -> str | None:
    """Return the command of a numbered step's lines such as "Verify: `make test`"."""
    lines = (_without_bullet(line) for line in task.split("\n") if len(line) < _LONGEST_CLAIM)
    sentences = (part for line in lines for part in re.split(r"(?<=[a-z`]\.) +(?=[A-Z`*])", line))
    # A bare command, or "Run `x`", may be how the step is done and not how it is checked.
    claims = (s for s in sentences if not re.fullmatch(rf"(?i:run )?{CODE_SPAN}\.?", s))
    return " && ".join(command for claim in claims for command in claimed_commands(claim)) or None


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
    is_file = _FILE_NAME.fullmatch(text) and not _SCRIPT.fullmatch(text) and text != "py.test"
    is_executable = text.startswith(("/", "../")) or text.endswith(".sh")
    return not is_executable and bool(is_file or _CODE_NAME.fullmatch(text))


def _items(text: str) -> list[str]:
    """Split markdown into list items and paragraphs, each on one line."""
    items: list[list[str]] = [[]]
    for line in text.split("\n"):
        is_break = not line.strip() or line.lstrip().startswith("#")
        is_next_command = line.startswith("`") and "".join(items[-1][-1:]).endswith(("`", "."))
        if is_break or is_next_command or _ITEM_START.match(line):
            items.append([])
        if not is_break:
            items[-1].append(_without_bullet(line))
    return [" ".join(lines) for lines in items if any(lines)]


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
    if not all(_is_command(line) or line.startswith("export ") for line in lines):
        return []
    shares_state = any(line.startswith(("cd ", "export ")) for line in lines)
    return [" && ".join(lines)] if shares_state else lines


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("*", "").split()).rstrip(".;")
