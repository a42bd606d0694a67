import pytest
from textual.events import Paste

from anchor_tui.app.pastes import WholePasteParser


def parsed(sent, size):
    parser = WholePasteParser()
    reads = (sent[start : start + size] for start in range(0, len(sent), size))
    events = [event for read in reads for event in parser.feed(read)]
    return [event.text if isinstance(event, Paste) else event.key for event in events]


@pytest.mark.parametrize("size", [1, 4, 4096])
def test_colours_in_a_paste_press_no_keys(size):
    sent = "a\x1b[200~one\r\n\x1b[31mred\x1b[0m\tend\x1b\x1b[201~b\x1b[200~two\x1b[201~\x1b[A"
    assert parsed(sent, size) == ["a", "one\nred\tend", "b", "two", "up"]


@pytest.mark.parametrize(
    ("sent", "text"), [("a\r\r\r\rb\r\rc", "a\n\nb\nc"), ("a\r\rb\r\rc", "a\n\nb\n\nc")]
)
def test_crlf_through_tmux_does_not_double_the_lines(sent, text):
    assert parsed(f"\x1b[200~{sent}\x1b[201~", 4096) == [text]
