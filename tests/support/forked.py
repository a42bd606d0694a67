"""Run `anchor-tui` in a process that is forked from one with its imports done.

Importing is most of a short command's time, and the tests start thousands. Tests of signals,
terminals, pipes and start-up itself use `COMMAND` instead.
"""

import multiprocessing.forkserver
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")


def start_fork_server():
    _CONTEXT.set_forkserver_preload(["tests.support.preloaded"])
    multiprocessing.forkserver.ensure_running()


def run_forked(arguments, cwd, env, stdin, timeout):
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        streams[0].write_text(stdin)
        process = _CONTEXT.Process(target=_become, args=(arguments, cwd, env, streams))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(arguments, timeout)
        output = [stream.read_text() for stream in streams[1:]]
        return subprocess.CompletedProcess(arguments, process.exitcode, *output)


def _become(arguments, cwd, env, streams):
    from anchor_tui.cli.main import main

    for number, stream in enumerate(streams):
        opened = os.open(stream, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY)
        os.dup2(opened, number)
        os.set_inheritable(number, True)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["anchor-tui", *arguments]
    sys.exit(main())
