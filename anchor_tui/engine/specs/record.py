"""What splitting a spec has decided and written so far, saved ahead of the drafts."""

import hashlib
import json
import os
from dataclasses import asdict, dataclass, field

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.project import Project

_MAX_BYTES = 64 << 20


@dataclass
class Area:
    name: str
    summary: str = ""
    sections: list[str] = field(default_factory=list)
    planned_from: str = ""  # the digest of the text that its plans answer
    plans: dict[str, str] = field(default_factory=dict)  # the manager's texts, by slug


@dataclass
class Filing:
    """A slug that this spec has taken."""

    area: str
    name: str  # what the manager called it
    digests: list[str] = field(default_factory=list)  # a file with any other is a person's
    written: bool = False


@dataclass
class Record:
    spec: str
    areas: list[Area] = field(default_factory=list)
    filings: dict[str, Filing] = field(default_factory=dict)


def digest(*texts: str) -> str:
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:24]


def record_path(project: Project, spec: str) -> str:
    return os.path.join(project.records, "specs", f"{digest(spec)}.json")


def load_record(project: Project, spec: str) -> Record:
    path = record_path(project, spec)
    if not os.path.exists(path):
        return Record(spec)
    try:
        saved = json.loads(read_bytes(path, _MAX_BYTES))
        filings = {slug: Filing(**filing) for slug, filing in saved["filings"].items()}
        return Record(spec, [Area(**area) for area in saved["areas"]], filings)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise AnchorError(f"{path} is damaged; delete it to plan {spec} afresh") from None


def save_record(project: Project, record: Record) -> None:
    replace_file(record_path(project, record.spec), json.dumps(asdict(record)).encode())
