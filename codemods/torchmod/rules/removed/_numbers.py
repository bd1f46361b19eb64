"""Numbers of a kind that a library no longer takes, such as a float for a count."""

import ast
import re
from collections.abc import Iterator

from torchmod.analysis.domain.crashes import Crash
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import argument
from torchmod.fixes import Change, Fault, Fix, Replace
from torchmod.rules.python2._divisions import candidates, crashed_divisions, quotients

_NO_INTEGER = (
    r"cannot be interpreted as an integer|expected a sequence of integers|must be a positive integer"
    r"|integer argument expected|Can't parse '(pt\d|center|org)'"
)
_COUNTS = {
    r"random\.rand(int|range)|numpy\.random\.randn?": (0, 1, 2, 3),
    r"numpy\.(lin|log)space": (2, "num"),
    r"numpy\.(zeros|ones|empty|full|eye)": (0, "shape"),
    r"numpy\.reshape": (1,),
    r"numpy\.random\.choice": (1, "size"),
    r"numpy\.random\.(randint|normal|uniform)": (2, "size"),
    r"matplotlib\.pyplot\.subplots?|matplotlib\.gridspec\.GridSpec": (0, 1, "nrows", "ncols"),
    r"matplotlib\.figure\.Figure\.add_subplot": (0, 1),
    r"numpy\.ndarray\.reshape": (0, 1, 2, 3),
    r"cv2\.(rectangle|line)": (1, 2),
    r"cv2\.circle": (1,),
    r"cv2\.putText": (2,),
}
"""Functions that made integers of floats, and the arguments for which they did."""
_TAKES_A_NUMBER = re.compile(r"(builtins|numpy)\.(int|float)|math\.\w+")
_ADAM = re.compile(r"torch\.optim\.(adamw?\.)?AdamW?")
_MIXED_BETAS = "betas must be either both floats or both Tensors"


def wrong_numbers(facts: Facts) -> dict[ast.AST, Fault]:
    return {fault.node: fault for fault in (*_floats(facts), *_arrays(facts), *_betas(facts))}


def _floats(facts: Facts) -> Iterator[Fault]:
    """Only a run shows that `np.ceil(n)` or `width * 0.5` gets there. A division of integers gets `//`."""
    crashes = facts.crashes(_NO_INTEGER)
    floored = (
        [node for node in candidates(facts) if node in facts.derived(crashed_divisions)] if crashes else []
    )
    mended = {use for division in floored for use in quotients(facts, division)}
    for call, crash in crashes.items():
        if not isinstance(call, ast.Call):
            continue
        for count in _counts(call, crash, facts):
            if count not in mended and _is_float(count, crash):
                fix = Fix((Replace(count, ("int(", count, ")")),), repairs=True, may_change=Change.DTYPE)
                message = "this is a float, which older releases took for an integer"
                yield Fault(count, message, fix, witness=call)


def _counts(call: ast.Call, crash: Crash, facts: Facts) -> Iterator[ast.expr]:
    name = facts.callee(call)
    if not name and isinstance(call.func, ast.Attribute):
        name = f"{crash.value(call.func.value).type}.{call.func.attr}"
    places = next((places for pattern, places in _COUNTS.items() if re.fullmatch(pattern, name)), ())
    for place, given in (*enumerate(call.args), *((keyword.arg, keyword.value) for keyword in call.keywords)):
        if place in places:
            yield from given.elts if isinstance(given, ast.Tuple | ast.List) else [given]


def _is_float(node: ast.expr, crash: Crash) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) is float
    return bool(re.fullmatch(r"float|numpy\.float\d+", crash.value(node).type))


def _arrays(facts: Facts) -> Iterator[Fault]:
    """`int(np.fromfile(file, count=1))`. An array of more elements always raised, and `item` still does."""
    for call, crash in facts.crashes("only 0-dimensional arrays can be converted to Python scalars").items():
        if isinstance(call, ast.Call) and _TAKES_A_NUMBER.fullmatch(facts.callee(call)):
            for given in (given for given in call.args if crash.value(given).type == "numpy.ndarray"):
                fix = Fix((Replace(given, (given, ".item()")),), repairs=True)
                message = "NumPy no longer takes an array of one element for a number"
                yield Fault(given, message, fix, witness=call)


def _betas(facts: Facts) -> Iterator[Fault]:
    """`betas=(0, 0.9)` is usual for a GAN."""
    message = "Adam's `betas` must both be floats since PyTorch 2.6"
    for call in facts.calls_into("torch.optim."):
        if not (_ADAM.fullmatch(facts.callee(call)) and (betas := argument(call, 2, "betas"))):
            continue
        has_crashed = call in facts.crashes(_MIXED_BETAS)
        if not isinstance(betas, ast.Tuple | ast.List):
            if has_crashed:
                fix = Fix((Replace(betas, ("tuple(map(float, ", betas, "))")),), repairs=True)
                yield Fault(betas, message, fix, witness=call)
            continue
        for beta in betas.elts:
            if _is_zero(beta):
                yield Fault(beta, message, Fix((Replace(beta, ("0.0",)),), repairs=True), witness=call)
            elif has_crashed and facts.crashes(_MIXED_BETAS)[call].value(beta).type == "int":
                fix = Fix((Replace(beta, ("float(", beta, ")")),), repairs=True, may_change=Change.DTYPE)
                yield Fault(beta, message, fix, witness=call)


def _is_zero(node: ast.expr) -> bool:
    """No other integer was ever a valid beta."""
    return isinstance(node, ast.Constant) and type(node.value) is int and node.value == 0
