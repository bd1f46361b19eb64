"""How a script fares on a machine with no GPU, which it may not be willing to run on."""

from dataclasses import replace

from torchmod.rewrite.patch import Patch
from torchmod.verify.execution.runs import Run, Runner
from torchmod.verify.execution.scripts import FixtureSpec, without_cuda


def adapt_to_cpu(runner: Runner, script: FixtureSpec, patch: Patch, reference: Run) -> FixtureSpec:
    """`train.py --cuda` is right to fail with no GPU, so its cpu run goes without the switch.

    The switch stays if the original copes with it: then so must the rewritten code.
    """
    adapted = replace(
        script, cpu_args=without_cuda(script.args) if script.task == "script" else script.cpu_args
    )
    script = replace(script, cpu_args=script.args)
    if adapted == script:
        return script

    def gets_through(run: Run) -> bool:
        return run.trace.survived and not gave_up(run, reference)

    as_given = runner.run(script, patch, "cpu", patch)
    if gets_through(as_given):
        return script
    original = runner.run(script, reference.patch, "cpu-reference", patch)
    if gets_through(original) and not original.trace.ending.used_cuda:
        return script
    tried = runner.run(adapted, patch, "cpu", patch)
    return adapted if gets_through(tried) or tried.trace.progress > as_given.trace.progress else script


def gave_up(run: Run, cuda_run: Run) -> bool:
    """Whether a run with no GPU ended with success, but without the work that the cuda run did."""
    if not run.trace.complete or not cuda_run.trace.survived or run.trace.ran_model:
        return False
    return cuda_run.trace.ran_model or (run.trace.ending.exited and not cuda_run.trace.ending.exited)
