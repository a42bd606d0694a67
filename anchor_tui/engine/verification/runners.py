"""Read the output of pytest, unittest, jest, vitest, node's runner, cargo and go.

One command may start several runners, or one runner several times, so their reports are added up.
"""

import re
from collections import Counter
from collections.abc import Iterator

from anchor_tui.engine.text import literal
from anchor_tui.engine.verification.model import RunnerReport

_MOST_NAMES = 1000
_COUNT = re.compile(r"(\d{1,9}) ([a-z]+)")


def read_report(output: str, command: str = "") -> RunnerReport | None:
    """Return what the known runners in this output reported, or None if there is no summary."""
    lines = literal(output.replace("\r\n", "\n").replace("\r", "\n")).split("\n")
    text = "\n".join(line.rstrip() for line in lines)
    readers = (_pytest, _jest, _vitest, _node, _cargo, _go)
    found = [*_unittest(text, command), *(report for read in readers for report in read(text))]
    if not found:
        return None
    names = sorted({name for report in found for name in report.failures})
    return RunnerReport(
        passed=sum(report.passed for report in found),
        failed=sum(report.failed for report in found),
        skipped=sum(report.skipped for report in found),
        failures=tuple(names[:_MOST_NAMES]),
        names_all_failures=len(names) <= _MOST_NAMES
        and all(r.names_all_failures and bool(r.failures or not r.failed) for r in found),
        failed_to_load=any(report.failed_to_load for report in found),
        unexpected_passes=sum(report.unexpected_passes for report in found),
        counts_packages=any(report.counts_packages for report in found),
        stopped_early=any(report.stopped_early for report in found),
    )


def _lines(pattern: str, text: str) -> list[str]:
    """Return the one group of each whole line that matches."""
    return re.findall(f"^(?:{pattern})$", text, re.M)


