"""Submodules, LFS, git-crypt, sparse and shallow clones, line endings, and an old git."""

import contextlib
import os
import shutil

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.runs.clean import clean
from tests.support.desk import FIXED
from tests.support.projects import ScratchProject
from tests.support.rig import BUGGY, CHECK, DONE, FIX, MEND, WRONG, Rig, whole
from tests.support.sandbox import needs_sandbox
from tests.support.server import call

LOCAL = ("-c", "protocol.file.allow=always")
USES_LIBRARY = f"grep -q one lib/data.txt && grep -q deep lib/inner/data.txt && {CHECK}"


def commit_base(desk):
    desk.base = desk.box.commit()
    desk.box.git("branch", "-f", "dev", "main")


def repository_with(folder, text):
    box = ScratchProject(folder)
    box.write("data.txt", text)
    box.commit()
    return box


@pytest.fixture
def with_submodules(desk, tmp_path):
    """`lib` and `lib/inner`, whose remotes are gone."""
    inner = repository_with(tmp_path / "remotes/inner", "deep\n")
    library = repository_with(tmp_path / "remotes/lib", "one\n")
    library.git(*LOCAL, "submodule", "add", str(inner.root), "inner")
    library.commit()
    desk.box.git(*LOCAL, "submodule", "add", str(library.root), "lib")
    desk.box.git(*LOCAL, "submodule", "update", "--init", "--recursive")
    desk.box.git("config", "submodule.recurse", "true")
    shutil.rmtree(tmp_path / "remotes")
    desk.plan(check=USES_LIBRARY)
    commit_base(desk)
    return desk


def test_checks_see_submodules_in_a_run_and_at_the_landing(with_submodules):
    desk = with_submodules
    desk.plan(check=f"git -C lib log -1 && git status && {USES_LIBRARY}")
    desk.hook("pre-commit", "git status && test -f lib/data.txt")
    desk.serve(WRONG, FIX)
    assert desk.run()["verified"] and desk.delivered() == ["calc.py"]
    desk.box.git("switch", "-q", "dev")
    desk.box.write("other.py", "KEEP = 2\n")
    desk.box.git("commit", "-m", "Meanwhile", "other.py")
    assert desk.approve().outcome == "merged"
    assert (desk.box.root / "calc.py").read_text() == FIXED
    clean(desk.project, apply=True)
    assert not desk.pool.exists() and (desk.box.root / "lib/inner/data.txt").exists()


def test_a_setup_that_updates_submodules_still_passes(with_submodules):
    with_submodules.settings(setup="git submodule update --init --recursive && : > lib/built")
    with_submodules.plan(check=f"test -f lib/built && {USES_LIBRARY}")
    with_submodules.serve(WRONG, FIX)
    assert with_submodules.run()["verified"]


@pytest.mark.parametrize("path", ["lib/data.txt", "lib/new.txt"])
def test_an_edit_inside_a_submodule_is_refused(with_submodules, path):
    with_submodules.plan(("Fix add", f"calc.py, {path}", CHECK))
    with_submodules.serve(whole(path, "two\n"))
    assert "inside a submodule" in with_submodules.run(code=5)["cause"]


@needs_sandbox
def test_what_a_models_shell_does_to_a_submodule_helps_no_check(with_submodules):
    desk = with_submodules
    desk.plan(check=f"test ! -e lib/new && {USES_LIBRARY}")
    desk.serve(
        call("run", command="echo x > lib/data.txt; : > lib/new; rm -r lib/inner"), MEND, DONE
    )
    assert desk.run()["verified"] and desk.delivered() == ["calc.py"]


def test_a_worktree_follows_a_submodule_that_moves_on_and_then_goes(with_submodules):
    desk = with_submodules
    desk.serve(FIX)
    desk.run()
    desk.box.write("lib/data.txt", "two\n")
    desk.box.git("-C", "lib", "commit", "-am", "Two")
    commit_base(desk)
    desk.plan(rel="bugs/second.md", check=f"grep -q two lib/data.txt && {CHECK}")
    assert desk.run("bugs/second.md")["verified"]
    desk.box.git("rm", "-qf", "lib")
    desk.box.write("lib/plain.txt", "plain\n")
    commit_base(desk)
    desk.plan(rel="bugs/third.md", check=f'test "$(ls -A lib)" = plain.txt && {CHECK}')
    assert desk.run("bugs/third.md")["verified"]
    assert not desk.pool.with_name("run@2").exists()


def test_a_submodule_commit_that_was_never_fetched_is_named(with_submodules):
    desk = with_submodules
    desk.box.git("update-index", "--cacheinfo", f"160000,{'1' * 40},lib")
    desk.box.git("commit", "-m", "Bump")
    desk.box.git("branch", "-f", "dev", "main")
    server = desk.serve(FIX)
    assert "the submodule lib lacks commit" in desk.run(code=2)["cause"]
    assert server.requests == []


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("where", ["--local", "--force"])
def test_lfs_files_are_whole_in_a_run_and_pointers_in_its_commit(desk, where):
    desk.box.write("older.bin", "from before LFS\n")
    desk.box.commit()
    desk.box.git("lfs", "install", where)
    desk.box.write(".gitattributes", "*.bin filter=lfs -text\n")
    desk.box.write("data.bin", "large\n")
    desk.box.git("add", ".gitattributes", "data.bin")
    desk.box.git("commit", "-m", "Use LFS")
    desk.box.git("branch", "-f", "dev", "main")
    desk.hook("pre-commit", "git diff --stat && git diff --cached --stat")
    is_whole = "touch data.bin; git diff --exit-code data.bin && grep -q large data.bin"
    check = f"{is_whole} && grep -q new new.bin && {CHECK}"
    desk.plan(("Fix add", "calc.py, new.bin", check))
    desk.serve(whole("new.bin", "new\n", "") + FIX)
    assert desk.run()["verified"] and desk.delivered() == ["calc.py", "new.bin"]
    assert desk.show("new.bin", "feature/fix").startswith("version https://git-lfs")
    desk.box.git("switch", "-q", "dev")
    desk.approve()
    assert (desk.box.root / "new.bin").read_text() == "new\n"


