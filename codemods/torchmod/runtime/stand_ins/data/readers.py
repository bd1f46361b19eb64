"""Has the functions that read a file return made-up data, where the file is missing.

What is made depends on who reads it. So `open` gives a file that is still empty, and `pickle.load(file)` or
`Image.open(file)` goes by its name.
"""

import builtins
import functools
import io
import json
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from ...script import RUNTIME
from ..imports import after_import
from .absences import Absences
from .evidence import PICTURE, stack
from .pictures import Pictures
from .texts import Texts, table
from .values import Values
from .vision_files import known_file

Reader = Callable[..., Any]
"""It gets the real function, the name of the missing file, and the other arguments."""

_OPEN_FOR_THE_USER = ("codecs", "pathlib", "gzip", "xml", "fileinput", "torchvision")


class _Unread(io.RawIOBase):
    def __init__(self, path: Any, missing: str, content: Callable[[], bytes]) -> None:
        self.name, self.missing, self.mode = os.fspath(path), missing, "rb"
        self._file = functools.cache(lambda: io.BytesIO(content()))
        self._is_begun = False

    def readinto(self, buffer: Any) -> int:
        self._is_begun = True
        return self._file().readinto(buffer)

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file().seek(offset, whence)

    def tell(self) -> int:
        return self._file().tell() if self._is_begun else 0

    def readable(self) -> bool:
        return True

    seekable = readable


class Readers:
    def __init__(self, absences: Absences, values: Values) -> None:
        self._absences, self._values = absences, values
        self._pictures, self._texts = Pictures(absences), Texts(absences)
        readers: dict[str, Reader] = {
            "PIL.Image:open imageio:imread imageio.v2:imread imageio.v3:imread": self._picture,
            "skimage.io:imread matplotlib.image:imread": self._picture,
            "torchvision.io:read_image torchvision.io:decode_image": self._tensor,
            "cv2:imread": self._opencv,
            "numpy:loadtxt numpy:genfromtxt": self._numbers,
            "pandas:read_csv pandas:read_table": self._frame,
            "numpy:load": self._numpy,
            "pickle:load _pickle:load joblib:load torch:load": self._pickled,
            "json:load": self._json,
            "scipy.io:loadmat": lambda real, name, *_, **__: values.file(name, kind="dict"),
        }
        for places, reader in readers.items():
            for module, _, function in (place.partition(":") for place in places.split()):
                after_import(module, functools.partial(self._wrap, function, reader))
        after_import("h5py", self._wrap_h5py)
        self._wrap_open()
        self._wrap_loads()

    def _wanted(self, file: Any) -> str:
        for inner in ("stream", "buffer", "fileobj", "raw"):
            file = getattr(file, inner, file) if hasattr(file, "read") else file
        return file.missing if isinstance(file, _Unread) else self._absences.wanted(file)

    def _wrap(self, function: str, reader: Reader, module: Any) -> None:
        if (real := getattr(module, function, None)) is None:
            return

        @functools.wraps(real)
        def read(*args: Any, **kwargs: Any) -> Any:
            name = self._wanted(args[0]) if args else ""
            return reader(real, name, *args[1:], **kwargs) if name else real(*args, **kwargs)

        read.__module__ = module.__name__
        setattr(module, function, read)

    def _wrap_open(self) -> None:
        real = builtins.open

        @functools.wraps(real, updated=())
        def open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            try:
                return real(file, mode, *args, **kwargs)
            except FileNotFoundError:
                if (
                    set(mode) & set("wax+")
                    or not self._is_the_users()
                    or not (name := self._absences.wanted(file))
                ):
                    raise
            unread = io.BufferedReader(_Unread(file, name, lambda: self._content(name, "b" in mode)))
            return unread if "b" in mode else io.TextIOWrapper(unread, "utf-8")

        builtins.open = io.open = open

    def _wrap_loads(self) -> None:
        """The text of a made-up JSON file only says which file it is, line by line."""
        real = json.loads

        @functools.wraps(real)
        def loads(s: Any, **options: Any) -> Any:
            if not isinstance(s, str | bytes) or """{"made up":""" not in repr(s[:11]):
                return real(s, **options)
            first, *more = s.strip().splitlines()
            origin = real(first)
            return self._values.file(origin["made up"], "json", line=None if more else origin["line"])

        json.loads = loads

    def _is_the_users(self) -> bool:
        """And not a file that a library wants for itself."""
        for frame in stack():
            is_passing = frame.f_globals.get("__name__", "").partition(".")[0] in _OPEN_FOR_THE_USER
            if not is_passing and not frame.f_code.co_filename.startswith(RUNTIME):
                return self._absences.places.owns(frame)
        return False

    def _content(self, name: str, is_binary: bool) -> bytes:
        import gzip

        if is_binary and re.search(PICTURE, name):
            return self._pictures.file(name).getvalue()
        content = known_file(name, self._absences)
        if re.search(r"\.jsonl?(\.gz)?$", name):
            lines = (json.dumps({"made up": name, "line": at}) for at in range(self._absences.length()))
            content = "\n".join(lines).encode()
        content = content if isinstance(content, bytes) else self._texts.text(name).encode()
        return gzip.compress(content, mtime=0) if name.endswith(".gz") else content

    def _picture(self, real: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        return real(self._pictures.file(name), *args, **kwargs)

    def _tensor(self, real: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        encoded = torch.frombuffer(self._pictures.file(name).getbuffer(), dtype=torch.uint8)
        return sys.modules["torchvision.io"].decode_png(encoded, *args, **kwargs)

    def _opencv(self, real: Any, name: str, flags: int = 1) -> Any:
        import numpy

        return sys.modules["cv2"].imdecode(
            numpy.frombuffer(self._pictures.file(name).getvalue(), "uint8"), flags
        )

    def _numbers(self, real: Any, name: str, *args: Any, **options: Any) -> Any:
        given = dict(zip(("dtype", "comments", "delimiter"), args, strict=False)) | options
        layout = table(given.get("delimiter"), given, header=False, lines=[])
        return real(io.StringIO(self._texts.text(name, layout)), *args, **options)

    def _frame(self, real: Any, name: str, *args: Any, **options: Any) -> Any:
        options = dict(zip(["sep"], args, strict=False)) | options | {"compression": None}
        separator = (
            options.get("sep") or options.get("delimiter") or ("," if "csv" in real.__name__ else "\t")
        )
        header = options.get("header", None if options.get("names") else 0) is not None
        layout = table(separator, options, header=header, lines=self._absences.lines())
        return real(io.StringIO(self._texts.text(name, layout)), **options)

    def _numpy(self, real: Any, name: str, *_: Any, **__: Any) -> Any:
        import numpy

        value = self._values.file(name, kind="dict" if name.endswith(".npz") else "array")
        if isinstance(value, dict) and not name.endswith(".npz"):
            value, fields = numpy.empty((), object), value
            value[()] = fields
        return value

    def _pickled(self, real: Any, name: str, *_: Any, **options: Any) -> Any:
        known = known_file(name, self._absences, as_bytes=options.get("encoding") == "bytes")
        return self._values.file(name) if known is None else known

    def _json(self, real: Any, name: str, **_: Any) -> Any:
        return self._values.file(name, "json")

    def _wrap_h5py(self, h5py: Any) -> None:
        def new(kind: type, name: Any = None, mode: str = "r", *_: Any, **__: Any) -> Any:
            missing = self._absences.wanted(name) if mode in ("r", "r+") else ""
            return self._values.file(missing, kind="dict") if missing else object.__new__(kind)

        h5py.File.__new__ = new
