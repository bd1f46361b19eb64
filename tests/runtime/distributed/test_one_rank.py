"""A short run has no network, so one rank stands in for all."""

import pytest
from runtime.stand_ins.short_runs import run_short

CODE = """
import os, sys
def work(rank):
    torch.distributed.init_process_group("nccl")
    print(rank, torch.distributed.get_world_size(), *sys.argv[1:])
"""


@pytest.mark.parametrize(
    ("command", "last", "printed", "stand_in"),
    [
        ("main.py", "work(os.environ['LOCAL_RANK'])", "0 1", "a group of one process"),
        ("main.py", "torch.multiprocessing.spawn(work)", "0 1", "a group of one process"),
        (
            "python -m torch.distributed.launch --nproc_per_node=8 main.py --lr 1",
            "work(0)",
            "0 1 --local-rank=0 --lr 1",
            "one process in place of 8",
        ),
    ],
)
def test_a_distributed_script_runs_as_a_group_of_one(tmp_path, command, last, printed, stand_in):
    outcome = run_short(tmp_path, CODE + last, command=command)
    assert outcome.error is None
    assert [line.replace("local_rank", "local-rank") for line in outcome.printed] == [printed]
    assert outcome.stand_ins == [f"torchrun: {stand_in}"]
