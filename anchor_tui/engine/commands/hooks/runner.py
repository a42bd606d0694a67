"""Run the repository's hooks on a tree and a message, as `git commit` would, but confined.

A hook sees a git folder of its own at `.git`, so it cannot touch the real index or any branch. The
last approved commit's hooks always judge, whatever the work does to them.
"""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.environment import program_paths
from anchor_tui.engine.commands.hooks.files import MESSAGE_HOOKS, PRE_COMMIT, HookRules, Hooks
from anchor_tui.engine.commands.worktree import CommandOutcome, EnvironmentFault, WorktreeRunner
from anchor_tui.engine.config import SETTINGS_FILE, Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import append_line, create_file, make_folder, read_bytes, remove_tree
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.signing import commit_tree
from anchor_tui.engine.git.trees import (
    ABSENT,
    tree_changes,
    tree_entries,
    tree_of,
    tree_with,
    write_blob,
)
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import literal

# Its git folder is deleted when the command ends, so the script copies out what we need.
_SCRIPT = """\
cd "$HOOK_TOP" || exit
if [ -x "$HOOK_FILE" ]; then "$HOOK_FILE" $HOOK_ARGUMENTS; fi
code=$?
git diff-index --cached --name-only -z "$HOOK_TREE" > "$HOOK_RESULTS/staged"
cp .git/COMMIT_EDITMSG "$HOOK_RESULTS/message"
exit $code
"""
_MESSAGE_FILE = ".git/COMMIT_EDITMSG"
# In the words of shells, pre-commit, Node and lint-staged.
_CANNOT_START = re.compile(
    r"^.*(?:: (?:command )?not found|` not found|: bad interpreter|spawn \S+ ENOENT"
    r"|\[ENOENT\]|failed without output \(ENOENT\)|env: .*No such file).*",
    re.M,
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w.$)}])/[\w./@+-]+|(?<=['\"])/[^'\"\n]+(?=['\"])")
_EVIDENCE_CHARACTERS = 1500
_PASSED_FILE = "hooks-passed"  # among the project's records: a commit and the hooks' digest a line


@dataclass(frozen=True, slots=True)
class Proposal:
    """A commit as the hooks see it, before it is made."""

    tree: str
    parent: str | None
    message: str = ""
    merged: str = ""  # the second parent of a merge
    is_approved: bool = False  # by a person, so that its hooks may have the network


class HookRefused(AnchorError):
    def __init__(self, hook: str, outcome: CommandOutcome, *, was_offline: bool) -> None:
        super().__init__(f"the {hook} hook {outcome.result.failure or 'emptied the message'}")
        self.hook, self.outcome = hook, outcome
        settings = (denial.setting for denial in outcome.denials)
        self.needs_approval = was_offline and any(s.startswith("network") for s in settings)

    @property
    def obstacles(self) -> set[str]:
        """What kept the hook from running at all, such as a missing program or a refused file."""
        result = self.outcome.result
        found = {denial.text for denial in self.outcome.denials}
        found.update(_CANNOT_START.findall(literal(result.long_output)))
        if result.exit_code in (None, 126, 127):
            found.add("it ran into a limit" if result.exit_code is None else "a program is missing")
        return found

    def as_fault(self) -> EnvironmentFault:
        output = literal(self.outcome.result.output[-_EVIDENCE_CHARACTERS:])
        return EnvironmentFault(
            f"{self} on the untouched base{self.outcome.advice}\n"
            f"mend the hook, or have `setup` in {SETTINGS_FILE} supply what it needs\n"
            f"{output}".rstrip()
        )


class HookRunner:
    """Runs hooks in one prepared, pooled worktree, and leaves it as it was."""

    def __init__(
        self,
        project: Project,
        runner: WorktreeRunner,
        hooks: Hooks,
        settings: Settings,
        branch: str,
        approved: str,
    ) -> None:
        """The hooks see `branch` checked out. Their tracked files come from commit `approved`."""
        self._runner, self.checkout, self.repo = runner, runner.checkout, runner.checkout.origin
        self._hooks, self._time_limit = hooks, settings.check_timeout
        self.branch, self._approved = branch, approved
        self._passed_file = os.path.join(project.records, _PASSED_FILE)
        self.rules = HookRules(self.repo, hooks, approved)

    def has(self, hook: str) -> bool:
        return self._hooks.may_have(hook)

    def record_passed(self, commit: str) -> None:
        append_line(self._passed_file, f"{commit} {self.rules.digest}".encode())

    def passed_commits(self) -> set[str]:
        """Return the commits that these same hooks have accepted."""
        if not os.path.exists(self._passed_file):
            return set()
        rows = (row.partition(" ") for row in _read_result(self._passed_file).splitlines())
        return {commit for commit, _, digest in rows if digest == self.rules.digest}

    def changed_rules(self, tree: str) -> list[str]:
        """Return the files in which a tree changes the hooks or their settings."""
        return list(self.rules.undoing(tree_changes(self.repo, self._approved, tree)))

    async def judge_files(self, proposal: Proposal, hook: str = PRE_COMMIT) -> str:
        """Return the tree as the hook leaves it, or raise HookRefused.

        If the work changes the hooks, the approved ones judge it first, without those changes.
        """
        if not self.has(hook):
            return proposal.tree
        under_old_rules = self._under_approved_rules(proposal)
        if under_old_rules.tree != proposal.tree:
            await self._run_and_restage(hook, under_old_rules)
        return await self._run_and_restage(hook, proposal)

    async def judge_message(self, proposal: Proposal, alternatives: Sequence[str] = ()) -> str:
        """Return the first message that the hooks accept, as they leave it.

        If they accept neither the proposal's nor an alternative, raise the last HookRefused.
        """
        *earlier, last = proposal.message, *alternatives
        proposal = self._under_approved_rules(proposal)
        for message in earlier:
            with contextlib.suppress(HookRefused):
                return await self._run_message_hooks(replace(proposal, message=message))
        return await self._run_message_hooks(replace(proposal, message=last))

    async def refuse_environment_fault(self, refusal: HookRefused, proposal: Proposal) -> None:
        """Raise EnvironmentFault if the hook meets the same obstacle without the work.

        It is given the same files, with their approved content, since many hooks go by file name.
        """
        if not refusal.obstacles:
            return
        changes = tree_changes(self.repo, self._approved, proposal.tree)
        rules, empty = self.changed_rules(proposal.tree), write_blob(self.repo, "")
        changes = [change for change in changes if change.path not in rules]
        added = {change.path: empty for change in changes if change.old == ABSENT}
        tree = tree_with(self.repo, tree_of(self.repo, self._approved), added)
        parent = self.scratch_commit(tree_with(self.repo, tree, {c.path: ABSENT for c in changes}))
        try:
            await self._run(refusal.hook, Proposal(tree, parent, proposal.message or "Try\n"))
        except HookRefused as on_base:
            if on_base.obstacles & refusal.obstacles:
                raise on_base.as_fault() from None

    def scratch_commit(self, tree: str) -> str:
        """Make a commit that serves only as a proposal's parent."""
        parents, identity = [self._approved], self.checkout.identity
        return commit_tree(self.repo, tree, parents, "Scratch\n", identity, signed=False)

    def _under_approved_rules(self, proposal: Proposal) -> Proposal:
        old = self.rules.undoing(tree_changes(self.repo, self._approved, proposal.tree))
        return replace(proposal, tree=tree_with(self.repo, proposal.tree, old))

    async def _run_message_hooks(self, proposal: Proposal) -> str:
        for hook in filter(self.has, MESSAGE_HOOKS):
            proposal = replace(proposal, message=(await self._run(hook, proposal)).message)
        return proposal.message

    async def _run_and_restage(self, hook: str, proposal: Proposal) -> str:
        """A formatter often fails because it has changed a file. Then stage that, and try again."""
        result, refusal = await self._try(hook, proposal)
        if refusal and result.tree != proposal.tree:
            result, refusal = await self._try(hook, result)
        if refusal:
            raise refusal
        return result.tree

    async def _run(self, hook: str, proposal: Proposal) -> Proposal:
        result, refusal = await self._try(hook, proposal)
        if refusal:
            raise refusal
        return result

    async def _try(self, hook: str, proposal: Proposal) -> tuple[Proposal, HookRefused | None]:
        """Run one hook. Return the proposal with the hook's changes, and its refusal if any."""
        checkout, is_online = self.checkout, self._is_trusted(proposal)
        remove_tree(results := os.path.join(checkout.data_folder, "hook-results"))
        make_folder(results)
        access = self._access(hook, proposal, results, is_online=is_online)
        with checkout.showing(proposal.tree):
            with self._installed(proposal):
                outcome = await self._runner.run(_SCRIPT, self._time_limit, access)
            rewritten = set(_read_result(f"{results}/staged").split("\0")[:-1])
            if outcome.result.failure and proposal.parent:
                own = {c.path for c in tree_changes(self.repo, proposal.parent, proposal.tree)}
                modified = set(checkout.status().modified)
                rewritten.update(path for path in own if checkout.repo.relative(path) in modified)
            paths = [checkout.repo.relative(path) for path in sorted(rewritten)]
            result = replace(proposal, tree=checkout.tree_with_files(paths)) if paths else proposal
        if hook in MESSAGE_HOOKS:
            message = git(self.repo.top, "stripspace", stdin=_read_result(f"{results}/message"))
            result = replace(result, message=message and f"{message}\n")
        remove_tree(results)
        was_emptied = proposal.message.strip() and not result.message
        is_refused = outcome.result.failure or was_emptied
        return result, HookRefused(hook, outcome, was_offline=not is_online) if is_refused else None

    def _is_trusted(self, proposal: Proposal) -> bool:
        """A hook may run the work's code, so only approved work gets the network and its tokens."""
        return proposal.is_approved or proposal.tree == tree_of(self.repo, self._approved)

    def _access(self, hook: str, proposal: Proposal, results: str, *, is_online: bool) -> Access:
        checkout, hooks = self.checkout, self._hooks
        # pre-commit keeps the tools that it installs here. Checks cannot write to it.
        make_folder(tools := os.path.join(checkout.data_folder, "hook-tools"))
        # The operator's own hook may name a program, as pre-commit's names its Python.
        named = [path for script in hooks.scripts for path in _ABSOLUTE_PATH.findall(script)]
        named += filter(os.path.isabs, hooks.files)
        read = [p for path in named if os.access(path, os.X_OK) for p in program_paths(path)]
        arguments = {
            "prepare-commit-msg": f"{_MESSAGE_FILE} {'merge' if proposal.merged else 'message'}",
            "commit-msg": _MESSAGE_FILE,
        }
        variables = {
            "HOOK_TOP": checkout.top,
            "HOOK_FILE": os.path.join(checkout.top, hooks.path(hook)),
            "HOOK_ARGUMENTS": arguments.get(hook, ""),
            "HOOK_TREE": proposal.tree,
            "HOOK_RESULTS": results,
            "GIT_EDITOR": ":",
            "PRE_COMMIT_HOME": os.path.join(tools, "pre-commit"),
        }
        return Access(
            network=is_online,
            indexes=is_online,
            read=[*read, *filter(os.path.isabs, [hooks.folder])],
            write=[results, tools],
            variables=variables | checkout.identity,
        )

    @contextlib.contextmanager
    def _installed(self, proposal: Proposal) -> Iterator[None]:
        """Put a private git folder, and the hooks that the tree lacks, into the worktree."""
        top, hooks = self.checkout.top, self._hooks
        self._make_git_folder(
            folder := os.path.join(self.checkout.data_folder, "hook-git"), proposal
        )
        inside = [path for path in (*hooks.files, *hooks.links) if not os.path.isabs(path)]
        tracked = tree_entries(self.repo, proposal.tree, inside) if inside else {}
        places = {path: os.path.join(top, path) for path in inside if path not in tracked}
        try:
            remove_tree(f"{top}/.git")
            os.rename(folder, f"{top}/.git")
            for path, place in places.items():
                if not _is_plain_folder(os.path.dirname(place)):
                    raise AnchorError(f"a link or a file has taken the place of {hooks.folder}")
                remove_tree(place)
                if path in hooks.links:
                    make_folder(os.path.dirname(place))
                    os.symlink(os.path.join(top, hooks.links[path]), place)
                else:
                    create_file(place, *hooks.files[path])
            yield
        finally:
            self.checkout.restore_git_file()
            for place in places.values():
                if os.path.lexists(place) and _is_plain_folder(os.path.dirname(place)):
                    remove_tree(place)

    def _make_git_folder(self, folder: str, proposal: Proposal) -> None:
        self.checkout.make_git_folder(folder)
        own = f"refs/heads/{self.branch}"
        shape = "--format=%(objectname) %(refname)"
        rows = git(self.repo.top, "for-each-ref", shape, "refs/heads", "refs/remotes", "refs/tags")
        refs = [row for row in rows.splitlines() if row.partition(" ")[2] != own]
        if proposal.parent:
            refs.append(f"{proposal.parent} {own}")
        files = {
            "HEAD": f"ref: {own}\n",
            "packed-refs": "".join(f"{row}\n" for row in refs),
            "COMMIT_EDITMSG": proposal.message,
        }
        if proposal.merged:
            files |= {"MERGE_HEAD": f"{proposal.merged}\n", "MERGE_MSG": proposal.message}
        for name, text in files.items():
            with open(f"{folder}/{name}", "wb") as file:
                file.write(os.fsencode(text))
        with open(f"{folder}/config", "ab") as file:
            file.writelines(os.fsencode(_as_config(*setting)) for setting in self._hooks.settings)


def _is_plain_folder(folder: str) -> bool:
    return os.path.realpath(folder) == folder and not os.path.isfile(folder)


def _read_result(path: str) -> str:
    """Read a file that a hook may have written. A link could lead out of the sandbox."""
    is_file = os.path.isfile(path) and not os.path.islink(path)
    return os.fsdecode(read_bytes(path, 1 << 26)) if is_file else ""


def _as_config(key: str, value: str) -> str:
    """Write one setting as git's config files do."""

    def quoted(text: str) -> str:
        return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("\n", r"\n") + '"'

    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    heading = f"{section} {quoted(subsection)}" if dot else section
    return f"[{heading}]\n\t{name} = {quoted(value)}\n"
