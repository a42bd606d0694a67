import asyncio
import csv
import json
import re

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.slots import holders
from anchor_tui.engine.models import bench_check
from anchor_tui.engine.models.bench import run_bench
from anchor_tui.engine.models.bench_files import BenchTask, latest_scores, load_tasks
from anchor_tui.engine.project import BENCH_RESULTS
from tests.support.projects import wait_until
from tests.support.server import Fail, Hang, ModelServer, Say, closed_url
from tests.support.terminal import Terminal

GOOD = '{"id": "a", "prompt": "One", "check": "x.y"}'
OTHER = '{"id": 2, "prompt": "Two", "roles": ["critic"], "thinking": true}'


def register(box, **urls):
    entries = [
        {"name": name, "tier": tier, "base_url": url, "model": "=m", "quirks": {"retry_seconds": 0}}
        for name, (tier, url) in urls.items()
    ]
    box.write(".anchor/endpoints.yaml", json.dumps({"endpoints": entries}))


def test_each_endpoint_answers_for_itself(box):
    box.commit()
    box.write("tasks.jsonl", f"{GOOD}\n{OTHER.replace('2', json.dumps('@b;=c'))}\n")
    refusal = Fail(400, {"error": {"message": "bad secret-key-123 " + "long " * 80}})
    with (
        ModelServer(["x\ny\n## Result\n## How to verify", ""]) as good,
        ModelServer([refusal]) as bad,
    ):
        urls = {"good": good.base_url, "bad": bad.base_url, "dead": closed_url()}
        register(box, **{name: ("executor", url) for name, url in urls.items()})
        key = {"ANCHOR_API_KEY": "secret-key-123"}
        done = box.cli("bench", "tasks.jsonl", "-o", "new/out.csv", env=key)
    assert len(good.requests) == 2 and good.requests[0].body["messages"][0]["role"] == "system"
    text = (box.root / "new/out.csv").read_bytes().decode()
    assert text.startswith("endpoint,model,tier,task,pass,footer_ok,seconds,chars,error\r\n")
    _, first, second, *failed = csv.reader(text.splitlines())
    assert first[:6] == ["good", "'=m", "executor", "a", "True", "True"]
    assert second[3:6] == ["'@b;'=c", "False", "False"]
    assert [(row[4], 0 < len(row[8]) <= 200) for row in failed] == [("False", True)] * 4
    lines = [line.split() for line in done.stdout.splitlines()]
    assert lines[0][:4] == ["endpoint", "tier", "pass", "median_s"] and lines[1][2] == "1/2"
    assert lines[3][:4] == ["dead", "executor", "0/2", "?"] and lines[-1][0] == "wrote"
    (saved,) = (box.root / BENCH_RESULTS).iterdir()
    assert "secret-key" not in text + done.stderr + saved.read_text()
    assert "var/" not in box.git("status", "--porcelain")


def test_a_tier_is_scored_again_and_the_others_are_kept(box):
    box.write("tasks.jsonl", GOOD)
    with ModelServer(["no", "no", "x y"]) as server:
        register(box, one=("executor", server.base_url), two=("swarm", server.base_url))
        box.cli("bench", "tasks.jsonl")
        report = box.json("bench", "tasks.jsonl", "--tier", "swarm")
    assert [row["endpoint"] for row in report["results"]] == ["two"]
    box.write(f"{BENCH_RESULTS}/9.json", '{"time": 1, "results": [{}]}')
    assert {s.endpoint: s.passed for s in latest_scores(box.project)} == {"one": 0, "two": 1}


async def test_a_check_that_backtracks_is_stopped(box, monkeypatch):
    monkeypatch.setattr(bench_check, "CHECK_SECONDS", 0.1)
    tasks = [BenchTask(check, "Hi", re.compile(check)) for check in ("(a+)+$", "a!")]
    with ModelServer(["a" * 60 + "!"]) as server:
        slow, quick = (await run_bench(box.project, [server.endpoint()], tasks)).results
    assert (slow.passed, quick.passed) == (False, True) and "limit of 0.1 s" in slow.error


