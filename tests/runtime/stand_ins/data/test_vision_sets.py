"""Here a small package with torchvision's signatures stands for it."""

from runtime.stand_ins.short_runs import run_short
from verify.planting import move, reason, verdicts, verify

TORCHVISION = {
    "torchvision/__init__.py": "from . import datasets\n",
    "torchvision/datasets.py": """
        import os

        class MNIST:
            def __init__(self, root, train=True, download=False):
                assert not download
                self.data = os.listdir(root + "/raw")

            def __len__(self):
                return len(self.data)

        class ImageFolder:
            def __init__(self, root, transform=None):
                raise FileNotFoundError(root)
        """,
}


def test_a_set_that_is_there_is_used_and_a_missing_one_is_made_up(tmp_path):
    code = """
    from torchvision import datasets
    print(datasets.MNIST("mine", download=True).data, len(datasets.MNIST("data", download=True)))
    pets = datasets.ImageFolder("pets")
    print(len(set(pets.targets)), pets.loader(pets.samples[0][0]).size)
    """
    outcome = run_short(tmp_path, code, TORCHVISION | {"mine/raw/digits": ""})
    assert (outcome.error, outcome.printed) == (None, ["['digits'] 400", "10 (256, 256)"])


def test_a_split_by_the_true_length_gets_it(tmp_path):
    code = """
    from torchvision import datasets
    print(len(torch.utils.data.random_split(datasets.MNIST("data"), [55000, 5000])[1]))
    """
    assert run_short(tmp_path, code, TORCHVISION).printed == ["5000"]


def test_a_short_last_batch_that_the_true_length_would_spare_it_is_no_fault(tmp_path):
    code = """
    from torchvision import datasets
    for batch in datasets.MNIST("data").data.split(32)[:20]:
        batch.view(32, 784)
    """
    assert run_short(tmp_path, code, TORCHVISION).error is None


def test_a_folder_has_the_classes_that_the_code_asks_for(tmp_path):
    code = """
    from torchvision import datasets
    pets = datasets.ImageFolder("pets")
    print(pets.class_to_idx["cat"])
    """
    assert run_short(tmp_path, code, TORCHVISION).printed == ["0"]


def test_a_folder_holds_the_pictures_that_a_list_names(tmp_path):
    code = """
    from torchvision import datasets
    def check(pets, labels):
        for path, label in pets.samples:
            assert pets.class_to_idx[labels.pop(path.split("/")[-1], pets.classes[label])] == label
        assert not labels
        print(pets.classes)
    check(datasets.ImageFolder("pets"), {"tom.png": "cat", "rex.png": "dog"})
    """
    assert run_short(tmp_path, code, TORCHVISION).printed == ["['cat', 'dog']"]


def test_every_compared_run_and_its_workers_get_the_same_data(tmp_path):
    code = """
    import json
    import numpy as np
    from PIL import Image

    class Photos(torch.utils.data.Dataset):
        notes = json.load(open("data/notes.json"))

        def __len__(self):
            return 4

        def __getitem__(self, index):
            note = self.notes[index]
            return np.array(Image.open(note["file"] + ".jpg"), "float32")[0, 0], note["label"]

    for pixels, labels in torch.utils.data.DataLoader(Photos(), 2, num_workers=2):
        nn.functional.cross_entropy(pixels.cuda().cpu().requires_grad_(), labels).backward()
    """
    result = verify(tmp_path, code, move("pixels.cuda()"), run=["short: main.py"])
    assert verdicts(result) == ["verified"], reason(result)


def test_the_pickled_mnist_has_three_splits_that_round_batches_divide(tmp_path):
    code = """
    import gzip, pickle
    train, valid, (pictures, labels) = pickle.load(gzip.open("data/mnist.pkl.gz", "rb"))
    print(pictures.reshape(-1, 50, 784).shape, labels.max())
    """
    assert run_short(tmp_path, code).printed == ["(20, 50, 784) 9"]
