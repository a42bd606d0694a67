import pytest

from anchor_tui.engine.executors.edits.model import WholeFile
from anchor_tui.engine.executors.focus import find_focus
from tests.support.rig import BUGGY, FIX, whole

CART = '''"""Carts."""
import os

RATE = 2


class Cart:
    @property
    def total(self):
        """What is owed."""
        return 0

    def clear(self):
        pass
'''


def merged(reply):
    focus = find_focus("Fix Cart.total in cart.py", {"cart.py": CART})
    return "\n".join(focus.in_place(WholeFile("cart.py", tuple(reply.split("\n")))).lines) + "\n"


@pytest.mark.parametrize(
    "reply",
    [
        "def total(self):\n    return 1",
        "    def total(self):\n        return 1",
        "@property\ndef total(self):\n    return 1",
        "import os\n\nclass Cart:\n    def total(self):\n        return 1",
    ],
)
def test_the_function_goes_in_its_place_and_the_rest_stays(reply):
    assert merged(reply) == CART.replace('"""What is owed."""\n        return 0', "return 1")


def test_a_new_import_joins_the_others():
    text = merged("import math\n\ndef total(self):\n    return math.pi")
    assert text.startswith('"""Carts."""\nimport os\nimport math\n\nRATE')
    assert "        return math.pi\n\n    def clear" in text


@pytest.mark.parametrize(
    "reply",
    [
        CART.replace("import os\n", "").rstrip(),
        "RATE = 3\ndef total(self):\n    return 1",
        "def total(self):\n    return 1\ndef helper():\n    return 2",
        "def total(self:",
    ],
)
def test_anything_more_is_read_as_the_whole_file(reply):
    assert merged(reply) == reply + "\n"


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("Add a method beside total", {"cart.py": CART}),
        ("Fix total", {"cart.py": CART, "other.py": ""}),
        ("Fix total", {"cart.py": CART + "def total(): pass\n"}),
        ("Fix total", {"cart.rb": CART}),
    ],
)
def test_only_a_task_about_one_function_has_a_focus(task, files):
    assert find_focus(task, files) is None


def test_a_function_sent_back_unchanged_is_asked_for_afresh(rig):
    neighbour = "\r\n\r\ndef keep():\r\n    return 1\r\n"
    rig.box.write("calc.py", BUGGY.replace("\n", "\r\n") + neighbour)
    rig.box.commit()
    server = rig.serve(whole("calc.py", BUGGY), FIX, tools=False)
    report = rig.run()
    assert report["verified"] and report["results"][0]["attempts"] == 1
    assert ["a - b" in request.prompt for request in server.requests] == [True, False]
    assert (rig.pool / "calc.py").read_bytes().endswith(f"a + b\r\n{neighbour}".encode())
