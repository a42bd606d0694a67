"""One list of secrets, masked on every path to a model, a plan, a record and `notify`."""

import itertools
import json
import pickle
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.plans.needs import needs
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.secrets import is_secret_file, secrets_of
from anchor_tui.engine.supervisor.notify import notify
from tests.mcp.test_servers import connect, text
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, whole
from tests.support.sandbox import LINUX_MECHANISMS

IN_VARIABLE, IN_HOME, IN_FILE = "wJalr-variable-7Hx2", "in-the-home-folder", "hunter2-of-the-file"


def everything_written(rig):
    files = [*rig.box.records.rglob("*"), *rig.box.plans.rglob("*"), *rig.box.root.glob("var/*/*")]
    texts = [file.read_text(errors="replace") for file in files if file.is_file()]
    return "\n".join([*texts, rig.log, *(request.prompt for request in rig.server.requests)])


@pytest.mark.parametrize("mechanism", LINUX_MECHANISMS)
@pytest.mark.parametrize("is_supplied", [False, True])
def test_what_a_failing_test_prints_reaches_nobody(rig, monkeypatch, mechanism, is_supplied):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", IN_VARIABLE)
    in_home = rig.box.write(Path.home() / "notes", IN_HOME)
    env_file = rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    sandbox = {"mechanism": mechanism, "env": ["AWS_SECRET_ACCESS_KEY"] * is_supplied}
    rig.settings(sandbox=sandbox, setup='cp "$ANCHOR_PROJECT/.env" .' * is_supplied)
    rig.plan(check=f"echo $AWS_SECRET_ACCESS_KEY; cat {in_home} {env_file} ./.en? 2>&-; false")
    rig.serve(FIX)
    rig.run(code=5)
    written = everything_written(rig)
    assert not [secret for secret in (IN_VARIABLE, IN_HOME, IN_FILE) if secret in written]
    assert ("DB_PASSWORD=[secret:DB_PASSWORD]" in written) == is_supplied


