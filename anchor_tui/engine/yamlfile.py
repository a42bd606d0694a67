"""YAML that people typed: plain data out, or a message with the file, the line and the cause.

No message quotes a value, because a settings file may hold a secret.
"""

import os
import re
from typing import TYPE_CHECKING, Any

import yaml
from yaml.parser import ParserError
from yaml.scanner import ScannerError

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.text import one_line

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MAX_SIZE = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

# As indentation or after a key, YAML would take these for letters and misread the line.
_FALSE_SPACE = re.compile(r"^[ -]*+(?:\w++:)?[\u00a0\u2002-\u200a\u3000]", re.M)
_NEEDS_QUOTES = re.compile(
    r"""[ -]*+\w++: ++(?:[`@%]|\*\W|(?:\{\w+\}|\[ [^]]* \]|"[^"]*") *+[^\s#,]|\w[^#]*: )"""
)


def read_yaml(path: str | os.PathLike[str]) -> object:
    """The file's data; None if it is empty. A missing file raises FileNotFoundError."""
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
