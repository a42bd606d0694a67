"""The record of a split spec, and the drafts written from it. Filing twice changes nothing."""

import hashlib
import itertools
import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import create_file, read_bytes, remove_file, replace_file
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.dependencies import Dependencies, leads_to, waits_by_key
from anchor_tui.engine.plans.drafts import slugify
from anchor_tui.engine.plans.lanes import DISCARDED, DRAFTS, is_plan_name, key_of
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.specs.manager import with_dependencies

_MAX_BYTES = 64 << 20


@dataclass
class Area:
    name: str
    summary: str = ""
    sections: list[str] = field(default_factory=list)
    planned_from: str = ""  # the digest of the spec text that its plans were made from
    plans: dict[str, str] = field(default_factory=dict)  # the manager's texts, by slug


@dataclass
class Filing:
    """The record of one plan that a spec has produced."""

    area: str
    name: str  # what the manager called it
    # Of the texts that we wrote; a file with any other digest was edited by a person.
    digests: list[str] = field(default_factory=list)
    written: bool = False


@dataclass
class SplitRecord:
    spec: str
    areas: list[Area] = field(default_factory=list)
    filings: dict[str, Filing] = field(default_factory=dict)


def digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:24]


def record_path(project: Project, spec: str) -> str:
    return os.path.join(project.records, "specs", f"{digest(spec)}.json")


def load_record(project: Project, spec: str) -> SplitRecord:
    path = record_path(project, spec)
    if not os.path.exists(path):
        return SplitRecord(spec)
    try:
        saved = json.loads(read_bytes(path, _MAX_BYTES))
        filings = {slug: Filing(**filing) for slug, filing in saved["filings"].items()}
        return SplitRecord(spec, [Area(**area) for area in saved["areas"]], filings)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise AnchorError(f"{path} is damaged; delete it to plan {spec} afresh") from None


def save_record(project: Project, record: SplitRecord) -> None:
    replace_file(record_path(project, record.spec), json.dumps(asdict(record)).encode())


class Filed(NamedTuple):
    slug: str
    area: str
    state: str  # created, updated, unchanged, kept or removed
    rel: str | None


