"""What a timer starts, read from `agent=ID,tier=T,…`."""

import os
import re
import sys
from typing import NamedTuple

from anchor_tui.engine.device.probes.host import Host, ToolFailed
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.fit import describe_worker
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import did_you_mean

DAY = 86400
_SECONDS = {
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
}
_PART = r"([0-9]{1,9}) ?([a-z]+) ?"
_KEYS = ("agent", "tier", "endpoint", "model", "registry", "interval", "run")
_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_LONGEST_AGENT = 100


class TimerJob(NamedTuple):
    agent: str
    arguments: tuple[str, ...]  # for `anchor-tui`
    seconds: int | None  # between starts; None for the supervisor, which stays up
    runs_checks: bool


def supervisor_job(project: Project, registry: str | None, ray: str | None = None) -> TimerJob:
    flags = {"registry": registry and os.path.abspath(registry), "ray": ray}
    given = (f"--{name}={value}" for name, value in flags.items() if value)
    return TimerJob("up", ("up", f"--project={project.root}", *given), None, True)


def worker_jobs(project: Project, specs: list[str], registry: str | None) -> list[TimerJob]:
    jobs: dict[str, TimerJob] = {}
    for spec in specs:
        try:
            job = _worker_job(project, _pairs(spec), registry)
        except AnchorError as error:
            raise AnchorError(f"--worker {spec!r}: {error}") from None
        if jobs.setdefault(job.agent, job) is not job:
            raise AnchorError(f"two workers are named {job.agent!r}; each needs its own agent id")
    return list(jobs.values())


def read_interval(text: str) -> int:
    typed = " ".join(text.lower().split())
    if typed.isdecimal():
        typed += "s"
    parts = re.findall(_PART, typed) if re.fullmatch(f"(?:{_PART})+", typed) else []
    if not parts or any(unit not in _SECONDS for _, unit in parts):
        raise AnchorError(f"{text!r} is not an interval; write it as 300, 5m, 1h30m or 1d")
    seconds = sum(int(number) * _SECONDS[unit] for number, unit in parts)
    if not 1 <= seconds <= 365 * DAY:
        raise AnchorError(f"an interval lies between 1s and 365d, and {text!r} does not")
    return seconds


def find_python(named: str | None) -> str:
    """Return the Python to run.

    Links are not resolved, since a virtual environment's python is a link.
    """
    if not named:
        return sys.executable
    import shutil

    path = os.path.abspath(shutil.which(named) or named)
    try:
        Host().run(path, "-P", "-c", "import anchor_tui")
    except (FileNotFoundError, ToolFailed):
        raise AnchorError(f"{path} cannot run anchor-tui; leave --python out") from None
    return path


def require_printable(text: str) -> str:
    if re.search("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]", text):
        raise AnchorError(f"{text!a} has a character that no unit or crontab can hold; rename it")
    return text


def _pairs(spec: str) -> dict[str, str]:
    given: dict[str, str] = {}
    # A comma that is not followed by `key=` is part of the value, as in a path.
    for item in re.split(r",(?=\s*[\w-]+\s*=)", spec.strip().rstrip(",")):
        key, _, value = (part.strip() for part in item.partition("="))
        if key not in _KEYS:
            raise AnchorError(f"no key {key!r}{did_you_mean(key, _KEYS)}; use {', '.join(_KEYS)}")
        if not value or key in given or ("," in value and key != "registry"):
            raise AnchorError(f"give {key} one value, and write each item as key=value")
        given[key] = value
    return given


def _worker_job(project: Project, given: dict[str, str], registry: str | None) -> TimerJob:
    agent = given.get("agent", "")
    if not agent or "/" in agent or len(os.fsencode(agent)) > _LONGEST_AGENT:
        raise AnchorError(f"it needs agent=ID, of at most {_LONGEST_AGENT} bytes and with no slash")
    if not given.keys() & {"tier", "endpoint"}:
        raise AnchorError("it needs tier= or endpoint=")
    describe_worker(given.get("tier"))
    run = given.get("run", "0").lower()
    if run not in _YES + _NO:
        raise AnchorError("run must be 1 or 0")
    if registry := given.get("registry", registry):
        given["registry"] = registry = os.path.abspath(os.path.expanduser(registry))
    if "endpoint" in given or registry:
        from anchor_tui.engine.fleet.registry import load_registry

        fleet = load_registry(project, registry)
        if "endpoint" in given:
            fleet.endpoint(given["endpoint"])
    flags = [f"--{k}={given[k]}" for k in ("tier", "endpoint", "model", "registry") if k in given]
    arguments = ("work", f"--project={project.root}", "--once", f"--agent-id={agent}", *flags)
    seconds = read_interval(given.get("interval", "5m"))
    return TimerJob(agent, arguments + (("--run",) if run in _YES else ()), seconds, run in _YES)


def search_path() -> str:
    """Return the PATH for a timer.

    Cron and systemd start with a minimal one, but checks need the user's tools.
    """
    folders = filter(os.path.isabs, os.get_exec_path())
    return os.pathsep.join(dict.fromkeys(filter(os.path.isdir, folders))) or os.defpath
