import ast
import os
import subprocess
import sys
import warnings

import pytest

from torchmod.errors import FileError
from torchmod.sources.reading import parse, read_source
from torchmod.sources.source import Source


@pytest.fixture
def read(tmp_path):
    def read(data):
        path = tmp_path / "model.py"
        path.write_bytes(data)
        return read_source(path)

    return read


@pytest.mark.parametrize(
    "data",
    [
        "s = 'é'; x.cuda()\n".encode(),
        "s = 'é'; x.cuda()".encode("utf-8-sig"),
        "# coding: utf-8\ns = 'é'; x.cuda()".encode("utf-8-sig"),
        "# -*- coding: latin-1 -*- é\r\ns = 'é'; x.cuda()\r\n".encode("latin-1"),
        "#!/usr/bin/python\r# coding: cp1252\rs = 'é'; x.cuda()\r".encode("cp1252"),
        "# coding=gbk\n# 模型\ns = 'é'; x.cuda()\n".encode("gbk"),
        "\x0c\n# \u2028\x85\r\n\rs = 'é'; x.cuda()\n".encode(),
    ],
)
def test_text_round_trips_and_positions_hold(read, data):
    source = read(data)
    assert source.text.encode(source.encoding) == source.data == data
    assert [source.code(statement) for statement in source.tree.body] == ["s = 'é'", "x.cuda()"]


@pytest.mark.parametrize("data", [b"", b"\xef\xbb\xbf", b"\n"])
def test_an_empty_file_is_read(read, data):
    assert read(data).tree.body == []


def test_the_text_keeps_async_and_the_tree_masks_it(read):
    source = read(b"x.cuda(async=True)\n")
    assert source.text == "x.cuda(async=True)\n"
    assert ast.unparse(source.tree) == "x.cuda(asyn_=True)"


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        (b"a = 1\nb = (\n", 2, "syntax error: '(' was never closed"),
        (b"print 'old'\nb = 1 1\n", 2, "syntax error"),
        (b"a = 1\ndef first[T](items): ]\n", 2, "run torchmod with that newer Python"),
        (b"a = 1\r\nb = '\0'\r\n", 2, "NUL byte"),
        (b"a\nb\n\xe9 = 1\n", 3, "byte 0xe9 is not valid utf-8"),
        (b"# caf\xe9\n", 1, "byte 0xe9 is not valid utf-8"),
        (b"\xef\xbb\xbfa\n\xe9\n", 2, "byte 0xe9 is not valid utf-8"),
        (b"#!python\n# coding: klingon\n", 2, "unknown encoding: klingon"),
        (b"# coding: hex\n", 1, "hex is not an encoding"),
        (b"\xef\xbb\xbf# coding: latin-1\n", 1, "byte order mark"),
        ("a = 1\n".encode("utf-16"), 1, "UTF-16"),
        (b"# coding: cp932\n# \x87\x90\n", 1, "would change other bytes"),
    ],
)
def test_a_refusal_names_line_and_cause(read, data, line, cause):
    error = read(data)
    assert isinstance(error, FileError)
    assert error.line == line
    assert cause in error.message


@pytest.mark.parametrize("code", [b"type Shape = tuple", b'f"{a["b"]}"', b"class Box[T]: pass", b't"{a}"'])
def test_newer_syntax_is_read_or_names_the_cure(read, code):
    source = read(code)
    assert isinstance(source, Source) or "run torchmod with that newer Python" in source.message


def test_a_broken_python_3_print_is_not_called_python_2(read):
    assert read(b"print('a' 1 2)\n").message.startswith("syntax error")


def test_a_missing_file_and_a_pipe_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    assert "not a regular file" in read_source(tmp_path / "pipe.py").message
    assert "No such file" in read_source(tmp_path / "gone.py").message


def test_warnings_about_old_code_do_not_leak(read):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert isinstance(read(b"a = '\\d'\nb = 1if a else 2\n"), Source)
    assert caught == []


@pytest.mark.parametrize(
    "text",
    [
        "a" + " + a" * 1000,
        "if a: pass\n" + "elif a: pass\n" * 1000,
        "a" + ".b()" * 200,
        "f(" * 140 + ")" * 140,
    ],
    ids=["sum", "elif", "methods", "nested"],
)
def test_long_chains_have_room(text):
    assert len(parse(text).body) == 1


@pytest.mark.parametrize(
    "text",
    ["a" + " + a" * 1600, "a" + ".b()" * 300, "f(" * 160 + ")" * 160, "lambda: " * 160 + "a"],
    ids=["sum", "methods", "nested", "lambdas"],
)
def test_deep_code_is_refused_with_its_line(read, text):
    error = read(f"import torch\n{text}\n".encode())
    assert (error.line, error.message) == (2, "the code is nested too deeply to analyse")


def test_absurd_depth_does_not_crash_under_a_high_recursion_limit():
    script = """
import sys
from torchmod.sources.reading import parse
sys.setrecursionlimit(20_000)
for text in ["a" + "+a" * 55_000, "a" + "+a" * 100_000, "-" * 100_000 + "a"]:
    try:
        parse(text)
    except SyntaxError as error:
        print(error.msg)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout == "the code is nested too deeply to analyse\n" * 3


@pytest.mark.parametrize(
    "code",
    [
        b'a = f"{\n    b\n}"\n',
        b'a = f"""\n{b  # why\n}\n"""\n',
        b'a = (f"{b["c"]}"\n     "d"\n)\n',
        b'a = f"{b +\n    c}"\n',
        b'try:\n    print(f"{a}")\nexcept A, B:\n    pass\n',
    ],
)
def test_newer_syntax_over_several_lines_is_not_taken_for_python_2(read, code):
    source = read(code)
    assert not source.is_python2 if isinstance(source, Source) else "that newer Python" in source.message
