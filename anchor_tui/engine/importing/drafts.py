"""Make drafts of the sources, with their dependencies, and none twice."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import MAX_TEXT_BYTES
from anchor_tui.engine.importing import issues, sources
from anchor_tui.engine.importing.phases import Phase, split_phases
from anchor_tui.engine.importing.sources import Source
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.drafts import file_drafts, inline, slugify
from anchor_tui.engine.plans.edit import after_title, goal_heading
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.model import SOURCE_LABEL
from anchor_tui.engine.plans.parse import parse_header, read_header
from anchor_tui.engine.plans.scan import Snapshot, discarded_copies
from anchor_tui.engine.project import Project

_WAITS_FOR = re.compile(
    r"\b(?:depends (?:up)?on|blocked (?:by|on)|requires|waiting (?:on|for))\b[*_: ]*+"
    r"((?=#\d|http)(?:[^\n.]|\.(?=\S))*+|(?:\n++[ \t]*+[-*+] .*)++)",
    re.I,
)
_ISSUE = re.compile(r"(?<![\w/])#(\d+)|(https?://\S+?/(?:issues|work_items))/(\d+)")
_PHASE = ", phase "  # between a link and the phase's number
_SLUG_STEM = 40
_MOST_PLACES, _MOST_AWAITED = 10, 20


class Imported(NamedTuple):
    source: str
    rel: str | None  # the draft, or the plan that an earlier import made
    left_out: str = ""  # why no draft was made


def import_plans(
    project: Project,
    named: Sequence[str],
    *,
    labels: Sequence[str] = (),
    pasted: str | None = None,
    by_phase: bool = False,
    private: bool = True,
) -> list[Imported]:
    """Import paths and addresses, issues by label, and pasted text. An error writes nothing."""
    found = [] if pasted is None else [sources.from_text(pasted)]
    for name in named:
        if issues.is_url(name):
            found.append(sources.from_issue(issues.view_issue(project.root, name)))
        else:
            found += sources.from_path(project, name)
    found += map(sources.from_issue, issues.list_issues(project.root, labels) if labels else ())
    return _Import(project, by_phase).run(list({s.link: s for s in found}.values()), private)


class _Import:
    def __init__(self, project: Project, by_phase: bool) -> None:
        self._project, self._by_phase = project, by_phase
        self._snapshot = Snapshot(project)
        plans = sorted(self._snapshot.plans(), key=lambda plan: plan.key)
        self._earlier = {p.header.source.partition(_PHASE)[0]: p for p in plans if p.header.source}
        self._taken = {plan.key for plan in plans}
        copies = (copy.rel for some in discarded_copies(project).values() for copy in some)
        headers = (read_header(os.path.join(project.plans, rel), "") for rel in copies)
        self._discarded = {header.source.partition(_PHASE)[0] for header in headers}
        self._slugs: dict[str, str] = {}  # by link: the plan to wait for, or `none`

    def run(self, found: list[Source], private: bool) -> list[Imported]:
        results, parts = dict[str, list[Imported]](), dict[str, list[tuple[str, Phase]]]()
        for source in found:
            earlier = self._earlier.get(source.link)
            if left_out := "it was imported before" if earlier else self._why_left_out(source):
                results[source.link] = [
                    Imported(source.link, earlier.rel if earlier else None, left_out)
                ]
                if earlier or source.is_finished:
                    self._slugs[source.link] = earlier.slug if earlier else "none"
            else:
                parts[source.link] = self._parts(source)
                self._slugs[source.link] = parts[source.link][-1][0]
        by_id = self._earlier_ids() | {
            name: self._slugs[s.link] for s in found if s.link in self._slugs for name in s.ids
        }
        texts = {
            slug: (source.link, text)
            for source in found
            for slug, text in self._texts(source, parts.get(source.link, []), by_id)
        }
        drafts = {slug: text for slug, (_, text) in texts.items()}
        rels = file_drafts(self._project, drafts, private=private)
        for (link, _), rel in zip(texts.values(), rels, strict=True):
            results.setdefault(link, []).append(Imported(link, rel))
        return [result for source in found for result in results[source.link]]

    def _why_left_out(self, source: Source) -> str:
        if len(source.text.encode(errors="replace")) > MAX_TEXT_BYTES - 4096:
            return f"it is near the limit of {MAX_TEXT_BYTES // 1024} KiB for a plan"
        return source.left_out or ("it was discarded" if source.link in self._discarded else "")

    def _earlier_ids(self) -> dict[str, str]:
        """Map the ids of files that were imported before to their plans' slugs."""
        files = {k: p for k, p in self._earlier.items() if k.endswith(".md")}
        return {
            name: plan.slug
            for link, plan in files.items()
            for name in sources.ids_of(link, self._snapshot.text(plan))
        }

    def _parts(self, source: Source) -> list[tuple[str, Phase]]:
        """Return a free slug and the text for each of the source's drafts."""
        if self._by_phase and (phases := split_phases(source.text)):
            return [(self._free(_phase_slug(source, n)), p) for n, p in enumerate(phases, 1)]
        return [(self._free(source.slug), Phase("", source.text))]

    def _free(self, slug: str) -> str:
        slug = slug if slug not in ("", "readme") else "imported"
        others = (f"{slugify(slug[:_SLUG_STEM])}-{number}" for number in count(2))
        if key_of(slug) in self._taken:
            slug = next(other for other in others if key_of(other) not in self._taken)
        self._taken.add(key_of(slug))
        return slug

    def _texts(
        self, source: Source, parts: list[tuple[str, Phase]], by_id: Mapping[str, str]
    ) -> Iterator[tuple[str, str]]:
        of_issues = self._issues_awaited(source) if parts and issues.is_url(source.link) else {}
        waits = list(of_issues.values())
        for number, (slug, phase) in enumerate(parts, 1):
            text = _with_slugs(phase.text, {**by_id, **of_issues})
            title = source.title
            if phase.name:
                title = f"{title or parse_header(text, '').title}: {phase.name}"
            fields = (
                f"{SOURCE_LABEL}{inline(source.link)}{_PHASE + str(number) if phase.name else ''}"
            )
            if waits := [other for other in waits if other not in ("none", slug)]:
                fields += f"\n- **Depends on:** {', '.join(waits)}"
            text = _with_header(text, title, fields)
            yield slug, goal_heading(text).applied_to(text)
            waits = [slug]

    def _issues_awaited(self, source: Source) -> dict[str, str]:
        """Map each `#12` that an issue waits for to the slug that it has, or would have."""
        awaited = {}
        home = source.link.rpartition("/")[0]
        listed = " ".join(_WAITS_FOR.findall(Outline(source.text).prose))
        for short, place, long in islice(dict.fromkeys(_ISSUE.findall(listed)), _MOST_AWAITED):
            number = short or long
            url = f"{place or home}/{number}"
            if url in self._earlier:
                self._slugs[url] = self._earlier[url].slug
            elif url not in self._slugs and place not in ("", home):
                self._slugs[url] = f"issue-{number}"  # An issue must not choose where we connect.
            elif url not in self._slugs:
                try:
                    issue = issues.view_issue(self._project.root, url)
                    self._slugs[url] = sources.issue_slug(issue) if issue.is_open else "none"
                except AnchorError:  # Its card will say that no plan has this slug.
                    self._slugs[url] = f"issue-{number}"
            awaited[f"#{number}" if short else url] = self._slugs[url]
        return awaited


def _phase_slug(source: Source, number: int) -> str:
    return f"{slugify(source.slug[:_SLUG_STEM])}-phase-{number:02}"


def _with_slugs(text: str, by_id: Mapping[str, str]) -> str:
    """Where the text names a dependency by its id in the source, write the plan's slug."""
    for name in parse_header(text, "").depends_on:
        slug = by_id.get(name.lower(), name)
        places = re.finditer(rf"(?<![\w-]){re.escape(name)}(?![\w-]|\.\d)", text)
        for place in islice(places, _MOST_PLACES if slug != name else 0):
            edited = text[: place.start()] + slug + text[place.end() :]
            if name not in parse_header(edited, "").depends_on:
                text = edited
                break
    return text


def _with_header(text: str, title: str, fields: str) -> str:
    start = max(Outline(text).front_matter_end - 1, 0) if title else after_title(text)
    block = f"# Plan: {inline(title)}\n\n{fields}" if title else fields
    rest = text[start:].lstrip("\n")
    gap = "\n" if rest.startswith("- **") else "\n\n"
    return f"{text[:start]}\n\n".lstrip("\n") + block + gap + rest
