"""Find what a command was denied or lacked, from its output, and the setting that fixes it."""

import glob
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from anchor_tui.engine.commands.runner import MOST_PROCESSES, CommandResult
from anchor_tui.engine.commands.sandbox.policy import (
    HIDDEN,
    REFUSED_PORT,
    WRITE,
    Policy,
)
from anchor_tui.engine.commands.sandbox.seccomp import listening_ports
from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.project import folders_upward, is_within
from anchor_tui.engine.text import literal

HOW_TO_SUPPLY = (
    f"have the check build what is made from your code, and `setup` in {SETTINGS_FILE} install"
    " the rest or copy it from $ANCHOR_PROJECT"
)
_MOST_DENIALS = 5
_BESIDE_PROTECTED = "to write {}, since Landlock allows no new file beside a protected one"
_REFUSAL = re.compile(
    r"permission denied|read-only file system|operation not permitted|\bEACCES|\bEROFS|\bEPERM\b",
    re.I,
)
_ABSENCE = re.compile(
    r"no such file|nonexistent|not found|does not exist|\bENOENT|can.{1,3} open", re.I
)
_WRITING = re.compile(
    r"read-only|\bEROFS|creat(?:e|ing)|touch|mkdir|remove|unlink|write|rename", re.I
)
_PATH = re.compile(
    r"""(?<!\w)['"‘`]([^'"’`\n]+)['"’`]|(?<![\w:/])([\w.~@+-]*[/.][\w./@+-]*[\w/])"""
)
_NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|\bENOTFOUND|failure in name resolution|dns error"
    r"|could not resolve (?:host|proxy)|dial (?:tcp|udp).*lookup"
    r"|name or service not known|nodename nor servname"
    r"|UnknownHostException|attempting to make an HTTP request|using offline mode"
    r"|OfflineModeIsEnabled",
    re.I,
)
_NO_SERVER = re.compile(r"connection ?refused|ECONNREFUSED|(?:failed to|couldn.t) connect", re.I)
_NO_VARIABLE = re.compile(
    r"^(?:E +)?KeyError|not set|unset|undefined|not defined|missing|required|must be|NotPresent",
    re.I,
)
_NO_MODULE = re.compile(
    r"No module named '?(\w++(?:\.\w++)*+)(?!\.\.)"  # pytest's summary cuts names short with `...`
    r"|Cannot find (?:module|package) '([^'./][^']*)'"
)


@dataclass(frozen=True, slots=True)
class Denial:
    text: str  # what was refused or missing, and the setting that supplies it
    missing_name: str = ""  # a name that the plan may be meant to create; if so, nothing was denied
    setting: str = ""  # under `sandbox`


PORT_STILL_TAKEN = Denial("a port that the check wants is taken, and not by another check; free it")


@dataclass(frozen=True, slots=True)
class Surroundings:
    folder: str  # where the command ran
    checkout: str  # the same folder in the operator's checkout
    home: str  # the command's
    variables: Collection[str]
    policy: Policy | None


