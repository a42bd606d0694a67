"""Ask about the state of another process."""


def is_suspended(pid: int | None) -> bool:
    """Return whether a process on this host has been stopped, as by Ctrl-Z or SIGSTOP."""
    if not pid:
        return False
    import psutil

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    except (psutil.Error, ValueError, OverflowError):
        return False
