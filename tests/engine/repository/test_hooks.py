"""The repository's hooks, at hand-in and at the landing, with real git."""

import json
import shutil
import socket
import subprocess

import pytest

from anchor_tui.engine.commands.worktree import EnvironmentFault
from anchor_tui.engine.doctor.commands import check_worktree
from anchor_tui.engine.review.record import LandingFailed
from tests.support.desk import FIXED
from tests.support.rig import CHECK, DONE, FIX, MEND, whole
from tests.support.sandbox import LINUX_MECHANISMS, needs_sandbox
from tests.support.server import call

SCANNER = "if git diff --cached | grep '^+.*FORBIDDEN'; then echo scanner says no; exit 1; fi"
CONVENTIONAL = """head -1 "$1" | grep -Eq '^(fix|feat|chore): ' || { echo use a type; exit 1; }"""
STRIP = "sed -e 's/ *$//' calc.py > new && mv new calc.py"
LEAK = whole("calc.py", f"{FIXED}# FORBIDDEN\n")
UNTIDY = FIXED.replace("b\n", "b  \n")


def told(server):
    return json.dumps(server.requests[-1].body)


def tracked_hook(desk, script, path=".githooks/pre-commit"):
    desk.box.write(path, f"#!/bin/sh\n{script}\n").chmod(0o755)
    commit_base(desk)
    desk.box.git("config", "core.hooksPath", ".githooks")


def commit_base(desk):
    desk.box.git("add", "-A")
    desk.box.git("commit", "--no-verify", "-m", "chore: prepare")
    desk.box.git("branch", "-f", "dev", "main")
    desk.base = desk.tip()


def refusal(desk):
    before = desk.tip()
    with pytest.raises(LandingFailed) as raised:
        desk.approve()
    assert (raised.value.kind, desk.tip()) == ("hook", before)
    return f"{raised.value}\n{raised.value.failure.output}"


@pytest.mark.parametrize("in_own_checkout", [False, True])
def test_a_refusal_reaches_the_model_and_never_a_commit(desk, in_own_checkout):
    desk.hook("pre-commit", SCANNER)
    server = desk.serve(LEAK, FIX)
    assert desk.run(worktree=str(desk.box.root) if in_own_checkout else None)["verified"]
    assert "scanner says no" in told(server)
    assert "FORBIDDEN" not in desk.box.git("log", "-p", "feature/fix")


@pytest.mark.parametrize("mechanism", LINUX_MECHANISMS)
def test_a_hook_is_confined_and_has_a_git_folder_of_its_own(desk, mechanism, monkeypatch, tmp_path):
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", mechanism)
    desk.box.git("config", 'scanner.the"rule.word', 'a "b"\\c')
    desk.hook(
        "pre-commit",
        f"touch {tmp_path}/ran; git update-ref refs/heads/main HEAD; git branch made\n"
        f"! cat {desk.box.root}/other.py && test -x .git/hooks/pre-commit &&\n"
        """test "$(git config 'scanner.the"rule.word')" = 'a "b"\\c' &&\n"""
        'test "$(git symbolic-ref --short HEAD)" = feature/fix && git rev-parse dev',
    )
    desk.serve(FIX)
    assert desk.run()["verified"]
    assert not (tmp_path / "ran").exists() and "made" not in desk.branches()


@pytest.mark.parametrize(
    "script", [f"{STRIP}; git add calc.py", f"{STRIP}; git diff --quiet"], ids=["stages", "fails"]
)
@pytest.mark.parametrize("in_own_checkout", [False, True])
def test_what_a_hook_reformats_is_checked_and_committed(desk, script, in_own_checkout):
    desk.hook("pre-commit", script)
    desk.plan(check="grep -q 'a + b$' calc.py")
    server = desk.serve(whole("calc.py", UNTIDY))
    assert desk.run(worktree=str(desk.box.root) if in_own_checkout else None)["verified"]
    assert (desk.show("calc.py", "feature/fix"), len(server.requests)) == (FIXED, 1)


def test_each_racer_meets_the_hooks(desk):
    desk.hook("pre-commit", SCANNER)
    desk.serve(LEAK, LEAK, FIX, slots=2)
    assert desk.run(race=2)["verified"]
    assert desk.show("calc.py", "feature/fix") == FIXED


def test_what_a_check_rewrites_meets_the_hook_too(desk):
    desk.hook("pre-commit", SCANNER)
    desk.plan(check=f"{CHECK} && echo 'a + b # FORBIDDEN' > calc.py")
    desk.serve(FIX)
    assert "pre-commit hook" in desk.run(code=5)["cause"]


