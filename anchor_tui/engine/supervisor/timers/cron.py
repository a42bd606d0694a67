"""Crontab lines."""

import os
import shlex

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import LOG_BYTES
from anchor_tui.engine.project import Project
from anchor_tui.engine.supervisor.timers.jobs import DAY, TimerJob, require_printable, search_path

_LONGEST_COMMAND = 998  # Vixie cron and its descendants keep 1,000 bytes, including the newline


def log_file(project: Project, agent: str) -> str:
    return os.path.join(project.plans, f"watch-{agent}.log")


def cron_lines(project: Project, job: TimerJob, python: str) -> list[str]:
    words = [python, "-P", "-m", "anchor_tui", *job.arguments]
    path = f"PATH={_word(search_path())} " if job.runs_checks else ""
    log = _word(log_file(project, job.agent))
    rotate = f"find {log} -size +{LOG_BYTES}c -exec mv {{}} {{}}.1 ';'"
    command = f"{path}{' '.join(map(_word, words))} >>{log} 2>&1; s=$?; {rotate}; exit $s"
    if len(command.encode()) > _LONGEST_COMMAND:
        raise AnchorError(
            f"the command for {job.agent} is longer than cron's {_LONGEST_COMMAND} bytes;"
            " shorten PATH or the project's path, or use --emit systemd"
        )
    return [f"{when} {command}" for when in schedules(job.seconds)]


def schedules(seconds: int | None) -> list[str]:
    """Return the cron schedules for an interval.

    Cron's steps restart at each hour and day, so an interval such as 45m needs several.
    """
    if seconds is None:
        return ["@reboot"]
    if seconds == 7 * DAY:
        return ["0 0 * * 0"]
    if seconds % 60 or DAY % seconds:
        raise AnchorError(
            f"cron cannot repeat every {seconds:,} seconds: choose whole minutes that divide a day"
            " (5m, 45m, 1h30m, 1d) or 7d, or use --emit systemd"
        )
    step = seconds // 60
    if step < 60 and 60 % step == 0:
        return [f"*/{step} * * * *"]
    hours_by_minutes: dict[str, list[str]] = {}
    for hour in range(24):
        if minutes := ",".join(map(str, range(-hour * 60 % step, 60, step))):
            hours_by_minutes.setdefault(minutes, []).append(str(hour))
    return [
        f"{minutes} {'*' if len(hours) == 24 else ','.join(hours)} * * *"
        for minutes, hours in hours_by_minutes.items()
    ]


def _word(text: str) -> str:
    """Quote a word for cron, which ends a line at `%` and may collapse doubled backslashes."""
    return shlex.quote(require_printable(text)).replace("\\", "\\''").replace("%", "\\%")
