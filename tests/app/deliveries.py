"""Branches and records for the review page to show."""

from anchor_tui.engine.journal.events import CheckEnded, Proved, Reviewed
from anchor_tui.engine.review.record import open_record
from anchor_tui.engine.verification.model import CheckRun, Comparison, Proof, RunnerReport


def hand_in(box, slug, files, check="true", **parts):
    """A branch made by hand, and its plan waiting for review."""
    box.git("switch", "-q", "-c", f"feature/{slug}", "dev")
    for path, content in files.items():
        box.write(path, content)
    box.git("add", *files)
    box.git("commit", "-q", "-m", slug)
    tip = box.git("rev-parse", "HEAD")
    box.git("switch", "-q", "main")
    steps = f"| # | Task | Verify by |\n|---|---|---|\n| 1 | Do it | `{check}` |"
    box.plan(f"review-needed/{slug}.md", **{"title": slug.title(), "steps": steps, **parts})
    return tip


def critic_said(box, slug, verdict, commit):
    record = open_record(box.project, slug)
    record.keep("review.reply.md", f"An empty name is let through.\n\nVerdict: {verdict}")
    record.record(Reviewed(verdict=verdict, cause="", commit=commit))


def passed(box, slug, commit):
    """Record that the plan's check failed on the base and passes on the commit."""
    record, tree = open_record(box.project, slug), box.git("rev-parse", f"{commit}^{{tree}}")
    record.record(CheckEnded(command="true", tree=tree, failure="", exit_code=0, seconds=0))
    failed = "FAILED test_app.py::test_greet - AssertionError\n1 failed, 7 passed in 0.12s"
    before = CheckRun("failed with exit code 1", 90, 0, failed, RunnerReport(passed=7, failed=1))
    after = CheckRun("", 90, 0, "8 passed in 0.11s", RunnerReport(passed=8))
    comparison = Comparison("true", after, before)
    record.record(Proved(Proof(tree, box.git("rev-parse", "dev"), (comparison,))))