def test_a_hook_cannot_stage_files_outside_the_scope(desk):
    desk.hook("pre-commit", "echo more >> other.py; git add other.py")
    desk.serve(FIX)
    assert desk.run(code=5)["results"][0]["status"] == "failed-scope"


@pytest.mark.parametrize("edited", [".githooks/pre-commit", "tools/scan.sh", "package.json"])
def test_the_work_cannot_switch_off_the_hook_that_judges_it(desk, edited):
    desk.box.write("tools/scan.sh", f"{SCANNER}\n")
    desk.box.write("package.json", '{"lint-staged": {"*": "scan"}}\n')
    tracked_hook(desk, "if grep -q scan package.json; then sh tools/scan.sh; fi")
    desk.plan(("Fix add", f"calc.py, {edited}", CHECK))
    off = whole(edited, "{}\n" if edited == "package.json" else "#!/bin/sh\nexit 0\n", "")
    server = desk.serve(off + LEAK, FIX)
    desk.run()
    assert "scanner says no" in told(server)
    assert f"it changes the git hooks: {edited}" in desk.log
    concerns = desk.box.json("review", "fix")["concerns"]
    assert "changed-hooks" in [concern["kind"] for concern in concerns]


def test_a_tracked_hook_that_the_checkout_lacks_still_judges(desk):
    tracked_hook(desk, SCANNER)
    shutil.rmtree(desk.box.root / ".githooks")
    server = desk.serve(LEAK, FIX)
    assert desk.run()["verified"] and "scanner says no" in told(server)


def test_logins_in_gits_settings_are_not_handed_to_hooks(desk):
    desk.box.git("config", "github.token", "a-login")
    desk.box.git("remote", "add", "origin", "https://me:a-login@example.test/app")
    desk.box.write(".git/hooks/.env", "TOKEN=a-login\n")
    desk.hook("pre-commit", "! grep -rq 'a-logi[n]' .git/config .git/hooks")
    desk.serve(FIX)
    assert desk.run()["verified"]


@pytest.mark.parametrize(("script", "status"), [("true", "ok"), ("no-such-linter", "fail")])
def test_doctor_tries_the_hook(desk, script, status):
    desk.hook("pre-commit", script)
    rows = [row for row in check_worktree(desk.project) if "pre-commit" in row.detail]
    assert [row.status for row in rows] == [status]


def test_a_hook_that_is_a_link_to_a_tracked_script(desk):
    desk.box.write("tools/hook", f"#!/bin/sh\n{SCANNER}\n").chmod(0o755)
    commit_base(desk)
    (desk.box.root / ".git/hooks/pre-commit").symlink_to("../../tools/hook")
    server = desk.serve(LEAK, FIX)
    assert desk.run()["verified"] and "scanner says no" in told(server)


def test_hooks_outside_the_checkout_can_chain_to_the_usual_ones(desk, tmp_path):
    (tmp_path / "hooks").mkdir()
    hook = tmp_path / "hooks/pre-commit"
    hook.write_text('#!/bin/sh\nexec "$(git rev-parse --git-dir)/hooks/pre-commit"\n')
    hook.chmod(0o755)
    desk.box.git("config", "core.hooksPath", str(hook.parent))
    desk.hook("pre-commit", SCANNER)
    server = desk.serve(LEAK, FIX)
    assert desk.run()["verified"] and "scanner says no" in told(server)


@pytest.mark.parametrize("rel", ["bugs/fix.md", "bugs/fix.local.md"])
def test_the_model_supplies_a_subject_that_passes(desk, rel):
    (desk.box.plans / "bugs/fix.md").unlink()
    desk.plan(rel=rel, goal="Mend it for Initech.")
    desk.hook("commit-msg", CONVENTIONAL)
    quoting = [f"Subject: fix: sums for Initech\n{DONE}"] if "local" in rel else []
    server = desk.serve(MEND, DONE, *quoting, f"Subject: fix: add the numbers\n{DONE}")
    assert desk.run(rel)["verified"]
    assert "use a type" in told(server)
    assert ("This plan is private" in told(server)) == ("local" in rel)
    assert desk.box.git("log", "-1", "--format=%s", "feature/fix") == "fix: add the numbers"


