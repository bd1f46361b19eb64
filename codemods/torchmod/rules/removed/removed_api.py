"""A name or a way to call it is gone from PyTorch or from another library.

```python
from torch._six import container_abcs    # from collections import abc as container_abcs
batch = iter(loader).next()              # batch = next(iter(loader))
x, _ = torch.gesv(b, A)                  # x = torch.linalg.solve(A, b)
```

The fix follows the old signature, with its order of arguments and its defaults, and changes the imports to
match. It is unsafe if the new form may give another result, or if the source does not show what a method's
receiver is. Where nothing does the same, the finding says what to use.

Lists of unlike lengths that NumPy is to make an array of get `dtype=object`. Unless they are written out in
the source, that fix comes from [a crash](repair.md).

A crash also shows a float that is used as a count, an array that is used as a number, a file that needs
`allow_pickle` or `encoding`, and the class of a receiver, as for h5py's `.value`.

Adam's `betas=(0, 0.9)` become floats, and `cv2.findContours` gives two values.

A program that takes four values from a Gym environment's `step` is told once which release to install.

Code that picks the old form by a version test, `hasattr` or `try`, or that puts the name back, is left alone.
"""

import ast
from collections.abc import Iterator

from torchmod.analysis.facts import Facts
from torchmod.fixes import Fault
from torchmod.rules.registry import rule
from ._contours import old_contours
from ._gym import old_gym
from ._numbers import wrong_numbers
from ._pickles import refused_files
from ._ragged import ragged_arrays
from .replacing._faults import old_forms


def _faults(facts: Facts) -> dict[ast.AST, Fault]:
    finders = (ragged_arrays, wrong_numbers, refused_files, old_contours, old_gym)
    found = {node: fault for find in finders for node, fault in find(facts).items()}
    return found | old_forms(facts, "removed-api")


@rule(among=lambda facts: facts.derived(_faults), any_program=True)
def removed_api(node: ast.AST, facts: Facts) -> Iterator[Fault]:
    yield facts.derived(_faults)[node]
