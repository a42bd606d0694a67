"""Run a project's commands in one worktree: `setup`, checks, hooks and agents."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from dataclasses import dataclass, replace

from anchor_tui.engine.commands import environment
from anchor_tui.engine.commands.access import Access, allow_worktree, grant
from anchor_tui.engine.commands.denials import (
    PORT_STILL_TAKEN,
    Denial,
    Surroundings,
    deleted_build_output,
    find_denials,
)
from anchor_tui.engine.commands.dependencies.borrowing import Borrower
from anchor_tui.engine.commands.installed import (
    PROJECT_VARIABLE,
    Installed,
    setup_inputs,
    setup_recipe,
)
from anchor_tui.engine.commands.runner import CommandResult, run_command
from anchor_tui.engine.commands.sandbox.policy import PORT_CLASH, Policy
from anchor_tui.engine.config import OFF, SETTINGS_FILE, Settings, full_path
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import make_folder, remove_tree
from anchor_tui.engine.git.untracked import take_inventory
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.locks import locked_when_free
from anchor_tui.engine.project import is_within, user_dir
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.text import list_paths

_FOLDER = re.compile(r"dist|_?build|out|target|esm|cjs|gen|generated|\.next|\.output")
_COMPILED = re.compile(r".+\.(?:so|dylib|pyd|node|o|a|wasm)")
_NEVER_COMPILED = (".py", ".pyi", ".js", ".md", ".rst", ".txt")
# These build tools notice changed source themselves, and need their earlier output.
_INCREMENTAL = re.compile(r"\b(?:c?make|ninja|meson|cargo|mvnw?|gradlew?|mix)\b")

_PORT_TAKEN = re.compile(r"address already in use|EADDRINUSE|AddrInUse|BindException", re.I)

_EVIDENCE_CHARACTERS = 1500


def is_build_output(path: str) -> bool:
    folder, name = os.path.split(path)
    is_javascript_lib = name == "lib" and os.path.exists(f"{folder}/package.json")
    return bool(_FOLDER.fullmatch(name) or _COMPILED.fullmatch(name) or is_javascript_lib)


def is_outdated(output: str, changed: Collection[str], command: str) -> bool:
    """Return whether this build output's source changed and the command won't rebuild it."""
    if _COMPILED.fullmatch(output):
        sources = [path for path in changed if not path.endswith(_NEVER_COMPILED)]
    else:  # A package's output lies in the package's folder.
        sources = [path for path in changed if is_within(path, os.path.dirname(output))]
    return bool(sources) and not _INCREMENTAL.search(command)


def is_reported_missing(output: str, said: str) -> bool:
    """Return whether a failed command's output names build output that is missing."""
    name = re.escape(os.path.basename(output).lstrip(".").partition(".")[0])
    return not os.path.lexists(output) and bool(re.search(rf"[/.'\"]{name}\b|\b{name}/", said))


def found_port_taken(result: CommandResult) -> bool:
    return bool(_PORT_TAKEN.search(result.long_output))


def shared_a_port(result: CommandResult) -> bool:
    """Return whether a command used a port at the same time as another confined command."""
    return any(report.startswith(PORT_CLASH) for report in result.reports)


@contextlib.asynccontextmanager
async def turn(on_wait: Callable[[], None], *, alone: bool) -> AsyncIterator[None]:
    """Wait for a turn to run a check, shared or alone.

    A check that waits to run alone holds the queue's lock, so that no new check overtakes it.
    """
    lock = os.path.join(user_dir("STATE", ".local/state"), "checks", os.uname().nodename)
    async with contextlib.AsyncExitStack() as held:
        async with locked_when_free(f"{lock}.queue", on_wait):
            await held.enter_async_context(locked_when_free(lock, on_wait, shared=not alone))
        yield


class EnvironmentFault(AnchorError):
    """The host or the settings stop a command from working. This is not the model's fault."""


@dataclass(frozen=True, slots=True)
class CommandOutcome:
    result: CommandResult
    denials: list[Denial]

    @property
    def advice(self) -> str:
        return "".join(f"\n{denial.text}" for denial in self.denials)


