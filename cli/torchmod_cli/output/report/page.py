"""The report as one HTML page that needs no other file."""

import base64
import hashlib
import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from torchmod import Fixture
from torchmod_cli.output.change_text import changed_words
from torchmod_cli.output.findings_text import place
from torchmod_cli.output.verification_text import VERDICTS
from torchmod_cli.terminal.console import count, printable, shown_path
from .content import MARK, Content, Item
from .edits import Edit, Line, edits_by_file
from .plots import plot

_ORIGINAL = '<p class="dim">The original is run with the fixes that it cannot do without.</p>'
_ROW_CLASSES = {" ": "line", "-": "line old", "+": "line new"}
_LONGEST_MARKED = 1000
"""Comparing the words of longer lines takes too long."""


def page(content: Content) -> str:
    style, script = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js"))
    # Were some text ever to slip through unescaped, it could still neither run nor load anything.
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    edits = edits_by_file(content)
    items = [*content.left, *(item for own in edits.values() for edit in own for item in edit.items)]
    parts = [
        f'<!doctype html>{MARK}\n<html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>torchmod: {content.headline}</title><style>{style}</style>",
        *_opening(content),
        *_runs(content),
        "<h2>What changes in training or checkpoints</h2>",
        _list(
            f"{', '.join(map(_code, places))}: {_prose(effect)}" for effect, places in content.effects.items()
        )
        or "<p>No rewrite changes them on purpose.</p>",
        _filters(items),
        *_left(content),
        '<h2>The changes</h2><p class="dim">Line numbers are those before the change.</p>' if edits else "",
        *(_file(path, own) for path, own in edits.items()),
        f"<h2>Notes</h2>{_list(map(_prose, content.notes))}" if content.notes else "",
        f"<script>{script}</script></html>\n",
    ]
    return "\n".join(filter(None, parts))


def _opening(content: Content) -> Iterator[str]:
    yield f'<p class="dim">torchmod report</p><h1>{content.headline}</h1>'
    yield f'<p class="share">{_prose(content.share)}</p>'
    if total := sum(content.tally.values()):
        yield f'<svg class="bar" viewBox="0 0 {total} 1" preserveAspectRatio="none" aria-hidden="true">'
        start = 0
        for verdict, number in content.tally.items():
            yield f'<rect class="{verdict}" x="{start}" width="{number}" height="1"/>'
            start += number
        yield "</svg>"
        keys = (f"{_badge(verdict)} {html.escape(VERDICTS[verdict][1])}" for verdict in content.tally)
        yield f'<p class="dim legend">{"".join(f"<span>{key}</span>" for key in keys)}</p>'
    yield _list(map(_prose, content.facts))


def _runs(content: Content) -> Iterator[str]:
    """The models and what was skipped are folded away, as there may be hundreds."""
    main = [
        f for f in content.fixtures if f.status == "failed" or (f.kind != "model" and f.status == "passed")
    ]
    rest = [fixture for fixture in content.fixtures if fixture not in main]
    if content.fixtures:
        yield "<h2>What was run</h2>"
    if "repaired" in content.tally:
        yield _ORIGINAL
    yield from (_run(content, fixture) for fixture in main)
    if rest:
        statuses = ", ".join(
            f"{number} {status}" for status, number in Counter(f.status for f in rest).items()
        )
        yield f"<details{'' if main else ' open'}><summary>Other scripts and models: {statuses}</summary>"
        yield from (_run(content, fixture) for fixture in rest)
        yield "</details>"


def _run(content: Content, fixture: Fixture) -> str:
    results = "".join(
        f"<li>On {device.name}: <b class='{device.outcome}'>{device.result}</b></li>"
        for device in content.devices(fixture)
        if device.outcome != "not-run"
    )
    text = f"<h3>{_code(fixture.name)} {_badge(fixture.status)}</h3><ul>{results}</ul>"
    text += f"<p>{_prose(fixture.reason)}</p>" if fixture.reason else ""
    text += (
        f'<p class="dim">Stand-ins: {_prose("; ".join(fixture.stand_ins))}</p>' if fixture.stand_ins else ""
    )
    plots = ""
    for where, curves in fixture.losses.items() if fixture.kind == "script" else ():
        caption = f"Loss at {_code(where)}" if where else "Loss"
        plots += f"<figure><figcaption>{caption}</figcaption>{plot(curves)}</figure>"
    return f'<section class="run"><div>{text}</div>{plots}</section>'


