"""What the runs of a fixture leave out, in sentences for the user."""

import re
from collections.abc import Collection, Iterator, Mapping

from torchmod.rewrite.patch import Rewrite
from torchmod.runtime.protocol import Caught, Device, Synthetic, Tolerated
from torchmod.verify.compare.agreement import Agreement
from torchmod.verify.execution.fixture_specs import FixtureSpec
from torchmod.verify.execution.runs import Run, Runner

_OPTION = re.compile(r"""(?:add_argument|option)\(\s*(?:["']-\w["']\s*,\s*)?["'](--?[\w-]+)["']""")
_ABOUT_DEVICE = re.compile("cuda|gpu|device", re.IGNORECASE)
_TURNS_OFF = re.compile(r"-+(no|disable)", re.IGNORECASE)


def run_notes(
    runner: Runner, fixture: FixtureSpec, runs: Mapping[Device, Run], agreement: Agreement
) -> Iterator[str]:
    """For a fixture that passed."""
    cuda_run = runs["emulated"]
    name, ending = fixture.name, cuda_run.trace.ending
    yield from fixture.notes
    if names := sorted({made.name for made in cuda_run.trace.all(Synthetic)}):
        yield f"{name} ran on made-up data in place of {', '.join(names)}."
    if ending.how == "steps":
        steps = f"{runner.steps} training step{'' if runner.steps == 1 else 's'}"
        yield f"{name} was stopped after {steps}; raise --steps to reach the code that comes later."
    if ending.how == "full":
        yield f"{name} was stopped because it produced too much to record; give it a shorter run."
    if not cuda_run.trace.used_cuda and fixture.is_program:
        yield f"{name} never used the GPU, so its GPU code is untested.{_advice(fixture, cuda_run)}"
    if fixture.on_cpu and fixture.is_program:
        yield f"{name} asks for a GPU, so on the CPU it was run {fixture.on_cpu.change_for_cpu()}."
    refused = cuda_run.trace.all(Tolerated)
    for error in refused[:1]:
        at = runner.at(error.place, cuda_run.patch)
        yield f"{name} raises an error on the GPU{at}, and catches it: {error.message}"
    caught = [remark.crash for run in runs.values() for remark in run.trace.all(Caught)]
    for crash in [crash for crash in caught if all(crash.place != error.place for error in refused)][:1]:
        yield f"{name} catches an error{runner.at(crash.place, cuda_run.patch)}, and goes on: {crash.error}"
    if agreement.controls.noisy:
        yield f"{name} prints, writes or saves something that changes from run to run; that was not compared."
    for difference in list(agreement.reworded.values())[:1]:
        at = runner.at(difference.place, cuda_run.patch)
        yield f"{name} gives the same tensors after the rewrites, but{at} {difference.description}."
    for device, difference in agreement.device_dependent.items():
        where = "with no GPU than with one" if device == "cpu" else "on the real GPU than on the emulated one"
        first = f"First{runner.at(difference.place, cuda_run.patch)}, {difference.description}"
        yield f"{name} computes other values {where}, and no rewrite is at fault. {first}."


def partial_notes(
    fixture: FixtureSpec, runs: Mapping[Device, Run], confirmed: Collection[Rewrite]
) -> Iterator[str]:
    """For a fixture that failed through no fault of the patch."""
    if confirmed:
        unreached = len(set(confirmed) & runs["emulated"].reached - runs["cpu"].reached)
        gpu_only = f" The CPU run did not reach {unreached} of them." if unreached else ""
        yield f"The verdicts from {fixture.name} rest on what was compared before it failed.{gpu_only}"


def mac_notes(name: str, cuda: Run, mac: Run, confirmed: Collection[Rewrite]) -> Iterator[str]:
    """For a fixture that failed on the Mac alone, through no fault of the patch."""
    if confirmed:
        unreached = len(set(confirmed) & cuda.reached - mac.reached)
        rest = f" The MPS run did not reach {unreached} of them." if unreached else ""
        yield f"{name} does not run on a Mac's GPU. Its verdicts are for the CPU and CUDA.{rest}"


def _advice(fixture: FixtureSpec, run: Run) -> str:
    own = fixture.path.read_text(errors="replace") if fixture.path.is_file() else ""
    texts = [own, *(file.source.text for file in run.patch.files)]
    given = {argument.partition("=")[0] for argument in fixture.command()}
    for text in texts:
        for switch in filter(_ABOUT_DEVICE.search, _OPTION.findall(text)):
            if switch in given:
                return f" Check its switch {switch}."
            if not _TURNS_OFF.match(switch):
                return f" Try its switch {switch}."
    return ""
