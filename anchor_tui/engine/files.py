"""Reading text that people saved, and writing files that a kill cannot tear."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator

import webencodings

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.project import folders_upward

MAX_TEXT_BYTES = 1 << 20


def read_bytes(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> bytes:
    """A regular file's content. A missing file raises FileNotFoundError."""
    name = os.fspath(path)
    try:
        # Non-blocking, so that a named pipe is refused instead of waited on.
        descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise  # Nothing is wrong with the file itself.
        raise UnreadableFile(name, str(error.strerror)) from None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableFile(name, "not a regular file")
        if status.st_size > limit:
            raise UnreadableFile(name, f"larger than the limit of {limit // 1024} KiB")
        return os.read(descriptor, status.st_size)
    finally:
        os.close(descriptor)


def decode(data: bytes, path: str) -> tuple[str, str]:
    """The text and its encoding: UTF-8, or what the byte-order mark says."""
    try:
        text, encoding = webencodings.decode(data, webencodings.UTF8, errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableFile(path, f"not UTF-8 (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise UnreadableFile(path, "not UTF-8 text (it has NUL bytes); save it as UTF-8")
    return text, encoding.name


def read_text(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> str:
    """A file's text with `\\n` line ends."""
    text, _ = decode(read_bytes(path, limit), os.fspath(path))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def replace_file(path: str | os.PathLike[str], data: bytes, mode: int = 0o644) -> None:
    with _staged(path, data, mode) as staged:
        os.replace(staged, path)


def create_file(path: str | os.PathLike[str], data: bytes, mode: int = 0o644) -> None:
    """Create the file whole, or raise FileExistsError."""
    with _staged(path, data, mode) as staged:
        os.link(staged, path)


def make_folder(folder: str) -> None:
    """Never raises FileExistsError, which callers take to mean that they lost a race."""
    try:
        os.makedirs(folder, exist_ok=True)
    except FileExistsError:
        raise NotADirectoryError(errno.ENOTDIR, "not a folder; move it away", folder) from None


def can_write_file(path: str) -> bool:
    """Whether a file could be written here, once its folders were made."""
    whole = os.path.abspath(path)
    nearest = next(filter(os.path.exists, folders_upward(whole)))
    return os.path.isdir(nearest) != (nearest == whole) and os.access(nearest, os.W_OK)


def remove_file(path: str | os.PathLike[str]) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def rename_without_replacing(source: str, target: str) -> None:
    """Rename, or raise FileExistsError. The kernel decides, so no other program can slip in."""
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)
    old, new = os.fsencode(source), os.fsencode(target)
    if sys.platform == "darwin":
        failed = libc.renamex_np(old, new, 4)  # RENAME_EXCL
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(-100, old, -100, new, 1)  # AT_FDCWD, RENAME_NOREPLACE
    else:
        failed = True
        ctypes.set_errno(errno.ENOSYS)
    if not failed:
        return
    code = ctypes.get_errno()
    if code in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        # NFS and WSL's Windows drives lack the flag.
        if not os.path.lexists(target):
            os.rename(source, target)
            return
        code = errno.EEXIST
    raise OSError(code, os.strerror(code), source)


@contextlib.contextmanager
def _staged(path: str | os.PathLike[str], data: bytes, mode: int) -> Iterator[str]:
    folder = os.path.dirname(os.path.abspath(path))
    make_folder(folder)
    staged = os.path.join(folder, f".{os.urandom(8).hex()}.tmp")
    try:
        with open(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        yield staged
    except OSError as error:
        error.filename = os.fspath(path)  # A full disk names no file, and others the staged one.
        raise
    finally:
        remove_file(staged)
