"""Find a project's secrets, and mask them in everything sent to a model, a plan or a record."""

import bisect
import contextlib
import itertools
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import fields, is_dataclass, replace
from io import StringIO
from typing import Any

import webencodings

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes
from anchor_tui.engine.git.command import GitError, environment_without_repository, git, try_git
from anchor_tui.engine.project import Project

DEFAULT_KEY_VARIABLE = "ANCHOR_API_KEY"
_ALWAYS_KEYS = (
    *(DEFAULT_KEY_VARIABLE, "RAY_AUTH_TOKEN"),
    *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_WEBHOOK_SECRET"),
)
_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSPHRASE|(?:KEY|KEY_ID|TOKEN|PASSWD|CREDENTIALS?|_(?:PASS|PWD|AUTH|DSN|SALT))$",
    re.I,
)
_ENVIRONMENT_FILE = re.compile(r"\.env(?:rc|[._-].*)?|.+\.env|\.(?:npmrc|pypirc|dev\.vars)", re.I)
_EXAMPLE = re.compile(r"example|sample|template|\.(?:dist|tpl|[cm]?[jt]s|py|md)$", re.I)
_KEY_FILE = re.compile(
    r".+\.(?:pem|key|p8|p12|pfx|jks|keystore)|id_(?:rsa|dsa|ecdsa|ed25519)|\.netrc|\.git-credentials"
    r"|(?:.*[._-])?(?:credentials?|service[_-]?account|client_secret)(?:[._-].*)?\.json",
    re.I,
)
# Files under the home folder that `setup` may read. They can hold the login for a package index.
INDEX_SETTINGS = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".config/pnpm/rc", ".m2/settings.xml", ".gitconfig"),
    *(".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml", ".condarc"),
)
_LOGIN = re.compile(r"""(?:token|password|_auth)["']?[ =:>]+["']?([^\s"'<]+)""", re.I)
_NAMED_KEY = re.compile(
    r"""(?:token|key|secret|access|refresh)["']?\s*[:=]\s*["']?([^\s"',]{20,})""", re.I
)
_PUBLIC_BLOCK = re.compile(r"-----BEGIN (CERTIFICATE|PUBLIC KEY)-----[^-]*-----END \1-----")
_URL_PASSWORD = re.compile(r"://(?:[^/\s:@]*:([^/\s@]+)|([^/\s:@]{20,}))@")
_TOKEN = re.compile(r"[A-Za-z0-9+/_=-]{20,}")
# Several words, an address, a path, or a dotted name such as that of a host or a module.
_NO_TOKEN = re.compile(r"\s|://|^[/.~]|^[\w@-]{1,19}(?:\.[\w@-]{1,19})+$")
_STAND_INS = frozenset(
    {"password", "postgres", "changeme", "localhost", "development", "production", "disabled"}
)
_PLACEHOLDER = re.compile(r"\[secret:[^\]\n]+\]")


def is_secret_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    is_named_so = _ENVIRONMENT_FILE.fullmatch(name) or _KEY_FILE.fullmatch(name)
    return bool(is_named_so and not _EXAMPLE.search(name))


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def is_masked_form(recorded: str, text: str) -> bool:
    """Return whether a record's text is this one, with or without secrets masked."""
    pattern = ".+".join(map(re.escape, _PLACEHOLDER.split(recorded)))
    return recorded == text or ("[secret:" in recorded and bool(re.fullmatch(pattern, text, re.S)))


def secrets_of(
    project: Project, registry_path: str | None = None, also_keys: Collection[str] = ()
) -> "Secrets":
    """Collect a project's secrets.

    Never raises, even if its registry or settings are unreadable.
    """
    # Slow to import, and whoever only reads a journal does not need them.
    from anchor_tui.engine.config import load_settings
    from anchor_tui.engine.fleet.agents import agent_secrets
    from anchor_tui.engine.fleet.registry import load_registry

    keys, passed, presets = set(also_keys), set[str](), []
    with contextlib.suppress(AnchorError):
        settings = load_settings(project)
        keys |= agent_secrets(settings.agents)
        passed = set(settings.sandbox.env)
        presets = [agent.preset for agent in settings.agents if agent.preset]
    with contextlib.suppress(AnchorError):
        keys |= {e.key_variable for e in load_registry(project, registry_path).endpoints}
    secrets = Secrets(keys, passed)
    secrets.add_project(project.root)
    for preset in presets:
        secrets.add_logins(preset.login_files())
    return secrets


