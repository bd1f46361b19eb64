"""What the rules write and assume is checked against the libtorch of the installed wheel."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

import torchmod
from torchmod.cpp import libtorch

FIXTURE = Path(__file__).parents[2] / "fixtures/libtorch"
TORCH = Path(find_spec("torch").origin).parent
API = TORCH / "include/torch/csrc/api/include"
ACCELERATED = """
#include <torch/script.h>
torch::Tensor accelerated(torch::Tensor x) {
  torch::Device first(torch::kCUDA, 0), named("cuda:0");
  return x.cuda().to("cuda").to(first).to(named) + torch::ones({1}, torch::kCUDA);
}
"""


def weights(prefix, layers):
    return {f"{prefix}.{layer}.{part}" for layer in layers.split() for part in ("weight", "bias")}


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++ to compile the rewritten program")
def test_the_rewritten_program_compiles_and_trains_every_layer(cpp):
    cpp.apply({"accelerated.cpp": ACCELERATED}, target="accelerator")
    assert "accelerator::" in (cpp.root / "accelerated.cpp").read_text()
    shutil.copytree(FIXTURE, cpp.root, dirs_exist_ok=True)
    rules = {finding.rule for finding in torchmod.check_paths(cpp.root).findings}
    assert rules == {"cuda-literal", "discarded-move", "unregistered-modules"}
    cpp.apply()
    assert torchmod.check_paths(cpp.root).findings == ()
    assert "  images = images.to(device);\n" in cpp.read()
    assert "    data = data.to(device);\n    batch.target = batch.target.to(" in cpp.read()
    # As one unit, since nearly all the time goes into libtorch's headers.
    whole = "".join(f'#include "{name}.cpp"\n' for name in ("accelerated", "nets", "main"))
    cpp.write({"whole.cpp": whole + "static auto checked = accelerated(torch::ones({1}));\n"})
    libraries = [f"-L{TORCH}/lib", f"-Wl,-rpath,{TORCH}/lib", "-ltorch", "-ltorch_cpu", "-lc10"]
    command = ["g++", "-std=c++20", "-w", f"-I{TORCH}/include", f"-I{API}", "whole.cpp", *libraries]
    subprocess.run(command, cwd=cpp.root, check=True)
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    trained = subprocess.check_output([cpp.root / "a.out"], text=True, env=environment).split()
    assert sorted(trained) == sorted(
        weights("conv", "conv1 conv2 norm head")
        | weights("mlp", "first hidden_0 hidden_1 last skip")
        | weights("plain", "first hidden_0 hidden_1 last")
        | weights("probe", "linear")
        | {"mlp.gate.weight", "plain.gate.weight"}
    )


def test_every_layer_is_a_holder_of_libtorch():
    headers = "".join(path.read_text() for path in (API / "torch/nn/modules").rglob("*.h"))
    holders = re.findall(r"(?:TORCH_MODULE\(|class (?=\w+ : public torch::nn::ModuleHolder<))(\w+)", headers)
    assert set(holders) >= libtorch.LAYERS | libtorch.STATELESS_LAYERS
