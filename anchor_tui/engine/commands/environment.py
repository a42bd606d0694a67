"""The environment of a confined command: system folders, toolchains, variables and a home folder.

The command does not get the user's home. It gets a folder of links to the parts that are listed
here.
"""

import contextlib
import copy
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping

from anchor_tui.engine.commands.sandbox.policy import READ, WRITE, Policy
from anchor_tui.engine.config import SandboxSettings, full_path
from anchor_tui.engine.files import remove_tree
from anchor_tui.engine.git.worktree import TOOL_EMAIL, TOOL_NAME
from anchor_tui.engine.home import user_paths
from anchor_tui.engine.project import is_within
from anchor_tui.engine.secrets import INDEX_SETTINGS, is_secret_name

_SYSTEM = """
/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /run/current-system
/etc/resolv.conf /var/lib/ca-certificates /var/lib/dpkg /var/cache/fontconfig /var/lib/sss/mc
/System/Library /System/Cryptexes /System/Volumes/Preboot /Library /Applications /var/db/timezone
/var/select
"""
# Hidden explicitly, because a command run by root could read them.
_SYSTEM_SECRETS = """
/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/pki/tls/private
/etc/krb5.keytab /etc/letsencrypt /etc/wireguard /etc/kubernetes /etc/environment /etc/munge
/Library/Keychains
"""
_DEVICES = "null zero full random urandom tty nvidia* dxg kfd dri"
_SYSTEM_SOCKETS = ("/var/lib/sss/pipes/nss", "/run/nvidia-persistenced/socket")

# Each of these is a pattern under the home folder.
_TOOLCHAINS = """
.pyenv .local/bin .local/lib .local/share/uv/python/* .local/share/uv/tools/* .python-version
.nvm .volta .bun/bin .deno/bin .local/share/fnm .nvmrc .rustup .cargo/bin .cargo/config
.cargo/config.toml .config/go/env go/bin sdk .rbenv .rvm .sdkman .asdf .tool-versions
.local/share/mise .config/mise .editorconfig .config/pypoetry/config.toml
"""
# Package caches. Checks may read the user's. `setup` needs to write, so it gets its own.
_PACKAGE_CACHES = """
.cargo/registry .cargo/git go/pkg/mod .m2/repository .gem .local/share/gem .local/share/pnpm
Library/pnpm .cache/node/corepack .cache/ms-playwright .cache/huggingface/hub .cache/torch
"""
# Programs add entries to these, so they are real folders in a command's home, and not links.
_OPEN_FOLDERS = frozenset(
    {".cache", ".config", ".local", ".local/share", ".local/state", ".cargo", ".m2", "go", "go/pkg"}
    | {"Library", "Library/Caches"}
)

# Variables whose values are paths that a command may read.
_LOCATIONS = """
PATH LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH PYTHONPATH NODE_PATH
SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO
PYENV_ROOT NVM_DIR VOLTA_HOME RUSTUP_HOME GOROOT JAVA_HOME ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR
RBENV_ROOT GEM_HOME GEM_PATH CONDA_PREFIX CUDA_HOME CUDA_PATH ROCM_PATH SDKROOT DEVELOPER_DIR
"""
_SETTINGS = re.compile(
    r"USER|LOGNAME|SHELL|TERM|NO_COLOR|COLUMNS|LANG|LANGUAGE|LC_\w+|TZ|CI|CC|CXX|(?:C|CXX|CPP|LD)FLAGS"
    r"|PYTHON(?:UNBUFFERED|UTF8|IOENCODING|HASHSEED|WARNINGS)|(?:PYENV|RBENV)_VERSION|NODE_OPTIONS"
    r"|RUSTFLAGS|RUST_BACKTRACE|RUSTUP_TOOLCHAIN|GOFLAGS|GOTOOLCHAIN|CGO_\w+|\w+_NUM_THREADS"
    r"|(?:CUDA|NVIDIA|NCCL|HIP|ROCR|HSA|OMP|MKL|OPENBLAS)_\w+"
)
_PROXIES = re.compile(r"(?:https?|all|no)_proxy", re.I)
_INDEXES = re.compile(
    r"(?:PIP|UV)_\w*(?:INDEX|LINKS|CERT|TIMEOUT|HOST|TLS|MIRROR|CONSTRAINT)\w*|NPM_TOKEN|COREPACK_\w+"
    r"|NODE_AUTH_TOKEN|(?:NPM_CONFIG|YARN_NPM)_\w*(?:REGISTRY|AUTH|CAFILE)\w*|CARGO_REGISTRIES_\w+"
    r"|POETRY_(?:HTTP_BASIC|REPOSITORIES)_\w+|GO(?:PROXY|PRIVATE|NOSUMDB|SUMDB)|HF_ENDPOINT",
    re.I,
)
# An unconfined agent needs these variables to find its login.
HOME_VARIABLES = (
    "HOME",
    "TMPDIR",
    *(f"XDG_{k}_HOME" for k in ("CONFIG", "DATA", "STATE", "CACHE")),
)
_CACHE_VARIABLES = ("GOCACHE", "UV_CACHE_DIR", "npm_config_cache", "CCACHE_DIR", "TRITON_CACHE_DIR")
# Tests that create a git repository need an author's name.
_GIT_SETTINGS = f"[user]\nname = {TOOL_NAME}\nemail = {TOOL_EMAIL}\n"


