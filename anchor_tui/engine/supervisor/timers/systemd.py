"""Name, write and enable systemd user units."""

import contextlib
import os
import re
import shlex
import zlib

from anchor_tui.engine.device.probes.host import Host, ToolFailed
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import list_names, replace_file
from anchor_tui.engine.project import Project, user_dir
from anchor_tui.engine.supervisor.timers.jobs import DAY, TimerJob, require_printable, search_path

# Not `-m`: there a broken installation exits 1, which a worker's unit would take for an empty
# backlog.
_START = (
    "import os, sys; sys.excepthook = lambda *e: (sys.__excepthook__(*e), os._exit(2));"
    " from anchor_tui.cli.main import main; sys.exit(main())"
)
_WORKER = """\
Type=oneshot
# 1 means that nothing was ready. A crash exits 2.
SuccessExitStatus=0 1
"""
_SUPERVISOR = """\
Type=exec
Restart=on-failure
RestartSec=30
# Runs outlive the supervisor, and the next one takes them over.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"""
_TIMER = """\
[Unit]
Description=Timer for {name}.service

[Timer]
OnBootSec=2min
OnUnitActiveSec={interval}
AccuracySec=1s
Persistent=true
Unit={name}.service

[Install]
WantedBy=timers.target
"""


def user_units() -> str:
    return os.path.join(os.path.dirname(user_dir("CONFIG", ".config")), "systemd", "user")


def name_prefix(project: Project, kind: str = "watch") -> str:
    return f"anchor-{kind}-{_safe(os.path.basename(project.root).lower())}"


def reserve_name(project: Project, job: TimerJob, folder: str | None = None) -> str:
    """Reserve a name for the project's units. The first project to ask gets the plain name."""
    is_worker = job.seconds is not None
    plain = (
        f"{name_prefix(project)}-{_safe(job.agent)}" if is_worker else name_prefix(project, "up")
    )
    marked = f"{plain}-{zlib.crc32(os.fsencode(f'{project.root}/{job.agent}')):08x}"
    places = [user_units(), *filter(None, [folder])]
    if _safe(job.agent) != job.agent or project.root in _owners(marked, places):
        return marked
    owners = _owners(plain, places)
    record = os.path.join(user_dir("STATE", ".local/state"), "unit-names", plain)
    owners = owners or [Host().read(record).removesuffix("/")]
    if any(owner != project.root and os.path.isdir(owner) for owner in owners):
        return marked
    with contextlib.suppress(OSError):
        replace_file(record, os.fsencode(f"{project.root}/"))
    return plain


def unit_project(service: str) -> str:
    """Return a service file's working directory. Anchor's scripts put quotes around some."""
    found = re.findall(r"^[ \t]*WorkingDirectory[ \t]*=(.*)", Host().read(service), re.M)
    folder = found[-1].strip().strip("'\"").replace("%%", "%") if found else ""
    return folder and os.path.realpath(folder)


def _owners(name: str, places: list[str]) -> list[str]:
    files = (os.path.abspath(os.path.join(place, f"{name}.service")) for place in places)
    return list(filter(None, map(unit_project, files)))


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text)[:100]


def unit_files(project: Project, job: TimerJob, name: str, python: str) -> dict[str, str]:
    """Return each unit file's text by its name. The last unit is the one to enable."""
    if re.search(r"""['"\\$]""", python):
        raise AnchorError(
            f"systemd cannot start {python}, for the quote, backslash or $ in its path;"
            " install anchor-tui elsewhere, or use --emit cron"
        )
    # This setting takes no quotes, and a trailing space or backslash would be read as syntax.
    folder = project.root if project.root[-1].isalnum() else f"{project.root}/"
    words = (
        _word(word.replace("$", "$$")) for word in (python, "-P", "-c", _START, *job.arguments)
    )
    keys = re.sub(r"([\\*?\[])", r"\\\1", user_dir("CONFIG", ".config"))
    lines = [
        "[Unit]",
        f"Description=anchor-tui {job.arguments[0]} ({name})",
        "",
        "[Service]",
        f"WorkingDirectory={_text(folder)}",
        *([f"Environment={_word(f'PATH={search_path()}')}"] if job.runs_checks else []),
        f"EnvironmentFile=-{_text(keys)}/env",
        f"ExecStart={' '.join(words)}",
        _SUPERVISOR if job.seconds is None else _WORKER,
    ]
    files = {f"{name}.service": "\n".join(lines)}
    if job.seconds is not None:
        files[f"{name}.timer"] = _TIMER.format(name=name, interval=_span(job.seconds))
    return files


def _span(seconds: int) -> str:
    parts = []
    for unit, size in (("d", DAY), ("h", 3600), ("min", 60), ("s", 1)):
        number, seconds = divmod(seconds, size)
        if number:
            parts.append(f"{number}{unit}")
    return " ".join(parts)


def _text(text: str) -> str:
    return require_printable(text).replace("%", "%%")


def _word(text: str) -> str:
    escaped = re.sub(r'(["\\])', r"\\\1", _text(text))
    return escaped if re.fullmatch(r"[\w/.=:-]+", text) else f'"{escaped}"'


def write_units(folder: str, files: dict[str, str], *, overwrite: bool = True) -> list[str]:
    paths = {os.path.abspath(os.path.join(folder, name)): text for name, text in files.items()}
    if not overwrite and (taken := next(filter(os.path.lexists, paths), None)):
        raise AnchorError(f"{taken} exists, so nothing was written; --yes replaces it")
    for path, text in paths.items():
        replace_file(path, text.encode())
    return list(paths)


def units_to_enable(names: list[str]) -> list[str]:
    """Return the timers, and the services that no timer starts."""
    timed = {f"{name[:-6]}.service" for name in names if name.endswith(".timer")}
    return [name for name in names if name not in timed]


def enabling_commands(names: list[str]) -> list[list[str]]:
    control = ["systemctl", "--user"]
    return [[*control, "daemon-reload"], [*control, "enable", "--now", *units_to_enable(names)]]


def enable_units(names: list[str]) -> None:
    commands = enabling_commands(names)
    try:
        for command in commands:
            Host(seconds=30).run(*command)
    except FileNotFoundError:
        raise AnchorError(
            "the units are written, but there is no systemctl; use --emit cron"
        ) from None
    except ToolFailed as error:
        by_hand = " && ".join(map(shlex.join, commands))
        raise AnchorError(
            f"the units are written, but {error}\nFrom a login session, run: {by_hand}"
        ) from None


def lingers() -> bool | None:
    """Return whether the user's units keep running after logout, or None if logind does not say."""
    answer = Host(seconds=5).ask("loginctl", "show-user", "-p", "Linger", str(os.getuid()))
    return {"Linger=yes": True, "Linger=no": False}.get(answer)


def installed_units(project: Project, prefix: str = "anchor-") -> dict[str, str]:
    """Return this project's timers and its supervisor's service, each with its state."""
    folder, states = user_units(), {}
    names = [name for name in list_names(folder) if name.startswith(prefix)]
    for name in sorted(units_to_enable(names)):
        if unit_project(f"{folder}/{name.rpartition('.')[0]}.service") == project.root:
            said = Host(seconds=5).ask("systemctl", "--user", "show", "-p", "ActiveState", name)
            states[name] = said.partition("\n")[0].partition("=")[2] or "unknown"
    return states
