"""The repository's hooks in a run: tried on the base first, and then at each hand-in."""

import re

from anchor_tui.engine.commands.hooks.runner import HookRefused, HookRunner, Proposal
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import FAILURE_CHARACTERS, may_mend, possible_faults
from anchor_tui.engine.runs.spec import RunSpec
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.runners import read_report

_TRAILER = re.compile(r"[\w-]+: ")
_NEW_SUBJECT = (
    "The files are fine. Hand in again, with a line `Subject:` and a subject that the hook accepts."
)
_PRIVATE_SUBJECT = (
    "This plan is private, so a subject is not used if it repeats the plan's title, four of its "
    "words in a row, or a name that the diff lacks."
)


async def require_working_hooks(spec: RunSpec, checker: Checker, hooks: HookRunner) -> None:
    """Raise, before any model is asked, if a hook fails on the base beyond this plan's help.

    This also lets a hook install its tools while it has the network.
    """
    repo, base = hooks.repo, spec.setup_commit
    message = git(repo.top, "show", "--no-patch", "--no-show-signature", "--format=%B", base)
    nothing = Proposal(tree_of(repo, base), base, message)
    with (checker.pooled or checker).runner.quietly():
        try:
            await hooks.judge_message(nothing)
        except HookRefused as refusal:
            if refusal.obstacles:  # Otherwise it may only dislike that message.
                raise refusal.as_fault() from None
        try:
            await hooks.judge_files(nothing)
        except HookRefused as refusal:
            if not await _may_pass_later(spec, hooks, refusal):
                raise refusal.as_fault() from None


async def _may_pass_later(spec: RunSpec, hooks: HookRunner, refusal: HookRefused) -> bool:
    result, denials = refusal.outcome.result, refusal.outcome.denials
    is_planned = denials and not possible_faults(spec, denials)
    if refusal.obstacles and not is_planned:
        return False
    report = read_report(result.whole_output, hooks.rules.text)
    if (report and report.failures) or any(c in hooks.rules.text for c in spec.checklist.own):
        return True  # It runs tests, which the work may be meant to mend.
    if may_mend(spec, hooks.checkout, hooks.rules.text, result.output):
        return True
    # Some hooks fail whenever nothing is staged, so show it the base's own commit.
    repo, base = hooks.repo, spec.setup_commit
    parent = try_git(repo.top, "rev-parse", "--verify", "--quiet", f"{base}^")
    try:
        await hooks.judge_files(Proposal(tree_of(repo, base), parent))
    except HookRefused:
        return False
    return True


def subject_rule(spec: RunSpec, hooks: HookRunner) -> str:
    """Return what to tell a model about subjects, so that its first one may pass."""
    if not hooks.has("commit-msg"):
        return ""
    flags = ("--max-count=5", "--no-merges", "--no-show-signature", "--format=%s")
    subjects = spec.secrets.hide(git(hooks.repo.top, "log", *flags, spec.base, "--"))
    return f"A git hook may check your commit's subject. The latest are:\n{fenced(subjects)}"


class HandInHooks:
    """Puts one hand-in before the hooks. A refusal is raised as an EditError, for the model."""

    def __init__(self, spec: RunSpec, workspace: Workspace, hooks: HookRunner, parent: str) -> None:
        self._spec, self._workspace, self._hooks, self._parent = spec, workspace, hooks, parent
        self.have_all_run = True

    async def judge_files(self) -> None:
        """Run the pre-commit hook on the staged work, and stage what it rewrites."""
        workspace, hooks, tree = self._workspace, self._hooks, self._workspace.tree
        assert tree
        if tree == tree_of(hooks.repo, self._parent):
            return
        if rules := hooks.changed_rules(tree):
            workspace.journal.note(f"look closely: it changes the git hooks: {list_paths(rules)}")
        proposal = Proposal(tree, self._parent)
        try:
            judged = await hooks.judge_files(proposal)
        except HookRefused as refusal:
            await self._send_back(refusal, proposal)
            return
        if rewritten := changed_paths(workspace.checkout.repo, tree, judged):
            workspace.journal.note(f"the pre-commit hook rewrote {list_paths(rewritten)}")
            workspace.admit(rewritten)
            workspace.checkout.write_files(judged, rewritten)
            workspace.stage(rewritten)
            workspace.refuse_new_secrets()

    async def judge_message(self, message: str) -> str:
        """Return the commit's message as the hooks leave it, with our trailers."""
        assert self._workspace.tree
        subject, *_, trailers = message.split("\n\n")
        proposal = Proposal(self._workspace.tree, self._parent, message)
        try:
            # The body is ours, so a model could not mend it if its lines are too long.
            judged = await self._hooks.judge_message(proposal, [f"{subject}\n\n{trailers}"])
        except HookRefused as refusal:
            advice = [f"\nThe subject was: {subject}\n{_NEW_SUBJECT}"]
            if self._spec.private:
                advice.append(_PRIVATE_SUBJECT)
            await self._send_back(refusal, proposal, " ".join(advice))
            return message
        return _with_trailers(self._workspace.journal.secrets.hide(judged), trailers.splitlines())

    async def _send_back(self, refusal: HookRefused, proposal: Proposal, advice: str = "") -> None:
        """Raise the refusal, unless the hook can run only once a person has approved the work."""
        workspace, outcome = self._workspace, refusal.outcome
        if refusal.needs_approval:
            self.have_all_run = False
            workspace.journal.note(
                f"the {refusal.hook} hook needs the network, which only approved work gets; "
                "it will run at the landing"
            )
            return
        await self._hooks.refuse_environment_fault(refusal, proposal)
        root, secrets = self._hooks.checkout.root, workspace.journal.secrets
        output = outcome.result.plain_output(root, secrets, FAILURE_CHARACTERS)
        raise EditError(f"{refusal}\n{output}".rstrip(), advice)


def _with_trailers(message: str, trailers: list[str]) -> str:
    """Put our trailers in the last paragraph, the only place where git looks for them."""
    *earlier, last = message.rstrip("\n").split("\n\n")
    lines = last.split("\n")
    if earlier and set(trailers) <= set(lines) and all(map(_TRAILER.match, lines)):
        return message
    rest = "\n".join(line for line in message.split("\n") if line not in trailers)
    *earlier, last = re.split(r"\n{2,}", rest.strip("\n"))
    has_trailers = earlier and all(map(_TRAILER.match, last.split("\n")))
    ending = [f"{last}\n" + "\n".join(trailers)] if has_trailers else [last, "\n".join(trailers)]
    return "\n\n".join([*earlier, *ending]) + "\n"
