"""Promote or discard several drafts at once, and undo a person's moves."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.lanes import DRAFTS, PROMOTE, split_rel
from anchor_tui.engine.plans.moves import Mover


class BatchMove(NamedTuple):
    rels: list[str]  # where the plans that moved are now
    refusals: list[AnchorError]

    def raise_refusals(self) -> None:
        if self.refusals:
            causes = "; ".join(map(str, self.refusals[:3]))
            raise AnchorError(f"{len(self.rels)} moved, {len(self.refusals)} did not: {causes}")


def promote_all(mover: Mover, rels: list[str], lane: str) -> BatchMove:
    """Move nothing unless all are drafts. After that, one refusal does not stop the others."""
    for rel in rels:
        PROMOTE.require(rel)
    return _move_each(mover, dict.fromkeys(rels), lambda rel: mover.promote(rel, lane))


class UndoStack:
    """One person's moves, newest last. An undo is an ordinary move, and can be refused."""

    def __init__(self, mover: Mover) -> None:
        self._mover = mover
        self._undos: list[tuple[str, Callable[[], str]]] = []  # each with its plan's rel now

    def __bool__(self) -> bool:
        return bool(self._undos)

    def add_move(self, old_rel: str, new_rel: str) -> None:
        if new_rel != old_rel:
            move_back = partial(self._mover.move_as_person, new_rel, split_rel(old_rel)[0])
            self._undos.append((new_rel, move_back))

    def add_discard(self, old_rel: str, copy_rel: str) -> None:
        discarder = Discarder(self._mover.project, self._mover.agent_id)
        self._undos.append((copy_rel, partial(discarder.restore, split_rel(old_rel)[1])))

    def discard_all(self, rels: list[str], reason: str) -> BatchMove:
        """Discard several plans, as one step to undo. The result has the rels that they had."""
        discarder = Discarder(self._mover.project, self._mover.agent_id)

        def discard(rel: str) -> str:
            discarder.discard(rel, reason)
            return rel

        def restore_all() -> str:
            back = _move_each(self._mover, gone.rels, lambda r: discarder.restore(split_rel(r)[1]))
            back.raise_refusals()
            return back.rels[0]

        if (gone := _move_each(self._mover, rels, discard)).rels:
            self._undos.append((gone.rels[0], restore_all))
        return gone

    def add_promotion(self, promoted: BatchMove) -> None:
        if promoted.rels:
            self._undos.append((promoted.rels[0], partial(self._demote, promoted.rels)))

    def undo(self) -> tuple[str, str]:
        """Undo the newest move. Return where its plan was, and where it is now."""
        if not self._undos:
            raise AnchorError("Nothing to undo: you have moved no plan since the app started")
        rel, move_back = self._undos.pop()
        return rel, move_back()

    def _demote(self, rels: list[str]) -> str:
        mover = self._mover
        demoted = _move_each(mover, rels, lambda rel: mover.move_as_person(rel, DRAFTS))
        demoted.raise_refusals()
        return demoted.rels[0]


def _move_each(mover: Mover, rels: Iterable[str], move: Callable[[str], str]) -> BatchMove:
    moved = BatchMove([], [])
    with mover.batch():
        for rel in rels:
            try:
                moved.rels.append(move(rel))
            except AnchorError as error:
                moved.refusals.append(error)
    return moved
