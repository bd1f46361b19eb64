"""The state of a review: which fix is on offer, what was answered, and the patch that this makes."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

from .errors import TorchmodError
from .findings import Finding
from .rewrite.draft import EditError
from .rewrite.hand_edits import HandEdit
from .rewrite.patch import FilePatch, Patch, Rewrite
from .sources.cpp_files import is_cpp
from .sources.lexing import logical_lines
from .sources.source import Source
from .sources.writing import why_unwritable

Answer = Literal["accept", "skip", "silence"]
Question = tuple[Rewrite, ...]
"""Fixes that only work together, or that are alike and in one statement."""


@dataclass(frozen=True)
class Change:
    """What accepting a fix does to a file, on top of what has been accepted."""

    source: Source
    before: str
    after: str


@dataclass(frozen=True)
class _Step:
    open: tuple[Question, ...]
    answers: Mapping[Question, Answer] = field(default_factory=dict)
    edits: Mapping[Path, HandEdit] = field(default_factory=dict)


class Review:
    """Offers the fixes of a patch in file order. Whatever is not answered is skipped."""

    def __init__(self, patch: Patch) -> None:
        self._patch = patch
        self.questions = _questions(patch)
        self._steps = [_Step(self.questions)]

    @property
    def open(self) -> tuple[Question, ...]:
        """The questions without an answer. The first is on offer."""
        return self._steps[-1].open

    @property
    def patch(self) -> Patch:
        return self._rendered(self._steps[-1])

    @property
    def declined(self) -> set[Finding]:
        """The findings that were skipped, or not reached."""
        return {rewrite.finding for question in (*self.answered("skip"), *self.open) for rewrite in question}

    @property
    def edited(self) -> set[Rewrite]:
        return {rewrite for edit in self._steps[-1].edits.values() for rewrite in edit.rewrites}

    def answered(self, answer: Answer) -> list[Question]:
        return [question for question, given in self._steps[-1].answers.items() if given == answer]

    def changes(self) -> list[Change]:
        """Those of the fix on offer. Raises `TorchmodError` if it cannot be written with the answers."""
        return _changes(self.patch, self._rendered(self._with(self.open[:1], "accept")))

    def changes_alone(self) -> list[Change]:
        """The same, as if nothing had been edited by hand."""
        steps = self._steps[-1], self._with(self.open[:1], "accept")
        return _changes(*(self._rendered(replace(step, edits={})) for step in steps))

    def answer(self, answer: Answer) -> None:
        self._record(self._with(self.open[:1], answer))

    def same_rule(self) -> list[Question]:
        """The open questions that have no rule but those on offer."""
        rules = _rules(self.open[0])
        return [question for question in self.open if _rules(question) <= rules]

    def same_file(self) -> list[Question]:
        """The open questions that would change the file on offer."""
        path = self.open[0][0].finding.path
        return [question for question in self.open if any(r.finding.path == path for r in question)]

    def answer_all(self, questions: Sequence[Question], answer: Answer) -> None:
        """Those that clash with a hand edit stay open."""
        step = self._steps[-1]
        try:
            self._record(self._with(questions, answer))
        except TorchmodError:
            for question in questions if step.edits else ():
                with suppress(TorchmodError):
                    self._rendered(further := self._with([question], answer, step))
                    step = further
            if step is self._steps[-1]:
                raise
            self._steps.append(step)

    def postpone(self) -> None:
        self._steps.append(replace(self._steps[-1], open=(*self.open[1:], self.open[0])))

    def to_edit(self) -> dict[Source, str]:
        """The files that the fix on offer changes: with it made, unless it clashes with an earlier edit."""
        try:
            return {change.source: change.after for change in self.changes()}
        except TorchmodError:
            sources = {change.source for change in self.changes_alone()}
            return {file.source: file.text for file in self.patch.files if file.source in sources}

    def accept_edited(self, texts: Mapping[Source, str]) -> None:
        """`texts` are those of `to_edit`, as the user left them. Raises `TorchmodError`."""
        for source, text in texts.items():
            if reason := why_unwritable(source, text) if text.strip() else "the edit leaves it empty":
                raise TorchmodError(f"{source.path.name}: {reason}")
        if all(texts.get(file.source, file.text) == file.text for file in self.patch.files):
            raise TorchmodError("the edit takes the whole fix back; to leave the code as it is, press n")
        step = self._with(self.open[:1], "accept")
        edits = dict(step.edits)
        for file in self._rendered(replace(step, edits={})).files:
            if file.source in texts:
                earlier = edits[file.source.path].rewrites if file.source.path in edits else ()
                edits[file.source.path] = HandEdit(
                    file.text, texts[file.source], frozenset({*earlier, *self.open[0]})
                )
        self._record(replace(step, edits=edits))

    def undo(self) -> bool:
        """Takes back the last answer, for all the questions that it settled. False if there is none."""
        if len(self._steps) == 1:
            return False
        self._steps.pop()
        return True

    def _with(self, questions: Iterable[Question], answer: Answer, step: _Step | None = None) -> _Step:
        step = step or self._steps[-1]
        answers = {**step.answers, **dict.fromkeys(questions, answer)}
        return _Step(
            tuple(question for question in step.open if question not in answers), answers, step.edits
        )

    def _record(self, step: _Step) -> None:
        self._rendered(step)
        self._steps.append(step)

    def _rendered(self, step: _Step) -> Patch:
        accepted, silenced = (
            [r for question in self.questions if step.answers.get(question) == answer for r in question]
            for answer in ("accept", "silence")
        )
        patch = replace(self._patch, render=partial(self._with_edits, step.edits))
        try:
            return patch.only(accepted).silencing(silenced)
        except EditError as error:
            raise TorchmodError(f"this cannot be written with the answers so far, because {error}") from None

    def _with_edits(
        self, edits: Mapping[Path, HandEdit], chosen: frozenset[Rewrite], *silenced: frozenset[Rewrite]
    ) -> tuple[FilePatch, ...]:
        files = []
        for file in self._patch.render(chosen, *silenced):
            if (edit := edits.get(file.source.path)) and edit.rewrites & chosen:
                file = replace(file, text=edit.merged(file.text, is_python=not is_cpp(file.source.path)))
            files.append(file)
        return tuple(files)


def _changes(before: Patch, after: Patch) -> list[Change]:
    pairs = zip(before.files, after.files, strict=True)
    return [Change(old.source, old.text, new.text) for old, new in pairs if old.text != new.text]


def _questions(patch: Patch) -> tuple[Question, ...]:
    groups: defaultdict[int, list[Rewrite]] = defaultdict(list)
    for rewrite in patch.rewrites:
        groups[rewrite.group].append(rewrite)
    sources, first_lines = {file.source.path: file.source for file in patch.files}, cache(_first_lines)
    questions: defaultdict[Hashable, list[Rewrite]] = defaultdict(list)
    for number, group in groups.items():
        finding, line = group[0].finding, group[0].finding.excerpt.span[0]
        statement = first_lines(sources[finding.path]).get(line, line), finding.excerpt.statement
        # Two messages are alike if they differ only in the code that they quote.
        reason = finding.rule, finding.fix, re.sub("`.*?`", "", finding.message), group[0].effect
        questions[number if len(group) > 1 else (finding.path, statement, reason)] += group
    return tuple(map(tuple, questions.values()))


def _first_lines(source: Source) -> dict[int, int]:
    """For each line that continues a statement, the line on which that starts."""
    found: dict[int, int] = {}
    for start, tokens in () if is_cpp(source.path) else logical_lines(source.text):
        first, last = source.lines.line_at(start), source.lines.line_at(tokens[-1].start())
        found |= dict.fromkeys(range(first + 1, last + 1), first)
    return found


def _rules(question: Question) -> set[str]:
    return {rewrite.finding.rule for rewrite in question}