class Secrets:
    """The secret values to mask.

    `keys` names the variables that hold API keys, and `passed` those that commands receive.
    """

    def __init__(self, keys: Collection[str] = (), passed: Collection[str] = ()) -> None:
        self.key_variables, self._passed = frozenset({*_ALWAYS_KEYS, *keys}), frozenset(passed)
        self._placeholders: dict[str, str] = {}  # by value
        self._values: dict[str, str] = {}  # by placeholder
        self._sorted: list[str] = []
        self._longest, self._numbers = 0, itertools.count(2)
        for name, value in sorted(os.environ.items()):
            is_key = name in self.key_variables
            self._add(name, _secrets_in(name, value.strip(), is_key, name in self._passed))

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the variables' names. A cluster's node reads its own values."""
        return Secrets, (self.key_variables, self._passed)

    def add_project(self, root: str) -> None:
        """Add the secret files of a project's whole repository, and the user's index tokens."""
        listing = try_git(root, "ls-files", "-z", "--cached", "--others", "--directory", ":/")
        names = (listing or "").split("\0") + (os.listdir(root) if os.path.isdir(root) else [])
        self.add_files(root, names)
        config = try_git(root, "config", "--local", "--get-regexp", r"url$|extraheader$|^url\.")
        self._add("git", _url_passwords(config or ""))
        self._add("git", re.findall(r"(?im)extraheader .* (\S{16,})$", config or ""))
        for name in INDEX_SETTINGS:
            text = _read(os.path.expanduser(f"~/{name}"))
            self._add(name, [*filter(_looks_real, _LOGIN.findall(text)), *_url_passwords(text)])

    def add_logins(self, paths: Iterable[str]) -> None:
        """Add the keys and tokens in an agent's own files, which it might print."""
        for path in paths:
            values = _NAMED_KEY.findall(_read(path))
            self._add(os.path.basename(path), filter(_random_words, values))

    def add_files(self, root: str, paths: Iterable[str]) -> None:
        """Add the values in those of these paths that are secret files."""
        known = set(self._sorted)
        for path in sorted(set(filter(is_secret_file, paths))):
            text, name = _read(os.path.join(root, path)), os.path.basename(path)
            if _ENVIRONMENT_FILE.fullmatch(name):
                self._add_assignments(text)
            else:
                text = _PUBLIC_BLOCK.sub("", text).replace("\\n", "\n")
                self._add(name, [*_random_words(text), *_url_passwords(text)])
                self._add(name, filter(_looks_real, re.findall(r"password\s+(\S+)", text)))
        self._forget_ordinary_words(root, set(self._sorted) - known)

    def _forget_ordinary_words(self, root: str, values: Iterable[str]) -> None:
        """Stop masking plain words that occur in committed code, like the project's name."""
        for value in values:
            if re.fullmatch(r"[a-z]{1,15}(?:[_-][a-z]{1,15}){0,2}", value) and is_committed(
                root, value
            ):
                del self._values[self._placeholders.pop(value)]
                self._sorted.remove(value)

    def _add_assignments(self, text: str) -> None:
        from dotenv.parser import parse_stream

        for binding in parse_stream(StringIO(text)):
            line = binding.original.string
            if binding.key and binding.value:
                name = binding.key.rpartition(":")[2] or binding.key  # npm puts a host first
                self._add(name, _secrets_in(name, binding.value.strip(), False, True))
            else:  # an old key in a comment, or a line that only a shell could read
                self._add("env", _random_words(line.rpartition("=")[2] or line))
            self._add("url", _url_passwords(line))

    def _add(self, name: str, values: Iterable[str]) -> None:
        name = re.sub(r"[^\w.-]", "-", name)
        for value in (form for v in values for form in (v, json.dumps(v)[1:-1])):
            if value not in self._placeholders:
                placeholder = f"[secret:{name}]"
                if placeholder in self._values:
                    placeholder = f"[secret:{name}#{next(self._numbers)}]"
                self._placeholders[value], self._values[placeholder] = placeholder, value
                self._longest = max(self._longest, len(value))
                bisect.insort(self._sorted, value)

    def found_in(self, text: str) -> set[str]:
        return {value for value in self._sorted if value in text}

    def hide(self, text: str) -> str:
        """Return the text with `[secret:NAME]` in place of each secret."""
        if not (found := sorted(self.found_in(text), key=len, reverse=True)):
            return text
        pattern = "|".join([*map(re.escape, found), _PLACEHOLDER.pattern])
        return re.sub(pattern, lambda match: self._placeholders.get(match[0], match[0]), text)

    def reveal(self, text: str) -> str:
        """Undo `hide`, so that a model's copy of a masked line does not damage its file."""
        return _PLACEHOLDER.sub(lambda match: self._values.get(match[0], match[0]), text)

    def hide_in(self, data: Any) -> Any:
        """Return a copy of JSON-like data or a dataclass, with secrets hidden in its values."""
        if isinstance(data, dict):
            return {name: self._hide_field(name, value) for name, value in data.items()}
        if isinstance(data, list | tuple):
            return type(data)(map(self.hide_in, data))
        if is_dataclass(data) and not isinstance(data, type):
            return replace(
                data, **self.hide_in({f.name: getattr(data, f.name) for f in fields(data)})
            )
        return self.hide(data) if isinstance(data, str) else data

    def _hide_field(self, name: str, value: Any) -> Any:
        # A `.env` file may note the commit that was deployed. Our own records must still name it.
        is_commit = name in ("commit", "base", "onto", "tree") and isinstance(value, str)
        if is_commit and re.fullmatch(r"[0-9a-f]{40,64}(?:\^\{tree\})?", value):
            return value
        return self.hide_in(value)

    def split_stream(self, text: str) -> tuple[str, str]:
        """Mask streamed text.

        Return what is safe to write, and an ending that may begin a secret.
        """
        text = self.hide(text)
        for start in range(max(len(text) - self._longest, 0), len(text)):
            place = bisect.bisect(self._sorted, end := text[start:])
            if place < len(self._sorted) and self._sorted[place].startswith(end):
                return text[:start], end
        return text, ""

    @property
    def keys(self) -> set[str]:
        values = (os.environ.get(name, "").strip() for name in self.key_variables)
        return set(filter(_looks_real, values))

    def environment_without_keys(self) -> dict[str, str]:
        """Return the environment without API keys, for the operator's own commands."""
        keys = self.keys
        return {
            name: value
            for name, value in environment_without_repository().items()
            if name not in self.key_variables and not any(key in value for key in keys)
        }


