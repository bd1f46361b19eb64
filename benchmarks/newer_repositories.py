"""Migrates four newer repositories for any accelerator, and runs them on the CPU, emulated CUDA and MPS.

    python benchmarks/newer_repositories.py FOLDER PYTHON [NAME...]

FOLDER holds karpathy/nanoGPT, princeton-vl/RAFT, yenchenlin/nerf-pytorch and facebookresearch/DiT, and is
left as it is. PYTHON has torch, torchvision, timm, diffusers, tiktoken, tensorboard, configargparse, imageio,
OpenCV, SciPy and matplotlib. Sizes are tiny, data and weights are made up, and no file is edited by hand.
This runs other people's code: close the network first, as `unshare -rn` does.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DEVICES = ("cpu", "emulated", "emulated-mps")
TORCHMOD = [sys.executable, "-m", "torchmod_cli"]

# Each script is started by this one, which says where its models ran, and ends it after four steps.
WATCH = """
import itertools, os, runpy, sys, torch
from torch.optim.optimizer import register_optimizer_step_pre_hook
def note(module, inputs, output):
    if torch.is_tensor(output):
        open(os.path.join(os.environ["SEEN"], output.device.type), "w").close()
torch.nn.modules.module.register_module_forward_hook(note)
steps = itertools.count()
register_optimizer_step_pre_hook(lambda *_: sys.exit() if next(steps) == 4 else None)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""

DATA = {
    "nanoGPT": """
import os, pickle, numpy
os.makedirs("data/tiny")
for split in ("train", "val"):
    numpy.random.default_rng(0).integers(0, 32, 500, "uint16").tofile(f"data/tiny/{split}.bin")
letters = dict(enumerate("\\nabcdefghijklmnopqrstuvwxyz .,!?"))
meta = {"vocab_size": 32, "itos": letters, "stoi": {letter: code for code, letter in letters.items()}}
pickle.dump(meta, open("data/tiny/meta.pkl", "wb"))
""",
    "RAFT": """
import argparse, os, sys, numpy, torch
from PIL import Image
sys.path.append("core")
from raft import RAFT
from utils.frame_utils import writeFlowKITTI
torch.save(torch.nn.DataParallel(RAFT(argparse.Namespace(small=True))).state_dict(), "tiny.pth")
root, random = "datasets/KITTI/training", numpy.random.default_rng(0)
os.makedirs(f"{root}/image_2")
os.makedirs(f"{root}/flow_occ")
for frame in (10, 11):
    Image.fromarray(random.integers(0, 255, (144, 144, 3), "uint8")).save(f"{root}/image_2/0_{frame}.png")
writeFlowKITTI(f"{root}/flow_occ/0_10.png", random.normal(size=(144, 144, 2)))
""",
    "nerf-pytorch": """
import json, os, numpy
from PIL import Image
os.makedirs("tiny")
Image.fromarray(numpy.random.default_rng(0).integers(0, 255, (16, 16, 4), "uint8")).save("tiny/view.png")
frame = {"file_path": "view", "transform_matrix": (numpy.eye(4) + 4 * numpy.eye(4, k=3)).tolist()}
for split in ("train", "val", "test"):
    json.dump({"camera_angle_x": 0.7, "frames": [frame] * 2}, open(f"tiny/transforms_{split}.json", "w"))
""",
    "DiT": """
import torch
from diffusers.models import AutoencoderKL
from models import DiT_models
torch.save(DiT_models["DiT-S/8"](input_size=32).state_dict(), "tiny.pt")
AutoencoderKL(block_out_channels=(8,), norm_num_groups=2).save_pretrained("stabilityai/sd-vae-ft-mse")
""",
}

GPT = "--dataset=tiny --n_layer=1 --n_head=2 --n_embd=16 --block_size=8 --batch_size=2 --eval_iters=1"
GPT += " --eval_interval=2 --gradient_accumulation_steps=1 --compile=False"
RAFT = "train.py --stage kitti --small --batch_size 1 --image_size 128 128 --iters 2 --gpus 0"
NERF = "run_nerf.py --config configs/lego.txt --datadir tiny --expname tiny --netdepth 2 --netwidth 8"
NERF += " --netdepth_fine 2 --netwidth_fine 8 --N_rand 4 --N_samples 4 --N_importance 4"
NERF += " --i_print 1 --i_testset 2 --i_weights 3"

COMMANDS = {
    "nanoGPT": [
        f"train.py {GPT} --max_iters=2",
        f"train.py {GPT} --max_iters=4 --init_from=resume",
        "sample.py --num_samples=1 --max_new_tokens=4",
    ],
    "RAFT": [
        f"{RAFT} --add_noise --restore_ckpt tiny.pth",
        "evaluate.py --model tiny.pth --small --dataset kitti",
    ],
    "nerf-pytorch": [NERF, NERF],  # The second starts from the checkpoint of the first.
    "DiT": ["sample.py --model DiT-S/8 --ckpt tiny.pt --num-sampling-steps 2"],
}


def run(folder: Path, python: str, device: str, command: str) -> str | None:
    """What went wrong, if anything."""
    words = [*TORCHMOD, "run", "--device", device, "--python", python, "_watch.py", *command.split()]
    with tempfile.TemporaryDirectory() as seen:
        ended = subprocess.run(
            words, cwd=folder, env=os.environ | {"SEEN": seen}, capture_output=True, text=True
        )
        if ended.returncode:
            return "\n".join([f"exit code {ended.returncode}", *ended.stderr.splitlines()[-8:]])
        expected = {"cpu": "cpu", "emulated": "cuda", "emulated-mps": "mps"}[device]
        return None if os.listdir(seen) == [expected] else f"its models ran on {os.listdir(seen)}"


def main(root: str, python: str, *names: str) -> int:
    failures = 0
    for name in names or COMMANDS:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["HOME"] = scratch
            migrated = Path(shutil.copytree(Path(root, name), Path(scratch, "migrated")))
            apply = [*TORCHMOD, "apply", "--target", "accelerator", "--unsafe-fixes"]
            subprocess.run(apply, cwd=migrated, stdin=subprocess.DEVNULL, capture_output=True)
            subprocess.run([python, "-c", DATA[name]], cwd=migrated, check=True)
            (migrated / "_watch.py").write_text(WATCH)
            for device in DEVICES:
                folder = Path(shutil.copytree(migrated, Path(scratch, device)))
                for command in COMMANDS[name]:
                    problem = run(folder, python, device, command)
                    failures += problem is not None
                    print(f"{name:13} {device:13} {command.split()[0]:12} {problem or 'ran'}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