def find_denials(result: CommandResult, where: Surroundings) -> list[Denial]:
    """Return what the output says was denied or missing.

    For a command that passed, only refused writes.
    """
    result = replace(result, long_output=literal(result.long_output))  # without its colours
    lines = [line[-1000:] for line in result.long_output.splitlines()]
    paths = filter(None, (_about_path(line, where) for line in lines))
    if not result.failure:
        return _first_few(denial for denial in paths if denial.setting.startswith("write"))
    found = [*paths, *_about_modules(result.long_output, where)]
    if policy := where.policy:
        found += [*_about_limits(result, policy), *_about_network(result, policy)]
        said = (line for line in lines if _NO_VARIABLE.search(line))
        names = {name for line in said for name in re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", line)}
        for name in sorted(names.intersection(os.environ).difference(where.variables)):
            found.append(_refused(f"the variable {name}", f"env: [{name}]"))
    return _first_few(found)


def deleted_build_output(path: str, folder: str) -> Denial:
    return Denial(
        f"it needs {path.removeprefix(f'{folder}/')}, which `setup` built before the change;"
        " build it in the check, so that the change is tested",
        missing_name=path,
    )


def _first_few(denials: Iterable[Denial]) -> list[Denial]:
    return list(dict.fromkeys(denials))[:_MOST_DENIALS]


def _refused(what: str, setting: str) -> Denial:
    text = f"the sandbox refused {what}; `sandbox: {{{setting}}}` in {SETTINGS_FILE} allows it"
    return Denial(text, setting=setting)


def _about_path(line: str, where: Surroundings) -> Denial | None:
    is_refusal = bool(_REFUSAL.search(line))
    if not (is_refusal or _ABSENCE.search(line)) or not (named := _PATH.findall(line)):
        return None
    path = os.path.normpath(os.path.join(where.folder, "".join(named[-1]).replace("\0", "")))
    if is_within(path, where.folder) and not os.path.lexists(path) and not is_refusal:
        return _uncommitted(os.path.relpath(path, where.folder), where)
    if where.policy is None:
        return None
    if is_own := is_within(path, where.home):
        path = os.path.expanduser("~") + path[len(where.home) :]
    return _about_outside_path(os.path.realpath(path), line, where, where.policy, is_own)


def _about_outside_path(
    real: str, line: str, where: Surroundings, policy: Policy, is_own: bool
) -> Denial | None:
    is_refusal = bool(_REFUSAL.search(line))
    access = policy.access_to(real)
    nearest = next(filter(os.path.exists, folders_upward(real)))
    # In a private home or /tmp, a file that the host lacks too is missing, not denied.
    is_own |= policy.mechanism == "namespaces" and nearest in ("/tmp", "/var/tmp")
    if is_own and nearest != real and not is_refusal:
        return None
    shown = _as_in_settings(nearest, where)
    is_write = _WRITING.search(_PATH.sub("", line)) or (is_refusal and nearest != real)
    if access == WRITE:
        is_blocked = is_refusal and _takes_no_new_files(os.path.dirname(real), policy)
        return _refused(_BESIDE_PROTECTED.format(real), f"write: [{shown}]") if is_blocked else None
    if nearest == "/" or is_within(real, "/proc"):
        return None
    if stat.S_ISSOCK(os.stat(nearest).st_mode):
        return _refused(f"a connection to {real}", f"connect: [{nearest}]")
    if access == HIDDEN and nearest == real and not is_write:
        return _in_the_commit(real, where) or _refused(f"to read {real}", f"read: [{shown}]")
    if (is_refusal or (is_write and access == HIDDEN)) and os.access(nearest, os.W_OK):
        hint = ", which is not under $TMPDIR" if nearest == "/tmp" else ""
        return _refused(f"to write {real}{hint}", f"write: [{shown}]")
    return None


def _in_the_commit(real: str, where: Surroundings) -> Denial | None:
    """Return whether the path is part of the commit.

    Allowing the checkout's copy of such a file would make the check test the wrong code.
    """
    path = os.path.relpath(real, where.checkout)
    if not is_within(real, where.checkout) or not os.path.exists(os.path.join(where.folder, path)):
        return None
    return Denial(f"the sandbox refused to read {real}; use the worktree's own, as ./{path}")


def _takes_no_new_files(folder: str, policy: Policy) -> bool:
    protected = (path for path, access in policy.paths.items() if access != WRITE)
    return policy.mechanism == "landlock" and any(is_within(path, folder) for path in protected)


def _as_in_settings(path: str, where: Surroundings) -> str:
    if is_within(path, where.checkout):
        return os.path.relpath(path, where.checkout)
    home = os.path.realpath(os.path.expanduser("~"))
    return f'"~{path[len(home) :]}"' if is_within(path, home) else path


def _uncommitted(path: str, where: Surroundings) -> Denial | None:
    if not os.path.lexists(os.path.join(where.checkout, path)):
        return None
    return Denial(
        f"{path} is in your checkout but not in the commit; {HOW_TO_SUPPLY}",
        missing_name=os.path.basename(path),
    )


def _about_modules(output: str, where: Surroundings) -> Iterator[Denial]:
    for name in map("".join, _NO_MODULE.findall(output)):
        package, *inner = name.split(".")
        homes = (os.path.join(folder, package) for folder in ("", "src"))
        home = next((h for h in homes if os.path.isdir(os.path.join(where.folder, h))), None)
        if home is None:
            yield Denial(
                f"{name} is not installed; install it for your checkout, or with `setup` in"
                f" {SETTINGS_FILE}",
                missing_name=name.rpartition(".")[2].rpartition("/")[2],
            )
        elif inner:  # a module of the project itself, which may be compiled or generated
            pattern = f"{os.path.join(home, *inner)}.*"
            for path in glob.glob(pattern, root_dir=where.checkout):
                if not os.path.lexists(os.path.join(where.folder, path)):
                    yield from filter(None, [_uncommitted(path, where)])


def _about_limits(result: CommandResult, policy: Policy) -> Iterator[Denial]:
    if result.exceeded == "memory":
        limit = policy.memory / 1e9
        yield _refused(f"more than {limit:.3g} GB of memory", f"memory: {limit * 1.5:.3g}")
    elif result.exceeded:
        yield Denial(f"the sandbox refused more than {MOST_PROCESSES:,} processes at once")


def _about_network(result: CommandResult, policy: Policy) -> Iterator[Denial]:
    output = result.long_output
    if policy.network:
        return
    if _NO_NETWORK.search(output):
        yield _refused("the network, which only `setup` and agents get", "network: true")
    if not _NO_SERVER.search(output):
        return
    reports = (report.partition(" ") for report in result.reports)
    ports = {int(port) for kind, _, port in reports if kind == REFUSED_PORT}
    for port in sorted(ports & listening_ports() if ports else ()):
        yield _refused(f"a connection to port {port}", f"connect: [{port}]")