def is_committed(root: str, value: str, commit: str = "HEAD") -> bool:
    """Return whether a file of the commit holds a value, other than a secret file."""
    try:  # The value goes by standard input, since any user can read a command line.
        names = git(
            root, "grep", "-lzFI", "-f", "-", commit, "--", stdin=max(value.split("\n"), key=len)
        )
    except GitError:
        return False
    return any(not is_secret_file(name.partition(":")[2]) for name in names.split("\0")[:-1])


def _secrets_in(name: str, value: str, is_key: bool, long_ones: bool) -> Iterator[str]:
    is_path = value.startswith(("/", "./", "~/")) and os.path.exists(os.path.expanduser(value))
    if (is_key or is_secret_name(name)) and not is_path:
        yield from filter(_looks_real, [value])
        yield from _random_words(value)  # the lines of a long one may be printed apart
    elif long_ones and not is_path:
        is_one_word = len(value) >= 20 and not _NO_TOKEN.search(value)
        yield from [value] if is_one_word else _random_words(value.replace("/", " "))
    yield from _url_passwords(value)


def _looks_real(value: str) -> bool:
    """Return whether a value could be a real secret. Masking a dummy would hide ordinary words."""
    is_mixed = not (value.isalpha() or value.isdigit())
    return (
        len(value) >= (6 if is_mixed else 8) and value.lower() not in _STAND_INS and value[0] != "$"
    )


def _random_words(text: str) -> list[str]:
    return [word for word in _TOKEN.findall(text) if re.search(r"\d|[a-z][A-Z].*[a-z][A-Z]", word)]


def _url_passwords(text: str) -> list[str]:
    return list(filter(_looks_real, map("".join, _URL_PASSWORD.findall(text))))


def _read(path: str) -> str:
    try:
        return str(webencodings.decode(read_bytes(path), webencodings.UTF8)[0])
    except (OSError, AnchorError):
        return ""