@pytest.mark.skipif(not shutil.which("git-crypt"), reason="needs git-crypt")
def test_git_crypt_is_refused_by_name(desk):
    desk.box.git("crypt", "init")
    desk.box.write("conf/.gitattributes", "*.secret filter=git-crypt diff=git-crypt\n")
    desk.box.write("conf/a.secret", "hidden\n")
    commit_base(desk)
    server = desk.serve(FIX)
    with pytest.raises(AnchorError, match="git-crypt, which is not supported"):
        desk.run()
    assert server.requests == []


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_a_run_from_a_sparse_checkout_has_every_file(desk, index):
    desk.box.write("far/away.txt", "old\n")
    commit_base(desk)
    desk.box.git("sparse-checkout", "set", "--cone", index, ".plans", ".anchor")
    desk.plan(("Fix add", "calc.py, far/away.txt", f"grep -q new far/away.txt && {CHECK}"))
    desk.serve(MEND, call("edit", path="far/away.txt", old="old", new="new"), DONE)
    with pytest.raises(AnchorError, match="sparse checkout"):
        desk.run(worktree=str(desk.box.root))
    assert desk.run()["verified"]
    desk.box.git("switch", "-q", "dev")
    desk.approve()
    assert desk.show("far/away.txt") == "new\n" and not (desk.box.root / "far").exists()


def test_a_pooled_worktree_that_was_left_sparse_is_filled(desk):
    desk.box.write("far/away.txt", "old\n")
    commit_base(desk)
    desk.serve(FIX)
    desk.run()
    desk.box.git("-C", desk.pool, "sparse-checkout", "set", "--cone", "near")
    desk.plan(rel="bugs/next.md", check=f"test -f far/away.txt && {CHECK}")
    assert desk.run("bugs/next.md")["verified"]


def test_a_shallow_clone_runs_and_lands(box, tmp_path):
    box.write("a", "a\n")
    box.commit()
    box.commit("Second")
    box.git("clone", "-q", "--depth=1", f"file://{box.root}", str(tmp_path / "clone"))
    with contextlib.ExitStack() as cleanup:
        rig = Rig(ScratchProject(tmp_path / "clone"), cleanup)
        rig.box.git("branch", "dev")
        rig.box.write(".git/hooks/pre-commit", "#!/bin/sh\ngit log --oneline\n").chmod(0o755)
        rig.serve(FIX)
        commit = rig.run()["commit"]
    rig.box.cli("review", "fix", "--approve")
    assert rig.box.git("rev-parse", "dev") == commit


@pytest.mark.parametrize("attribute", ["*.txt text", "*.txt text eol=crlf"])
def test_a_crlf_file_older_than_its_attribute_is_nobodys_change(desk, attribute):
    desk.box.write("notes.txt", b"one\r\ntwo\n")
    desk.box.commit()
    desk.box.write(".gitattributes", f"{attribute}\n")
    desk.box.git("add", ".gitattributes")
    desk.box.git("commit", "-m", "Attributes")
    desk.box.git("branch", "-f", "dev", "main")
    desk.serve(WRONG, FIX)
    assert desk.run()["verified"] and desk.delivered() == ["calc.py"]
    desk.approve()
    desk.plan(rel="review-needed/notes.md", check="grep -q three notes.txt")
    desk.commit_on("feature/notes", {"notes.txt": "three\n"})
    assert desk.approve("notes").outcome == "merged"
    assert not desk.pool.with_name("run@2").exists()


def test_an_old_git_is_refused_by_name(rig, tmp_path):
    # Like git 2.30, this prints the option that it does not know.
    script = f"""#!/bin/sh
case "$*" in
*--version*) echo git version 2.30.2; exit;;
*--path-format=*) echo --path-format=absolute;;
esac
exec {shutil.which("git")} "$@"
"""
    rig.box.write("../old/git", script).chmod(0o755)
    server = rig.serve(FIX)
    path = {"PATH": f"{tmp_path}/old:{os.environ['PATH']}"}
    done = rig.box.cli("run", "fix", env=path, code=2)
    assert "2.30.2 is too old: install git 2.31" in done.stderr and server.requests == []


@pytest.mark.parametrize("lock", ["index.lock", "HEAD.lock"])
def test_a_worktree_recovers_from_a_killed_landing(desk, lock):
    desk.serve(FIX)
    desk.run()
    (desk.pool.with_name("run@1.data") / "left-clean").unlink()
    desk.box.write(f".git/worktrees/run@1/{lock}", "")
    (desk.pool / "calc.py").write_text(BUGGY[:5])  # as git was writing it
    assert desk.approve().outcome == "merged"
    assert not desk.pool.with_name("run@2").exists()
