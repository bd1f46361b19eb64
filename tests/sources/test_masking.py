import ast

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchmod.sources.masking import MASKED_ASYNC, mask


@pytest.mark.parametrize(
    "text",
    [
        "x.cuda(async=True)",
        "x.cuda(0,\r\n       async = True)",
        "def move(x, async=False):\n    return x.cuda(async=async)",
        "def move(x, async): pass",
        "def move(x, *, async: bool = False): pass",
        "self.async = options.async",
        "blocking = not async\nfor x in batch: pass",
        "é = '#'; x.cuda(async=True)",
        "s = 'it\\'s'; x.cuda(async=True)",
        "s = r'\\\\'; x.cuda(async=True)",
        's = """a "quoted" word"""; x.cuda(async=True)',
        "# don't\rx.cuda(async=True)",
    ],
)
def test_async_as_a_name_is_masked(text):
    assert mask(text) == text.replace("async", MASKED_ASYNC)
    ast.parse(mask(text))


@pytest.mark.parametrize(
    "text",
    [
        "async def f():\n    async with a as b:\n        async for c in b: pass",
        "async \\\r\n  def f(): pass",
        "async def f(): return [x async  # why not\n    for x in y]",
        "# x.cuda(async=True)",
        "s = 'x.cuda(async=True)'",
        "s = 'one \\\r\nx.cuda(async=True)'",
        "s = '''\nit's x.cuda(async=True)\n'''",
        "f(async_op=True, is_async=False, éasync=1)",
    ],
)
def test_everything_else_stays(text):
    ast.parse(text)
    assert mask(text) == text


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(["async", " def", " for", *"'\"\\#()=\r\n é", '"""'])).map("".join))
def test_masking_moves_nothing_even_in_broken_code(text):
    assert mask(text).replace(MASKED_ASYNC, "async") == text
