"""`torchmod apply -i`: shows one fix at a time, and asks."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from torchmod import Patch, TorchmodError, Verification
from torchmod.review import Change, Question, Review
from torchmod.sources.cpp_files import is_cpp
from torchmod.sources.notebooks.notebook import Notebook
from torchmod.sources.source import Source
from torchmod_cli.output.change_text import print_change
from torchmod_cli.output.explanations import explanations
from torchmod_cli.output.findings_text import place
from torchmod_cli.output.verification_text import VERDICTS
from torchmod_cli.terminal import keys
from torchmod_cli.terminal.console import Part, ask, columns, count, printable, say, shown_path, write
from torchmod_cli.terminal.editor import edit

_KEYS = {
    "y": "make this fix",
    "n": "skip it",
    "e": "edit it in your editor, and make it that way",
    "p": "postpone it until the other questions are answered",
    "a": "make it, and all the rest of this rule",
    "f": "make it, and all the rest in this file",
    "d": "skip it, and all the rest in this file",
    "s": "skip it, and add a comment so that it is not reported again",
    "u": "undo the last answer",
    "q": "write what was accepted, and stop",
    "?": "show this help",
}
_NOT_RUN_ALONE = "The verdicts were for all the fixes together. What you kept was not run alone."
_WORDS = {"yes": "y", "no": "n", "edit": "e", "all": "a", "undo": "u", "quit": "q", "help": "?"}


def review_patch(stream: TextIO, patch: Patch, verification: Verification | None) -> Review:
    """Nothing is written here, so Ctrl-C leaves every file as it was."""
    review = Review(patch)
    if not review.questions:
        return review
    try:
        with keys.answers(_KEYS) as answers:
            while review.open:
                _print_offer(stream, review, verification)
                if not _take_answer(stream, review, answers):
                    break
    except KeyboardInterrupt:
        say(stream)
        say(sys.stderr, "Stopped. Nothing was written.")
        raise
    say(stream)
    return review


def print_outcome(review: Review, patch: Patch, *, dry_run: bool, verified: bool) -> None:
    """What the summary of the rewrites does not say. `patch` is what reached the disk."""
    if patch.silenced:
        verb = "Would silence" if dry_run else "Silenced"
        opening = "//" if all(is_cpp(rewrite.finding.path) for rewrite in patch.silenced) else "#"
        say(sys.stderr)
        say(
            sys.stderr,
            f"{verb} {count(len(patch.now_ignored), 'finding')} with `{opening} torchmod: ignore`.",
        )
    if edited := review.edited.intersection(patch.rewrites):
        say(sys.stderr)
        advice = "torchmod has neither checked nor run what you wrote; `torchmod verify` runs it."
        say(sys.stderr, f"You edited {count(len(edited), 'fix')}. {advice}", hang=0)
    if verified and 0 < len(review.answered("accept")) < len(review.questions):
        say(sys.stderr)
        say(sys.stderr, _NOT_RUN_ALONE, hang=0)


def _print_offer(stream: TextIO, review: Review, verification: Verification | None) -> None:
    question = review.open[0]
    title = f"-- {review.questions.index(question) + 1} of {len(review.questions)} "
    if len(question) > 1:
        together = question[0].group == question[1].group
        title += (
            f"-- {len(question)} fixes {'that only work together' if together else 'alike in one statement'} "
        )
    say(stream)
    say(stream, (title.ljust(min(columns(stream) or 80, 100), "-"), "bold blue"), wrap=False)
    _print_reasons(stream, question, verification)
    say(stream)
    try:
        _print_changes(stream, question, review.changes())
    except TorchmodError as error:
        with suppress(TorchmodError):
            _print_changes(stream, question, review.changes_alone())
        say(stream, (str(error), "red"), hang=0)
    say(stream)
    if len(review.open) > 1:
        rules = " and ".join(dict.fromkeys(rewrite.finding.rule for rewrite in question))
        of_rule, of_file = _fixes(review.same_rule()), _fixes(review.same_file())
        path = shown_path(question[0].finding.path)
        say(stream, (f"a takes {of_rule} of {rules}; f takes {of_file} in {path}.", "dim"), hang=0)


def _fixes(questions: Iterable[Question]) -> str:
    return count(sum(map(len, questions)), "fix")


def _print_changes(stream: TextIO, question: Question, changes: list[Change]) -> None:
    for change in changes:
        print_change(stream, change)
    if not changes:
        say(stream, "This changes nothing, since it follows from a fix that was not accepted.")
    rules = {rewrite.finding.rule for rewrite in question}
    rule = rules.pop() if len(rules) == 1 else ""
    before, after = "".join(c.before for c in changes), "".join(c.after for c in changes)
    for sentence in explanations(rule, before, after):
        say(stream)
        say(stream, sentence, hang=0)


def _print_reasons(stream: TextIO, question: Question, verification: Verification | None) -> None:
    """What several fixes on a line have in common is said once."""
    reasons: dict[tuple[tuple[Part, ...], ...], None] = {}
    for rewrite in question:
        finding = rewrite.finding
        unsafe: Part = (" [unsafe fix]", "yellow") if finding.fix == "unsafe" else ""
        scope = f", in {finding.excerpt.scope}" if finding.excerpt.scope else ""
        lines: list[tuple[Part, ...]] = [
            ((finding.rule, "bold cyan"), f" at {place(finding)}{scope}", unsafe)
        ]
        lines.append((finding.message,))
        if rewrite.effect:
            lines.append((("Effect:", "bold yellow"), f" {rewrite.effect}"))
        if verification:
            verdict = verification.verdicts.get(rewrite, "not-run")
            colour, meaning = VERDICTS[verdict]
            lines.append((("Verdict:", "bold"), " ", (verdict, colour), f", {meaning}"))
        reasons[tuple(lines)] = None
    for heading, *details in reasons:
        say(stream, *heading)
        for detail in details:
            say(stream, *detail, indent=2, hang=0)


def _take_answer(stream: TextIO, review: Review, answers: keys.Answers) -> bool:
    """Asks until an answer changes what is on offer. False to stop."""
    drafts: dict[Source, bytes] = {}
    while True:
        ask(stream, f"Make this fix [{','.join(_KEYS)}]? ")
        typed = next(answers.typed, "q")
        write(stream, printable(typed[:20]) + "\n")
        key, before = _WORDS.get(typed.lower(), typed.lower()), review.open
        if key == "q":
            return False
        try:
            if key == "e":
                with answers.paused():
                    _edit(stream, review, drafts)
            else:
                _act(stream, review, key)
        except TorchmodError as error:
            say(stream, (str(error), "red"), hang=0)
        if review.open != before:
            return True


def _edit(stream: TextIO, review: Review, drafts: dict[Source, bytes]) -> None:
    """`drafts` keeps an edit that was refused, for the next try."""
    offered = review.to_edit()
    files = {file.source: file for file in review.patch.files}
    for source, text in offered.items():
        spans = (files[source].spans.get(rewrite) for rewrite in review.open[0])
        line = min((span.line for span in spans if span), default=1)
        line += max(text.count("\n") - files[source].text.count("\n"), 0)  # New imports come above it.
        name = source.path.name + (".py" if isinstance(source, Notebook) else "")
        draft = drafts.get(source, b"")
        drafts[source] = edit(draft if draft.strip() else text.encode(source.encoding), name, line)
    try:
        texts = {source: drafts[source].decode(source.encoding) for source in offered}
        if texts == offered:
            say(stream, "Nothing was edited, so the question is still open.")
        else:
            review.accept_edited(texts)
            say(stream, "Accepted as you edited it.")
    except (TorchmodError, UnicodeError) as error:
        raise TorchmodError(f"{error}. Press e to go on editing.") from None


def _act(stream: TextIO, review: Review, key: str) -> None:
    match key:
        case "y":
            review.answer("accept")
        case "n":
            review.answer("skip")
        case "s":
            review.answer("silence")
        case "a" | "f" | "d":
            questions = review.same_rule() if key == "a" else review.same_file()
            review.answer_all(questions, "skip" if key == "d" else "accept")
            say(stream, f"{'Skipped' if key == 'd' else 'Accepted'} {_fixes({*questions} - {*review.open})}.")
        case "p" if len(review.open) == 1:
            say(stream, "This is the last question.")
        case "p":
            review.postpone()
        case "u":
            if not review.undo():
                say(stream, "There is nothing to undo.")
        case _:
            for letter, meaning in _KEYS.items():
                say(stream, (letter, "bold"), f"  {meaning}", indent=2, hang=3)
            say(stream, "Files are written at the end. Ctrl-C stops and writes nothing.", indent=2, hang=0)