def _counts(summaries: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for number, word in _COUNT.findall(" ".join(summaries)):
        counts[word] += int(number)
    return counts


def _pytest(text: str) -> Iterator[RunnerReport]:
    words = "passed|failed|skipped|deselected|xfailed|xpassed|errors?|warnings?|rerun"
    summary = rf"no tests ran|\d+ (?:{words})(?:, \d+ [a-z ]+?)*"
    summaries = _lines(
        rf"(?:=+ )?({summary}) in [\d.]+ ?s(?:econds)?(?: \([\d:]+\))?(?: =+)?", text
    )
    counts = _counts(summaries)
    if not summaries:  # With `-qq` there is only a letter for each test.
        if not (letters := Counter("".join(_lines(r"([.FEsxX]+) +\[ *\d+%\]", text)))):
            return
        counts.update(passed=letters["."], failed=letters["F"] + letters["E"])
        counts.update(skipped=letters["s"] + letters["x"] + letters["X"])
    listed = "".join(re.split(r"(?m)^=+ short test summary info =+$", text)[1:])
    rows = _lines(r"(?:FAILED|ERROR|SUBFAIL(?:ED)?[\[(].*?[\])]) (\S.*)", listed)
    # A message follows ` - `, which may also stand inside a parameter's brackets.
    names = [re.sub(r"^([^\[]*?(?:\[.*?\])?) - .*", r"\1", row) for row in rows]
    failed = counts["failed"] + counts["error"] + counts["errors"]
    yield RunnerReport(
        passed=counts["passed"],
        failed=failed,
        skipped=counts["skipped"] + counts["xfailed"] + counts["xpassed"],
        failures=tuple(names),
        names_all_failures=len(names) >= failed,
        unexpected_passes=len(_lines(r"(\[XPASS\(strict\)\]|Unexpected success).*", text)),
        failed_to_load=any("::" not in name for name in names),
        stopped_early=bool(_lines(r"!+ .*(stopping after|Interrupt|Exit: ).* !+", text)),
    )


def _unittest(text: str, command: str) -> Iterator[RunnerReport]:
    endings = re.findall(r"(?m)^Ran (\d{1,9}) tests? in .*\n\n(?:OK|FAILED|NO TESTS RAN)(.*)", text)
    if not endings:
        return
    counts: Counter[str] = Counter()
    for word, number in re.findall(r"([a-z][a-z ]*)=(\d{1,9})", ",".join(e[1] for e in endings)):
        counts[word] += int(number)
    rows = re.findall(r"(?m)^={70}\n(?:FAIL|ERROR|UNEXPECTED SUCCESS): (\S+ \(\S+\)|.*)", text)
    failed = counts["failures"] + counts["errors"] + counts["unexpected successes"]
    # A test that the command names, and that does not exist, is reported as a failing one.
    absent = _lines(r"AttributeError: (?:type object|module) \S+ has no attribute '(\w+)'", text)
    unloaded = [row.split()[0] for row in rows if "._FailedTest" in row]
    ran = sum(int(number) for number, _ in endings)
    if 0 < ran == sum(name in absent and f".{name}" in command for name in unloaded):
        yield RunnerReport()
        return
    skipped = counts["skipped"] + counts["expected failures"]
    yield RunnerReport(
        passed=max(ran - len(set(rows)) - skipped, 0),
        failed=failed,
        skipped=skipped,
        failures=tuple(rows),
        names_all_failures=len(rows) >= failed,
        unexpected_passes=counts["unexpected successes"],
        failed_to_load=bool(unloaded) or any(row.startswith("setUp") for row in rows),
        stopped_early=bool(failed and re.search(r" (?:-f|--failfast)\b", command)),
    )


def _jest(text: str) -> Iterator[RunnerReport]:
    if not (summaries := _lines(r"Tests: +(.*\d+ total)", text)):
        yield from [RunnerReport()] if _lines(r"(No tests found), exiting with .*", text) else []
        return
    counts, names, file = _counts(summaries), set(), ""
    for failed_file, title in re.findall(
        r"(?m)^ ?FAIL +(\S.*?)(?: \([\d.]+ m?s.*\))?$|^  ● (.+)", text
    ):
        file = failed_file or file
        if title and title != "Console":
            names.add(f"{file}: {title}")
    unloaded = sum(name.endswith(": Test suite failed to run") for name in names)
    yield RunnerReport(
        passed=counts["passed"],
        failed=counts["failed"] + unloaded,
        skipped=counts["skipped"] + counts["todo"],
        failures=tuple(names) if counts["failed"] + unloaded else (),
        failed_to_load=bool(unloaded),
        stopped_early=bool(
            counts["failed"] and _lines(r"Test Suites: .* (\d+ of \d+) total", text)
        ),
    )


def _vitest(text: str) -> Iterator[RunnerReport]:
    if not (summaries := _lines(r" +Tests  (no tests|\d+ [a-z].*\(\d+\))", text)):
        yield from [RunnerReport()] if _lines(r"(No test files found), exiting .*", text) else []
        return
    counts, names = _counts(summaries), set(_lines(r" FAIL  (\S.*)", text))
    unloaded = sum(name.endswith(" ]") for name in names)
    yield RunnerReport(
        passed=counts["passed"],
        failed=counts["failed"] + unloaded,
        skipped=counts["skipped"] + counts["todo"],
        failures=tuple(names),
        names_all_failures=not _lines(r" +Errors  (\d+) errors?", text),  # outside any test
        failed_to_load=bool(unloaded),
    )


def _node(text: str) -> Iterator[RunnerReport]:
    """Read the TAP reporter or the spec reporter. Which is the default depends on the version."""
    counts: Counter[str] = Counter()
    for word, number in re.findall(r"(?m)^[#ℹ] ([a-z]+) (\d{1,9})$", text):
        counts[word] += int(number)
    if not {"tests", "pass", "fail", "cancelled"} <= counts.keys():
        return
    rows = _lines(r" *(?:not ok \d+ -|✖(?! failing tests:)) (.+?)(?: \([\d.]+ms\))?", text)
    names = {row for row in rows if not re.search(r" # (?:TODO|SKIP)", row)}
    # A file that runs no test, or cannot be loaded, is reported as a test of its own.
    file = r"\S+\.[cm]?[jt]s"
    empty_files = _lines(rf"(?:ok \d+ -|✔) ({file})(?: \([\d.]+ms\))?", text)
    failed = counts["fail"] + counts["cancelled"]
    yield RunnerReport(
        passed=max(counts["pass"] - len(empty_files), 0),
        failed=failed,
        skipped=counts["skipped"] + counts["todo"],
        failures=tuple(names) if failed else (),
        failed_to_load=any(re.fullmatch(file, name) for name in names),
    )


def _cargo(text: str) -> Iterator[RunnerReport]:
    summaries = _lines(r"test result: (?:ok|FAILED)\. (\d+ passed; .*)", text)
    unbuilt = _lines(r"error: could not compile (`\S+` \((?:.* )?test(?: .*)?\)).*", text)
    if not (summaries or unbuilt):
        return
    counts = _counts(summaries)
    listed = "".join(re.findall(r"(?m)^failures:\n((?:    .+\n)+)", text))
    # A doctest's name ends in its line number, which any edit above it changes.
    names = _lines(r"    (.+?)(?: \(line \d+\))?", listed)
    ran_every_target = bool(_lines(r"error: (\d+) targets? failed:", text))  # `--no-fail-fast`
    yield RunnerReport(
        passed=counts["passed"],
        failed=counts["failed"] + len(unbuilt),
        skipped=counts["ignored"],
        failures=(*names, *unbuilt),
        # Code that does not compile hides every test, so it is never just a known failure.
        names_all_failures=len(names) >= counts["failed"] and not unbuilt,
        failed_to_load=bool(unbuilt),
        stopped_early=bool(counts["failed"]) and not ran_every_target,
    )


def _go(text: str) -> Iterator[RunnerReport]:
    packages = re.findall(r"(?m)^(ok  |FAIL|\?   )\t(\S+)(.*)", text)
    if not packages:
        return
    names, pending, is_unloaded = [], list[str](), False
    for test, package in re.findall(r"(?m)^ *--- FAIL: (\S+)|^FAIL\t(\S+)", text):
        if test:
            pending.append(test)
        else:  # A package's line follows those of its tests.
            names += [f"{package}: {name}" for name in pending] or [package]
            pending, is_unloaded = [], is_unloaded or not pending
    tested = sum(mark == "ok  " and "[no test" not in rest for mark, _, rest in packages)
    is_verbose = bool(_lines(r"(=== RUN) .*", text))
    yield RunnerReport(
        passed=len(_lines(r" *--- PASS: (\S+).*", text)) if is_verbose else tested,
        failed=len(names),
        skipped=len(_lines(r" *--- SKIP: (\S+).*", text)),
        failures=tuple(names),
        failed_to_load=is_unloaded,
        counts_packages=not is_verbose,
        stopped_early=bool(names and _lines(r"(panic): .*", text)),
    )
