import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.yamlfile import MAX_SIZE, parse_yaml, read_yaml

ALIAS_CHAIN = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "f").write_bytes("a: é\r\nat: 12:30\r\n".encode(encoding))
    assert read_yaml(tmp_path / "f") == {"a": "é", "at": "12:30"}


def test_a_merged_key_may_be_overridden():
    assert parse_yaml("a: &a {x: 1, y: 1}\nb: {<<: *a, x: 2}", "f")["b"] == {"x": 2, "y": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(text, message, id=message)
        for text, message in [
            ("a:\n\tb: 1", "line 2: indented with a tab"),
            ("a:\n\u00a0\u00a0b: 1", "line 2: a no-break space"),
            ("a:\u00a0b", "line 1: a no-break space"),
            ("```yaml\na: 1\n```", "line 1: a markdown fence"),
            ("a:\n- b: 1\n  b: 2", "line 3: duplicate key `b`"),
            ("a: 1\nb: 'open\n", "from line 2"),
            ("é: 1\nb: \x07", "line 2: a control character"),
            ("a: 2020-13-45", "line 1: not a valid timestamp"),
            ("a: !!python/name:os.getcwd", "line 1: could not determine"),
            ("- " * 100_000, "nested deeper"),
            (ALIAS_CHAIN, "aliases written out"),
            ("a: &a [*a]", "limit of 50,000"),
            ("#" * (MAX_SIZE + 1), "limit of 256 KiB"),
        ]
    ],
)
def test_errors_name_the_file_line_and_cause(text, message):
    with pytest.raises(AnchorError, match=rf"^f\.yaml: .*{message}"):
        parse_yaml(text, "f.yaml")