async def test_endpoints_work_at_once_within_their_slots(box):
    tasks, seen = [BenchTask(str(n), "Hi") for n in range(5)], []
    with ModelServer([Say("ok", hold_after=0)]) as a, ModelServer([Say("ok", hold_after=0)]) as b:
        endpoints = [a.endpoint("a", slots=3), b.endpoint("b")]
        running = asyncio.create_task(run_bench(box.project, endpoints, tasks, seen.append))
        await asyncio.to_thread(wait_until, lambda: (a.active, b.active) == (3, 1))
        a.release()
        b.release()
        report = await running
    assert (a.peak, b.peak) == (3, 1)
    assert [(step.done, step.total) for step in seen] == [(n, 10) for n in range(1, 11)]
    assert [row.task for row in report.results if row.passed] == list("0123401234")


async def test_cancelling_frees_the_slots(box):
    with ModelServer([Hang()]) as server:
        running = asyncio.create_task(run_bench(box.project, [server.endpoint()], load_tasks()))
        await asyncio.to_thread(wait_until, lambda: server.active)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert holders(server.endpoint()) == [] and len(server.requests) == 1


async def test_a_failing_server_is_waited_for_once(box):
    with ModelServer([Fail(500)]) as server:
        await run_bench(box.project, [server.endpoint(retry_seconds=0.3)], load_tasks())
    later = [request for request in server.requests if request.prompt != server.requests[0].prompt]
    assert len(later) == len(load_tasks()) - 1


def test_a_terminal_gets_a_progress_bar(box):
    with ModelServer(["ok", "ok", Say("ok", hold_after=0)]) as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        with Terminal(box.root, "bench") as terminal:
            terminal.wait_for("2/8")
            server.release()
            assert terminal.wait_for_exit(30) == 0
            terminal.wait_for("0/8", "wrote benchmark_results.csv")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["bad.jsonl"], "line 2: `check` is not a regular expression"),
        (["--tier", "exector"], "did you mean executor"),
        (["-o", ".plans"], "a folder"),
        (["good.jsonl", "-o", "good.jsonl"], "reads this file"),
    ],
)
def test_nothing_is_sent_after_a_mistake(box, arguments, cause):
    box.write("good.jsonl", GOOD)
    box.write("bad.jsonl", GOOD + '\n{"id": "b", "prompt": "Hi", "check": "("}')
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", server.registry())
        assert cause in box.cli("bench", *arguments, code=2).stderr
    assert server.requests == []


@pytest.mark.parametrize(
    "saved",
    [
        f"\ufeff{GOOD}\r\n\r\n# a note\r\n{OTHER}".encode(),
        f"```jsonl\n{GOOD}\n{OTHER}\n```".encode("utf-16"),
        json.dumps([json.loads(GOOD), json.loads(OTHER)], indent=2),
    ],
)
def test_task_files_as_people_save_them(box, saved):
    assert load_tasks(box.write("a", saved)) == load_tasks(box.write("b", f"{GOOD}\n{OTHER}\n"))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (GOOD, "used twice"),
        ('{"id": "b"}', "`prompt`"),
        ('{"prompt": "Hi"}', "`id`"),
        ('{"id": "b", "prompt": "Hi", "Check": "x"}', "did you mean check"),
        ('{"id": "b", "prompt": "Hi", "thinking": "deep"}', "true or false"),
        (r'{"id": "b", "prompt": "Hi", "check": "\d"}', "backslash twice"),
        (r'{"id": "b", "prompt": "Hi", "check": "\bx"}', "backspace"),
        ('{"id": "b", "prompt": "Hi"', "not JSON"),
    ],
)
def test_a_bad_line_is_named(box, line, cause):
    with pytest.raises(AnchorError, match=f"line 3.*{cause}"):
        load_tasks(box.write("tasks", f"{GOOD}\n\n{line}\n{OTHER}"))


def test_default_checks_take_a_right_answer_and_no_echo():
    answers = [
        "return items[-1]",
        "def add(tag, tags=None):",
        'db.execute("SELECT * FROM users WHERE name = ?", (name,))',
        "const user = await reply.json();",
        'cp "$source" backup/',
        "select customer_id from orders\ngroup by customer_id\nhaving count(*) > 3;",
        f"OUTPUT: {sum(n * n for n in range(2, 12, 3) if n % 2)}",
        "**Output:** `21`",
    ]
    for task, answer in zip(load_tasks(), answers, strict=True):
        assert task.check.search(answer) and not task.check.search(task.prompt), task.id
