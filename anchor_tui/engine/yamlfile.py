"""Read YAML that people typed, and edit one of its lists in place.

Errors name the file, the line and the cause. They never quote a value, which may be a secret.
"""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import yaml
from yaml.parser import ParserError
from yaml.scanner import ScannerError

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.text import one_line

MAX_SIZE = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

# As indentation or after a key, YAML would take these for letters and misread the line.
_FALSE_SPACE = re.compile(r"^[ -]*+(?:\w++:)?[\u00a0\u2002-\u200a\u3000]", re.M)
_NEEDS_QUOTES = re.compile(
    r"""[ -]*+\w++: ++(?:[`@%]|\*\W|(?:\{\w+\}|\[ [^]]* \]|"[^"]*") *+[^\s#,]|\w[^#]*: )"""
)

_LINE_END = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)?")

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader


def read_yaml(path: str | os.PathLike[str]) -> object:
    """Return the file's data, or None if it is empty. A missing file raises FileNotFoundError."""
    return parse_yaml(read_text(path, MAX_SIZE), os.fspath(path))


def parse_yaml(text: str, name: str) -> object:
    if len(text) > MAX_SIZE:
        raise UnreadableFile(name, f"larger than the limit of {MAX_SIZE // 1024} KiB")
    if odd := _FALSE_SPACE.search(text):
        line = text.count("\n", 0, odd.start()) + 1
        raise UnreadableFile(name, f"line {line}: a no-break space; use a plain one")
    try:
        _check_limits(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise UnreadableFile(name, _describe(error, text)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        raise UnreadableFile(name, f"line {line}: a control character; remove it") from None
    except UnicodeEncodeError:  # A command line can carry bytes that are no text.
        raise UnreadableFile(name, "not valid UTF-8") from None


class _Loader(SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_keys(node)
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # YAML 1.1 reads 12:30 as the base-60 number 750, and 0600 as 384, which nobody means.
        is_number = isinstance(node, yaml.ScalarNode) and node.tag.endswith((":int", ":float"))
        if is_number and re.search(r":|^0\d", node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError):
            kind = node.tag.rpartition(":")[2]
            raise _fault(f"not a valid {kind}; put it in quotes", node.start_mark) from None


def _fault(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _check_limits(text: str) -> None:
    """Count values as if aliases were written out, before anything is built."""
    total = 0
    sizes: dict[str | None, int] = {}
    enclosing: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = enclosing.pop()
            sizes[anchor] = total - start
            continue
        elif isinstance(event, yaml.ScalarEvent):
            _check_scalar(event)
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(enclosing) > MAX_DEPTH:
            raise _fault(f"nested deeper than the limit of {MAX_DEPTH}", event.start_mark)
        if total > MAX_VALUES:
            problem = f"more than the limit of {MAX_VALUES:,} values, with aliases written out"
            raise _fault(problem, event.start_mark)


def _check_scalar(event: yaml.ScalarEvent) -> None:
    if event.tag == "!":  # `! grep x` would become `grep x`, its opposite
        raise _fault("YAML drops a leading `!`; put the value in quotes", event.start_mark)
    if not event.style and re.fullmatch("[“‘„].*[”’“]", event.value):
        raise _fault("curly quotes; use straight ones", event.start_mark)


def _check_keys(node: yaml.Node) -> None:
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _check_keys(item)
    elif isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if isinstance(key.value, str):
                if key.value in seen:
                    problem = f"duplicate key `{key.value[:60]}`; keep one, or add a missing `-`"
                    raise _fault(problem, key.start_mark)
                seen.add(key.value)
            _check_keys(value)


def _describe(error: yaml.MarkedYAMLError, text: str) -> str:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    cause = ", ".join(filter(None, [error.context, error.problem]))
    if "\t" in line[: len(line) - len(line.lstrip())]:
        cause = "indented with a tab; use spaces"
    elif line.startswith("```"):
        cause = "a markdown fence; remove the ``` lines"
    elif isinstance(error, ScannerError | ParserError) and _NEEDS_QUOTES.match(line):
        cause = "the value has a character that YAML reads as syntax; put all of it in quotes"
    elif error.context_mark and error.context_mark.line != number:
        cause = f"{error.problem} ({error.context} from line {error.context_mark.line + 1})"
    return f"line {number + 1}: {one_line(cause)}"


@dataclass
class _Node:
    """A YAML node's position. `end` is just past its last character, before any comment."""

    start: int
    end: int
    value: str | None = None
    is_flow: bool = False
    children: "list[_Node]" = field(default_factory=list)


def block_item(item: dict[str, Any]) -> str:
    return _dump([item], flow=False)


def append_item(text: str, key: str, item: dict[str, Any]) -> str:
    root, flow = _outline(text), _dump(item, flow=True).strip()
    name, listed = _pair(root, key)
    if not name or not listed:
        if root.is_flow:
            return _splice(text, root.start + 1, root.start + 1, f"{key}: [{flow}], ")
        at = root.end if root.children else len(text)
        indent = _column(text, root.children[0].start) if root.children else 0
        return _add_lines(text, at, f"{key}:\n" + _indented(block_item(item), 2), indent)
    if listed.children and listed.is_flow:
        last = listed.children[-1]
        lead = text[_line_start(text, last.start) : last.start]
        gap = " " if lead.strip() else _line_end(text) + lead
        return _splice(text, last.end, last.end, f",{gap}{flow}")
    if listed.children:
        dash = _dash(text, listed.children[0])
        return _add_lines(text, listed.end, block_item(item), _column(text, dash))
    if root.is_flow:
        return _splice(text, listed.start, listed.end, f" [{flow}]")
    # An empty list, written as nothing, `null` or `[]`.
    remarks = re.sub(r"(#[^\r\n]*)|[^\s#]", r"\1", text[listed.start : listed.end])
    cut = len(text[: listed.start].rstrip(" ")) if not remarks.strip() else listed.start
    text = _splice(text, cut, listed.end, remarks if remarks.strip() else "")
    return _add_lines(text, name.end, block_item(item), _column(text, name.start) + 2)


def remove_item(text: str, key: str, index: int) -> str:
    name, listed = _pair(_outline(text), key)
    if not name or not listed or index >= len(listed.children):
        return text
    item = listed.children[index]
    if listed.is_flow:
        return _without_flow_item(text, listed, index)
    start, end = _line_start(text, _dash(text, item)), _next_line(text, item.end)
    lines = _REST_OF_LINE.findall(text[start:end])
    text = _splice(text, start, end, "".join(x for x in lines if x.lstrip().startswith("#")))
    if len(listed.children) > 1:
        return text
    colon = text.index(":", name.end) + 1
    return _splice(text, colon, colon, " []")


def set_key(text: str, key: str, value: str | None) -> str:
    """Set a key at the top level. None removes it."""
    root = _outline(text)
    if root.children or value is None:
        return _set_in(text, root, [key], value)
    return _add_lines(text, len(text), _dump({key: value}, flow=False), 0)


def set_in_item(text: str, key: str, index: int, path: Sequence[str], value: object) -> str:
    """Set the value at a path of keys inside an item of a list. None removes it."""
    _, listed = _pair(_outline(text), key)
    return _set_in(text, listed.children[index], path, value) if listed else text


def _set_in(text: str, mapping: _Node, path: Sequence[str], value: object) -> str:
    first, *rest = path
    name, old = _pair(mapping, first)
    is_last_key = value is None and rest and old and [n.value for n in old.children[::2]] == rest
    if value is None and rest and not (old and old.children):
        return text
    if old and rest and old.children and not is_last_key:
        return _set_in(text, old, rest, value)
    for inner in reversed(rest) if value is not None else ():
        value = {inner: value}
    is_flow = mapping.is_flow or isinstance(value, dict)
    pair = _dump({first: value}, is_flow).strip()
    pair = pair[1:-1] if is_flow else pair
    if name and old:
        return _without_pair(text, mapping, name, old, "" if value is None else pair)
    if value is None or not mapping.children:  # An alias has none.
        return text
    last = mapping.children[-1]
    if mapping.is_flow:
        return _splice(text, last.end, last.end, f", {pair}")
    return _add_lines(text, last.end, f"{pair}\n", _column(text, mapping.children[0].start))


def _without_pair(text: str, mapping: _Node, name: _Node, value: _Node, new: str) -> str:
    """Remove a key and its value, or put `new` in their place. Whole-line comments stay."""
    start, end = _line_start(text, name.start), _next_line(text, value.end)
    if not mapping.is_flow and (new or not text[start : name.start].strip()):
        lines = _REST_OF_LINE.findall(text[start:end])
        comments = "".join(line for line in lines if line.lstrip().startswith("#"))
        rest = text[start : name.start] + new + text[value.end : end] if new else ""
        return _splice(text, start, end, comments + rest)
    if new:
        return _splice(text, name.start, value.end, new)
    # Take the gap before the pair with it or, for the first pair, the gap after it.
    if place := next(n for n, child in enumerate(mapping.children) if child is name):
        return _splice(text, mapping.children[place - 1].end, value.end, "")
    return _splice(text, name.start, mapping.children[2].start, "")


def _without_flow_item(text: str, listed: _Node, index: int) -> str:
    item = listed.children[index]
    start, end = item.start, item.end
    if comma := re.compile(r"((?:\s|#[^\r\n]*+)*+), *").match(text, end):
        text = _splice(text, end, comma.end(), comma[1])
    elif index and text[listed.children[index - 1].end : start].strip() == ",":
        start = listed.children[index - 1].end
    first, after = _line_start(text, start), _next_line(text, end)
    if not (text[first:start] + text[end:after]).strip():
        start, end = first, after
    return _splice(text, start, end, "")


def _outline(text: str) -> _Node:
    """Parse the text into nodes with positions. Unlike in PyYAML, an alias has its own position."""
    stack = [_Node(0, 0)]
    events: Iterable[Any] = yaml.parse(_untabbed(text), yaml.SafeLoader)
    for event in events:
        start, end = event.start_mark.index, event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            node = stack.pop()
            node.end = end if node.is_flow else node.children[-1].end
        elif isinstance(event, yaml.NodeEvent):
            node = _Node(
                start, start + len(text[start:end].rstrip()), getattr(event, "value", None)
            )
            stack[-1].children.append(node)
            if isinstance(event, yaml.CollectionStartEvent):
                node.is_flow = bool(event.flow_style)
                stack.append(node)
    return next(iter(stack[0].children), stack[0])


def _untabbed(text: str) -> str:
    """Replace tabs with spaces.

    libyaml allows a tab between tokens, but the Python scanner does not.
    """
    return text.replace("\t", " ")


def _pair(root: _Node, key: str) -> tuple[_Node, _Node] | tuple[None, None]:
    pairs = zip(root.children[::2], root.children[1::2], strict=False)
    return next((pair for pair in pairs if pair[0].value == key), (None, None))


def _dash(text: str, item: _Node) -> int:
    tokens: Iterable[Any] = yaml.scan(_untabbed(text), yaml.SafeLoader)
    dashes = (token.start_mark.index for token in tokens if token.id == "-")
    return int(max(dash for dash in dashes if dash < item.start))


def _dump(data: object, flow: bool) -> str:
    return yaml.safe_dump(
        data, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def _add_lines(text: str, after: int, lines: str, indent: int) -> str:
    """Insert below the line that holds the position `after`."""
    at = _next_line(text, after)
    lead = "\n" if at and text[at - 1] not in "\r\n" else ""
    return _splice(text, at, at, (lead + _indented(lines, indent)).replace("\n", _line_end(text)))


def _indented(lines: str, width: int) -> str:
    return re.sub(r"(?m)^(?=.)", " " * width, lines)


def _splice(text: str, start: int, end: int, new: str) -> str:
    return text[:start] + new + text[end:]


def _line_end(text: str) -> str:
    return found[0] if (found := _LINE_END.search(text)) else "\n"


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1


def _next_line(text: str, at: int) -> int:
    return found.end() if (found := _LINE_END.search(text, at)) else len(text)


def _column(text: str, at: int) -> int:
    return at - _line_start(text, at)
