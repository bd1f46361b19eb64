"""Migrates DiT, dino and mae, and trains each in two processes on the CPU and on emulated CUDA.

    python benchmarks/distributed.py FOLDER [NAME ...] --python EXE --old-timm FOLDER [OPTIONS OF APPLY]

FOLDER holds facebookresearch's repositories. EXE needs torchvision, timm, diffusers and tensorboard.
mae insists on timm 0.3.2: `pip install --no-deps --target FOLDER timm==0.3.2`, which is migrated too.
The pictures and DiT's autoencoder are made up. The one edit by hand gives mae a model of a tiny size.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TORCHMOD = [sys.executable, "-m", "torchmod_cli"]
COMMANDS = {
    "DiT": "torchrun --nproc-per-node 2 train.py --model DiT-S/8 --data-path data/train --num-classes 2"
    " --epochs 1 --global-batch-size 2 --num-workers 0 --log-every 1",
    "dino": "TORCH_HOME=hub python -m torch.distributed.launch --nproc_per_node 2 main_dino.py"
    " --arch vit_tiny --patch_size 32 --out_dim 16 --use_bn_in_head true --local_crops_number 2"
    " --batch_size_per_gpu 1 --epochs 1 --warmup_epochs 0 --num_workers 0 --data_path data/train",
    "mae": "PYTHONPATH={timm} torchrun --nproc-per-node 2 main_pretrain.py --model tiny --batch_size 1"
    " --epochs 1 --warmup_epochs 0 --num_workers 0 --data_path data",
}
PICTURES = """
import os, numpy, PIL.Image
for number in range(6):
    os.makedirs(f"data/train/{number % 2}", exist_ok=True)
    pixels = numpy.random.default_rng(number).integers(0, 256, (64, 64, 3), dtype="uint8")
    PIL.Image.fromarray(pixels).save(f"data/train/{number % 2}/{number}.png")
"""
AUTOENCODER = """
from diffusers import AutoencoderKL
blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
model = AutoencoderKL(**blocks, block_out_channels=[4] * 4, norm_num_groups=2)
model.save_pretrained("stabilityai/sd-vae-ft-ema")
"""
TINY_MAE = """
tiny = partial(
    MaskedAutoencoderViT, patch_size=32, embed_dim=16, depth=1, num_heads=2,
    decoder_embed_dim=16, decoder_depth=1, decoder_num_heads=2,
)
"""


def prepare(copy: Path, python: str, old_timm: Path) -> None:
    subprocess.run(
        [python, "-c", PICTURES + (AUTOENCODER if copy.name == "DiT" else "")], cwd=copy, check=True
    )
    if copy.name == "dino":  # It asks torch.hub for more architectures, and an empty cache has none.
        (cached := copy / "hub/hub/facebookresearch_xcit_main").mkdir(parents=True)
        (cached / "hubconf.py").touch()
    if copy.name == "mae":
        with (copy / "models_mae.py").open("a") as models:
            models.write(TINY_MAE)
        timm = shutil.copytree(old_timm, copy.parent / "timm")
        subprocess.run([*TORCHMOD, "apply", "--select", "removed-api"], cwd=timm, capture_output=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(COMMANDS))
    parser.add_argument("--python", required=True)
    parser.add_argument("--old-timm", type=Path, required=True)
    options, for_apply = parser.parse_known_args()
    failed = False
    for name in options.names:
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(shutil.copytree(options.folder / name, Path(scratch, name)))
            prepare(copy, options.python, options.old_timm)
            command = COMMANDS[name].format(timm=Path(scratch, "timm"))
            words = ["apply", "--unsafe-fixes", "--verify", "--no-scripts", "--python", options.python]
            done = subprocess.run(
                [*TORCHMOD, *words, "--run", command, *for_apply],
                cwd=copy,
                env=os.environ | {"HF_HUB_OFFLINE": "1", "XDG_STATE_HOME": scratch},
                stdin=subprocess.DEVNULL,
            )
            failed |= done.returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