async def test_notify_gets_no_key_and_no_secret_in_its_facts(box, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", IN_VARIABLE)
    monkeypatch.setenv("CHAT_TOKEN", "for-the-notify-command")
    box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    box.plan("review-needed/a.md", title=f"Rotate {IN_FILE}")
    await notify(box.project, "env > got", needs(take_snapshot(box.project)))
    got = (box.root / "got").read_text()
    assert IN_VARIABLE not in got and "Rotate [secret:DB_PASSWORD]" in got
    assert "CHAT_TOKEN=for-the-notify-command" in got


def test_a_tracked_secret_file_is_not_shown_even_when_asked_for(rig):
    rig.box.write("deploy/.env.production", f"REGION=far-away\nAPI_TOKEN={IN_FILE}\n")
    rig.box.write(".env.example", "API_TOKEN=put-yours-here\n")
    rig.box.commit()
    rig.serve("READ deploy/.env.production\nREAD .env.example\nSEARCH far-", FIX)
    rig.run()
    written = everything_written(rig)
    assert "far-away" not in written and "put-yours-here" in written


def test_a_file_that_holds_a_secret_survives_being_rewritten(rig):
    rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    rig.box.write("calc.py", f"PASSWORD = '{IN_FILE}'\n{BUGGY}")
    rig.box.git("commit", "-am", "Hard-code it")
    rig.serve(whole("calc.py", f"PASSWORD = '[secret:DB_PASSWORD]'\n{BUGGY.replace('-', '+')}"))
    assert rig.run()["verified"] and IN_FILE not in everything_written(rig)
    assert IN_FILE in rig.box.git("show", "feature/fix:calc.py")


@pytest.mark.parametrize(
    ("reply", "check"),
    [
        (whole("calc.py", f"# [secret:DB_PASSWORD]\n{BUGGY.replace('-', '+')}"), CHECK),
        (FIX + FOOTER, "grep -q DB_ calc.py || cat .env >> calc.py".replace("|", "\\|")),
    ],
)
def test_no_change_brings_a_secret_into_a_commit(rig, reply, check):
    rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    rig.settings(setup='cp "$ANCHOR_PROJECT/.env" .')
    rig.plan(check=check)
    rig.serve(reply)
    assert "hold a secret" in rig.run(code=5)["cause"] and "feature/fix" not in rig.branches()
    assert IN_FILE not in everything_written(rig)


def test_requests_outside_a_run_are_masked(rig):
    rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    server = rig.serve("An answer.")
    rig.box.cli("route", f"Rename a variable. The password is {IN_FILE}", "--send")
    assert "[secret:DB_PASSWORD]" in server.requests[-1].prompt


async def test_mcp_results_are_masked(box):
    box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    box.plan("bugs/a.md", goal=f"Log in with {IN_FILE}.")
    async with connect(box, "project", "--agent-id", "me") as client:
        assert "Log in with [secret:DB_PASSWORD]." in await text(client, "plan_read", plan_ref="a")


LONG = "q7Zr2mVx9LpT4kWb8NcY3hJd"


@pytest.mark.parametrize(
    ("name", "content", "secret"),
    [
        (".env", f"export STRIPE='{LONG}' # live\r\n", LONG),
        (".env", "\ufeffDB_PASS = s3cr3t!\n".encode("utf-16-le"), "s3cr3t!"),
        (".env", b"# caf\xe9\nAPP_SECRET=correct horse\n", "correct horse"),
        (".env", f"# OLD={LONG}\n", LONG),
        (".env", "DATABASE_URL=postgres://shop:pa55word@db/shop\n", "pa55word"),
        (".env", f"HOOK=https://chat.example.test/services/{LONG}\n", LONG),
        ("web/.env.local", f'PRIVATE_KEY="first-line\n{LONG}\n"\n', LONG),
        ("~/.m2/settings.xml", "<password>maven-pass-1</password>", "maven-pass-1"),
        ("~/.yarnrc.yml", 'npmAuthToken: "yarn-token-1"', "yarn-token-1"),
        (".npmrc", "//packages.example.test/:_authToken=abc-123-def\n", "abc-123-def"),
        ("tls/site.key", f"-----BEGIN PRIVATE KEY-----\n{LONG}\n-----END PRIVATE KEY-----\n", LONG),
        ("service-account.json", json.dumps({"private_key": f"x\n{LONG}\n"}), LONG),
    ],
)
def test_values_are_found_in_files_as_people_write_them(rig, name, content, secret):
    rig.box.write(Path(name).expanduser(), content)
    rig.box.commit()
    assert secret not in secrets_of(rig.project).hide(f"it printed {secret}.")


def test_ordinary_values_are_not_masked(rig):
    lines = [
        "DEBUG=true",
        "DB_PASSWORD=postgres",
        "DB_HOST=database.internal",
        "API_KEY=",
        "PORT=8080",
    ]
    lines += ["SITE=https://shop.example.test/account", "SETTINGS_MODULE=shop.settings.development"]
    rig.box.write(".env", content := "\n".join(lines))
    assert secrets_of(rig.project).hide(content) == content
    assert not any(map(is_secret_file, [".env.sample", "src/env.py", "keys.py", "environment.yml"]))


def test_values_that_the_code_already_holds_spoil_no_answer_and_no_evidence(rig):
    model = "coder-4o-mini-2024-07-18"
    rig.box.write(".env", f"DB_PASSWORD=bookstore\nMODEL={model}\n")
    rig.box.write("other.py", f"import bookstore\nMODEL = '{model}'\n")
    rig.box.git("commit", "-am", "Name them")
    rig.plan(("Fix add, as bookstore wants", "calc.py", f"grep -q {model} calc.py"))
    server = rig.serve(whole("calc.py", f"import bookstore\n# [secret:MODEL]\n{BUGGY}"))
    assert rig.run()["verified"] and rig.box.json("review", "fix")["verified"]
    assert "as bookstore wants" in server.requests[0].prompt


def test_a_value_that_the_model_knew_by_itself_may_be_written(rig):
    rig.box.write(".env", "MODEL=coder-4o-mini-2024-07-18\n")
    rig.serve(whole("calc.py", f"# coder-4o-mini-2024-07-18\n{BUGGY.replace('-', '+')}"))
    assert rig.run()["verified"]


def test_a_token_in_a_remotes_address_is_masked(rig):
    rig.box.git("remote", "add", "origin", f"https://me:{LONG}@git.example.test/shop")
    assert LONG not in secrets_of(rig.project).hide(rig.box.git("remote", "-v"))


def test_no_value_travels_to_a_node(rig):
    rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\n")
    assert IN_FILE.encode() not in pickle.dumps(secrets_of(rig.project))


def test_a_secret_is_masked_wherever_a_stream_is_cut(rig):
    rig.box.write(".env", f"DB_PASSWORD={IN_FILE}\nOTHER={LONG}\n")
    secrets, said = secrets_of(rig.project), f"hunter {IN_FILE}{LONG} hunter2"

    @given(st.lists(st.integers(0, len(said))))
    def holds(cuts):
        places, written, held = sorted([0, *cuts, len(said)]), "", ""
        for start, end in itertools.pairwise(places):
            safe, held = secrets.split_stream(held + said[start:end])
            written += safe
        assert written + held == "hunter [secret:DB_PASSWORD][secret:OTHER] hunter2"

    holds()


@pytest.mark.parametrize(
    ("agent", "file", "content"),
    [
        ("claude", ".claude/.credentials.json", '{"claudeAiOauth": {"accessToken": "%s"}}'),
        ("claude", ".claude.json", '{"primaryApiKey":"%s"}'),
        ("codex", "moved/auth.json", '{"tokens": {"refresh_token": "%s"}}'),
        ("opencode", ".local/share/opencode/auth.json", '{"openai": {"key": "%s"}}'),
        ("aider", ".aider.conf.yml", "openai-api-key: %s\n"),
        ("mini-swe-agent", ".config/mini-swe-agent/.env", "OPENAI_API_KEY='%s'\n"),
    ],
)
def test_a_key_that_is_only_in_an_agents_login_folder_is_masked(
    rig, monkeypatch, agent, file, content
):
    key = "sk-ant-oat01-Zq81mmWx04LkP_77rTyb-Qa"
    monkeypatch.setenv("CODEX_HOME", str(Path.home() / "moved"))
    for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(variable, raising=False)
    rig.box.write(Path.home() / file, content % key)
    assert secrets_of(rig.project).hide(key) == key
    rig.settings(agents=[agent])
    assert secrets_of(rig.project).hide(f"it is {key}.") == f"it is [secret:{Path(file).name}]."
