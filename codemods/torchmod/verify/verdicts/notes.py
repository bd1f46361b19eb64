"""What a passing run leaves out, in sentences for the user."""

import re
import shlex
from collections.abc import Iterator

from torchmod.runtime.protocol import Synthetic, Tolerated
from torchmod.verify.compare.agreement import Agreement
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner

_OPTION = re.compile(r"""(?:add_argument|option)\(\s*(?:["']-\w["']\s*,\s*)?["'](--?[\w-]+)["']""")
_ABOUT_DEVICE = re.compile("cuda|gpu|device", re.IGNORECASE)
_TURNS_OFF = re.compile(r"-+(no|disable)", re.IGNORECASE)


def run_notes(runner: Runner, fixture: FixtureSpec, cuda_run: Run, agreement: Agreement) -> Iterator[str]:
    name, ending = fixture.name, cuda_run.trace.ending
    yield from fixture.notes
    if names := sorted({made.name for made in cuda_run.trace.all(Synthetic)}):
        yield f"{name} ran on made-up data in place of {', '.join(names)}."
    if ending.how == "steps":
        steps = f"{runner.steps} optimizer step{'' if runner.steps == 1 else 's'}"
        yield f"{name} was stopped after {steps}; raise --steps to reach the code that comes later."
    if ending.how == "full":
        yield f"{name} was stopped because it produced too much to record; give it a shorter run."
    if not ending.used_cuda and fixture.is_program:
        yield f"{name} never used the GPU, so its GPU code is untested.{_advice(fixture, cuda_run)}"
    if fixture.on_cpu and fixture.is_program:
        command = shlex.join(fixture.on_cpu.command())
        yield f"{name} asks for a GPU, so on the CPU it was run as {command}."
    for error in cuda_run.trace.all(Tolerated)[:1]:
        at = runner.at(error.place, cuda_run.patch)
        yield f"{name} raises an error on the GPU{at}, and catches it: {error.message}"
    if agreement.noisy:
        yield f"{name} prints or writes text that changes from run to run; that was not compared."
    if agreement.device_dependent:
        yield (
            f"{name} computes other values when it finds no GPU, as the original does; "
            "its CPU run and its GPU run were each compared with the original's."
        )
        if agreement.reference.patch.rewrites:
            yield f"{name} cannot confirm the fixes that the original needs, as CPU and GPU disagree."


def _advice(fixture: FixtureSpec, run: Run) -> str:
    texts = [fixture.path.read_text(errors="replace"), *(file.source.text for file in run.patch.files)]
    given = {argument.partition("=")[0] for argument in fixture.command()}
    for text in texts:
        for switch in filter(_ABOUT_DEVICE.search, _OPTION.findall(text)):
            if switch in given:
                return f" Check its switch {switch}."
            if not _TURNS_OFF.match(switch):
                return f" Try its switch {switch}."
    return ""
