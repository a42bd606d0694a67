import codecs
import os

import pytest

from anchor_tui.engine.config import Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.consent import consent_needed
from anchor_tui.engine.fleet.editing import add_endpoint, remove_endpoint, stanza, typed_endpoint
from anchor_tui.engine.fleet.registry import load_registry
from anchor_tui.engine.project import Project

NEW = typed_endpoint("new", "executor", "127.0.0.1:9", "a: #b", {"slots": "2"})
FLOW = '{name: %s, tier: swarm, base_url: "http://127.0.0.1:1/v1", model: m}'
A, B = FLOW % "a", FLOW % "b"
BLOCK = f"""# top é
endpoints:  # all of them
  # first
  - name: a
    tier: swarm  # cheap
    base_url: http://127.0.0.1:1/v1
    model: m
    quirks:
      system_suffix: |
        be brief

  - {B}  # second

# roles
roles: {{critic: [swarm]}}
"""
SHAPES = [
    BLOCK,
    BLOCK.replace("\n", "\r\n"),
    BLOCK.replace("\n", "\r"),
    f"endpoints:\n- {A}\n-  # odd\n  {B}\n...\n",
    f"endpoints: [{A}, {B}]  # flow\n",
    f"endpoints: [\n  {A},  # one\n  {B},\n]\n",
    f"{{endpoints: [{A}, {B}]}}",
    "endpoints: []  # none\n",
]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "p/.anchor").mkdir(parents=True)
    return Project(str(tmp_path / "p"))


@pytest.fixture
def file(project, tmp_path):
    return tmp_path / "p/.anchor/endpoints.yaml"


def names(project):
    return [endpoint.name for endpoint in load_registry(project).endpoints]


@pytest.mark.parametrize("text", SHAPES)
@pytest.mark.parametrize("mark,encoding", [(b"", "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")])
def test_adding_then_removing_restores_every_byte(project, file, text, mark, encoding):
    file.write_bytes(saved := mark + text.encode(encoding))
    add_endpoint(project, None, NEW)
    assert load_registry(project).endpoints[-1] == NEW
    remove_endpoint(project, None, "new")
    assert file.read_bytes() == saved


@pytest.mark.parametrize("text", SHAPES[:-1])
@pytest.mark.parametrize("order", ["ab", "ba"])
def test_any_endpoint_can_go(project, file, text, order):
    file.write_bytes(text.encode())
    remove_endpoint(project, None, order[0])
    assert names(project) == [order[1]]
    remove_endpoint(project, None, order[1])
    assert names(project) == []
    for comment in ("# top é", "# all of them", "# first", "# roles", "# flow"):
        assert (comment in file.read_text()) == (comment in text)


@pytest.mark.parametrize(
    "text",
    [
        *(None, "", "# later", "---\n", "endpoints:", "endpoints: null # x\nroles: {}\n"),
        *("roles: {}", "{roles: {}}", "endpoints: [\n # soon\n]\n", f"endpoints:\n  - {A}"),
    ],
)
def test_adding_to_a_file_with_little_in_it(project, file, text):
    if text is not None:
        file.write_text(text)
    assert add_endpoint(project, None, NEW) == str(file)
    assert load_registry(project).endpoints[-1] == NEW
    assert file.read_text().count("#") == (text or "").count("#") + 1


def test_a_stanza_has_only_what_differs_from_the_defaults():
    assert stanza(NEW) == (
        "- name: new\n  tier: executor\n  base_url: http://127.0.0.1:9/v1\n"
        "  model: 'a: #b'\n  quirks:\n    slots: 2\n"
    )


def test_a_refused_edit_changes_nothing(project, file):
    file.write_text(text := f"endpoints:\n  - &base {A}\n  - {{<<: *base, name: b}}\n")
    for attempt, cause in [
        (lambda: remove_endpoint(project, None, "a"), "by hand"),
        (lambda: remove_endpoint(project, None, "c"), "no endpoint named c"),
        (
            lambda: add_endpoint(project, None, typed_endpoint("a", "mid", "[::1]:9", "m", {})),
            "exists",
        ),
        (lambda: add_endpoint(project, None, typed_endpoint("c", "x", "[::1]:9", "m", {})), "tier"),
    ]:
        with pytest.raises(AnchorError, match=cause):
            attempt()
        assert file.read_text() == text


def test_a_link_and_its_mode_survive(project, file, tmp_path):
    (real := tmp_path / "real.yaml").write_text(BLOCK)
    real.chmod(0o600)
    file.symlink_to(real)
    add_endpoint(project, None, NEW)
    assert file.is_symlink() and "new" in real.read_text()
    assert os.stat(real).st_mode & 0o777 == 0o600


def test_adding_consents_to_that_endpoint_alone(project, file):
    def keyed(name, port):
        return typed_endpoint(name, "swarm", f"127.0.0.1:{port}", "m", {"api_key_env": "A_KEY"})

    file.write_text("endpoints:\n" + stanza(keyed("cloned", 1)))
    add_endpoint(project, None, keyed("mine", 2))
    assert consent_needed(project, load_registry(project), Settings())
    remove_endpoint(project, None, "cloned")
    assert not consent_needed(project, load_registry(project), Settings())
