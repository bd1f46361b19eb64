"""The emulator cannot be turned off, so it runs in interpreters of its own, which the tests send code to."""

import ast
import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import pytest


@dataclass(frozen=True)
class Outcome:
    file: str
    mismatches: list[dict]
    value: str = "None"
    error: list[str] = field(default_factory=list)  # the exception's classes, its own first
    message: str = ""

    @property
    def result(self):
        assert not self.error, f"{self.error[0]}: {self.message}"
        return ast.literal_eval(self.value)


def interpreter(kind):
    command = [sys.executable, str(Path(__file__).with_name("interpreter.py")), kind]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(code):
            print(json.dumps(textwrap.dedent(code).strip()), file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, f"the {kind} interpreter died with status {process.wait()}"
            return Outcome(**json.loads(answer))

        yield run
    assert process.returncode == 0, "the interpreter did not exit cleanly"


@pytest.fixture(scope="session")
def strict():
    yield from interpreter("strict")


@pytest.fixture(scope="session")
def tolerant():
    yield from interpreter("tolerant")


@pytest.fixture(scope="session")
def mps():
    yield from interpreter("mps")


@pytest.fixture(scope="session")
def fresh():
    yield from interpreter("fresh")


@pytest.fixture(scope="session")
def real_gpu_count(fresh):
    return fresh("torch.cuda.device_count() if torch.cuda.is_available() else 0").result


@pytest.fixture(scope="session")
def real_gpu(real_gpu_count):
    if not real_gpu_count:
        pytest.skip("no CUDA device")
    yield from interpreter("real")
