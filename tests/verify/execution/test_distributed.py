"""Verification of programs that run as several processes of one group."""

import socket
import sys

import pytest
from verify.planting import Edit, plant, reason, verdicts, verify, write

from torchmod.verify.compare.comparison import Comparison
from torchmod.verify.execution.commands import parse_command
from torchmod.verify.execution.lanes import Lane, Lanes
from torchmod.verify.execution.runs import Progress, Runner
from torchmod.verify.execution.scratch_copy import scratch_copy
from torchmod.verify.execution.server_client import borrowed_server

JOIN = """
import os
import torch.distributed as dist
dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
rank = dist.get_rank()
if torch.cuda.is_available():
    torch.cuda.set_device(rank % torch.cuda.device_count())
    assert torch.cuda.current_device() == rank
"""
TORCHRUN = "torchrun --nproc-per-node 2 main.py"


def emulated_runs(root, command, *patches):
    with borrowed_server(sys.executable, ()) as server, scratch_copy(root, []) as copy:
        runner = Runner(Lanes(Lane(server, copy), None), (), 50, 60, Progress())
        fixture = parse_command(command, root, sys.executable)
        return [runner.run(fixture, patch, "emulated", patches[-1]) for patch in patches]


def ending_of(root, code, command="main.py"):
    write(root, code)
    (run,) = emulated_runs(root, command, plant(root))
    return run.trace.ending


def test_a_call_that_only_a_later_rank_loses_is_a_difference(tmp_path):
    write(tmp_path, JOIN + "layer, x = nn.Identity(), torch.ones(1)\nlayer(x)\nif rank: layer(x)\n")
    patch = plant(tmp_path, Edit("if rank: layer(x)", "if rank: pass"))
    old, new = emulated_runs(tmp_path, TORCHRUN, patch.only(()), patch)
    difference = Comparison(old, new).difference
    assert difference.description == "a module's output is computed 1 times, not 2"
    assert difference.channel[0] == new.trace.ranks[1]


def test_the_rank_that_crashes_is_reported_and_not_the_one_that_loses_it(tmp_path):
    """Rank 0 gets a connection error, once rank 1 has gone."""
    code = JOIN + "dist.all_reduce(torch.ones(1, device='cpu' if rank else device))\n"
    result = verify(tmp_path, code, run=[TORCHRUN])
    assert "main.py:12: RuntimeError: No backend type associated with device type cpu" in reason(result)


def test_a_rank_that_is_killed_is_reported_and_not_the_one_that_loses_it(tmp_path):
    code = JOIN + "if rank: os.kill(os.getpid(), 9)\ndist.barrier()\n"
    assert "was killed" in ending_of(tmp_path, code, TORCHRUN).crash.error


@pytest.mark.parametrize("line", [7, 9])
def test_the_error_that_spawn_catches_keeps_its_line(tmp_path, line):
    """Before the group is formed, and after."""
    code = f"""
    import torch.distributed as dist
    def work(rank):
        assert not (rank and {line == 7}), "broken"
        dist.init_process_group("gloo", "tcp://127.0.0.1:1", rank=rank, world_size=2)
        assert not rank, "broken"
        dist.barrier()
    torch.multiprocessing.start_processes(work, (), 2, start_method="fork")
    """
    crash = ending_of(tmp_path, code).crash
    assert (crash.error, crash.place.line) == ("AssertionError: broken", line)


def test_a_run_stops_when_a_rank_can_record_no_more(tmp_path):
    code = """
import sys
sys.modules["_torchmod_runtime.recording.recorder"].MAX_BYTES = 3000
for number in range(200):
    nn.Identity()(torch.ones(1))
    dist.barrier()
"""
    assert ending_of(tmp_path, JOIN + code, TORCHRUN).how == "full"


def test_workers_meet_although_their_port_is_taken_and_stop_together(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code = f"""
        import torch.distributed as dist

        def work(rank, trains):
            address = "tcp://127.0.0.1:{taken.getsockname()[1]}"
            dist.init_process_group("gloo", address, rank=rank, world_size=2)
            model = nn.parallel.DistributedDataParallel(nn.Linear(1, 1).cuda())
            optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
            while trains:
                model(torch.ones(1, device=device)).backward()
                optimizer.step()

        for trains in (False, True):
            torch.multiprocessing.start_processes(work, (trains,), 2, start_method="fork")
        """
        move = Edit("nn.Linear(1, 1).cuda()", "nn.Linear(1, 1).to(device)", on_device=True)
        result = verify(tmp_path, code, move, steps=3)
    assert verdicts(result) == ["verified"]
    assert [(fixture.status, fixture.steps) for fixture in result.fixtures] == [("passed", 3)]
