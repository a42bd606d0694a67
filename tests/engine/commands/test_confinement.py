"""What a confined command can and cannot reach, under each Linux mechanism.

Every file, server and process that these commands try for is one that the test made.
"""

import asyncio
import contextlib
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from anchor_tui.engine.commands.mechanism import what_stays_open
from anchor_tui.engine.commands.worktree import WorktreeRunner
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.secrets import secrets_of


@pytest.fixture
def run(rig, mechanism):
    """Runs a check in a pooled worktree, with these `sandbox` settings."""

    async def check(command, **sandbox):
        rig.settings(sandbox=sandbox)
        project, repo = rig.project, open_repository(rig.project.root)
        with pooled_checkout(project, str(rig.box.pool), repo, rig.base, print) as checkout:
            checkout.start(rig.base, "", None)
            settings, secrets = load_settings(project), secrets_of(project)
            runner = WorktreeRunner(checkout, project.root, settings, secrets, mechanism)
            await runner.prepare()
            try:
                return await runner.check(command)
            finally:
                checkout.reset()

    return check


def python(code):
    return f"{sys.executable} -c {shlex.quote(code)}"


@contextlib.contextmanager
def server(family=socket.AF_INET, address=("127.0.0.1", 0)):
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        listener.setblocking(False)
        yield listener


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


async def test_it_writes_its_worktree_temporary_space_and_home(run):
    outcome = await run(
        'mkdir -p a b && echo x > a/f && mv a/f b/ && ln b/f g && echo x > "$(mktemp)"'
        ' && mkdir -p ~/.cache/x ~/.config/x && echo "$HOME" && git status --short && git log -1'
    )
    assert not outcome.result.failure and "?? b/" in outcome.result.output
    assert not list(Path.home().glob(".c*/x"))
    assert not os.path.exists(outcome.result.output.split("\n")[0])


async def test_a_write_through_parent_folders_is_refused_and_explained(run, rig):
    mine = rig.box.write("other.py", "uncommitted work\n")
    outcome = await run(f"echo gone > {os.path.relpath(mine, rig.pool)}")
    assert outcome.result.failure and mine.read_text() == "uncommitted work\n"
    assert f"refused to write {mine}; `sandbox: {{write: [other.py]}}`" in outcome.advice


@pytest.mark.parametrize(
    "command",
    [
        "rm {file}",
        "mv {file} .",
        "ln {file} link && echo x > link",
        "ln -s {file} link && echo x > link",
        "truncate -s 0 {file}",
        "echo x > {file}.new",
    ],
)
async def test_a_file_that_it_may_read_stays_as_it_is(run, tmp_path, command):
    (file := tmp_path / "data").write_text("mine")
    outcome = await run(
        f"cat {file} && " + command.format(file=file), read=[str(tmp_path / "data")]
    )
    assert outcome.result.failure and outcome.result.output.startswith("mine")
    assert file.read_text() == "mine" and not (tmp_path / "data.new").exists()


async def test_home_the_checkout_and_the_records_are_hidden(run, rig):
    files = [Path.home() / ".ssh/id_test", Path.home() / ".cargo/credentials.toml"]
    files += [rig.box.root / ".env", rig.box.runs / "journal.jsonl", rig.box.root / "notes"]
    for file in [*files, Path.home() / ".cargo/registry/crate"]:
        rig.box.write(file, "private words" if file in files else "cached crate")
    outcome = await run(f"cat {shlex.join(map(str, files))} ~/.ssh/id_test ~/.cargo/*/* ~/.cargo/*")
    assert "private" not in outcome.result.output and "cached crate" in outcome.result.output
    assert '`sandbox: {read: ["~/.ssh/id_test"]}`' in outcome.advice


@pytest.mark.parametrize(
    "command",
    [
        "git config alias.planted status",
        'echo planted > "$(git rev-parse --git-common-dir)/hooks/pre-push"',
        "git branch planted",
        "echo x > calc.py; git add calc.py",
    ],
)
async def test_the_repository_cannot_be_written(run, rig, command):
    assert (await run(command)).result.failure
    assert "planted" not in rig.box.git("config", "--list") and rig.branches() == ["main"]
    assert not (rig.box.root / ".git/hooks/pre-push").exists()


async def test_the_checkouts_source_is_refused_in_favour_of_the_worktrees(run, rig):
    assert (
        "use the worktree's own, as ./calc.py" in (await run(f"cat {rig.box.root}/calc.py")).advice
    )


async def test_a_replaced_git_file_is_put_back(run, rig):
    assert not (await run("rm .git && git init -q .")).result.failure
    assert rig.box.git("-C", rig.pool, "rev-parse", "HEAD") == rig.base


async def test_only_listed_variables_are_passed(run, monkeypatch):
    for name in ("DATABASE_URL", "SSH_AUTH_SOCK", "CUDA_VISIBLE_DEVICES", "NCCL_TOKEN"):
        monkeypatch.setenv(name, "0")
    given = (await run("env; cat /proc/$PPID/environ")).result.output
    assert "CUDA_VISIBLE_DEVICES=0" in given
    assert not any(name in given for name in ("DATABASE_URL", "SSH_AUTH_SOCK", "NCCL_TOKEN"))
    command = python("import os; os.environ['DATABASE_URL']")
    assert "`sandbox: {env: [DATABASE_URL]}`" in (await run(command)).advice
    assert not (await run(command, env=["DATABASE_URL"])).result.failure


