"""Move or discard several plans at once, and undo a person's moves."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.lanes import PROMOTE, split_rel
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot


class BatchMove(NamedTuple):
    rels: list[str]  # where the plans that moved are now
    refusals: list[AnchorError]

    def raise_refusals(self) -> None:
        if self.refusals and len(self.rels) + len(self.refusals) == 1:
            raise self.refusals[0]
        if self.refusals:
            causes = "; ".join(map(str, self.refusals[:3]))
            raise AnchorError(f"{len(self.rels)} moved, {len(self.refusals)} did not: {causes}")


def promote_all(mover: Mover, rels: list[str], lane: str) -> BatchMove:
    """Move nothing unless all are drafts. After that, one refusal does not stop the others."""
    for rel in rels:
        PROMOTE.require(rel)
    return _move_each(mover, dict.fromkeys(rels), lambda rel: mover.promote(rel, lane))


class _Undo(NamedTuple):
    rels: list[str]  # where its plans are now, or were before a discard
    move_back: Callable[[], str]
    is_discard: bool = False


class UndoStack:
    """One person's moves, newest last. An undo is an ordinary move, and can be refused."""

    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self._undos: list[_Undo] = []

    def can_undo(self, snapshot: Snapshot) -> bool:
        """Not once the newest move's plans have moved on. Opens no file."""
        newest = self._undos[-1] if self._undos else None
        return bool(newest and (newest.is_discard or any(map(snapshot.plan, newest.rels))))

    def add_move(self, old_rel: str, new_rel: str) -> None:
        if new_rel != old_rel:
            move_back = partial(self._mover.move_as_person, new_rel, split_rel(old_rel)[0])
            self._undos.append(_Undo([new_rel], move_back))

    def move_all(self, rels: list[str], move: Callable[[str], str]) -> BatchMove:
        """Move several plans, as one step to undo. `move` takes a rel and returns the new one."""
        origins: dict[str, str] = {}

        def move_one(rel: str) -> str:
            if (moved := move(rel)) != rel:
                origins[moved] = split_rel(rel)[0]
            return moved

        moved = _move_each(self._mover, rels, move_one)
        self._add(list(origins), lambda rel: self._mover.move_as_person(rel, origins[rel]))
        return moved

    def discard_all(self, rels: list[str], reason: str, *, force: bool = False) -> BatchMove:
        """Discard several plans, as one step to undo. The result has the rels that they had."""
        discarder = Discarder(self._mover.project, self._mover.agent_id)

        def discard(rel: str) -> str:
            discarder.discard(rel, reason, force=force)
            return rel

        gone = _move_each(self._mover, rels, discard)
        self._add(gone.rels, lambda rel: discarder.restore(split_rel(rel)[1]), is_discard=True)
        return gone

    def undo(self, snapshot: Snapshot) -> tuple[str, str]:
        """Undo the newest move. Return where its plan was, and where it is now."""
        if not self.can_undo(snapshot):
            raise AnchorError("Nothing to undo: you have moved no plan, or it has moved on since")
        undo = self._undos.pop()
        return undo.rels[0], undo.move_back()

    def _add(
        self, rels: list[str], move_back: Callable[[str], str], *, is_discard: bool = False
    ) -> None:
        def move_all_back() -> str:
            back = _move_each(self._mover, rels, move_back)
            back.raise_refusals()
            return back.rels[0]

        if rels:
            self._undos.append(_Undo(rels, move_all_back, is_discard))


def _move_each(mover: Mover, rels: Iterable[str], move: Callable[[str], str]) -> BatchMove:
    moved = BatchMove([], [])
    with mover.batch():
        for rel in rels:
            try:
                moved.rels.append(move(rel))
            except AnchorError as error:
                moved.refusals.append(error)
    return moved