@pytest.mark.parametrize(
    "script",
    [
        'echo "Change-Id: I123" >> "$1"',
        'printf "\\nChange-Id: I123\\n" >> "$1"',
        'printf "Fix add\\n\\nChange-Id: I123\\n" > "$1"',
        '! grep -q "^Checked by" "$1" && echo "Change-Id: I123" >> "$1"',
    ],
)
def test_a_hook_may_edit_the_message_and_our_trailers_survive(desk, script):
    desk.hook("commit-msg", script)
    desk.serve(FIX)
    desk.run()
    trailers = desk.box.git("log", "-1", "--format=%(trailers:keyonly)", "feature/fix")
    assert sorted(trailers.split()) == ["Anchor-Goal", "Anchor-Plan", "Anchor-Step", "Change-Id"]


@pytest.mark.parametrize(
    ("name", "script"),
    [("pre-commit", "no-such-linter"), ("pre-commit", "exit 1"), ("commit-msg", "no-such-linter")],
)
def test_a_hook_that_cannot_pass_on_the_base_stops_the_run_before_a_model(desk, name, script):
    desk.hook(name, script)
    server = desk.serve(FIX)
    assert f"the {name} hook failed" in desk.run(code=2)["cause"]
    assert (server.requests, desk.box.lane("bugs")) == ([], ["fix.md"])


def test_a_program_that_only_staged_files_need_is_no_strike(desk):
    desk.hook("pre-commit", "git diff --cached --quiet || no-such-linter")
    server = desk.serve(FIX)
    assert "no-such-linter" in desk.run(code=2)["cause"]
    assert (len(server.requests), desk.box.lane("bugs")) == (1, ["fix.md"])


@pytest.mark.parametrize("script", [CHECK, "! git diff --cached --quiet"])
def test_a_hook_that_fails_until_there_is_work_does_not_stop_the_run(desk, script):
    desk.hook("pre-commit", script)
    desk.serve(FIX)
    assert desk.run()["verified"]


