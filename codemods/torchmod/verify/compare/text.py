"""Compares printed text by its words and numbers, without what names a device, a time or an address."""

import math
import re
from collections.abc import Container, Sequence

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_TOKEN = re.compile(rf"{_NUMBER}|\w+")
_REPR = re.compile(
    r"device='[^']*'|grad_fn=<[^>]*>|requires_grad=True|dtype=[\w.]+|\b(?:tensor|array|np\.[a-z]+\d*)(?=\()"
    r"|(?<=torch\.)(?:cuda|mps)\.(?=\w+Tensor)"
)
_INCIDENTAL = re.compile(
    "|".join([
        r"\b0x[0-9a-f]+",
        r'File "[^"\n]*", line \d+, in .*(?:\n {4}.*)*',
        r"\d{4}[-/_]?\d\d[-/_]?\d\d[-T_ ]\d\d[-:_.]?\d\d(?:[-:_.]?\d\d)?(?:[.,]\d+)?",
        r"\b\d+:\d\d(?::\d\d)?(?:[.,]\d+)?",
        rf"{_NUMBER} ?(?:[mun]?s|secs?|seconds?|mins?|minutes?|\w+/s(?:ec)?|fps|[kmg]i?b|bytes)\b",
        rf"\b(?:time|elapsed|took|eta|duration|memory|mem)\b[ :=]+{_NUMBER}",
        r"device\(type=[^)]*\)|\b(?:cuda|mps|cpu|gpu)\b(?::\d+)?",
    ]),
    re.IGNORECASE,
)  # fmt: skip
_DEVICE_WORD = re.compile(r"cuda|cudnn|\bmps\b|gpu|cpu|device", re.IGNORECASE)


def words(text: str) -> list[str]:
    return _TOKEN.findall(_INCIDENTAL.sub(" ", _REPR.sub(" ", text)))


def words_without_device(text: str) -> list[str]:
    """For a comparison across devices: of a message about the device, only its fractions count."""
    if _DEVICE_WORD.search(_REPR.sub(" ", text)):
        return [word for word in words(text) if is_number(word) and "." in word]
    return words(text)


def same_text(old: Sequence[str], new: Sequence[str], tolerance: float, ignored: Container[str] = ()) -> bool:
    pairs = zip(old, new, strict=True)
    return len(old) == len(new) and all(a in ignored or _same_word(a, b, tolerance) for a, b in pairs)


def _same_word(old: str, new: str, tolerance: float) -> bool:
    if old == new:
        return True
    if not (is_number(old) and is_number(new)):
        return False
    if not re.search("[.eE]", old + new):
        return int(old) == int(new)
    # The last of many digits may round the other way, and `tensor(0.1235)` may become `0.12345678`.
    places = [_last_place(word) for word in (old, new) if _digits(word) >= 4]
    return math.isclose(float(old), float(new), rel_tol=tolerance, abs_tol=1.001 * max(places, default=0.0))


def is_number(word: str) -> bool:
    return len(word) < 40 and re.fullmatch(_NUMBER, word) is not None


def _digits(word: str) -> int:
    whole, _, fraction = word.lower().partition("e")[0].partition(".")
    return len(whole.lstrip("+-0")) + len(fraction) if fraction else 0


def _last_place(word: str) -> float:
    mantissa, _, exponent = word.lower().partition("e")
    return float(f"1e{int(exponent or 0) - len(mantissa.partition('.')[2])}")
