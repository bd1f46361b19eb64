"""Tells C++ files, and those that mention torch, from the rest without parsing them."""

import codecs
import os
import re
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

CUDA_SUFFIXES = (".cu", ".cuh")
CPP_SUFFIXES = (".cpp", ".cc", ".cxx", ".c++", ".h", ".hh", ".hpp", ".hxx", ".inl", ".ipp", ".tpp")
UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_WORDS = (b"torch", b"ATen/", b"at::", b"c10::")
_TORCH = re.compile(rb'\b(?:torch|at|c10)::|[<"](?:torch|ATen)/|namespace\s+torch\b')
# These need no prefix where a header of the project has `using namespace torch`.
_BARE = (b"register_module", b"kCUDA")


def is_cpp(path: Path) -> bool:
    return path.name.lower().endswith(CPP_SUFFIXES + CUDA_SUFFIXES)


def cpp_bytes(path: Path, contents: Mapping[Path, bytes]) -> bytes:
    """Raises `OSError`. What is no regular file is empty, since opening a pipe could wait for ever."""
    if path in contents:
        return contents[path]
    return path.read_bytes() if os.path.isfile(path) else b""


def mentions_torch(path: Path, contents: Mapping[Path, bytes]) -> bool:
    """A file that cannot be read may, so that it is reported."""
    try:
        data = cpp_bytes(path, contents)
    except OSError:
        return True
    if data.startswith(UTF_16):
        data = data.replace(b"\0", b"")
    has_prefix = any(word in data for word in _WORDS) and _TORCH.search(data) is not None
    return has_prefix or any(word in data for word in _BARE)


def has_cpp_parser() -> bool:
    return all(map(find_spec, ("tree_sitter", "tree_sitter_cpp")))
