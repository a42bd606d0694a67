"""The prompt that asks a manager for an area's plans, and the parser of its reply."""

import re

from anchor_tui.engine.executors.replies import UnusableReply
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.drafts import slugify
from anchor_tui.engine.plans.fields import field_lines
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.runs.planner import read_plan
from anchor_tui.engine.text import literal

_MAX_PLANS = 30
_TITLE = re.compile(r"^(#{1,3}) +\**Plan(?: \d+)?(?::| [–—-])\** *(.*)", re.M | re.I)
_BARE_TITLE = re.compile(
    r"^(#) +(.+)(?=\n(?:(?!#).*\n)*+## (?:goal|progress|context))", re.M | re.I
)
_FENCE = re.compile(r"^ {0,3}(?:```|~~~).*", re.M)
_SLUG_FIELD = re.compile(r"^[-*+ ]*slug\**:[* `]*([\w-]+).*\n", re.I | re.M)
_FIELD_REST = re.compile(r".*\n?(?:[ \t]+[-*+] .*\n?)*")
_INSTRUCTION = (
    "Plan this area alone, as one to five plans, one after another. Each starts with "
    "`# Plan: <title>`, and its slug is that title in lower case with hyphens. After "
    "`Depends on`, name the slugs of plans, or the other areas, that must be finished first."
)


def manager_instruction(others: list[str], earlier: list[str], settled: list[str]) -> str:
    lists = {
        "Other areas, which others plan": others,
        "Your earlier plans, which this reply replaces; keep the title of any that stays": earlier,
        "Plans that stand already; do not repeat them, and reply NONE if they suffice": settled,
    }
    facts = [f"{about}: {', '.join(names)}." for about, names in lists.items() if names]
    return "\n".join([*facts, _INSTRUCTION])


def read_plans(reply: str) -> dict[str, str]:
    """Return each plan's text, keyed by the name that other plans use for it.

    One bad plan fails the reply.
    """
    plans: dict[str, str] = {}
    for title, body in _chunks(literal(reply)):
        stated = _SLUG_FIELD.search(body.partition("\n## ")[0] + "\n")
        text = read_plan(f"# Plan: {title}\n{body.replace(stated[0], '', 1) if stated else body}")
        name = slugify(stated[1] if stated else title)
        if not name or title.startswith("<"):
            raise UnusableReply("a plan in the reply has no title")
        with_dependencies(text, [])
        if plans.setdefault(name, text) != text:
            raise UnusableReply(f"the reply has two plans called {name}")
    if not 0 < len(plans) <= _MAX_PLANS:
        raise UnusableReply(f"the reply has {len(plans) or 'no'} plans that start with `# Plan:`")
    return plans


def with_dependencies(text: str, slugs: list[str]) -> str:
    """Return the plan with these dependencies, and without any status field."""
    header, outline = parse_header(text, ""), Outline(text)
    body = next((h.start for h in outline.headings if h.level > 1), len(text))
    dropped = [
        (start, rest.end())
        for name, start, _ in field_lines(outline)
        if (start < body or name == "dependson") and (rest := _FIELD_REST.match(text, start))
    ]
    dropped += [
        (heading.start, outline.body(index)[1])
        for index, heading in enumerate(outline.headings)
        if heading.name == "depends on"
    ]
    kept, position = "", text.find("\n") + 1
    for start, end in sorted(dropped):
        kept, position = kept + text[position:start], max(position, end)
    fields = {
        "Value": header.value,
        "Priority": header.priority,
        "Preferred models": ", ".join([*header.tiers, *header.models, *header.profiles]),
        "Assignee": header.person,
        "Depends on": ", ".join(slugs) or "none",
    }
    lines = "".join(f"- **{name}:** {value}\n" for name, value in fields.items() if value)
    result = f"# {header.title}\n\n{lines}\n{(kept + text[position:]).strip()}\n"
    if list(parse_header(result, "").depends_on) != slugs:
        raise UnusableReply(f"the dependencies of {header.title!r} cannot be read")
    return result


def _chunks(reply: str) -> list[tuple[str, str]]:
    titles = list(_TITLE.finditer(reply)) or list(_BARE_TITLE.finditer(reply))
    if not titles:
        return []
    is_fenced = len(_FENCE.findall(reply, 0, titles[0].start())) % 2
    chunks = []
    for title, end in zip(titles, [*(t.start() for t in titles[1:]), len(reply)], strict=True):
        body = reply[title.end() + 1 : end].rstrip()
        if is_fenced:
            body = _up_to_closing_fence(body, is_last=end == len(reply))
        if deeper := len(title[1]) - 1:
            body = re.sub(rf"(?m)^#{{{deeper}}}(?=##+ )", "", body)
        chunks.append((title[2].strip("* "), body + "\n"))
    return chunks


def _up_to_closing_fence(body: str, *, is_last: bool) -> str:
    """Cut off the fences after a plan: one at the end of the reply, or two between plans."""
    fences = list(_FENCE.finditer(body))
    if len(fences) % 2:
        return body[: fences[-1].start()]
    reopens = fences and not is_last and fences[-1].end() == len(body)
    return body[: fences[-2].start()] if reopens and not fences[-2][0].strip("`~ ") else body
