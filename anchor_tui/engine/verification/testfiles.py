"""Which files decide a check's result: tests, their runners' settings, and files that hold both."""

import json
import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import replace

from anchor_tui.engine.scope import Gate, matches

_JS = r"[cm]?[jt]sx?"
_TESTS = re.compile(
    r"(?:^|/)(?:"
    r"(?:tests?|__tests__|__mocks__|__snapshots__|testdata|spec/(?:fixtures|support))/.*"
    r"|(?:test[-_]?(?:utils?|helpers?|support)|__fixtures__)(?:/.*|\.\w+)"
    r"|[^/]*\.(?:expected|golden)|expected(?:[._-][^/]*)?\.(?:txt|json|out|csv|html)|golden/.*"
    r"|test_[^/]*\.py|[^/]*_tests?\.py|tests?\.py"
    rf"|[^/]*[._-](?:test|spec)(?:-d)?\.{_JS}|test(?:-[^/]*)?\.{_JS}|[^/]*\.snap"
    r"|[^/]*_test\.go"
    r"|(?:[^/]*_)?tests?\.rs"
    r"|[^/]*(?:Tests?|IT)\.(?:java|kt)"
    r"|spec/.*\.rb|[^/]*_(?:spec|test)\.rb|test_[^/]*\.rb"
    r")$",
    re.S,
)
_RUNNER_SETTINGS = re.compile(
    r"(?:^|/)(?:"
    r"conftest\.py|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)|noxfile\.py|\.coveragerc"
    r"|(?:site|user)customize\.py|[^/]*\.pth"  # Python runs these as it starts
    r"|\.flake8|\.?ruff\.toml|\.?mypy\.ini|\.?pylintrc|pyrightconfig\.json"
    r"|(?:jest|vitest|karma|playwright|ava|eslint)\.(?:conf|config|setup|workspace)\.[^/]+"
    rf"|setupTests\.{_JS}|vite\.config\.{_JS}|\.(?:mocharc|eslintrc|c8rc|nycrc)[^/]*|\.eslintignore"
    r"|tsconfig[^/]*\.json|\.npmrc|node\.config\.json"
    r"|\.cargo/config(?:\.toml)?|nextest\.toml|\.?clippy\.toml|\.golangci\.[^/]+"
    r"|pom\.xml|build\.gradle(?:\.kts)?|junit-platform\.properties|testng\.xml"
    r"|\.rspec|\.rubocop\.yml|(?:spec|test|rails)_helper\.rb"
    r")$"
)

_PACKAGE_TEST_KEYS = ("scripts", "jest", "mocha", "ava", "tap", "c8", "nyc", "eslintConfig")
# For each file of sections, the sections that configure a runner or a linter.
_TEST_SECTIONS = {
    "pyproject.toml": re.compile(
        r"tool(?!\.(?:setuptools|poetry|flit|hatch\.(?:build|version)|uv\b|maturin))|.*pytest"
    ),
    "setup.cfg": re.compile(r"(?!metadata|options)"),
    "Cargo.toml": re.compile(r"test$|profile\.test|.*dev-dependencies|.*lints"),
}
_SECTION = re.compile(r"^(?=[ \t]*\[+[ \t]*[\w\"'][^\[\]\n,]*\]+[ \t]*(?:[#;].*)?\r?$)", re.M)
# Test settings that can stand in other sections.
_STRAY_SETTING = re.compile(
    r"^[ \t]*(?:tool\b|pytest11|(?:test|doctest|harness|autotests|default-members)[ \t]*=).*", re.M
)

_RUST_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\bb?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.[^']{0,8}|[^'\\])'"""
    r"|(?P<attribute>\#\[(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:rs)?test\b))|(?P<mark>[{};])",
    re.S,
)
_RUST_DOCTEST = re.compile(r"^[ \t]*//[/!][ \t]*```.*?^[ \t]*//[/!][ \t]*```", re.M | re.S)
_PYTHON_DOCTEST = re.compile(r"^[ \t]*>>>.*(?:\n(?![ \t]*(?:>>>|\"\"\"|''')|\s*$).*)*", re.M)


class Inseparable(Exception):
    """A file's code and its tests have both changed in a way that cannot be told apart."""


def is_test(path: str, patterns: Collection[str] = ()) -> bool:
    """Return whether a file is a test or its data, by convention or by the `test_files` setting."""
    return bool(_TESTS.search(path)) or matches(path, patterns)


