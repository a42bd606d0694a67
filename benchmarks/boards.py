"""Seeded boards: plans of about 3 KB, 55% completed, 30% ready, a third with dependencies."""

import os
import random
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

SHAPES = ("typical", "chain", "all-ready", "history")
HISTORY_COMMITS = 5000

_LANE_SHARES = {
    "completed": 55,
    "features": 21,
    "bugs": 9,
    "drafts": 7,
    "review-needed": 3,
    "blocked": 3,
    "in-progress": 1,
    "ambiguous": 1,
}
_VERBS = ("add", "fix", "cache", "export", "retry", "rename", "split", "index", "trim", "stream")
_NOUNS = ("invoices", "sessions", "webhooks", "tokens", "reports", "search", "uploads", "quotas")
_WORDS = (*_VERBS, *_NOUNS, "the", "each", "when", "before", "request", "without", "and", "its")
_PREFERRED = ("mid", "mid", "small, mid", "reasoner", "mid, Qwen3 32B, coding-agent", "frontier")


def make_board(
    root: str | Path, plans: int, events: bool = True, *, shape: str = "typical", seed: int = 0
) -> Path:
    """Write a project of that many plans and commit it.

    `chain`: every plan is ready and waits on the one before. `all-ready`: nothing is finished.
    `history`: thousands of commits, and dependencies on plans that only git remembers.
    """
    root, chance = Path(root), random.Random(seed)
    for folder in (*_LANE_SHARES, "logs"):
        (root / ".plans" / folder).mkdir(parents=True, exist_ok=True)
    slugs = [f"{chance.choice(_VERBS)}-{chance.choice(_NOUNS)}-{n:05}" for n in range(plans)]
    now = datetime.now(UTC)
    for number, (slug, lane) in enumerate(zip(slugs, _lanes(plans, shape, chance), strict=True)):
        when = now - timedelta(minutes=chance.randrange(60, 60 * 24 * 90), seconds=number % 60)
        file = root / ".plans" / lane / f"{slug}.md"
        file.write_text(_plan(slug, _dependencies(slugs, number, shape, chance), chance))
        os.utime(file, (when.timestamp(),) * 2)
        if events and lane in ("completed", "review-needed"):
            row = f"{when.isoformat()},{slug},entered-{lane},in-progress,{lane}\n"
            (root / ".plans" / "logs" / f"{slug}.csv").write_text(row)
    commit_all(root, _old_commits() if shape == "history" else "")
    return root


def commit_all(root: Path, earlier: str = "") -> None:
    _git(root, "init", "-q", "-b", "main")
    _git(root, "fast-import", "--quiet", stdin=earlier)
    _git(root, "add", "-A")
    _git(root, "commit", "-q", "-m", "Add the plans")


def add_branches(root: Path, slugs: list[str]) -> None:
    """One commit of work for each plan."""
    commits = (
        f"commit refs/heads/feature/{slug}\ncommitter Bench <bench@example.test> 1800000000 +0000\n"
        f"data 5\nWork\nfrom refs/heads/main\nM 644 inline {slug}/news.txt\ndata 5\nDone\n\n"
        for slug in slugs
    )
    _git(root, "fast-import", "--quiet", stdin="".join(commits))


def _lanes(plans: int, shape: str, chance: random.Random) -> list[str]:
    if shape in ("chain", "all-ready"):
        return chance.choices(("features", "bugs"), (7, 3), k=plans)
    hundred = [lane for lane, share in _LANE_SHARES.items() for _ in range(share)]
    lanes = [hundred[number * 100 // plans] for number in range(plans)]
    chance.shuffle(lanes)
    return lanes


def _dependencies(slugs: list[str], number: int, shape: str, chance: random.Random) -> list[str]:
    if shape == "chain":
        return slugs[max(number - 1, 0) : number]
    if number < 2 or chance.random() >= 1 / 3:
        return []
    if shape == "history":
        return [f"archived-{chance.randrange(HISTORY_COMMITS)}"]
    return [slugs[earlier] for earlier in chance.sample(range(number), chance.choice((1, 1, 2)))]


def _plan(slug: str, depends_on: list[str], chance: random.Random) -> str:
    def sentence(words: int = 14) -> str:
        return " ".join(chance.choices(_WORDS, k=words)).capitalize() + "."

    def bullets(count: int) -> str:
        return "\n".join(f"- {sentence()}" for _ in range(count))

    module = slug.split("-")[1]
    steps = "\n".join(
        f"| {n} | {sentence(10)} | app/{module}.py | `pytest -q tests/test_{module}.py` | mid |"
        for n in range(1, 6)
    )
    example = f"\n```python\nassert {module}.run() == []\n```\n" * (chance.random() < 0.3)
    return f"""\
# Plan: {slug.replace("-", " ").capitalize()}

- **Value:** {chance.choice(("high", "medium", "low"))}
- **Priority:** {chance.choice(("P1", "P2", "P2", "P3"))}
- **Preferred models:** {chance.choice(_PREFERRED)}
- **Depends on:** {", ".join(depends_on) or "none"}

## Goal
{sentence(20)}

## Context read
{bullets(9)}
{example}
## Constraints
{bullets(5)}

## Steps
| # | Task | Touches | Verify by | Route to |
|---|---|---|---|---|
{steps}

## Risks
{bullets(4)}

## Done when
{bullets(3)}
"""


def _old_commits() -> str:
    """A fast-import stream in which each commit files one finished plan and clears the last."""
    return "".join(
        "commit refs/heads/main\n"
        f"committer Bench <bench@example.test> {1_700_000_000 + 600 * number} +0000\n"
        "data 8\nArchive\n"
        f"D .plans/completed/archived-{number - 1}.md\n"
        f"M 644 inline .plans/completed/archived-{number}.md\ndata 7\n# Done\n\n"
        for number in range(HISTORY_COMMITS)
    )


def _git(root: Path, *arguments: str, stdin: str = "") -> None:
    settings = ("user.name=Bench", "user.email=bench@example.test", "gc.auto=0", "commit.gpgsign=0")
    flags = [part for setting in settings for part in ("-c", setting)]
    subprocess.run(["git", *flags, *arguments], cwd=root, input=stdin.encode(), check=True)
