"""The state of a review: which fix is on offer, what was answered, and the patch that this makes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from .errors import TorchmodError
from .findings import Finding
from .rewrite.draft import EditError
from .rewrite.patch import Patch, Rewrite
from .sources.source import Source

Answer = Literal["accept", "skip", "silence"]
Group = tuple[Rewrite, ...]


@dataclass(frozen=True)
class Change:
    """What accepting a fix does to a file, on top of what has been accepted."""

    source: Source
    before: str
    after: str


class Review:
    """Offers the groups of a patch in file order. Whatever is not answered is skipped."""

    def __init__(self, patch: Patch) -> None:
        self._patch = patch
        groups: defaultdict[int, list[Rewrite]] = defaultdict(list)
        for rewrite in patch.rewrites:
            groups[rewrite.group].append(rewrite)
        self.groups: list[Group] = [tuple(group) for group in groups.values()]
        self._steps: list[Mapping[Group, Answer]] = [{}]

    @property
    def open(self) -> list[Group]:
        """The groups without an answer. The first is on offer."""
        return [group for group in self.groups if group not in self._steps[-1]]

    @property
    def patch(self) -> Patch:
        return self._rendered(self._steps[-1])

    @property
    def declined(self) -> set[Finding]:
        """The findings that were skipped, or not reached."""
        return {rewrite.finding for group in (*self.answered("skip"), *self.open) for rewrite in group}

    def answered(self, answer: Answer) -> list[Group]:
        return [group for group, given in self._steps[-1].items() if given == answer]

    def changes(self) -> list[Change]:
        """Those of the group on offer. Raises `TorchmodError` if it cannot be written with the answers."""
        after = self._rendered({**self._steps[-1], self.open[0]: "accept"})
        pairs = zip(self.patch.files, after.files, strict=True)
        return [Change(old.source, old.text, new.text) for old, new in pairs if old.text != new.text]

    def answer(self, answer: Answer) -> None:
        self._record(self.open[:1], answer)

    def accept_rule(self) -> None:
        """Accepts every open group that has no rule but those of the group on offer."""
        rules = _rules(self.open[0])
        self._record((group for group in self.open if _rules(group) <= rules), "accept")

    def skip_file(self) -> None:
        """Skips every open group that would change the file on offer."""
        path = self.open[0][0].finding.path
        self._record((group for group in self.open if any(r.finding.path == path for r in group)), "skip")

    def undo(self) -> bool:
        """Takes back the last answer, for all the groups that it settled. False if there is none."""
        if len(self._steps) == 1:
            return False
        self._steps.pop()
        return True

    def _record(self, groups: Iterable[Group], answer: Answer) -> None:
        answers = {**self._steps[-1], **dict.fromkeys(groups, answer)}
        self._rendered(answers)
        self._steps.append(answers)

    def _rendered(self, answers: Mapping[Group, Answer]) -> Patch:
        accepted, silenced = (
            [rewrite for group in self.groups if answers.get(group) == answer for rewrite in group]
            for answer in ("accept", "silence")
        )
        try:
            return self._patch.only(accepted).silencing(silenced)
        except EditError as error:
            raise TorchmodError(f"this cannot be written with the answers so far, because {error}") from None


def _rules(group: Group) -> set[str]:
    return {rewrite.finding.rule for rewrite in group}