class WorktreeRunner:
    """Runs commands in one worktree. Call `prepare` first."""

    def __init__(
        self,
        checkout: Checkout,
        project_root: str,
        settings: Settings,
        secrets: Secrets,
        mechanism: str,
        on_output: Callable[[str], None] = lambda _: None,
        on_note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.checkout, self._project_root = checkout, project_root
        self._settings, self._secrets, self._mechanism = settings, secrets, mechanism
        self._on_output, self._on_note = on_output, on_note
        self._setup_home = os.path.join(checkout.data_folder, "home")
        self._cache = os.path.join(checkout.data_folder, "cache")
        self._borrower = Borrower(checkout, project_root)
        self._inputs: list[str] = []  # the checkout's files that `setup` names
        # Build output that `setup` made from the files of `_built_from`.
        self._built: list[str] = []
        self._built_from = ""
        self._recipe = ""
        self._shared_policy: Policy | None = None

    @property
    def is_confined(self) -> bool:
        return self._mechanism != OFF

    @property
    def borrowed(self) -> list[str]:
        """The operator's folders that the worktree's dependencies come from."""
        return self._borrower.borrowed

    def environment_key(self) -> object:
        """Return what a check's result depends on besides its files. Call `prepare` first."""
        checkout, sandbox = self.checkout, self._settings.sandbox
        variables = environment.listed_variables(
            sandbox.env, network=sandbox.network, indexes=False
        )
        return (
            *(os.uname().nodename, self._mechanism, sandbox, self._recipe, self._borrower.versions),
            checkout.root if checkout.is_users else checkout.prefix,
            sorted(variables.items()),
        )

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        """Keep commands' output out of the log. It still counts as a sign of work."""
        on_output = self._on_output
        self._on_output = lambda _: on_output("")
        try:
            yield
        finally:
            self._on_output = on_output

    async def prepare(self, *, repeat_setup: bool = False) -> None:
        """Clear what earlier checks left, run `setup` if due, and provide dependencies."""
        checkout = self.checkout
        make_folder(self._cache)
        if checkout.is_users:
            await asyncio.to_thread(self._borrower.borrow, None, self._setup_home)
            return
        record = os.path.join(checkout.data_folder, "installed")
        installed = Installed.load(record)
        await asyncio.to_thread(installed.restore, checkout.untracked_entries())
        if repeat_setup:
            installed.recipe = ""
        try:
            await self._set_up(installed)
            await asyncio.to_thread(self._borrower.borrow, installed, self._setup_home)
        finally:
            installed.save(record)
            checkout.keep_untracked()
        self._built = list(filter(is_build_output, installed.by_setup))
        self._built_from, self._recipe = checkout.head, installed.recipe
        self._secrets.add_files(checkout.root, [*checkout.files, *installed.by_setup])

    async def _set_up(self, installed: Installed) -> None:
        checkout, command = self.checkout, self._settings.setup
        self._inputs = setup_inputs(checkout, self._project_root, command) if command else []
        recipe = setup_recipe(checkout, command, self._inputs) if command else ""
        has_built = any(map(is_build_output, installed.by_setup))
        has_old_build = has_built and installed.commit != checkout.head
        if installed.recipe == recipe and not has_old_build and (command or not installed.by_setup):
            return
        installed.recipe = ""
        installed.remove_copies()
        if not command:
            for path in (*installed.by_setup, self._setup_home):
                remove_tree(path)
            installed.by_setup = {}
            return
        self._on_note(f"setting up {os.path.basename(checkout.top)}")
        make_folder(self._setup_home)
        make_folder(submodules := os.path.join(checkout.git_dir, "modules"))
        self._borrower.make_target_for_setup(self._setup_home)
        variables = {PROJECT_VARIABLE: self._project_root}
        access = Access(network=True, write=[submodules], variables=variables, is_setup=True)
        checkout.wait_for_index()
        try:
            outcome = await self.run(command, self._settings.check_timeout, access)
        finally:
            # Checks use this home folder too, and must not see the settings that only `setup` may
            # read.
            environment.remove_links(self._setup_home, environment.home_links(for_setup=True))
            rewritten = checkout.undo_tracked_changes()
            made = checkout.untracked_entries()
            self._borrower.redirect_what_setup_installed(made, self._setup_home)
            installed.by_setup = {path: take_inventory(path) for path in made}
        if failure := outcome.result.failure:
            raise EnvironmentFault(
                f"setup {failure}: mend `setup` in {SETTINGS_FILE}{outcome.advice}\n"
                f"{outcome.result.output[-_EVIDENCE_CHARACTERS:]}".rstrip()
            )
        installed.recipe, installed.commit = recipe, checkout.head
        if rewritten:
            self._on_note(f"undid setup's changes to tracked {list_paths(rewritten)}")

    async def check(self, command: str, access: Access | None = None) -> CommandOutcome:
        """Run a check on the staged files, after deleting outdated output of `setup`."""
        changed = self.checkout.staged_since(self._built_from) if self._built else []
        outdated = [path for path in self._built if is_outdated(path, changed, command)]
        for path in filter(self.checkout.is_plain, outdated):
            remove_tree(path)
        outcome = await self._run_check(command, access or Access())
        said = outcome.result.long_output if outcome.result.failure else ""
        missed = [path for path in self._built if is_reported_missing(path, said)]
        denials = [deleted_build_output(path, self.checkout.root) for path in missed]
        return replace(outcome, denials=[*denials, *outcome.denials])

    async def _run_check(self, command: str, access: Access) -> CommandOutcome:
        """Run a check.

        If checks share the host's ports and it finds its port taken, run it again alone.
        """
        limit = self._settings.check_timeout
        if self._mechanism == "namespaces" and not self._settings.sandbox.network:
            return await self.run(command, limit, access)
        async with turn(self._touch, alone=False):
            outcome = await self.run(command, limit, access)
        # Without the seccomp filter, a check could also pass by reaching another check's server.
        is_guarded = self._mechanism == "landlock" and not self._settings.sandbox.network
        has_clashed = found_port_taken(outcome.result) or shared_a_port(outcome.result)
        if not has_clashed or (is_guarded and not outcome.result.failure):
            return outcome
        self._on_note("the check found a port taken; it runs again once no other check is running")
        async with turn(self._touch, alone=True):
            outcome = await self.run(command, limit, access)
        if outcome.result.failure and found_port_taken(outcome.result):
            return replace(outcome, denials=[*outcome.denials, PORT_STILL_TAKEN])
        return outcome

    def redirect(self, command: str) -> str:
        """Return a check as it is run here, with the worktree's environments."""
        return self._borrower.redirect(command)

    async def run(
        self,
        command: str,
        time_limit: float,
        access: Access,
        translate: Callable[[str], str] | None = None,
    ) -> CommandOutcome:
        checkout, home = self.checkout, ""
        checkout.wait_for_index()
        redirected = command if access.is_agent else self.redirect(command)
        variables = self.variables(access)
        with contextlib.ExitStack() as held:
            held.callback(checkout.restore_git_file)
            policy = None
            if self.is_confined:
                policy, home = held.enter_context(self._sandbox(access))
                cache = None if access.is_setup else self._cache
                variables = environment.home_variables(home, policy, cache) | variables
                variables |= environment.lfs_variables(checkout.common_dir, policy)
            result = await run_command(
                redirected,
                checkout.root,
                variables,
                policy,
                time_limit=time_limit,
                secrets=self._secrets,
                on_output=self._on_output,
                activity_file=checkout.activity_file,
                translate=translate,
            )
        result = replace(result, command=command)
        where = Surroundings(checkout.root, self._project_root, home, variables, policy)
        return CommandOutcome(result, find_denials(result, where))

    @contextlib.contextmanager
    def _sandbox(self, access: Access) -> Iterator[tuple[Policy, str]]:
        """Yield the policy and the home folder for one command."""
        sandbox, root = self._settings.sandbox, self._project_root
        if self._shared_policy is None:
            self._shared_policy = environment.system_policy(self._mechanism, sandbox, root)
            allow_worktree(self._shared_policy, self.checkout, self._borrower)
        with environment.temporary_space(self._shared_policy) as policy:
            for path in (*self._inputs, *self._borrower.readable()):
                policy.allow(path)
            named = (full_path(root, path) for path in (*sandbox.read, *sandbox.write))
            yield policy, grant(policy, access, self._setup_home, self._cache, named)

    def _touch(self) -> None:
        self._on_output("")

    def variables(self, access: Access) -> dict[str, str]:
        sandbox = self._settings.sandbox
        if access.is_agent or self.is_confined:
            names = [*sandbox.env, *access.passed]
            names += () if self.is_confined else environment.HOME_VARIABLES
            network = access.network or sandbox.network
            variables = environment.listed_variables(
                names, network=network, indexes=access.is_setup or access.indexes
            )
        else:
            variables = self._secrets.environment_without_keys()
            # Python would trust a cached module if the edited source has the same size and time in
            # seconds.
            variables.pop("PYTHONPYCACHEPREFIX", None)
        variables = self._borrower.activate(variables, for_setup=access.is_setup)
        return {**variables, "PYTHONDONTWRITEBYTECODE": "1", **access.variables}