@needs_sandbox
@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_hook_has_the_network_only_once_the_work_is_approved(desk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"bash -c ': > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}'"
        script = f"git diff --cached --quiet || {connect} || {{ echo EAI_AGAIN; exit 1; }}"
        desk.hook("pre-commit", script)
        desk.serve(FIX)
        desk.run()
        assert "it will run at the landing" in desk.log
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        desk.approve()
        listener.accept()[0].close()


def test_unfinished_work_is_replaced_by_the_commit_that_passes(desk):
    desk.hook("pre-commit", SCANNER)
    leak = call("edit", path="calc.py", old="a - b", new="a - b  # FORBIDDEN")
    desk.serve(leak, call("ask", question="Which sign?"), FIX)
    desk.run(code=5)
    assert "FORBIDDEN" in desk.show("calc.py", "feature/fix")
    next(desk.box.plans.glob("*/fix.md")).unlink()
    desk.plan()
    desk.run()
    desk.approve()
    assert "FORBIDDEN" not in desk.box.git("log", "-p", "dev")


def test_commits_that_passed_are_judged_again_only_by_other_hooks(desk):
    desk.hook("pre-commit", SCANNER)
    desk.serve(FIX)
    desk.run()
    desk.hook("pre-commit", "git diff --cached --quiet")
    assert "pre-commit hook refused" in refusal(desk)
    desk.hook("pre-commit", SCANNER)
    said = []
    desk.approve(on_progress=lambda entry: said.append(entry.text))
    assert said and not any("running the hooks" in line for line in said)


def test_each_of_another_persons_commits_meets_the_hooks_at_the_landing(desk):
    first = desk.hand_in({"calc.py": f"{FIXED}# FORBIDDEN\n"})
    desk.commit_on("feature/fix", {"calc.py": FIXED})
    desk.hook("pre-commit", SCANNER)
    assert f"commit {first[:7]}" in refusal(desk)
    with pytest.raises(LandingFailed) as raised:
        desk.approve()
    assert not raised.value.failure.needs_rework  # No later commit can mend that one.
    desk.hook("pre-commit", 'test "$(git branch --show-current)" = feature/fix')
    desk.hook("commit-msg", CONVENTIONAL)
    assert "use a type" in refusal(desk)
    desk.hook("commit-msg", 'echo "Change-Id: I1" >> "$1"')
    assert desk.approve().commit == desk.tip("feature/fix")


def test_a_branch_that_deletes_the_hook_is_still_judged_by_it(desk):
    tracked_hook(desk, SCANNER)
    desk.hand_in({"calc.py": f"{FIXED}# FORBIDDEN\n", ".githooks/pre-commit": None})
    assert "scanner says no" in refusal(desk)


def test_an_attribute_cannot_hide_a_file_from_the_hook(desk):
    desk.hand_in({"calc.py": f"{FIXED}# FORBIDDEN\n", ".gitattributes": "*.py -diff\n"})
    desk.hook("pre-commit", SCANNER)
    assert "scanner says no" in refusal(desk)


def test_files_that_a_hook_would_reformat_land_once_a_later_commit_does_that(desk):
    desk.hand_in({"calc.py": UNTIDY})
    desk.hook("pre-commit", f"{STRIP}; git add calc.py")
    assert "would rewrite calc.py" in refusal(desk)
    desk.commit_on("feature/fix", {"calc.py": FIXED})
    assert desk.approve().outcome == "merged"


def test_a_merge_message_that_is_refused_gives_way_to_a_conventional_one(desk):
    desk.serve(MEND, f"Subject: fix: add the numbers\n{DONE}")
    desk.run()
    desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    desk.hook("commit-msg", CONVENTIONAL)
    desk.approve()
    assert desk.box.git("log", "-1", "--format=%s", "dev") == "chore: merge feature/fix"


def test_a_merge_on_the_branch_answers_only_for_its_own_changes(desk):
    desk.hand_in()
    desk.commit_on("dev", {"old.py": "# FORBIDDEN\n"})
    desk.box.git("switch", "-q", "feature/fix")
    desk.box.git("merge", "--no-edit", "dev")
    desk.box.git("switch", "-q", "main")
    desk.hook("pre-commit", SCANNER)
    assert desk.approve().outcome == "merged"


def test_a_missing_program_at_the_landing_blames_no_plan(desk):
    desk.hand_in()
    desk.hook("pre-commit", "no-such-linter")
    with pytest.raises(EnvironmentFault, match="no-such-linter"):
        desk.approve()
    assert desk.evidence().failure is None


def test_a_promotion_is_judged_as_one_change(desk):
    desk.commit_on("dev", {"a.py": "# FORBIDDEN\n"})
    desk.hook("pre-commit", SCANNER)
    desk.box.cli("review", "--promote", "--yes", code=5)
    desk.commit_on("dev", {"a.py": "# fine\n"})
    desk.box.cli("review", "--promote", "--yes")
    assert desk.holds("dev", "main")


@needs_sandbox
def test_no_hook_runs_unconfined_at_a_landing(desk, tmp_path):
    desk.hand_in()
    desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    desk.box.git("switch", "-q", "dev")
    names = "pre-commit pre-merge-commit prepare-commit-msg commit-msg post-merge post-checkout"
    for name in (*names.split(), "reference-transaction", "post-index-change"):
        desk.hook(name, f"echo {name} >> {tmp_path}/ran; true")
    desk.approve()
    assert (desk.box.root / "calc.py").read_text() == FIXED
    assert not (tmp_path / "ran").exists()


def test_ignored_hooks_in_the_checkout_run_the_tracked_ones_as_husky_does(desk):
    desk.box.write(".husky/pre-commit", f"{SCANNER}\n")
    desk.box.write(".husky/_/.gitignore", "*")
    wrapper = '#!/bin/sh\nexec sh "$(dirname "$0")/../pre-commit"\n'
    desk.box.write(".husky/_/pre-commit", wrapper).chmod(0o755)
    commit_base(desk)
    desk.box.git("config", "core.hooksPath", ".husky/_")
    server = desk.serve(LEAK, FIX)
    assert desk.run()["verified"] and "scanner says no" in told(server)
    assert desk.delivered() == ["calc.py"]


@pytest.mark.skipif(not shutil.which("pre-commit"), reason="needs pre-commit")
def test_the_pre_commit_tool(desk):
    hooks = [
        {"id": "scan", "name": "scan", "language": "pygrep", "entry": "FORBID[D]EN"},
        {"id": "strip", "name": "strip", "language": "system", "entry": f'sh -c "{STRIP}"'},
    ]
    config = {"repos": [{"repo": "local", "hooks": hooks}]}
    desk.box.write(".pre-commit-config.yaml", json.dumps(config))
    commit_base(desk)
    subprocess.run(["pre-commit", "install"], cwd=desk.box.root, check=True)
    server = desk.serve(LEAK, whole("calc.py", UNTIDY))
    assert desk.run()["verified"] and "calc.py:3:# FORBIDDEN" in told(server)
    assert desk.show("calc.py", "feature/fix") == FIXED