def system_policy(mechanism: str, settings: SandboxSettings, project_root: str) -> Policy:
    """Return a policy that allows system folders, devices, and the paths in the settings."""
    policy = Policy(mechanism)
    for access, paths in ((WRITE, settings.write), (READ, settings.read)):
        for path in sorted(full_path(project_root, path) for path in paths):
            policy.allow(path, access)
    for path in _SYSTEM.split():
        policy.allow(path)
    logins = user_paths(".cargo/credentials*") | user_paths(".cache/huggingface/*token*")
    for path in (*_SYSTEM_SECRETS.split(), os.path.expanduser("~"), *logins.values()):
        policy.limit(path)
    for name in _DEVICES.split():
        for device in glob.glob(f"/dev/{name}"):
            policy.allow(device, WRITE)
    for path in (*_SYSTEM_SOCKETS, *(full_path(project_root, p) for p in settings.sockets)):
        policy.allow(path)
        policy.sockets.append(os.path.realpath(path))
    policy.network, policy.ports = settings.network, list(settings.ports)
    policy.memory = settings.memory or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    return policy


@contextlib.contextmanager
def temporary_space(policy: Policy) -> Iterator[Policy]:
    """Yield a copy of the policy for one command, with an empty, writable `tmp` and `home`."""
    policy = copy.copy(policy)
    policy.paths, policy.links = dict(policy.paths), dict(policy.links)
    policy.temp = os.path.realpath(tempfile.mkdtemp(prefix="anchor-"))
    try:
        for name in ("tmp", "home"):
            os.mkdir(folder := os.path.join(policy.temp, name))
            policy.paths[folder] = WRITE
        yield policy
    finally:
        remove_tree(policy.temp)


def listed_variables(names: Iterable[str], *, network: bool, indexes: bool) -> dict[str, str]:
    """Return the user's variables that every command gets, and those in `names`."""
    named = {*names, *_LOCATIONS.split()}
    return {
        name: value
        for name, value in os.environ.items()
        if name in named
        or (_SETTINGS.fullmatch(name) and not is_secret_name(name))
        or (network and _PROXIES.fullmatch(name))
        or (indexes and _INDEXES.fullmatch(name))
    }


def home_variables(home: str, policy: Policy, cache: str | None) -> dict[str, str]:
    """Return variables that name the sandbox's folders and say when there is no network."""
    variables = {"HOME": home, "TMPDIR": os.path.join(policy.temp, "tmp")}
    # Java ignores $HOME and reads the password database.
    variables |= {"MAVEN_OPTS": f"-Duser.home={home}", "GRADLE_USER_HOME": f"{home}/.gradle"}
    if cache:
        variables |= {name: os.path.join(cache, name.lower()) for name in _CACHE_VARIABLES}
    if not policy.network:
        variables |= {"CARGO_NET_OFFLINE": "true", "HF_HUB_OFFLINE": "1", "UV_NO_SYNC": "1"}
    return variables | {"npm_config_update_notifier": "false"}


def lfs_variables(common_dir: str, policy: Policy) -> dict[str, str]:
    """Return git's settings with which `git status` and `diff` understand Git LFS files.

    The user's own settings are hidden, and the filter cannot write in the repository's store.
    """
    if not (os.path.isdir(f"{common_dir}/lfs") and shutil.which("git-lfs")):
        return {}
    return {
        "GIT_CONFIG_COUNT": "2",
        "GIT_CONFIG_KEY_0": "filter.lfs.process",
        "GIT_CONFIG_VALUE_0": "git-lfs filter-process",
        "GIT_CONFIG_KEY_1": "lfs.storage",
        "GIT_CONFIG_VALUE_1": os.path.join(policy.temp, "tmp", ".git-lfs"),
    }


