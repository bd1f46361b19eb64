"""The loss of each run, as SVG."""

import math
from collections.abc import Mapping, Sequence

_NAMES = {
    "reference": "original",
    "cpu": "CPU",
    "emulated": "emulated CUDA",
    "real": "real CUDA",
    "mps": "emulated MPS",
    "real-mps": "real MPS",
}
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 350, 12, 112

Curves = Mapping[str, Sequence[float]]


def plot(curves: Curves) -> str:
    """Right runs lie on top of each other, so the style sheet draws each thinner than the one below."""
    finite = [value for values in curves.values() for value in values if math.isfinite(value)]
    low, high = min(finite, default=0), max(finite, default=0)
    calls = max(map(len, curves.values()))
    shapes = [f'<path class="axis" d="M{_LEFT - 6} {_TOP - 6}V{_BOTTOM + 6}H{_RIGHT + 6}"/>']
    for value, level in ((high, _TOP), (low, _BOTTOM)) if high > low else ((high, (_TOP + _BOTTOM) // 2),):
        shapes.append(f'<text x="{_LEFT - 10}" y="{level + 4}" text-anchor="end">{value:.4g}</text>')
    for label, offset in (
        (1, _LEFT),
        ("backward pass", (_LEFT + _RIGHT) // 2),
        (calls if calls > 1 else "", _RIGHT),
    ):
        shapes.append(f'<text x="{offset}" y="{_BOTTOM + 20}" text-anchor="middle">{label}</text>')
    legend = []
    for device in sorted(curves, key=lambda device: [*_NAMES, device].index(device)):
        path, pen = "", "M"
        for index, value in enumerate(curves[device]):
            if math.isfinite(value):
                height = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.5
                x, y = (
                    _LEFT + (_RIGHT - _LEFT) * index / max(calls - 1, 1),
                    _BOTTOM - (_BOTTOM - _TOP) * height,
                )
                path += f"{pen}{x:.1f} {y:.1f}h0"  # A line of no length is drawn as a dot.
            pen = "L" if math.isfinite(value) else "M"
        shapes.append(f'<path class="curve {device}" d="{path}"/>')
        legend.append(f'<span class="key {device}">{_NAMES.get(device, device)}</span>')
    svg = f'<svg viewBox="0 0 364 138" role="img" aria-label="The loss of each run">{"".join(shapes)}</svg>'
    return f'{svg}<p>{" ".join(legend)}</p><p class="dim">{_agreement(curves)}</p>'


def _agreement(curves: Curves) -> str:
    if not all(math.isfinite(value) for values in curves.values() for value in values):
        return "A gap is a loss that is NaN or infinite."
    if len(curves) == 1:
        return "Only this run got here."
    gap = max(max(values) - min(values) for values in zip(*curves.values(), strict=False))
    shorter = " A run ended early." if len(set(map(len, curves.values()))) > 1 else ""
    return (f"The runs differ by at most {gap:.2g}." if gap else "The runs give the same values.") + shorter