class Filer:
    """Writes a spec's plans as drafts, from one reading of the tree.

    Hold the tree's lock around `file`.
    """

    def __init__(self, project: Project, record: SplitRecord) -> None:
        self.notes: list[str] = []
        self._project, self._record = project, record
        self._snapshot = Snapshot(project)
        self._dependencies = Dependencies(self._snapshot)
        self._mark = f"<!-- Split from {ascii(record.spec)[1:-1].replace('--', '-')} -->"

    def is_ours(self, slug: str) -> bool:
        """Return whether we may overwrite the draft: nobody has edited, moved or deleted it."""
        filing, rels = self._record.filings[slug], self._snapshot.rels(key_of(slug))
        if key_of(slug) in self._snapshot.last_events:
            return False
        if not rels:
            return not filing.written
        is_draft = len(rels) == 1 and rels[0].startswith(f"{DRAFTS}/")
        return is_draft and digest(self._text(slug)) in filing.digests

    def take_slugs(self, area: Area, plans: Mapping[str, str]) -> None:
        area.plans = {}
        for name, text in plans.items():
            area.plans[self._slug(area, name)] = text

    def file(self, *, private: bool) -> list[Filed]:
        filings = self._record.filings
        ours = set(filter(self.is_ours, filings))
        texts = self._linked(ours)
        for slug, text in texts.items():
            filings[slug].digests = list(dict.fromkeys([*filings[slug].digests, digest(text)]))
        save_record(self._project, self._record)
        filed = [self._write(slug, text, private) for slug, text in texts.items()]
        needed = self._needed(ours)
        for slug in [slug for slug in filings if slug not in texts]:
            rel = next(iter(self._snapshot.rels(key_of(slug))), None)
            is_spare = slug in ours and key_of(slug) not in needed
            filed.append(Filed(slug, filings[slug].area, "removed" if is_spare else "kept", rel))
            if is_spare:
                if rel:
                    remove_file(os.path.join(self._project.plans, rel))
                del filings[slug]
        save_record(self._project, self._record)
        return filed

    def _slug(self, area: Area, name: str) -> str:
        filings = self._record.filings
        living = {other.name for other in self._record.areas if other is not area}
        for slug, filing in filings.items():
            if filing.name == name and filing.area not in living:
                filing.area = area.name
                return slug
        numbered = (f"{key_of(name)}-{number}" for number in itertools.count(2))
        for slug in itertools.chain([key_of(name)], numbered):
            if slug in filings or parse_header(f"Depends on: {slug}", "").depends_on != (slug,):
                continue
            is_used = self._dependencies.whereabouts(slug) or slug in self._snapshot.last_events
            # The mark identifies our own plan in a clone, which has the plans but not our record of
            # them.
            if is_plan_name(f"{slug}.md") and (not is_used or self._mark in self._text(slug)):
                break
        filings[slug] = Filing(area.name, name, written=bool(is_used))
        return slug

    def _text(self, slug: str) -> str:
        plan = next(filter(None, map(self._snapshot.plan, self._snapshot.rels(key_of(slug)))), None)
        return self._snapshot.text(plan) if plan and not plan.header.unreadable else ""

    def _linked(self, ours: set[str]) -> dict[str, str]:
        """Return the texts to write, with dependencies resolved.

        The edge that would close a cycle is dropped.
        """
        waits = {key: on for key, on in waits_by_key(self._snapshot).items() if key not in ours}
        texts = {}
        for area in self._record.areas:
            for slug in filter(ours.__contains__, area.plans):
                kept = waits[slug] = []
                for name in parse_header(area.plans[slug], "").depends_on:
                    if not (targets := self._meant(area, name, ours)):
                        self.notes.append(f"{slug}: dropped the unknown dependency {name}")
                    for target in targets:
                        if leads_to(waits, target, slug):
                            self.notes.append(f"{slug}: dropped {target}, which would be a cycle")
                        elif target not in kept:
                            kept.append(target)
                texts[slug] = f"{with_dependencies(area.plans[slug], kept)}\n{self._mark}\n"
        return texts

    def _meant(self, area: Area, name: str, ours: set[str]) -> list[str]:
        """Resolve a dependency's name to a plan of the spec, an area, or an existing plan."""
        wanted, record = slugify(name), self._record
        named = (
            [slug]
            for other in (area, *record.areas)
            for slug in other.plans
            if wanted in (slug, record.filings[slug].name)
        )
        whole = (
            [s for s, f in record.filings.items() if f.area == other.name and s not in ours]
            + list(other.plans)
            for other in record.areas
            if other is not area and wanted == slugify(other.name)
        )
        elsewhere = [] if key_of(name) in ours else [key_of(name)]
        found = dict.fromkeys(next(itertools.chain(named, whole), elsewhere))
        missing = (None, DISCARDED)
        return [s for s in found if s in ours or self._dependencies.whereabouts(s) not in missing]

    def _needed(self, ours: set[str]) -> set[str]:
        """Return the plans that other people's plans depend on, directly or not."""
        waits = waits_by_key(self._snapshot)
        needed, left = set(), [key for key in waits if key not in ours]
        while left:
            if (key := left.pop()) not in needed:
                needed.add(key)
                left += waits.get(key, ())
        return needed

    def _write(self, slug: str, text: str, private: bool) -> Filed:
        filing, rels = self._record.filings[slug], self._snapshot.rels(slug)
        rel = rels[0] if rels else f"{DRAFTS}/{slug}{'.local' if private else ''}.md"
        state = "created" if not rels else "unchanged" if self._text(slug) == text else "updated"
        if state != "unchanged":
            write = replace_file if rels else create_file
            write(os.path.join(self._project.plans, rel), text.encode())
            work = read_body(text)
            if not work.scope:
                self.notes.append(f"{slug}: it names no files; fill in Touches")
            if not any(step.check for step in work.steps):
                self.notes.append(f"{slug}: no command checks it; fill in Verify by")
        filing.written, filing.digests = True, [digest(text)]
        return Filed(slug, filing.area, state, rel)