def home_links(*, for_setup: bool) -> dict[str, str]:
    """Map each place in a command's home folder to the part of the user's home that it links to."""
    patterns = [*_TOOLCHAINS.split(), *(INDEX_SETTINGS if for_setup else _PACKAGE_CACHES.split())]
    return {place: path for pattern in patterns for place, path in user_paths(pattern).items()}


def links_into_home(paths: Iterable[str]) -> dict[str, str]:
    """Return links for those of the paths that lie in the user's home."""
    home, links = os.path.expanduser("~"), dict[str, str]()
    for path in paths:
        if os.path.normpath(path) == os.path.normpath(home):
            links |= links_to_contents(home)
        elif is_within(path, home) and os.path.exists(path):
            links[os.path.relpath(path, home)] = path
    return links


def links_to_contents(home: str, folder: str = "") -> dict[str, str]:
    """Return a link to each entry of another home folder."""
    links: dict[str, str] = {}
    with contextlib.suppress(FileNotFoundError), os.scandir(os.path.join(home, folder)) as entries:
        for entry in entries:
            place = os.path.join(folder, entry.name)
            if place in _OPEN_FOLDERS and entry.is_dir(follow_symlinks=False):
                links |= links_to_contents(home, place)
            else:
                links[place] = entry.path
    return links


def fill_home(home: str, links: Mapping[str, str]) -> None:
    """Create the links where nothing exists yet, never writing through an existing link."""
    for place in sorted(links):
        parts = place.split("/")
        above = (os.path.join(home, *parts[:depth]) for depth in range(1, len(parts)))
        if not any(map(os.path.islink, above)) and not os.path.lexists(link := f"{home}/{place}"):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(links[place], link)
    with contextlib.suppress(FileExistsError), open(f"{home}/.gitconfig", "x") as file:
        file.write(_GIT_SETTINGS)


def remove_links(home: str, links: Mapping[str, str]) -> None:
    """Undo `fill_home`."""
    for place, target in links.items():
        link = os.path.join(home, place)
        is_in_home = os.path.realpath(os.path.dirname(link)) == os.path.dirname(link)
        if is_in_home and os.path.islink(link) and os.readlink(link) == target:
            os.unlink(link)


def toolchain_paths(variables: Mapping[str, str]) -> Iterator[str]:
    """Return the paths in toolchain variables, and the installations of programs on PATH."""
    for name in _LOCATIONS.split():
        yield from filter(is_narrow, variables.get(name, "").split(":"))
    for folder in dict.fromkeys(filter(is_narrow, variables.get("PATH", "").split(":"))):
        if os.path.realpath(folder) in ("/usr/bin", "/usr/sbin") or folder.startswith("/mnt/c/"):
            continue  # These are large, and link only into the system.
        yield from _installation(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            links = [entry.path for entry in entries if entry.is_symlink()]
            yield from (path for link in links for path in program_paths(link))


def program_paths(program: str) -> Iterator[str]:
    """Return a program's path, and the installation that it needs in order to run."""
    if os.path.isfile(program):
        yield program
        for path in {program, real := os.path.realpath(program)}:
            yield from _installation(os.path.dirname(path))
        if package := re.match(r".*?/node_modules(?=/)", real):
            yield package[0]


def _installation(folder: str) -> Iterator[str]:
    """Return the folder above a `bin`, if it also holds libraries.

    Without libraries it may be a tool's settings folder, which can hold a login.
    """
    prefix = os.path.dirname(folder.rstrip("/"))
    has_libraries = any(os.path.isdir(f"{prefix}/{name}") for name in ("lib", "libexec"))
    is_project = os.path.lexists(f"{prefix}/.git")
    if os.path.basename(folder.rstrip("/")) == "bin" and has_libraries and not is_project:
        yield from filter(is_narrow, [prefix])
        if os.path.exists(f"{prefix}/pyvenv.cfg"):
            yield (python := f"{prefix}/bin/python")
            if not is_within(base := os.path.realpath(python), os.path.realpath(prefix)):
                yield from program_paths(base)


def is_narrow(path: str) -> bool:
    """Return whether a path is absolute, and allowing it would not expose the user's whole home."""
    folders = (os.path.realpath(os.path.expanduser(f)) for f in ("~", "~/.local", "/tmp"))
    return os.path.isabs(path) and not any(is_within(f, os.path.realpath(path)) for f in folders)
