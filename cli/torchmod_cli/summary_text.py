"""The summary that ends `apply`."""

import sys
from collections import Counter

from torchmod import Patch, Verification

from .findings_text import place, print_finding
from .terminal import count, say


def print_summary(patch: Patch, *, dry_run: bool, verification: Verification | None) -> None:
    """What the patch changes, what that does to results, and every finding that it leaves."""
    _print_changes(patch, dry_run=dry_run)
    _print_effects(patch)
    _print_left(patch, verification)


def _print_changes(patch: Patch, *, dry_run: bool) -> None:
    if not patch.rewrites:
        if patch.findings or patch.errors:
            say(sys.stderr, ("No file would change." if dry_run else "No file was changed.", "bold"))
        else:
            say(sys.stderr, ("Nothing to rewrite.", "green"))
        return
    verb = "Would make" if dry_run else "Made"
    total = f"{verb} {count(len(patch.rewrites), 'rewrite')} in {count(len(patch.changed), 'file')}:"
    say(sys.stderr, (total, "bold"))
    by_rule = Counter(rewrite.finding.rule for rewrite in patch.rewrites)
    unsafe = Counter(rewrite.finding.rule for rewrite in patch.rewrites if rewrite.finding.fix == "unsafe")
    width = len(str(max(by_rule.values())))
    for rule, number in sorted(by_rule.items(), key=lambda item: (-item[1], item[0])):
        note = f" ({unsafe[rule]} unsafe)" if unsafe[rule] else ""
        say(sys.stderr, f"{number:>{width}} ", (rule, "cyan"), (note, "yellow"), indent=2)


def _print_effects(patch: Patch) -> None:
    effects = dict.fromkeys((place(r.finding), r.effect) for r in patch.rewrites if r.effect)
    if effects:
        say(sys.stderr)
        say(sys.stderr, ("Results or checkpoints change on purpose:", "bold yellow"))
    for where, effect in effects:
        say(sys.stderr, (f"{where}:", "bold"), f" {effect}", indent=2, hang=4)


def _print_left(patch: Patch, verification: Verification | None) -> None:
    left = patch.left
    if not left:
        return
    say(sys.stderr)
    say(sys.stderr, (f"{count(len(left), 'finding')} left:", "bold yellow"))
    verdicts = verification.verdicts.items() if verification else ()
    failed = {rewrite.finding for rewrite, verdict in verdicts if verdict == "failed"}
    for finding in left:
        tag = " [fix failed]" if finding in failed else " [fix withheld]" if finding.fix == "safe" else None
        print_finding(sys.stderr, finding, tag=(tag, "red") if tag else None, indent=2)
    if any(finding.fix == "unsafe" and finding not in failed for finding in left):
        advice = (
            "An unsafe fix is made only when a run confirms it. For one that was not run, "
            "add a --run that reaches it, or pass --unsafe-fixes."
            if verification
            else "An unsafe fix is likely right, but the source does not prove it. Make those that a run "
            'confirms with --verify --run "SCRIPT", or all of them with --unsafe-fixes.'
        )
        say(sys.stderr)
        say(sys.stderr, advice, hang=0)
