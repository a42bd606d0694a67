"""Read text files, write files atomically, and detect a full or read-only disk."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator

import webencodings

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.project import OUR_FOLDER, folders_upward

MAX_TEXT_BYTES = 1 << 20

LOG_BYTES = 1 << 20

_FULL_BYTES = 1 << 20
_LOW_BYTES = 1 << 30


def read_bytes(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> bytes:
    """Return a regular file's content. A missing file raises FileNotFoundError."""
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
    """Decode as UTF-8, or as the byte-order mark says. Return the text and its encoding."""
    try:
        text, encoding = webencodings.decode(data, webencodings.UTF8, errors="strict")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UnreadableFile(path, f"not UTF-8 (line {line}); save it as UTF-8") from None
    if "\0" in text:
        raise UnreadableFile(path, "not UTF-8 text (it has NUL bytes); save it as UTF-8")
    return text, encoding.name


def read_text(path: str | os.PathLike[str], limit: int = MAX_TEXT_BYTES) -> str:
    """Return a file's text with Unix line ends."""
    return _with_unix_line_ends(decode(read_bytes(path, limit), os.fspath(path))[0])


def read_standard_input() -> str:
    if len(data := sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise UnreadableFile("standard input", f"over the limit of {MAX_TEXT_BYTES // 1024} KiB")
    return _with_unix_line_ends(decode(data, "standard input")[0])


def _with_unix_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def replace_file(path: str | os.PathLike[str], data: bytes, mode: int | None = None) -> None:
    with _staged(path, data, mode) as staged:
        os.replace(staged, path)


def create_file(path: str | os.PathLike[str], data: bytes, mode: int | None = None) -> None:
    """Create the file whole, or raise FileExistsError."""
    with _staged(path, data, mode) as staged:
        os.link(staged, path)


def make_folder(folder: str) -> None:
    """Make a folder and its parents.

    Never raises FileExistsError, which callers take to mean that they lost a race.
    """
    if os.path.isdir(folder := os.path.abspath(folder)):
        return
    make_folder(os.path.dirname(folder))
    try:
        os.mkdir(folder)
    except FileExistsError:
        if not os.path.isdir(folder):
            raise NotADirectoryError(errno.ENOTDIR, "not a folder; move it away", folder) from None
    else:
        inherit_mode(folder)


def open_inheriting(path: str, flags: int) -> int:
    """An `opener` for `open`. A file that it creates gets its folder's mode."""
    is_new = not os.path.lexists(path)
    descriptor = os.open(path, flags, 0o644)
    if is_new:
        inherit_mode(path)
    return descriptor


def inherit_mode(path: str) -> None:
    """Give a new file or folder its parent's mode, if the parent is shared or private.

    Our own top folder is private, except in a repository that is set up for sharing.
    """
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        parent = os.stat(folder := os.path.dirname(path) or ".").st_mode
        is_shared = parent & stat.S_IWGRP and not parent & stat.S_ISVTX
        if os.path.basename(path) == OUR_FOLDER:
            # Group write permission alone proves nothing: a umask of 002 gives it to every folder.
            is_meant = parent & (stat.S_ISGID | stat.S_IWOTH) or _is_shared_repository(folder)
            others = 0o007 if parent & stat.S_IWOTH else 0
            mode = parent & (0o2770 | others) if is_shared and is_meant else 0o700
        elif is_shared or not parent & 0o077:
            mode = stat.S_IMODE(parent) | 0o700
        else:
            return
        os.chmod(path, mode if os.path.isdir(path) else mode & 0o666)


def _is_shared_repository(git_dir: str) -> bool:
    # The board can be the first to make our folder, and must not start git for it.
    try:
        if b"sharedrepository" not in read_bytes(f"{git_dir}/config").lower():
            return False
    except (FileNotFoundError, UnreadableFile):
        return False
    from anchor_tui.engine.git.command import try_git

    setting = try_git("/", "config", f"--file={git_dir}/config", "core.sharedRepository")
    return setting not in (None, "false", "umask", "0")


def remove_tree(path: str) -> None:
    """Remove a file or a folder, read-only folders in it included. Links are not followed."""
    import shutil

    if os.path.islink(path) or not os.path.isdir(path):
        remove_file(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove_tree(os.path.join(path, name))
        os.rmdir(path)


def can_write_file(path: str) -> bool:
    """Return whether a file could be written here, once its folders were made."""
    whole = os.path.abspath(path)
    nearest = next(filter(os.path.exists, folders_upward(whole)))
    return os.path.isdir(nearest) != (nearest == whole) and os.access(nearest, os.W_OK)


def remove_file(path: str | os.PathLike[str]) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def rename_without_replacing(source: str, target: str) -> None:
    """Rename, or raise FileExistsError. The kernel decides, so there is no race."""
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
def _staged(path: str | os.PathLike[str], data: bytes, mode: int | None) -> Iterator[str]:
    folder = os.path.dirname(os.path.abspath(path))
    make_folder(folder)
    staged = os.path.join(folder, f".{os.urandom(8).hex()}.tmp")
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        descriptor = (
            open_inheriting(staged, flags) if mode is None else os.open(staged, flags, mode)
        )
        with open(descriptor, "wb") as file:
            file.write(data)
        yield staged
    except OSError as error:
        # Otherwise the error would name the temporary file, or none.
        error.filename = os.fspath(path)
        raise
    finally:
        remove_file(staged)


def append_line(path: str, line: bytes) -> None:
    """Append a line. If the last line was cut short by a kill or a full disk, start a new one."""
    with open(path, "a+b", buffering=0, opener=open_inheriting) as file:
        size = file.seek(0, os.SEEK_END)
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        data = (b"\n" if is_torn else b"") + line + b"\n"
        if file.write(data) != len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def rotate_log(path: str) -> None:
    """Move a long log's text to `<path>.1`. The file stays, since its writer has it open."""
    with contextlib.suppress(OSError):
        if os.path.getsize(path) > LOG_BYTES:
            import shutil

            shutil.copyfile(path, f"{path}.1")
            os.truncate(path, 0)


class DiskFull(AnchorError):
    def __init__(self, folder: str) -> None:
        super().__init__(f"the disk that holds {folder} is full: make room, then try again")


def require_writable(*folders: str) -> None:
    """Raise unless each folder, or its nearest existing parent, is writable."""
    for folder in folders:
        nearest = next(filter(os.path.exists, folders_upward(folder)))
        if os.path.isdir(nearest) and not os.access(nearest, os.W_OK):
            raise AnchorError(
                f"cannot write in {nearest}: it is read-only, or another user's; "
                "correct its owner or mode"
            )


def require_space(folder: str, needed: int = 0) -> None:
    if free_bytes(folder) < needed + _FULL_BYTES:
        raise DiskFull(folder)


def is_out_of_space(folder: str, output: str) -> bool:
    """Guess whether a command failed on a full disk, even if it has since freed some space."""
    least = _LOW_BYTES if os.strerror(errno.ENOSPC) in output else _FULL_BYTES
    return os.path.isdir(folder) and free_bytes(folder) < least


def free_bytes(folder: str) -> float:
    """Return the free bytes on the disk that holds the folder, or would hold it."""
    disk = os.statvfs(next(filter(os.path.exists, folders_upward(folder))))
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else float("inf")  # some give no size


def list_names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
