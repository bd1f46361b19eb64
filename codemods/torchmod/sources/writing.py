"""Replaces the text of files: all of them or none, and never a part of one."""

import errno
import os
import platform
import signal
import stat
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from torchmod.errors import FileError
from .cpp_files import is_cpp
from .notebooks.notebook import Notebook
from .reading import parse
from .source import Source

_CHANGED = "it changed after torchmod read it; run torchmod again"
_LONGEST_RUN = 24 * 60 * 60
"""After these seconds a draft is abandoned, even if its process is on another machine."""

BeforeWriting = Callable[[Mapping[Source, bytes]], None]
"""It gets the new bytes when nothing more stands in their way. If it raises, no file is changed."""


def write_sources(
    texts: Mapping[Source, str], before_writing: BeforeWriting | None = None
) -> tuple[FileError, ...]:
    """Gives every file its new text. If any is refused, none is changed, and the refusals are returned.

    Encoding, byte order mark, mode and owner are kept, and a link still points to its target.
    """
    reasons = {source.path: why_unwritable(source, text) for source, text in texts.items()}
    errors = [FileError(path, f"not written: {reason}") for path, reason in reasons.items() if reason]
    with ExitStack() as cleanup:
        drafts, contents = {}, {}
        for source, text in texts.items():
            if any(error.path == source.path for error in errors):
                continue
            try:
                if reason := _reason_to_keep(source):
                    errors.append(FileError(source.path, f"not written: {reason}"))
                else:
                    contents[source] = source.encode(text)
                    drafts[source] = _draft(source.path, contents[source], cleanup)
            except OSError as error:
                errors.append(_os_error(source, error))
        if before_writing and not errors:
            before_writing(contents)
        return tuple(errors) or _move_into_place(drafts, contents, cleanup)


def why_unwritable(source: Source, text: str) -> str | None:
    """What is wrong with this as the file's new text, if anything."""
    if isinstance(source, Notebook) and not source.has_its_cells(text):
        return "the `# torchmod cell` lines that part the cells must stay as they are"
    try:
        source.encode(text)
        if not is_cpp(source.path):
            parse(text, python2=source.is_python2)
    except UnicodeError:
        return f"the new text cannot be saved as {source.encoding}"
    except SyntaxError as error:
        cause = f"line {error.lineno} of it: {error.msg}" if error.lineno else error.msg
        return f"the new text does not parse ({cause})"
    return None


def _reason_to_keep(source: Source) -> str | None:
    if source.path.read_bytes() != source.data:
        return _CHANGED
    return "it is read-only" if _is_read_only(source.path) else None


def _is_read_only(path: Path) -> bool:
    # Renaming over a file needs no right to write it, and root may write anything: so ask both ways.
    return not path.stat().st_mode & 0o222 or not os.access(path, os.W_OK)


def replace_file(path: Path, data: bytes) -> None:
    """Makes or replaces a file of torchmod's own, whole or not at all. Raises `OSError`."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if os.path.exists(path) and _is_read_only(path):
        raise OSError(errno.EACCES, "it is read-only")
    with ExitStack() as cleanup:
        os.replace(_draft(path, data, cleanup), os.path.realpath(path))


def _draft(path: Path, data: bytes, cleanup: ExitStack) -> Path:
    """A complete replacement beside the real file, where a rename is atomic."""
    target = Path(os.path.realpath(path))
    prefix = f".torchmod-{_digest(target.name)}-"
    for other in target.parent.glob(f"{prefix}*.tmp"):
        with suppress(OSError, OverflowError):
            if _is_abandoned(other):
                other.unlink()
    draft = target.with_name(f"{prefix}{_digest(platform.node())}-{os.getpid()}-{os.urandom(6).hex()}.tmp")
    status = target.stat() if target.exists() else None
    cleanup.callback(draft.unlink, missing_ok=True)
    with open(draft, "xb", opener=partial(os.open, mode=0o600 if status else 0o666)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    if status:
        # Only root may give a file away, but any member of its group may keep that.
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError, AttributeError):  # Windows has no `chown`.
                os.chown(draft, *owner)
        draft.chmod(stat.S_IMODE(status.st_mode))
    return draft


def _is_abandoned(draft: Path) -> bool:
    """A run that was killed could not remove its drafts. Those of a run that still goes on must stay."""
    host, _, process = draft.name.rpartition("-")[0].rpartition("-")
    # On Windows, `os.kill` is no way to ask.
    if host.endswith(_digest(platform.node())) and process.isdecimal() and os.name == "posix":
        try:
            os.kill(int(process), 0)
        except ProcessLookupError:
            return True
    return time.time() - draft.stat().st_mtime > _LONGEST_RUN


def _digest(name: str) -> str:
    return f"{zlib.crc32(os.fsencode(name)):08x}"


def _move_into_place(
    drafts: Mapping[Source, Path], contents: Mapping[Source, bytes], cleanup: ExitStack
) -> tuple[FileError, ...]:
    moved: dict[Source, bytes] = {}
    with _signals_held() as signals, cleanup:
        for source, draft in drafts.items():
            try:
                if source.path.read_bytes() != source.data:
                    raise OSError(errno.EBUSY, _CHANGED)
                moved[source] = contents[source]
                os.replace(draft, source.path.resolve())
            except OSError as error:
                return (_os_error(source, error), *_restore(moved, cleanup))
            except BaseException:
                _restore(moved, cleanup)
                raise
            if signals:
                stopped = FileError(source.path, "not written: torchmod was interrupted")
                return (stopped, *_restore(moved, cleanup))
    return ()


@contextmanager
def _signals_held() -> Iterator[list[int]]:
    """Lists each Ctrl-C and request to end, and lets the first take effect only after the block."""
    received: list[int] = []
    names = ("SIGINT", "SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    handlers = {n: signal.getsignal(n) for name in names if (n := getattr(signal, name, None))}
    handlers = {n: handler for n, handler in handlers.items() if handler not in (signal.SIG_IGN, None)}
    for number in handlers:
        signal.signal(number, lambda number, frame: received.append(number))
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _restore(moved: Mapping[Source, bytes], cleanup: ExitStack) -> list[FileError]:
    """Rewrites in different files can depend on each other, so half a patch must not stay."""
    errors = []
    for source, written in moved.items():
        try:
            if source.path.read_bytes() == written:  # What someone else has written since is theirs.
                os.replace(_draft(source.path, source.data, cleanup), source.path.resolve())
        except OSError as error:
            message = f"rewritten, and could not be restored when another file failed: {error.strerror}"
            errors.append(FileError(source.path, message))
    return errors


def _os_error(source: Source, error: OSError) -> FileError:
    return FileError(source.path, f"not written: {error.strerror or error}")
