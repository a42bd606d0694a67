"""The text spelling of the tools, for a model that is not offered them: `READ cart.py`."""

import re

from anchor_tui.engine.fleet.messages import ToolCall
from anchor_tui.engine.scope import CODE_SPAN

_CALL = re.compile(r"^[ `]*+(READ|SEARCH|RUN|ASK):? ++(\S.{0,1999})$", re.M)
_EMPTY_FENCE = re.compile(r"```\w*+\s*+```")
_CODE = re.compile(r"^(?:```|~~~|<{5}|@@ )", re.M)
_RANGE = re.compile(r"(.+?)[: ](\d{1,9})(?:[-–](\d{1,9}))?")


def how_to_call(*, has_shell: bool) -> str:
    last = "`SEARCH pattern` or `RUN command`" if has_shell else "or `SEARCH pattern`"
    return (
        f"To see more first, reply with only lines such as `READ path`, `READ path:40-90`, {last}. "
        "If only a person can unblock you, reply `ASK question`, with any file that you need to "
        "edit in backticks."
    )


def text_calls(reply: str) -> list[ToolCall]:
    """Find the calls in a reply. One that also holds code is an answer, and has none."""
    if _CODE.search(_EMPTY_FENCE.sub("", _CALL.sub("", reply))):
        return []
    lines = _CALL.finditer(reply.partition("## Result")[0])
    # A backtick at the end belongs to the command or the question, unless one opened the line.
    found = ((m[1], m[2].strip().rstrip("`" if m[0].lstrip()[0] == "`" else "")) for m in lines)
    return [_call(verb, rest) for verb, rest in dict.fromkeys(found) if rest.strip("`\"'")]


def _call(verb: str, rest: str) -> ToolCall:
    if verb == "ASK":
        spans = (span[2] for span in re.finditer(CODE_SPAN, rest))
        files = [span for span in spans if re.fullmatch(r"[\w./@+-]+\.\w+|\S+/\S*", span)]
        return ToolCall("", "ask", {"question": rest, "files": files})
    if quoted := re.fullmatch(r"([`\"'])((?:(?!\1).)+)\1", rest):
        rest = quoted[2]
    if verb == "RUN":
        return ToolCall("", "run", {"command": rest})
    if verb == "SEARCH":
        return ToolCall("", "search", {"pattern": rest})
    if part := _RANGE.fullmatch(rest):
        return ToolCall("", "read", {"path": part[1], "start": part[2], "end": part[3]})
    return ToolCall("", "read", {"path": rest})
