"""A merge base is remembered only where it cannot change."""

from anchor_tui.engine.git.repository import merge_base, open_repository


def fork(box):
    """Commit on two branches, and return their base and their tips."""
    base = box.git("rev-parse", "HEAD")
    tips = [box.git("commit-tree", "-p", base, "-m", side, "HEAD^{tree}") for side in "ab"]
    return base, *tips


def test_a_name_is_read_again_after_it_moves(box):
    box.write("a.txt", "a")
    box.commit()
    repo, (base, one, other) = open_repository(str(box.root)), fork(box)
    box.git("branch", "moving", other)
    assert merge_base(repo, one, "moving") == base
    box.git("branch", "--force", "moving", one)
    assert merge_base(repo, one, "moving") == one


def test_a_commit_that_was_missing_is_found_once_it_is_fetched(box, tmp_path):
    box.write("a.txt", "a")
    box.commit()
    box.git("clone", "--quiet", "--no-local", ".", str(tmp_path / "clone"))
    repo, (base, one, _) = open_repository(str(tmp_path / "clone")), fork(box)
    assert merge_base(repo, base, one) is None
    box.git("branch", "new", one)
    box.git("-C", repo.top, "fetch", "--quiet")
    assert merge_base(repo, base, one) == base
