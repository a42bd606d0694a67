"""Keep check results by tree, command and environment, so that plans on one base share them."""

import contextlib
import hashlib
import json
import os
import time
from dataclasses import asdict, replace

import msgspec

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import list_names, read_bytes, remove_file, replace_file
from anchor_tui.engine.project import Project
from anchor_tui.engine.verification.model import CheckRun

# Long enough for a night's plans. A result may depend on the date or a server, which no key covers.
_KEPT_SECONDS = 12 * 3600


class ResultStore:
    def __init__(self, project: Project, environment: object) -> None:
        self._folder, self._environment = os.path.join(project.records, "checks"), environment

    def lock_file(self, tree: str, command: str) -> str:
        """Return the file to lock while running a command, so that others wait for its result."""
        return f"{self._path(tree, command)}.lock"

    def get(self, tree: str, command: str) -> CheckRun | None:
        try:
            run = msgspec.convert(json.loads(read_bytes(self._path(tree, command))), CheckRun)
        except (OSError, UnreadableFile, ValueError, msgspec.ValidationError):
            return None
        return run if 0 <= time.time() - run.time < _KEPT_SECONDS else None

    def add(self, tree: str, command: str, run: CheckRun) -> CheckRun:
        """Save a result, and return it marked by how it compares with the one before."""
        earlier = self.get(tree, command)
        if earlier and not (earlier.outside_cause(run) or run.outside_cause(earlier)):
            # Two failures agree if they share a failing test, or neither names one.
            shared = earlier.failing_tests & run.failing_tests
            agrees = bool(earlier.failure) == bool(run.failure)
            is_same = agrees and bool(shared or earlier.failing_tests == run.failing_tests)
            # It takes three like results in a row to clear a disagreement.
            is_flaky = not agrees or (earlier.is_flaky and not earlier.is_repeated)
            run = replace(run, is_repeated=is_same, is_flaky=is_flaky)
            if run.report and earlier.report:
                unsteady = sorted(earlier.failing_tests ^ run.failing_tests)
                names = tuple(sorted({*earlier.report.unsteady, *unsteady}))
                run = replace(run, report=replace(run.report, unsteady=names))
        replace_file(self._path(tree, command), json.dumps(asdict(run)).encode())
        return run

    def forget_old(self) -> None:
        for name in list_names(self._folder):
            with contextlib.suppress(OSError):
                path = os.path.join(self._folder, name)
                if time.time() - os.path.getmtime(path) > 2 * _KEPT_SECONDS:
                    remove_file(path)

    def _path(self, tree: str, command: str) -> str:
        key = ascii((tree, command, self._environment))
        return os.path.join(self._folder, hashlib.sha256(key.encode()).hexdigest()[:32])
