"""What is refused before a claim, and which commit a run starts from."""

import shutil
import venv

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import CLEAN_MARKERS
from tests.support.projects import plan_text
from tests.support.rig import BUGGY, CHECK, FIX, WRONG, table, whole
from tests.support.server import Fail, closed_url


def refused(rig, message, plan="bugs/fix.md", code=2, **options):
    def state():
        files = [p for p in rig.box.root.rglob("*") if {".git", CLEAN_MARKERS}.isdisjoint(p.parts)]
        refs = sorted(rig.box.root.glob(".git/refs/heads/**/*"))
        return {path: path.is_file() and path.read_bytes() for path in files + refs}

    before = state()
    with pytest.raises(AnchorError, match=message) as caught:
        rig.run(plan, **options)
    assert caught.value.exit_code == code and state() == before


@pytest.fixture(autouse=True)
def served(rig):
    rig.serve(FIX)


def commit(rig, path, text):
    rig.box.write(path, text)
    rig.box.git("add", path)
    rig.box.git("commit", "-m", "Change")
    return rig.box.git("rev-parse", "HEAD")


@pytest.mark.parametrize("lane", ["drafts", "blocked", "ambiguous", "review-needed", "completed"])
def test_only_ready_plans_run(rig, lane):
    rig.plan(rel=f"{lane}/x.md")
    refused(rig, "not ready", f"{lane}/x.md", code=1)


def test_a_link_to_a_draft_does_not_run(rig):
    (rig.box.root / "link.md").symlink_to(rig.plan(rel="drafts/x.md"))
    refused(rig, "not in a lane", rig.box.root / "link.md", code=1)


def test_no_steps(rig):
    rig.box.plan("bugs/fix.md", goal="<what is true afterwards>", steps="Just do it.")
    refused(rig, "nothing to do", code=1)
    rig.box.plan("bugs/fix.md", steps="1. Again\n" * 501)
    refused(rig, "limit of 500", code=1)


def test_a_persons_plan_needs_the_override(rig):
    rig.plan(assignee="alice")
    refused(rig, "assigned to alice", code=1)
    assert rig.run(allow_assigned=True)["verified"]


def test_no_repository_or_no_commit(rig):
    shutil.rmtree(rig.box.root / ".git")
    refused(rig, "not in a git repository")
    rig.box.git("init", "-q")
    refused(rig, "no commit yet")


def test_no_live_endpoint(rig):
    registry = rig.server.registry().replace(rig.server.base_url, closed_url())
    rig.box.write(".anchor/endpoints.yaml", registry)
    refused(rig, "no executor endpoint is up .mock: ")
    refused(rig, "no endpoint named mok", endpoint="mok")


@pytest.mark.parametrize("status", [404, 405, 501])
def test_a_server_with_no_model_list_is_sent_only_the_work(rig, status):
    server = rig.serve(FIX, models=Fail(status))
    assert rig.run()["verified"] and len(server.requests) == 1


def test_a_failing_server_is_refused_and_a_wrong_address_costs_no_strike(rig):
    rig.serve(FIX, models=Fail(502))
    refused(rig, "no executor endpoint is up")
    rig.serve(Fail(404), models=Fail(404))
    assert rig.run(code=2)["rel"] == "bugs/fix.md"


def test_bad_options_and_settings(rig):
    refused(rig, "cannot write the report", out=str(rig.box.root / "calc.py/report.json"))
    refused(rig, "Files in scope", scope_spec=str(rig.box.root / "calc.py"))
    rig.settings(verfy="true")
    refused(rig, "tui.yaml: unknown setting 'verfy' .did you mean verify")
    rig.settings(check_timeout="soon")
    refused(rig, "number of seconds")


def test_a_lost_claim_leaves_no_run_folder(rig):
    rig.box.cli("next", "--claim", "--agent-id", "other")
    refused(rig, "held by other", "in-progress/fix.md")


def test_uncommitted_work_matters_only_in_scope(rig):
    rig.box.write("calc.py", BUGGY + "# mine\n")
    refused(rig, "uncommitted changes in the plan's scope: calc.py")
    rig.box.write("calc.py", BUGGY)
    rig.box.write("other.py", "mine\n")
    rig.run()
    assert (rig.box.root / "other.py").read_text() == "mine\n"


def test_work_starts_from_mainline_if_integration_is_behind_it(rig):
    rig.box.git("branch", "dev")
    newer = commit(rig, "other.py", "KEEP = 2\n")
    assert rig.run()["base"] == newer
    assert rig.box.git("rev-parse", "dev") == rig.base


def test_a_diverged_mainline_matters_only_in_scope(rig):
    rig.box.git("switch", "-c", "develop")
    tip = commit(rig, "new.txt", "x\n")
    rig.box.git("switch", "main")
    commit(rig, "other.py", "KEEP = 2\n")
    assert rig.run()["base"] == tip
    commit(rig, "calc.py", BUGGY + "# newer\n")
    rig.plan(rel="bugs/next.md")
    refused(rig, "newer on main than on develop: calc.py", "bugs/next.md")


