"""The report as Markdown that fits the description of a pull request."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from torchmod import Fixture
from torchmod_cli.output.findings_text import place
from torchmod_cli.output.markdown_output import code, sentence
from torchmod_cli.terminal.console import count, printable, shown_path
from .content import MARK, Content, Item
from .edits import Edit, edits_by_file

_ROOM = 60_000
"""In bytes. GitHub takes 65,536 characters, and the author has something to say too."""
_SECTION = 7_000
"""The most for a section. What is left to do gets more, and the diffs get the rest."""
_PLACES = 10
_ELSEWHERE = "The HTML report has everything: `--report FILE.html`."


def markdown(content: Content) -> str:
    facts = "".join(f"- {sentence(fact)}\n" for fact in content.facts)
    text = f"{MARK}\n## {content.headline}\n\n**{sentence(content.share)}**\n\n{facts}"
    if content.fixtures:
        names = [device.name.removeprefix("the ") for device in content.devices(content.fixtures[0])]
        head = f"| What was run | {' | '.join(names)} | Remarks |\n{'|---' * (len(names) + 2)}|\n"
        text += f"\n{head}{_fitted(_row(content, fixture) for fixture in content.fixtures)}"
    effects = (f"- {_places(places)}: {sentence(effect)}\n" for effect, places in content.effects.items())
    none = "No rewrite changes them on purpose.\n"
    text += f"\n### What changes in training or checkpoints\n\n{_fitted(effects) or none}"
    left = [f"- [ ] {code(place(gap))}: {sentence(gap.message)}\n" for gap in content.unchecked]
    left += [f"- [ ] {code(place(item.finding))} {_item(item)}\n" for item in content.left]
    none = f"{content.nothing_left}\n"
    text += f"\n### Left to do by hand\n\n{_fitted(left, 3 * _SECTION) or none}"
    if notes := _fitted(f"- {_paragraph(note)}\n" for note in content.notes):
        text += f"\n<details><summary>Notes</summary>\n\n{notes}\n</details>\n"
    if files := edits_by_file(content):
        text += "\n### The changes\n\nLine numbers are those before the change.\n\n"
        diffs = (_file(path, edits) for path, edits in files.items())
        text += _fitted(diffs, _ROOM - len(text.encode()), "more file")
    return text


def _fitted(parts: Iterable[str], room: int = _SECTION, noun: str = "more row") -> str:
    """Each part that there is room for, whole, and how many are left out."""
    kept, dropped = [], 0
    for part in parts:
        if len(part.encode()) <= room - 200:
            kept.append(part)
            room -= len(part.encode())
        else:
            dropped += 1
    return "".join(kept) + (
        f"\nThere is no room here for {count(dropped, noun)}. {_ELSEWHERE}\n" * bool(dropped)
    )


def _row(content: Content, fixture: Fixture) -> str:
    results = [device.result for device in content.devices(fixture)]
    remarks = [f"**{fixture.status}**: {_paragraph(fixture.reason)}"] if fixture.reason else []
    remarks += [f"Stand-ins: {sentence('; '.join(fixture.stand_ins))}"] if fixture.stand_ins else []
    return f"| {code(fixture.name)} | {' | '.join(results)} | {'<br>'.join(remarks)} |\n"


def _paragraph(text: str) -> str:
    return "<br>".join(map(sentence, text.split("\n")))


def _places(places: Sequence[str]) -> str:
    more = f" and {len(places) - _PLACES} more" if len(places) > _PLACES else ""
    return ", ".join(map(code, places[:_PLACES])) + more


def _item(item: Item) -> str:
    unsafe = " (unsafe fix)" if item.finding.fix == "unsafe" else ""
    verdict = f" **{item.verdict}**." if item.verdict else ""
    reason = sentence(item.finding.message.rstrip("."))
    return f"{item.finding.rule}{unsafe}: {reason}.{verdict} {_paragraph(item.evidence)}".rstrip()


def _file(path: Path, edits: list[Edit]) -> str:
    rewrites = count(sum(len(edit.items) for edit in edits), "rewrite")
    name = html.escape(printable(shown_path(path)))
    explained: set[str] = set()
    body = _fitted((_hunk(hunk, explained) for hunk in _hunks(edits)), _ROOM // 2, "more hunk")
    return f"<details><summary><code>{name}</code>: {rewrites}</summary>\n\n{body}</details>\n"


def _hunks(edits: list[Edit]) -> Iterator[list[Edit]]:
    starts = [index for index, edit in enumerate(edits) if edit.opens_hunk]
    return (edits[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))


def _hunk(edits: list[Edit], explained: set[str]) -> str:
    lines = [line for edit in edits for line in edit.lines]
    first = next((line.number for line in lines if line.number), 1)
    diff = f"@@ {f'cell {edits[0].cell}, ' * bool(edits[0].cell)}line {first} @@\n"
    for _, run in groupby(lines, key=lambda line: line.sign == " "):
        removed_first = sorted(run, key=lambda line: line.sign == "+")
        diff += "".join(f"{line.sign}{printable(line.text)}\n" for line in removed_first)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    alike: dict[str, dict[str, None]] = {}
    for item in (item for edit in edits for item in edit.items):
        alike.setdefault(_item(item), {})[str(item.finding.line)] = None
    remarks = [f"- Line{'s' * (len(at) > 1)} {', '.join(at)}, {text}\n" for text, at in alike.items()]
    for explanation in (text for edit in edits for text in edit.explanations if text not in explained):
        explained.add(explanation)
        remarks.append(f"- {sentence(explanation)}\n")
    return f"{fence}diff\n{diff}{fence}\n\n" + "".join(remarks) + "\n" * bool(remarks)
