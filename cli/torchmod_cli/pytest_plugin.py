"""`pytest --emulate-cuda`. pytest loads this in every project, so it imports nothing until it is asked."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("torchmod").addoption(
        "--emulate-cuda", action="store_true", help="run the tests on torchmod's emulated CUDA device"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may ask whether there is a GPU."""
    if early_config.known_args_namespace.emulate_cuda:
        from torchmod.runtime.in_place import choose_device

        if problem := choose_device("emulated"):
            raise pytest.UsageError(f"--emulate-cuda: {problem}")


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    """Not in the header, which `-q` hides: a pass here must never be taken for one on a GPU."""
    if config.getoption("emulate_cuda"):
        terminalreporter.write_line("torchmod: CUDA was emulated (not a real GPU)")
