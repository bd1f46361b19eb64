"""Replaces the text of files: all of them or none, and never a part of one."""

import errno
import os
import stat
import zlib
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from torchmod.errors import FileError
from .cpp_files import is_cpp
from .reading import parse
from .source import Source


def write_sources(texts: Mapping[Source, str]) -> tuple[FileError, ...]:
    """Gives every file its new text. If any is refused, none is changed, and the refusals are returned.

    Encoding, byte order mark, mode and owner are kept, and a link still points to its target.
    """
    errors = [error for source, text in texts.items() if (error := _text_error(source, text))]
    with ExitStack() as cleanup:
        drafts = {}
        for source, text in texts.items():
            if any(error.path == source.path for error in errors):
                continue
            try:
                if reason := _reason_to_keep(source):
                    errors.append(FileError(source.path, f"not written: {reason}"))
                else:
                    drafts[source] = _draft(source.path, source.encode(text), cleanup)
            except OSError as error:
                errors.append(_os_error(source, error))
        return tuple(errors) or _move_into_place(drafts, cleanup)


def _text_error(source: Source, text: str) -> FileError | None:
    try:
        source.encode(text)
        if not is_cpp(source.path):
            parse(text, python2=source.is_python2)
    except UnicodeError:
        return FileError(source.path, f"not written: the new text cannot be saved as {source.encoding}")
    except SyntaxError as error:
        cause = f"line {error.lineno} of it: {error.msg}" if error.lineno else error.msg
        return FileError(source.path, f"not written: the new text does not parse ({cause})")
    return None


def _reason_to_keep(source: Source) -> str | None:
    if source.path.read_bytes() != source.data:
        return "it changed after torchmod read it; run torchmod again"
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
    prefix = f".torchmod-{zlib.crc32(os.fsencode(target.name)):08x}-"
    for stale in target.parent.glob(f"{prefix}*.tmp"):  # A run that was killed could not remove its own.
        stale.unlink(missing_ok=True)
    draft = target.with_name(f"{prefix}{os.urandom(6).hex()}.tmp")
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


def _move_into_place(drafts: Mapping[Source, Path], cleanup: ExitStack) -> tuple[FileError, ...]:
    moved: list[Source] = []
    for source, draft in drafts.items():
        try:
            os.replace(draft, source.path.resolve())
            moved.append(source)
        except OSError as error:
            return (_os_error(source, error), *_restore(moved, cleanup))
        except BaseException:  # Ctrl-C, or a request to terminate.
            _restore([*moved, source], cleanup)
            raise
    return ()


def _restore(sources: list[Source], cleanup: ExitStack) -> list[FileError]:
    """Rewrites in different files can depend on each other, so half a patch must not stay."""
    errors = []
    for source in sources:
        try:
            os.replace(_draft(source.path, source.data, cleanup), source.path.resolve())
        except OSError as error:
            message = f"rewritten, and could not be restored when another file failed: {error.strerror}"
            errors.append(FileError(source.path, message))
    return errors


def _os_error(source: Source, error: OSError) -> FileError:
    return FileError(source.path, f"not written: {error.strerror or error}")
