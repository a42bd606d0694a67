"""A stand-in for each agent that has a preset, run as a script under that agent's name.

It takes the flags and prints the shapes of the real program. `mode`, a file beside it, says how the
model's server behaves. Each answered call is 1,000 tokens in, 400 of them cached, and 50 out.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

NAME, ARGUMENTS = Path(sys.argv[0]).name, sys.argv[1:]
MODE = Path(sys.argv[0]).with_name("mode").read_text()
CLOSING = (
    "Fixed.\n\nSubject: Make add return the sum\n\n## Result\nDone.\n\n## How to verify\nRun it."
)
TEST = "grep -q 'a + b' calc.py && echo tests-$((1 + 1))-passed"
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}
STATUS = {"quota": 429, "down": None}.get(MODE, 401)
LITELLM = {401: "Authentication", 429: "RateLimit", None: "InternalServer"}[STATUS]


def emit(**event):
    print(json.dumps(event), flush=True)


def after(flag):
    return ARGUMENTS[ARGUMENTS.index(flag) + 1] if flag in ARGUMENTS else ""


def append(path, text):
    with open(path, "a") as file:
        file.write(text + "\n")


def shell(command, is_allowed=True):
    if not is_allowed:
        return "the command was denied"
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


class Claude:
    def __init__(self):
        self.calls = 0

    def answer(self, text, command):
        self.calls += 1
        usage = {"input_tokens": 500, "cache_read_input_tokens": 400, "output_tokens": 1}
        message = {"id": self.calls, "usage": usage | {"cache_creation_input_tokens": 100}}
        call = {"type": "tool_use", "name": "Bash", "input": {"command": command}}
        self.emit("stream_event", event={"type": "message_start", "message": message})
        for block in [{"type": "text", "text": text}, *([call] if command else [])]:
            self.emit("assistant", message=message | {"content": [block]})
        self.emit("stream_event", event={"type": "message_delta", "usage": {"output_tokens": 50}})
        if command:
            said = shell(command, after("--allowedTools") == "Bash")
            self.emit("user", message={"content": [{"type": "tool_result", "content": said}]})

    def retry(self):
        self.emit("system", subtype="api_retry", error_status=STATUS, error="unknown")

    def end(self, has_failed):
        n, text = self.calls, "Not logged in" if has_failed else CLOSING
        counts = {"inputTokens": 600 * n, "cacheReadInputTokens": 400 * n, "outputTokens": 50 * n}
        reason = "api_error" if has_failed else "completed"
        totals = {"total_cost_usd": 0.25 * n, "modelUsage": {"m": counts} if n else {}}
        self.emit("result", is_error=has_failed, terminal_reason=reason, result=text, **totals)
        return has_failed

    def emit(self, kind, **fields):
        emit(type=kind, session_id="s", **fields)


class Codex:
    def __init__(self):
        self.usage = {"input_tokens": 0, "cached_input_tokens": 0, "output_tokens": 0}
        self.session = Path.home() / ".codex/sessions/2027/01/02/rollout-noon-t1.jsonl"
        self.session.parent.mkdir(parents=True, exist_ok=True)
        emit(type="thread.started", thread_id="t1")

    def answer(self, text, command):
        for name, more in zip(self.usage, (1000, 400, 50), strict=True):
            self.usage[name] += more
        append(self.session, json.dumps({"payload": {"info": {"total_token_usage": self.usage}}}))
        emit(type="item.completed", item={"type": "agent_message", "text": text})
        if command:
            item = {"type": "command_execution", "command": command}
            emit(type="item.started", item=item)
            said = shell(command, after("--sandbox") == "danger-full-access")
            emit(type="item.completed", item=item | {"aggregated_output": said})

    def retry(self):
        emit(type="error", message="Reconnecting... waiting for network")

    def end(self, has_failed):
        errors = {401: "unexpected status 401", 429: "Quota exceeded.", None: "Connection failed"}
        if has_failed:
            emit(type="turn.failed", error={"message": errors[STATUS]})
        else:
            emit(type="turn.completed", usage=self.usage)
        return has_failed


class Opencode:
    def answer(self, text, command):
        emit(type="text", sessionID="s", part={"text": text})
        if command:
            rules = json.loads(os.environ.get("OPENCODE_PERMISSION", "{}"))
            said = shell(command, rules.get("bash") != "deny")
            state = {"input": {"command": command}, "output": said}
            emit(type="tool_use", sessionID="s", part={"tool": "bash", "state": state})
        counts = {"input": 500, "output": 40, "reasoning": 10, "cache": {"read": 400, "write": 100}}
        emit(type="step_finish", sessionID="s", part={"tokens": counts, "cost": 0.25})

    def end(self, has_failed):
        if has_failed:
            data = {"message": "refused"} | ({"statusCode": STATUS} if STATUS else {})
            emit(type="error", sessionID="s", error={"name": "APIError", "data": data})
        return has_failed


class Aider:
    def __init__(self):
        if MODE == "no-login":
            print("No LLM model was specified and no API keys were provided.", flush=True)
            time.sleep(300)

    def answer(self, text, command):
        self.log("message_send_starting")
        lines = "".join(f"\nASSISTANT {line}" for line in text.split("\n"))
        append(os.environ["AIDER_LLM_HISTORY_FILE"], f"LLM RESPONSE today{lines}")
        self.log("message_send", cost=0.25, **CHAT_USAGE)
        print(text)
        if "--auto-test" in ARGUMENTS:
            print(shell(after("--test-cmd")), "a long report\n" * 400, flush=True)

    def end(self, has_failed):
        if has_failed:
            self.log("message_send_starting")
            print(f"litellm.{LITELLM}Error: refused")
        return 0

    def log(self, event, **properties):
        line = json.dumps({"event": event, "properties": properties})
        append(os.environ["AIDER_ANALYTICS_LOG"], line)


class Mini:
    def __init__(self):
        self.messages = []
        task = next(word for word in ARGUMENTS if word.endswith(".task.yaml"))
        assert Path(task).read_text().startswith("run:\n  task:")

    def answer(self, text, command):
        print(text, shell(command, "--yolo" in ARGUMENTS), flush=True)
        usage = CHAT_USAGE | {"prompt_tokens_details": {"cached_tokens": 400}}
        self.save("assistant", text, response={"usage": usage}, cost=0.0)

    def end(self, has_failed):
        if has_failed:
            self.save("exit", "", exception_str=f"litellm.{LITELLM}Error: refused")
        return has_failed

    def save(self, role, content, **extra):
        self.messages.append({"role": role, "content": content, "extra": extra})
        Path(after("--output")).write_text(json.dumps({"messages": self.messages}))


def main():
    kinds = {"claude": Claude, "codex": Codex, "opencode": Opencode, "aider": Aider, "mini": Mini}
    agent = kinds[NAME]()
    while MODE == "retrying":
        agent.retry()
        time.sleep(0.1)
    if MODE in ("no-login", "quota", "down", "refused"):
        return int(agent.end(has_failed=True))
    Path("calc.py").write_text("def add(a, b):\n    return a + b\n")
    names = sorted(name for name in os.environ if name.endswith("_API_KEY"))
    agent.answer(f"I was given {' '.join(os.environ[name] for name in names)}.", TEST)
    if MODE == "hanging":
        Path("waiting").touch()
        time.sleep(300)
    if MODE != "refused-later":
        agent.answer(CLOSING, "")
    return int(agent.end(has_failed=MODE == "refused-later"))


sys.exit(main())
