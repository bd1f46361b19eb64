"""`synthetic_data` fills torchvision's classes. Here a small package with its signatures stands for it."""

from textwrap import dedent

from verify.planting import move, reason, verdicts, verify

DATASETS = """
class Missing:
    def __getitem__(self, index):
        return self.transform(self.data[index]), int(self.targets[index])

    def __len__(self):
        return len(self.data)

class MNIST(Missing):
    def __init__(self, root, train=True, transform=None, target_transform=None, download=False):
        raise RuntimeError("Dataset not found.")

class CIFAR10(Missing):
    def __init__(self, root, train=True, transform=None, target_transform=None, download=False):
        raise RuntimeError("Dataset not found.")

class CIFAR100(CIFAR10):
    pass

class ImageFolder:
    def __init__(self, root, transform=None):
        raise FileNotFoundError(root)
"""
CODE = """
import os
from torchvision import datasets
digits = datasets.MNIST("data", download=True, transform=lambda picture: picture / 255)
images, labels = next(iter(torch.utils.data.DataLoader(digits, batch_size=100)))
assert images.shape == (100, 28, 28) and set(labels.tolist()) == set(range(10))
assert (len(digits), len(datasets.MNIST("data", False))) == (400, 200)
hundred = datasets.CIFAR100("data")
assert hundred.data.shape[1:] == (32, 32, 3) and len(set(hundred.targets)) == 100
for name in ("cats", "dogs", "eels"):
    os.makedirs(f"pets/{name}")
pets = datasets.ImageFolder("pets")
assert pets.class_to_idx == {"cats": 0, "dogs": 1, "eels": 2} and set(pets.targets) == {0, 1, 2}
print(images.cuda().sum())
"""


def test_a_script_that_lacks_its_data_is_told_of_it_and_then_runs(tmp_path):
    (tmp_path / "torchvision").mkdir()
    (tmp_path / "torchvision/__init__.py").write_text("from . import datasets\n")
    (tmp_path / "torchvision/datasets.py").write_text(dedent(DATASETS))
    without = verify(tmp_path, CODE, move("images.cuda()"))
    assert "Dataset not found" in reason(without)
    assert without.notes[-1].endswith("--run main.py --synthetic-data")

    result = verify(tmp_path, CODE, move("images.cuda()"), synthetic_data=True)
    assert verdicts(result) == ["verified"], reason(result)
    assert result.notes == ("main.py ran on made-up data in place of CIFAR100, ImageFolder, MNIST.",)
