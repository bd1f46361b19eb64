"""Lets code that has not been rewritten run: two idioms of PyTorch 0.3, and `.cuda()` with no GPU."""

import ast
import io
import tokenize
from collections.abc import Sequence
from itertools import pairwise

from .protocol import Range
from .recording.instrument import call_hook, contains, extent

_MASK = "asyn_"


def parse_with_async(text: str, filename: str) -> tuple[ast.Module, list[int]]:
    """Parses code that uses `async` as a name, as `non_blocking`. Also gives the lines that do."""
    lines = io.StringIO(text).readlines()
    changed = []
    for token, following in pairwise(tokenize.generate_tokens(io.StringIO(text).readline)):
        if token.string == "async" and following.string not in ("def", "for", "with"):
            (line, start), (_, end) = token.start, token.end
            # A name of the same length keeps every position, on which the probes depend.
            lines[line - 1] = lines[line - 1][:start] + _MASK + lines[line - 1][end:]
            changed.append(line)
    tree = ast.parse("".join(lines), filename)
    for node in ast.walk(tree):
        for field in ("arg", "id", "attr"):
            if getattr(node, field, None) == _MASK:
                setattr(node, field, "non_blocking")
    return tree, changed


class ScalarIndexing(ast.NodeTransformer):
    """Makes `[0]` work with no dimension to index: within the spans, and if asked, after any `.data`."""

    def __init__(self, spans: Sequence[Range], *, after_data: bool) -> None:
        self._spans, self._after_data = spans, after_data

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        reads_first = isinstance(node.ctx, ast.Load) and isinstance(node.slice, ast.Constant)
        if not reads_first or ast.unparse(node.slice) != "0":
            return node
        after_data = any(isinstance(n, ast.Attribute) and n.attr == "data" for n in ast.walk(node.value))
        if (after_data and self._after_data) or any(contains(span, extent(node)) for span in self._spans):
            return call_hook("first", node, node.value)
        return node


class WithoutCuda(ast.NodeTransformer):
    """Within the spans, `x.cuda()` and `torch.cuda.FloatTensor` stay on the CPU."""

    def __init__(self, spans: Sequence[Range]) -> None:
        self._spans = spans

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "cuda" and self._covers(node):
            return call_hook("stay", node, node.func.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        owner = node.value
        is_tensor_type = node.attr.endswith("Tensor") and self._covers(node)
        if is_tensor_type and isinstance(owner, ast.Attribute) and owner.attr == "cuda":
            node.value = owner.value
        return node

    def _covers(self, node: ast.expr) -> bool:
        return any(contains(span, extent(node)) for span in self._spans)