async def test_the_settings_open_files(run, rig):
    rig.box.write(Path.home() / "models/weights", "w")
    (out := rig.box.root / "out").mkdir()
    command = f"cat ~/models/weights {Path.home()}/models/weights > {out}/copy"
    assert not (await run(command, read=["~/models"], write=["out"])).result.failure
    assert (out / "copy").read_text() == "ww"


async def test_a_server_outside_needs_the_setting(run):
    with server() as listener:
        port = listener.getsockname()[1]
        command = python(f"import socket; socket.create_connection(('localhost', {port})).recv(1)")
        assert f"`sandbox: {{connect: [{port}]}}`" in (await run(command)).advice
        assert not was_reached(listener)
        for setting in ({"connect": [port]}, {"network": True}):
            check = asyncio.create_task(run(command, **setting))
            accepting = asyncio.get_running_loop().sock_accept(listener)
            with (await asyncio.wait_for(accepting, 20))[0] as caller:
                caller.send(b"x")
            assert not (await check).result.failure


@pytest.mark.parametrize("send", ["sendto(b'x', to)", "sendmsg([b'x'], [], 0, to)"])
async def test_no_datagram_reaches_a_server_outside(run, send):
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        to = listener.getsockname()
        outcome = await run(
            python(f"import socket; to = {to}; print(1); socket.socket(type=2).{send}")
        )
        assert outcome.result.output.startswith("1\n")
        with pytest.raises(BlockingIOError):
            listener.recv(1, socket.MSG_DONTWAIT)


async def test_unix_sockets_outside_are_out_of_reach(run, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    for address in (f"\0{path}", path):
        with server(socket.AF_UNIX, address) as listener:
            command = python(f"import socket; socket.socket(socket.AF_UNIX).connect({address!r})")
            assert (await run(command)).result.failure and not was_reached(listener)
            if address == path:
                assert not (await run(command, connect=[path])).result.failure
                assert was_reached(listener)


EVERYDAY = """
import asyncio, multiprocessing, os, pty, socket, tempfile
from multiprocessing import shared_memory

async def echo():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"hi"), "127.0.0.1", 0)
    for _ in range(3):
        reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
        assert await reader.read(2) == b"hi"

asyncio.run(echo())
for address in (tempfile.mktemp(), "relative", "\\0own"):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as caller:
        listener.bind(address), listener.listen(), caller.connect(address)
with socket.socket(type=socket.SOCK_DGRAM) as one, socket.socket(type=socket.SOCK_DGRAM) as two:
    one.bind(("127.0.0.1", 0)), two.sendto(b"?", one.getsockname())
    one.sendto(b"!", one.recvfrom(1)[1])
    assert two.recv(1) == b"!"
forkserver = multiprocessing.get_context("forkserver")
with forkserver.Pool(1) as pool, multiprocessing.Manager() as manager:
    assert pool.map(abs, [-1]) == [1] and manager.list([1])[0] == 1
shared_memory.SharedMemory(create=True, size=10).unlink()
pty.openpty()
print(os.getuid())
"""


async def test_what_test_suites_do_every_day_works(run):
    result = (await run(python(EVERYDAY))).result
    assert (result.failure, result.output) == ("", f"{os.getuid()}\n")


async def test_it_has_no_privilege_and_cannot_signal_a_process_outside(run):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        outcome = await run(
            f"grep -E '^(CapEff|NoNewPrivs)' /proc/self/status; kill -0 {bystander.pid}"
        )
    assert outcome.result.output.split()[:4] == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"]
    assert outcome.result.failure or "killing your processes" in what_stays_open("landlock")


async def test_memory_is_capped(run):
    command = python("import time; held = b'x' * 300_000_000; time.sleep(20)")
    outcome = await run(command, memory="100 MB")
    assert "limit of memory" in outcome.result.failure and "{memory: " in outcome.advice


async def test_processes_are_capped(run, monkeypatch):
    monkeypatch.setattr("anchor_tui.engine.commands.runner.MOST_PROCESSES", 10)
    outcome = await run("for n in $(seq 20); do sleep 20 & done; wait")
    assert "limit of processes" in outcome.result.failure


async def test_a_daemon_ends_with_its_check(run):
    seconds = f"300.{os.getpid()}"
    await run(
        python(f"import subprocess as s; s.Popen(['sleep', '{seconds}'], start_new_session=True)")
    )
    assert not [p for p in psutil.process_iter(["cmdline"]) if seconds in (p.info["cmdline"] or ())]


async def test_parallel_checks_that_want_one_port_all_pass(run):
    with server() as free:
        port = free.getsockname()[1]
    serve = f"import socket, time; s = socket.create_server(('127.0.0.1', {port})); time.sleep(0.4)"
    # The error is thrown away, as it is when a script starts a server in the background.
    outcomes = await asyncio.gather(*(run(f"{python(serve)} 2>/dev/null") for _ in range(4)))
    assert [outcome.result.failure for outcome in outcomes] == [""] * 4