def admitting_new_tests(
    gate: Gate, is_old: Callable[[str], bool], patterns: Collection[str]
) -> Gate:
    """Let a gate know a new test file. `is_old` tells whether the plan's base has a path."""
    return replace(
        gate, is_new_test=lambda p: is_test(p, patterns) and not (is_runner_setting(p) or is_old(p))
    )


def is_runner_setting(path: str) -> bool:
    return bool(_RUNNER_SETTINGS.search(path))


def may_hold_both(path: str) -> bool:
    return _combiner(path) is not None


def combine(path: str, *, code_from: str, tests_from: str) -> str:
    """Return a file with the code of one version and the tests of another.

    If their tests are the same, this is `code_from` itself. Raises Inseparable.
    """
    combiner = _combiner(path)
    assert combiner
    return combiner(code_from, tests_from)


def loses_doctests(path: str, old: str, new: str) -> bool:
    """Return whether an example in the documentation was changed or removed."""
    example = _RUST_DOCTEST if path.endswith(".rs") else _PYTHON_DOCTEST
    before, after = ({" ".join(e.split()) for e in example.findall(text)} for text in (old, new))
    return not before <= after


def _combiner(path: str) -> Callable[[str, str], str] | None:
    name = posixpath.basename(path)
    if sections := _TEST_SECTIONS.get(name):
        return lambda code, tests: _combine_sections(sections, code, tests)
    if name == "package.json":
        return _combine_package
    return _combine_rust if name.endswith(".rs") else None


def _combine_sections(test_section: re.Pattern[str], code: str, tests: str) -> str:
    def split(text: str) -> tuple[str, list[str]]:
        opening, *sections = _SECTION.split(text)
        names = (re.sub(r"[\s\[\"']", "", section.partition("]")[0]) for section in sections)
        of_tests = [s for s, name in zip(sections, names, strict=True) if test_section.match(name)]
        rest = "".join([opening, *(section for section in sections if section not in of_tests)])
        return rest, [section.strip() for section in of_tests]

    (kept, replaced), (other, wanted) = split(code), split(tests)
    if _STRAY_SETTING.findall(kept) != _STRAY_SETTING.findall(other) and code and tests:
        raise Inseparable
    return code if replaced == wanted else "\n".join([kept, *wanted, ""])


def _combine_package(code: str, tests: str) -> str:
    try:
        package, other = (dict(json.loads(text or "{}")) for text in (code, tests))
    except (ValueError, TypeError):
        raise Inseparable from None
    combined = {key: value for key, value in package.items() if key not in _PACKAGE_TEST_KEYS}
    combined |= {key: other[key] for key in _PACKAGE_TEST_KEYS if key in other}
    return code if combined == package else json.dumps(combined, indent=2) + "\n"


def _combine_rust(code: str, tests: str) -> str:
    (kept, replaced, nested), (_, wanted, other_nested) = _split_rust(code), _split_rust(tests)
    # Tests inside another module or an `impl` have no place to go in the other version.
    if nested != other_nested and code and tests:
        raise Inseparable
    return code if replaced == wanted else "\n".join([kept, *wanted, ""])


def _split_rust(text: str) -> tuple[str, list[str], list[str]]:
    """Return the text without its top-level test items, those items, and the nested ones."""
    kept, top_level, nested = [], list[str](), list[str]()
    depth = copied = 0
    start: tuple[int, int] | None = None  # the offset and depth of the test item being read
    for token in _RUST_TOKEN.finditer(text):
        if token["attribute"] and not start:
            # Attributes above it, such as `#[ignore]`, belong to the same item.
            above = re.search(
                r"(?:^[ \t]*(?:#\[|///).*\n)*[ \t]*\Z", text[: token.start()][-500:], re.M
            )
            start = token.start() - len(above[0] if above else ""), depth
        depth += {"{": 1, "}": -1}.get(token["mark"], 0)
        if start and token["mark"] in ("}", ";") and depth == start[1]:
            end = token.end() + text.startswith(";", token.end())
            (nested if depth else top_level).append(text[start[0] : end].strip())
            if not depth:
                kept.append(text[copied : start[0]])
                copied = end
            start = None
    if depth or start:
        raise Inseparable
    return "".join([*kept, text[copied:]]), top_level, nested
