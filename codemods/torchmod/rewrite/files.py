"""Writes a set of edits into the text of one file, and checks the result."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

from torchmod.analysis.devices import naming
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import File, end, start, walk
from torchmod.fixes import (
    Convert,
    Edit,
    EditCall,
    Enclose,
    Rebind,
    Remove,
    Replace,
    Respell,
    Restate,
    Unguard,
)
from torchmod.sources.masking import mask
from torchmod.sources.notebooks.cells import has_cells, indented_cells, sealed_cells
from torchmod.sources.notebooks.magics import is_sealed, is_timer, timed_lines
from torchmod.sources.source import LINE_END, Located
from torchmod.sources.suppressions import first_suppression
from . import statements, tidying, tokens
from .alignment import realign
from .blocks import Block, enclose, indent_unit
from .draft import Draft, EditError, Splice, insert
from .expressions import edit_expression
from .headers import header_splices, insertions
from .imports import add_import, reimports
from .python2 import convert
from .respelling import respellings
from .spelling import Spelling


def rewrite_file(
    file: File,
    edits: Iterable[Edit],
    watched: Collection[Located],
    facts: Facts,
    names: naming.Names,
    target: str,
) -> Draft:
    """The new text, with a mark for each watched node that is still there. Raises `EditError`.

    The text is spliced, never regenerated, so every other byte stays. There are four passes:

        from torch.autograd import Variable       4. an import that nothing uses now is deleted
        if use_cuda:                              3. guards are folded, blocks added and statements deleted
            y = Variable(x.cuda()).add(a,         1. expressions are edited, and what they need is defined
                                       b)         2. a continuation line moves with its bracket

    Each pass parses the text of the one before, and finds its statements there by their marks. Python 2 is
    converted last of all.
    """
    edits = list(dict.fromkeys(edits))
    reimported, replaced = reimports(file, edits)
    edits += map(Remove, replaced)
    changed = {_header(file, e.node) for e in edits if isinstance(e, Replace | EditCall | Rebind | Restate)}
    enclosed = [edit for edit in edits if isinstance(edit, Enclose)]
    marked = {*watched, *changed, *(edit.node for edit in edits if isinstance(edit, Remove | Unguard))}
    marked.update(node for edit in enclosed for node in (edit.node, edit.last))
    respelled = [edit for edit in edits if isinstance(edit, Respell)]
    marked.update(node for edit in respelled for node in (edit.node, edit.past) if node)
    original = Draft(file.source.text, {node: file.source.lines.range(node) for node in marked})
    if not edits:
        return original
    spelling = Spelling(file, facts, names, {edit.node for edit in edits}, target)
    inserted = list(insertions(file, original, edits, spelling))
    splices = list(_expression_splices(file, original, edits, spelling))
    splices += header_splices(file, original, edits, spelling)
    blocks = [Block(edit.node, edit.last, spelling.text(edit.header, edit.node)) for edit in enclosed]
    draft = original.splice([*inserted, *reimported, *_additions(file, original, spelling), *splices])
    draft = draft.splice(respellings(draft, respelled))
    draft = enclose(draft.splice(_realigned(original, draft, changed)), blocks)
    draft = _edit_statements(draft, edits, changed)
    draft = _without_unused(file, draft, facts)
    if conversion := next((edit for edit in edits if isinstance(edit, Convert)), None):
        draft = convert(draft, file.source, conversion)
    if tokens.loses_comments(original.text, draft.text):
        raise EditError("a comment would be lost")
    # Such a cell would still parse, but outside the block that it was meant for.
    if indented_cells(draft.text) - indented_cells(original.text):
        raise EditError("a new `if` or `with` would span several cells")
    if sealed_cells(draft.text) != sealed_cells(original.text):
        raise EditError("code would be written into a magic cell, which torchmod does not read")
    return draft


def _without_unused(file: File, draft: Draft, facts: Facts) -> Draft:
    """Each removal may leave another name unused."""
    while True:
        unused = tidying.unused_bindings(file, draft, partial(naming.must_stay, facts, file))
        unused = _deletable(draft, unused)
        tidied = tidying.remove(draft, unused) if unused else draft
        if tidied.text == draft.text:
            return draft
        draft = tidied


def _deletable(draft: Draft, nodes: Sequence[ast.AST]) -> list[ast.AST]:
    """Left alone, an ignore comment would silence the next statement, and `%time` time nothing."""
    timed = timed_lines(draft.tree, draft.lines) if nodes and has_cells(draft.text) else ()
    untimed = (node for node in nodes if start(node)[0] not in timed)
    return [node for node in untimed if not first_suppression(draft.text, start(node)[0])]


def _header(file: File, node: ast.AST) -> Located:
    """The simple statement around a node, or the part of a compound statement's header."""
    statement = file.statement(node)
    if not hasattr(statement, "body"):
        return statement
    return [outer for outer in (node, *file.ancestors(node)) if isinstance(outer, ast.expr)][-1]


