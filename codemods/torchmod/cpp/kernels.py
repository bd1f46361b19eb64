"""Finds code that hands tensors to CUDA itself, for which the CPU is no fallback."""

import re
from functools import cache, cached_property

from ..sources.cpp_files import CUDA_SUFFIXES
from .project import Project
from .syntax import File

_NATIVE = re.compile(
    r"<<<\s*\w|\b__global__\b|\bcuda(?:Mem|Malloc|Launch|Stream|Graphics)\w*|\b(?:cublas|cudnn|nccl)[A-Z]\w*\s*\("
    r"|\bnvinfer1\b|\bGpuMat\b|\bCUDA(?:Stream)?Guard\b|CUDAStream\b|\bCHECK_CUDA\b"
    r"|\bTORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*\w*CUDA\b"
)
_CUDA_HEADER = re.compile(
    r"(?:ATen|c10)/cuda/|THC/|(?:cuda|cuda_\w+|cublas\w*|cudnn|nccl|NvInfer)\.h$|.*\.cuh$"
)
_HINT = re.compile(rb"cuda|CUDA|cublas|cudnn|nccl|THC/|\.cuh|<<<|__global__|NvInfer|nvinfer|GpuMat")
"""A file without any of these need not be read as C++."""
_DEFINITION = re.compile(r"^\w[^;(){}=\n]*?\b(?!main\b)(\w+)\s*\(", re.MULTILINE)


class Kernels:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.obstacle, self._defined = cache(self._obstacle), cache(_defined)

    def is_native(self, file: File) -> bool:
        """Whether the file is written for CUDA, and does not build or run without it."""
        headers = (include.name for include in file.masked.includes)
        return bool(_NATIVE.search(file.code)) or any(map(_CUDA_HEADER.match, headers))

    def _obstacle(self, file: File) -> str | None:
        """Why its tensors are likely to reach a kernel."""
        if header := next(filter(self.is_native, self._project.visible(file)), None):
            return f"{header.path.name} uses CUDA directly, and may be given this"
        called = set(re.findall(r"(\w+)\s*\(", file.code)) if self._natives else set()
        for native in self._natives:
            if name := min(self._defined(native) & called, default=None):
                return f"`{name}` of {native.path.name} may be given this, and needs it on the GPU"
        return None

    @property
    def doubt(self) -> str | None:
        names = (each.path.name for each in self._natives)
        return next((f"{name} uses CUDA directly, and may need this on the GPU" for name in names), None)

    @cached_property
    def _natives(self) -> list[File]:
        project = self._project
        likely = [path for path in project.paths if _HINT.search(project.data(path))]
        files = [each for each in map(project.read, likely) if isinstance(each, File)]
        return [each for each in files if each.path.suffix in CUDA_SUFFIXES or self.is_native(each)]


def _defined(file: File) -> set[str]:
    return set(_DEFINITION.findall(file.code)) if file.path.suffix in CUDA_SUFFIXES else set()
