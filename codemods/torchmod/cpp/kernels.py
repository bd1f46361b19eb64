"""Finds code that hands tensors to CUDA itself, for which the CPU is no fallback."""

import re

from torchmod.sources.cpp_files import CUDA_SUFFIXES
from .parsing.project import Project
from .parsing.syntax import File

_NATIVE = re.compile(
    r"<<<\s*\w|\b__global__\b|\bcuda(?:Mem|Malloc|Launch|Stream|Graphics)\w*|\b(?:cublas|cudnn|nccl)[A-Z]\w*\s*\("
    r"|\bnvinfer1\b|\bGpuMat\b|\bCUDA(?:Stream)?Guard\b|CUDAStream\b|\bCHECK_CUDA\b"
    r"|\bTORCH_LIBRARY_IMPL\s*\(\s*\w+\s*,\s*\w*CUDA\b"
)
_HEADER = re.compile(r"(?:ATen|c10)/cuda/|THC/|(?:cuda|cuda_\w+|cublas\w*|cudnn|nccl|NvInfer)\.h$|.*\.cuh$")
_HINT = re.compile(rb"cuda|CUDA|cublas|cudnn|nccl|THC/|\.cuh|<<<|__global__|NvInfer|nvinfer|GpuMat")
"""A file without any of these need not be read as C++."""
_TEST = re.compile(
    r"\bcuda::(?:is_available|device_count)\b|\bhasCUDA\b|\bis_cuda\s*\(|[=!]=\s*[\w:]*\bk?CUDA\b"
)


def is_native(file: File) -> bool:
    """Whether the file is written for CUDA, and does not build or run without it."""
    has_header = any(_HEADER.match(include.name) for include in file.masked.includes)
    return has_header or file.path.suffix.lower() in CUDA_SUFFIXES or bool(_NATIVE.search(file.code))


def tests_for_cuda(project: Project) -> bool:
    """Whether the program has a test of its own, which would send a part of it to the CPU on another GPU."""
    files = (project.read(path) for path in project.paths if _HINT.search(project.data(path)))
    return any(isinstance(file, File) and _TEST.search(file.code) for file in files)


def kernel_doubt(project: Project) -> str | None:
    files = (project.read(path) for path in project.paths if _HINT.search(project.data(path)))
    names = (file.path.name for file in files if isinstance(file, File) and is_native(file))
    return next((f"{name} uses CUDA directly, and may need the data on the GPU" for name in names), None)