def _filters(items: list[Item]) -> str:
    def menu(name: str, values: Iterable[str]) -> str:
        totals = sorted(Counter(values).items())
        options = "".join(f'<option value="{value}">{value} ({number})' for value, number in totals)
        return f'<label>{name.title()} <select id="{name}"><option value="">all{options}</select></label>'

    verdicts = menu("verdict", (item.verdict or "none" for item in items))
    rules = menu("rule", (item.finding.rule for item in items))
    return f'<nav hidden>{verdicts} {rules} <output class="dim"></output></nav>' if items else ""


def _left(content: Content) -> Iterator[str]:
    yield "<h2>Left to do by hand</h2>"
    yield _list(f"{_code(place(gap))}: {_prose(gap.message)}" for gap in content.unchecked)
    if not content.left and not content.unchecked:
        yield f"<p>{content.nothing_left}</p>"
    for item in content.left:
        finding = item.finding
        own = [Line(" ", number, text) for number, text in finding.excerpt.lines if number >= finding.line]
        lines = "".join(_line(line) for line in own if (line.number or 0) <= finding.excerpt.end_line)
        code = f'<div class="code"><div class="place">{_text(place(finding))}</div>{lines}</div>'
        yield f'<div class="edit left">{code}<div>{_item(item)}</div></div>'


def _file(path: Path, edits: list[Edit]) -> str:
    rewrites = count(sum(len(edit.items) for edit in edits), "rewrite")
    summary = f'<summary>{_code(shown_path(path))} <span class="dim">{rewrites}</span></summary>'
    return f'<details class="file" open>{summary}\n{"".join(map(_edit, edits))}</details>'


def _edit(edit: Edit) -> str:
    cell = f'<div class="place">cell {edit.cell}</div>' if edit.cell and edit.opens_hunk else ""
    start = next(index for index, line in enumerate(edit.lines) if line.sign != " ")
    above, own = ("".join(map(_line, lines)) for lines in (edit.lines[:start], edit.lines[start:]))
    # The lines above get a row to themselves, so that the reason starts level with the change.
    code = f'<div class="code">{cell}{above}</div><div></div><div class="code">{own}</div>'
    items = "".join(_item(item, times) for item, times in _once_each(edit.items))
    items += "".join(f'<p class="dim">{_prose(sentence)}</p>' for sentence in edit.explanations)
    return f'<div class="edit{" hunk" * edit.opens_hunk}">{code}<div>{items}</div></div>\n'


def _once_each(items: list[Item]) -> Iterator[tuple[Item, int]]:
    alike: dict[str, list[Item]] = {}
    for item in items:
        alike.setdefault(_item(item), []).append(item)
    return ((same[0], len(same)) for same in alike.values())


def _item(item: Item, times: int = 1) -> str:
    finding = item.finding
    data = f'data-verdict="{item.verdict or "none"}" data-rule="{finding.rule}" data-count="{times}"'
    tags = [_badge(item.verdict)] if item.verdict else []
    tags.append(f"<b>{finding.rule}</b>{f' &times;{times}' if times > 1 else ''}")
    tags += [_badge("unsafe")] if finding.fix == "unsafe" else []
    evidence = f' <span class="dim">{_prose(item.evidence)}</span>' if item.evidence else ""
    return f'<p class="item" {data}>{" ".join(tags)} {_prose(finding.message.rstrip("."))}.{evidence}</p>'


def _line(line: Line) -> str:
    marked: set[int] = set()
    if line.twin is not None and len(line.text) + len(line.twin) < _LONGEST_MARKED:
        is_old = line.sign == "-"
        marked = changed_words(line.text, line.twin)[0] if is_old else changed_words(line.twin, line.text)[1]
    code = ""
    for is_marked, run in groupby(enumerate(line.text), key=lambda pair: pair[0] in marked):
        text = _text("".join(character for _, character in run))
        code += f"<mark>{text}</mark>" if is_marked else text
    return f'<div class="{_ROW_CLASSES[line.sign]}" data-line="{line.number or ""} {line.sign}">{code}</div>'


def _list(entries: Iterable[str]) -> str:
    listed = "".join(f"<li>{entry}</li>" for entry in entries)
    return listed and f"<ul>{listed}</ul>"


def _badge(word: str) -> str:
    return f'<span class="badge {word}">{word}</span>'


def _prose(text: str) -> str:
    """Backticks quote code."""
    return "<br>".join(re.sub("`([^`]+)`", r"<code>\1</code>", _text(line)) for line in text.split("\n"))


def _code(text: str) -> str:
    return f"<code>{_text(text)}</code>"


def _text(text: str) -> str:
    return html.escape(printable(text))


def _digest(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"
