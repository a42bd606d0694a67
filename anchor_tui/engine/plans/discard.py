"""Take a plan off the board, and restore it byte for byte."""

import json
import os
import time
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import make_folder, read_text, remove_file, replace_file
from anchor_tui.engine.git.exclude import add_ignore_lines
from anchor_tui.engine.plans import lanes, leases
from anchor_tui.engine.plans.edit import checked_text
from anchor_tui.engine.plans.lanes import DISCARDED, key_of, slug_of, split_rel
from anchor_tui.engine.plans.moves import Mover, keep_origin
from anchor_tui.engine.plans.scan import DiscardedCopy, Snapshot, UnknownPlan, discarded_copies
from anchor_tui.engine.project import DISCARDED_FOLDER, Project
from anchor_tui.engine.text import did_you_mean, one_line

# The folder gets its own `.gitignore`, which also works in a repository that is created later.
_IGNORED = ["/.gitignore", "*.[lL][oO][cC][aA][lL].[mM]*"]


@dataclass(frozen=True, slots=True)
class Discarded:
    slug: str
    rel: str  # where its text lies now
    lane: str = lanes.DRAFTS  # where it returns to
    reason: str = ""
    by: str = ""
    time: float = 0


class Discarder(Mover):
    def discard(self, rel: str, reason: str, *, force: bool = False) -> Discarded:
        """Discard a plan, keeping its branch.

        A held plan needs `force`; a running one is refused.
        """
        reason = one_line(checked_text(reason, "reason"))
        lanes.DISCARD.require(rel)
        lane, name = split_rel(rel)
        self._let_lease_appear(rel)
        with self._locked(rel):
            home = lane
            if lane == lanes.IN_PROGRESS:
                self._refuse_foreign(rel, force)
                keep_origin(self.project, name)
                home = self.origin_lane(rel)
            earlier = discarded_copies(self.project).get(key_of(slug_of(name)))
            copy = DiscardedCopy(earlier[-1].number + 1 if earlier else 1, name)
            record = {"lane": home, "reason": reason, "by": self.agent_id, "time": time.time()}
            with self._passing_lease(rel):
                make_folder(self._path(DISCARDED_FOLDER))
                add_ignore_lines(self._path(f"{DISCARDED_FOLDER}/.gitignore"), _IGNORED)
                replace_file(self._path(copy.record_rel), json.dumps(record).encode() + b"\n")
                self._rename(rel, copy.rel)
            self._record_move(name, lane, DISCARDED)
            if lane == lanes.IN_PROGRESS:
                leases.drop_lease(self.project, rel)
        return _describe(self.project, copy)

    def restore(self, reference: str) -> str:
        """Restore the newest discarded plan with this slug, and return its rel."""
        copies = discarded_copies(self.project)
        key = key_of(slug_of(os.path.basename(reference)))
        if key not in copies:
            hint = did_you_mean(key, list(copies))
            raise UnknownPlan(f"no discarded plan {reference!r}{hint}; `plan discarded` lists them")
        copy = copies[key][-1]
        with self._locked(copy.rel):
            lane = _describe(self.project, copy).lane
            taken = Snapshot(self.project).rels(key)
            if taken and split_rel(taken[0])[0] != lanes.COMPLETED:
                raise AnchorError(f"{taken[0]} now has that slug; rename it, then restore")
            rel = f"{lane}/{copy.name}"
            with self._passing_lease(rel):
                self._rename(copy.rel, rel)
            self._record_move(copy.name, DISCARDED, lane)
            remove_file(self._path(copy.record_rel))
        return rel


def list_discarded(project: Project) -> list[Discarded]:
    """Return what `restore` would bring back for each slug, newest first."""
    found = (_describe(project, copies[-1]) for copies in discarded_copies(project).values())
    return sorted(found, key=lambda discarded: -discarded.time)


def _describe(project: Project, copy: DiscardedCopy) -> Discarded:
    """Read a discarded plan's record. If that is damaged, the plan is restored as a draft."""
    bare = Discarded(slug_of(copy.name), copy.rel)
    try:
        record = json.loads(read_text(os.path.join(project.plans, copy.record_rel)))
        lane = record["lane"] if record["lane"] in lanes.RESTORE.targets else bare.lane
        reason, by = one_line(record["reason"]), one_line(record["by"])
        return Discarded(bare.slug, bare.rel, lane, reason, by, float(record["time"]))
    except (FileNotFoundError, UnreadableFile, ValueError, TypeError, KeyError, AttributeError):
        return bare
