"""The systemd user timers and cron lines that start workers on this project."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Iterator

from anchor_tui.engine.device.probes.host import Host, ToolFailed
from anchor_tui.engine.doctor.diagnosis import Diagnosis
from anchor_tui.engine.project import Project
from anchor_tui.engine.supervisor.timers.systemd import (
    installed_units,
    lingers,
    name_prefix,
    unit_project,
    user_units,
)

_HOST = Host(seconds=5)
_SYSTEMCTL = "systemctl --user"


def check_timers(project: Project) -> Iterator[Diagnosis]:
    rows = [*_systemd(project), *dict.fromkeys(_cron(project))]  # a worker may have several lines
    yield from rows or [Diagnosis("timers", "ok", "none installed for this project")]


def _systemd(project: Project) -> Iterator[Diagnosis]:
    bases = {os.path.expanduser("~/.config/systemd/user"), user_units()}
    patterns = (f"{glob.escape(base)}/anchor-watch-*.timer" for base in bases)
    prefix = f"{name_prefix(project)}-"
    rows = []
    for timer in sorted(path for pattern in patterns for path in glob.glob(pattern)):
        stem = timer.removesuffix(".timer")
        name, service = os.path.basename(stem), _HOST.read(f"{stem}.service")
        folder = unit_project(f"{stem}.service")
        if folder == project.root:
            rows.append(_unit_file_fault(name, stem, service) or _unit_state(name))
        # Another project may have the same name, so match by name only if the unit names no folder.
        elif name.startswith(prefix) and not os.path.isdir(folder):
            cause = f"{folder} is gone" if folder else "its service is missing or names no folder"
            fix = f"correct {stem}.service, or run `{_control('disable --now', name)}`"
            rows.append(Diagnosis("timers", "fail", f"{name}: {cause}", fix))
    rows += _supervisor(project)
    yield from rows
    if any(row.status == "ok" for row in rows):
        yield from _lingering()


def _supervisor(project: Project) -> Iterator[Diagnosis]:
    for name, state in installed_units(project, "anchor-up-").items():
        journal = f"journalctl --user -u {name}"
        if state == "active":
            yield Diagnosis("timers", "ok", f"{name}: active")
        elif state == "inactive":
            yield Diagnosis("timers", "warn", f"{name}: stopped", f"{_SYSTEMCTL} start {name}")
        elif state == "unknown":
            yield Diagnosis("timers", "unknown", f"{name}: systemd gave no state", journal)
        else:  # between restarts, a service that keeps failing is "activating"
            yield Diagnosis("timers", "fail", f"{name}: {state}", journal)


def _unit_file_fault(name: str, stem: str, service: str) -> Diagnosis | None:
    if _setting(service, "WorkingDirectory")[0] in "'\"":
        cause = "systemd takes no quotes around WorkingDirectory"
    else:
        cause = _missing_program(_words(_setting(service, "ExecStart").replace("%%", "%")))
    fix = f"correct {stem}.service, then run `{_SYSTEMCTL} daemon-reload`"
    return Diagnosis("timers", "fail", f"{name}: {cause}", fix) if cause else None


def _unit_state(name: str) -> Diagnosis:
    try:
        timer, service = (
            _HOST.run("systemctl", "--user", "show", "-p", asked, f"{name}.{kind}")
            for kind, asked in (("timer", "ActiveState,UnitFileState"), ("service", "Result"))
        )
    except FileNotFoundError:
        return Diagnosis(
            "timers", "unknown", f"{name}: there is no systemctl", "use a cron line here"
        )
    except ToolFailed as error:
        return Diagnosis("timers", "unknown", f"{name}: {error}", "run this from a login session")
    active, enabled = _setting(timer, "ActiveState"), _setting(timer, "UnitFileState")
    journal = f"journalctl --user -u {shlex.quote(name)}.service"
    if not active or not (result := _setting(service, "Result")):
        return Diagnosis("timers", "unknown", f"{name}: systemd gave no state", journal)
    if active != "active":
        return Diagnosis("timers", "fail", f"{name}: {active}", _control("enable --now", name))
    if result != "success":
        return Diagnosis("timers", "fail", f"{name}: its last run failed ({result})", journal)
    if enabled != "enabled":
        return Diagnosis(
            "timers", "warn", f"{name}: will not outlast a boot", _control("enable", name)
        )
    return Diagnosis("timers", "ok", f"{name}: active")


def _lingering() -> Iterator[Diagnosis]:
    linger = lingers()
    if linger is False:
        yield Diagnosis("timers", "warn", "timers stop when you log out", "loginctl enable-linger")
    elif linger is None:
        yield Diagnosis(
            "timers", "unknown", "whether timers outlast a login", "loginctl enable-linger"
        )


def _cron(project: Project) -> Iterator[Diagnosis]:
    try:
        table = _HOST.run("crontab", "-l")
    except FileNotFoundError:
        return
    except ToolFailed as error:
        if not re.search(r"no crontab|No such file", str(error)):
            yield Diagnosis("timers", "unknown", str(error), "see what `crontab -l` says")
        return
    for line in table.splitlines():
        words = [] if line.lstrip().startswith("#") else _words(line.replace("\\%", "%"))
        logs = (re.fullmatch(r">*(.*)/\.plans/watch-(.+)\.log", word) for word in words)
        log = next(filter(None, logs), None)
        if not log or os.path.realpath(log[1]) != project.root:
            continue
        if cause := _cron_fault(line, words):
            yield Diagnosis(
                "timers", "fail", f"cron, {log[2]}: {cause}", "correct it in `crontab -e`"
            )
        else:
            yield Diagnosis("timers", "ok", f"cron, {log[2]}: installed")


def _cron_fault(line: str, words: list[str]) -> str:
    if re.search(r"(?<!\\)%", line):
        return "cron ends the line at a % with no backslash before it"
    if (step := re.fullmatch(r"\*/(\d+)", words[0])) and int(step[1]) > 60:
        return f"cron cannot count {step[1]} minutes, so this runs every hour"
    return _missing_program(words[1 if words[0].startswith("@") else 5 :])


def _missing_program(words: list[str]) -> str:
    """Return why the command cannot start, for example after its virtual environment has moved."""
    if words[:1] == ["cd"]:
        words = words[3:]
    program, *arguments = [word for word in words if not re.match(r"\w+=", word)] or [""]
    if not program:
        return "it has no command"
    if os.path.isabs(program) and not shutil.which(program):
        return f"{program} is missing or cannot be run"
    script = next(iter(arguments), "")
    is_lost = os.path.isabs(script) and script.endswith(".py") and not os.path.exists(script)
    return f"{script} is missing" if is_lost else ""


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _setting(text: str, key: str) -> str:
    values: list[str] = re.findall(rf"^[ \t]*{key}[ \t]*=(.*)", text, re.M)
    return values[-1].strip() if values else ""


def _control(action: str, name: str) -> str:
    return f"{_SYSTEMCTL} {action} {shlex.quote(name)}.timer"