def test_any_branch_can_be_mainline(rig):
    rig.box.git("branch", "-m", "trunk")
    assert rig.run()["base"] == rig.base


def test_a_branch_that_is_checked_out_is_not_moved(rig):
    rig.box.git("switch", "-c", "feature/fix")
    refused(rig, "feature/fix is checked out")


def test_similar_slugs_do_not_share_a_branch(rig):
    rig.plan(rel="bugs/a b.md")
    assert rig.run("bugs/a b.md")["branch"] == "feature/a-b"
    (rig.box.plans / "review-needed/a b.md").unlink()
    rig.plan(rel="bugs/a-b.md")
    refused(rig, "similar name", "bugs/a-b.md")


def test_a_plan_outside_the_tree_runs_with_no_claim(rig):
    plan = rig.box.write("todo.md", plan_text(steps=table(("Fix add", "calc.py", CHECK))))
    assert rig.run(plan)["branch"] == "feature/todo"
    assert plan.exists() and not (rig.box.plans / "logs").exists()


def test_a_scope_spec_replaces_the_plans_scope(rig):
    spec = rig.box.write("spec.md", "## Files in scope\n")
    assert rig.run(code=5, scope_spec=str(spec))["results"][0]["status"] == "failed-scope"


@pytest.mark.parametrize("merge", ["--ff-only", "--squash"])
def test_a_completed_dependency_must_have_been_merged(rig, merge):
    rig.run()
    (rig.box.plans / "review-needed/fix.md").unlink()
    rig.plan(rel="completed/2026-09-01-fix.md")
    rig.plan(("Add new", "new.py", CHECK), rel="bugs/next.md", depends_on="fix")
    rig.serve(whole("new.py", "NEW = 1\n"))
    refused(rig, "depends on fix, whose work is not in main\nmerge feature/fix", "bugs/next.md")
    rig.box.git("merge", merge, "feature/fix")
    rig.box.git("commit", "--allow-empty", "-m", "Merged")
    assert rig.run("bugs/next.md")["checks_passed"]


def test_an_old_copy_of_a_plan_does_not_run(rig):
    rig.run()
    rig.plan()
    refused(rig, "also at review-needed/fix.md")
    (rig.box.plans / "review-needed/fix.md").unlink()
    rig.box.git("merge", "--no-ff", "-m", "Merged", "feature/fix")
    refused(rig, "already merged into main")
    rig.plan(("Add new", "new.py", CHECK))
    rig.serve(whole("new.py", "NEW = 1\n"))
    assert rig.run()["checks_passed"]


def test_a_check_needs_its_files_committed(rig):
    rig.box.write("check.sh", CHECK)
    refused(rig, "not committed: check.sh", verify="sh ./check.sh")
    rig.settings(sandbox={"read": ["check.sh"]})
    assert rig.run(verify=f"sh {rig.box.root}/check.sh")["verified"]


def test_a_check_may_name_an_environment_that_git_does_not_ignore(rig):
    venv.create(rig.box.root / "env", symlinks=True)
    (rig.box.root / "env/.gitignore").unlink(missing_ok=True)
    rig.plan(check="env/bin/python -c 'import calc; assert calc.add(1, 2) == 3'")
    rig.serve(FIX)
    assert rig.run()["verified"] and rig.delivered() == ["calc.py"]


@pytest.mark.parametrize("check", ["sh other.py", "python -m other"])
def test_a_check_must_not_run_an_older_test_than_the_operator_sees(rig, check):
    rig.settings(setup="true")
    rig.box.write("other.py", "KEEP = 2\n")
    refused(rig, "not committed: other.py", verify=check)


def test_the_same_command_resumes_a_run_that_has_ended(rig):
    rig.serve(*[WRONG] * 6, FIX)
    assert rig.run(code=5, hold_on_fail=True)["rel"] == "in-progress/fix.md"
    assert rig.run()["rel"] == "review-needed/fix.md"


def test_a_manual_claim_is_run_under_its_own_id(rig):
    rig.box.cli("next", "--claim", "--agent-id", "me")
    refused(rig, "no plan bugs/fix.md", code=1)
    refused(rig, "held by me; .* --agent-id", "in-progress/fix.md")
    assert rig.run("in-progress/fix.md", agent_id="me")["verified"]


@pytest.mark.parametrize("name", ["OPENAI_ADMIN_KEY", "OPENAI_WEBHOOK_SECRET"])
def test_a_check_gets_none_of_the_sdks_secrets(rig, monkeypatch, name):
    monkeypatch.setenv(name, "sk-admin-0123456789")
    assert rig.run(verify=f'test -z "${name}"')["verified"]
