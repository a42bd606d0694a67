"""The repository's hooks at a landing: on each commit that has not met them, and on the merge."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from anchor_tui.engine.commands.hooks.files import PRE_MERGE_COMMIT
from anchor_tui.engine.commands.hooks.runner import HookRefused, HookRunner, Proposal
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import merge_base
from anchor_tui.engine.git.trees import tree_changes, tree_of, tree_with
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.text import list_paths, one_line

_OUTPUT_CHARACTERS = 3500


class LandingRefused(AnchorError):
    def __init__(self, summary: str, output: str, needs_amending: bool = False) -> None:
        super().__init__(summary)
        self.output, self.needs_amending = output, needs_amending


class LandingHooks:
    """Judges what `tip` would bring to `onto`. No commit is rewritten: a person approved these."""

    def __init__(self, hooks: HookRunner, journal: Journal, onto: str, tip: str) -> None:
        self._hooks, self._repo, self._journal = hooks, hooks.repo, journal
        self._onto, self._tip = onto, tip

    async def judge_commits(self) -> None:
        """Judge each commit by itself, since a secret that a later one removes stays in history."""
        for commit, *parents in self._unjudged():
            message = self._message(commit)
            subject = one_line(message.partition("\n")[0])
            self._journal.note(f"running the hooks on {commit[:7]} {subject}")
            tree, parent = tree_of(self._repo, commit), next(iter(parents), None)
            if len(parents) > 1:
                parent = self._without_resolutions(commit)
            proposal = Proposal(tree, parent, message, is_approved=True)
            what = f"commit {commit[:7]} of {self._hooks.branch}; amend or squash it"
            async with self._refusing(what, proposal, needs_amending=True):
                await self._judge_files(proposal)
                if len(parents) < 2:  # A merge's message is git's or ours.
                    await self._hooks.judge_message(proposal)
            self._hooks.record_passed(commit)

    async def judge_whole_change(self) -> None:
        """Judge the branch's files as if they were one commit."""
        if self._unjudged():
            fork = merge_base(self._repo, self._onto, self._tip)
            proposal = Proposal(tree_of(self._repo, self._tip), fork, is_approved=True)
            async with self._refusing(f"the changes of {self._hooks.branch}", proposal):
                await self._judge_files(proposal)

    async def judge_new_commit(self, tree: str, message: str, others: Sequence[str]) -> str:
        """Judge a squash or a revert, and return the first message that the hooks accept."""
        proposal = Proposal(tree, self._onto, message, is_approved=True)
        async with self._refusing(f"the changes of {self._hooks.branch}", proposal):
            await self._judge_files(proposal)
        return await self._judge_message(proposal, others)

    async def judge_merge(self, tree: str, message: str, *, is_edited: bool) -> str:
        """Return the merge's message as the hooks leave it.

        If they refuse ours, try git's own, a conventional one, and the last commit's subject.
        """
        branch, last = self._hooks.branch, self._message(self._tip).partition("\n")[0]
        if branch not in message:  # as for a private plan
            branch = self._tip[:10]
        others = [f"Merge branch '{branch}'\n", f"chore: merge {branch}\n", f"{last}\n"]
        proposal = Proposal(tree, self._onto, message, merged=self._tip, is_approved=True)
        async with self._refusing(f"the merge of {branch}", proposal):
            await self._hooks.judge_files(proposal, PRE_MERGE_COMMIT)
        return await self._judge_message(proposal, () if is_edited else others)

    async def _judge_message(self, proposal: Proposal, others: Sequence[str]) -> str:
        what = "the message; give another with --message"
        async with self._refusing(what, proposal, needs_amending=True):
            return self._journal.secrets.hide(await self._hooks.judge_message(proposal, others))

    def _unjudged(self) -> list[list[str]]:
        """Return each commit that has not passed these hooks, oldest first, with its parents."""
        flags = ("--reverse", "--topo-order", "--parents")
        rows = git(self._repo.top, "rev-list", *flags, f"{self._onto}..{self._tip}", "--")
        passed = self._hooks.passed_commits()
        return [row for row in map(str.split, rows.splitlines()) if row[0] not in passed]

    def _message(self, commit: str) -> str:
        flags = ("--no-patch", "--no-show-signature", "--format=%B")
        return git(self._repo.top, "show", *flags, commit).rstrip("\n") + "\n"

    def _without_resolutions(self, merge: str) -> str:
        """Return a parent beside which a merge changes only the files that no side had so."""
        repo, flags = self._repo, ("-r", "-c", "-z", "--name-only", "--no-commit-id")
        own = set(git(repo.top, "diff-tree", *flags, merge).split("\0"))
        old = {c.path: c.old for c in tree_changes(repo, f"{merge}^", merge) if c.path in own}
        return self._hooks.scratch_commit(tree_with(repo, tree_of(repo, merge), old))

    async def _judge_files(self, proposal: Proposal) -> None:
        """Also refuse files that pass only once the hook has rewritten them, if they land so."""
        repo, tree, parent = self._repo, proposal.tree, proposal.parent
        own = {change.path for change in tree_changes(repo, parent, tree)} if parent else None
        if own == set():
            return
        judged = await self._hooks.judge_files(proposal)
        rewritten = {c.path for c in tree_changes(repo, tree, judged) if not own or c.path in own}
        rewritten -= {change.path for change in tree_changes(repo, tree, self._tip)}
        # A hook that stamps a date on a file would never be satisfied.
        if rewritten and await self._hooks.judge_files(replace(proposal, tree=judged)) == judged:
            raise LandingRefused(
                f"the pre-commit hook would rewrite {list_paths(rewritten)}; "
                f"commit that on {self._hooks.branch}",
                self._hooks.checkout.diff(tree, judged),
            )

    @contextlib.asynccontextmanager
    async def _refusing(
        self, what: str, proposal: Proposal, *, needs_amending: bool = False
    ) -> AsyncIterator[None]:
        try:
            yield
        except HookRefused as refusal:
            await self._hooks.refuse_environment_fault(refusal, proposal)
            root, secrets = self._hooks.checkout.root, self._journal.secrets
            output = refusal.outcome.result.plain_output(root, secrets, _OUTPUT_CHARACTERS)
            raise LandingRefused(
                f"the {refusal.hook} hook refused {what}", output, needs_amending
            ) from None