def _expression_splices(file: File, draft: Draft, edits: list[Edit], spelling: Spelling) -> Iterator[Splice]:
    by_node: defaultdict[ast.expr, list[Replace | EditCall]] = defaultdict(list)
    for edit in edits:
        if isinstance(edit, Replace | EditCall):
            by_node[edit.node].append(edit)
    units: defaultdict[ast.expr, list[ast.expr]] = defaultdict(list)
    for node in {*by_node, *(marked for marked in draft.marks if isinstance(marked, ast.expr))}:
        around = [outer for outer in (node, *file.ancestors(node)) if isinstance(outer, ast.expr)]
        if outermost := next((outer for outer in reversed(around) if outer in by_node), None):
            units[outermost].append(node)
    for unit in sorted(units, key=start):
        own_edits = {node: by_node[node] for node in units[unit] if node in by_node}
        edited = edit_expression(file, unit, own_edits, units[unit], spelling)
        (first, last), text, marks = edited.old, edited.text, edited.marks
        statement = file.statement(unit)
        before = draft.text[draft.lines.range(statement)[0] : first]
        if _needs_brackets(text) and not tokens.depth_after(before):
            text, marks = f"({text})", {key: (a + 1, b + 1) for key, (a, b) in marks.items()}
        if draft.marks.get(statement) == (first, last):
            marks[statement] = (0, len(text))
        if edited.comments:
            yield _comments_above(file, draft, statement, edited.comments)
        yield Splice(first, last, text, marks)


def _needs_brackets(text: str) -> bool:
    """Whether the expression has a line break that only the brackets of an unwrapped call allowed."""
    if not LINE_END.search(text):
        return False
    try:
        ast.parse(mask(text), mode="eval")
    except SyntaxError:
        return True
    return False


def _comments_above(file: File, draft: Draft, statement: ast.stmt, comments: list[str]) -> Splice:
    starters = (outer for outer in (statement, *file.ancestors(statement)) if isinstance(outer, ast.stmt))
    starter = next((outer for outer in starters if statements.indent_of(draft, outer) is not None), statement)
    at, indent = draft.lines.start(statements.first_line(starter)), statements.indent_of(draft, starter) or ""
    return insert(at, "".join(indent + comment + draft.lines.newline(starter.lineno) for comment in comments))


def _additions(file: File, draft: Draft, spelling: Spelling) -> Iterator[Splice]:
    definitions = {definition: spelling.definition(definition) for definition in spelling.definitions}
    body = file.source.tree.body
    for code, place in sorted(spelling.imports.items()):
        yield add_import(draft, body, code, place)
    for definition, code in sorted(definitions.items(), key=lambda item: item[1]):
        after, node = definition.after, definition.scope.node
        if definition.is_function:
            code = code.replace("\t", indent_unit(draft)).replace("\n", draft.lines.newline(1))
        if after is None and node is file.source.tree:
            above = draft.lines.newline(1) if definition.is_function and spelling.imports else ""
            yield statements.insert_first(draft, above + code, apart=True)
        elif after is None:
            assert not isinstance(node, ast.Lambda)
            yield statements.insert_before(draft, node.body[0], code)
        elif is_timer(after, draft.lines):
            yield statements.insert_before(draft, after, code)
        elif is_sealed(after, draft.lines):
            yield statements.insert_before(draft, body[body.index(after) + 1], code)
        else:
            apart = node is file.source.tree and not isinstance(after, ast.Assign)
            code = _spaced(draft, after, code) if definition.is_function else code
            yield statements.insert_after(draft, after, file.block(after), code, apart=apart)


def _spaced(draft: Draft, after: ast.stmt, function: str) -> str:
    """With the blank lines that it takes to have two above and two below."""
    last, newline = end(after)[0], draft.lines.newline(after.lineno)
    is_spaced = not (draft.lines.line(last + 1) + draft.lines.line(last + 2)).strip()
    return newline + function + ("" if is_spaced else newline)


def _realigned(old: Draft, new: Draft, changed: Collection[ast.AST]) -> Iterator[Splice]:
    done: set[int] = set()
    for node in changed:
        if node in new.marks:
            (old_start, old_end), (new_start, new_end) = old.marks[node], new.marks[node]
            old_start -= len(old.before(old_start))
            new_start -= len(new.before(new_start))
            for first, last, indent in realign(old.text[old_start:old_end], new.text[new_start:new_end]):
                if new_start + first not in done:
                    done.add(new_start + first)
                    yield Splice(new_start + first, new_start + last, indent)


def _edit_statements(draft: Draft, edits: list[Edit], changed: Collection[ast.AST]) -> Draft:
    """These come after the expressions, on the new text, because they shift the lines that those are on."""
    guards = {draft.marks[edit.node][0] for edit in edits if isinstance(edit, Unguard)}
    found = [node for _, block in tidying.blocks(draft.tree) for node in block if isinstance(node, ast.If)]
    folded = [guard for guard in found if draft.lines.range(guard)[0] in guards]
    draft = draft.splice(splice for guard in folded for splice in statements.unguard(draft, guard))
    edited = {draft.marks[node][0] for node in changed if node in draft.marks}
    doomed = _deletable(draft, tidying.self_assignments(draft, edited))
    if removed := {(type(edit.node), draft.marks[edit.node]) for edit in edits if isinstance(edit, Remove)}:
        nodes = (node for node in walk(draft.tree) if isinstance(node, ast.stmt | ast.alias))
        doomed += [node for node in nodes if (type(node), draft.lines.range(node)) in removed]
    return tidying.remove(draft, doomed)
