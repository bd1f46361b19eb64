"""Writes a set of edits into the text of one file, and checks the result."""

import ast
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from torchmod.analysis.devices import naming
from torchmod.analysis.devices.definitions import Definition
from torchmod.analysis.facts import Facts
from torchmod.analysis.program.scopes import File, start, walk
from torchmod.fixes import Edit, EditCall, Enclose, Rebind, Remove, Replace, Restate, Unguard
from torchmod.sources.masking import mask
from torchmod.sources.notebooks.cells import has_cells, indented_cells, sealed_cells
from torchmod.sources.notebooks.magics import is_sealed, is_timer, timed_lines
from torchmod.sources.source import LINE_END, Located
from torchmod.sources.suppressions import first_suppression
from . import statements, tidying, tokens
from .alignment import realign
from .blocks import Block, enclose
from .draft import Draft, EditError, Range, Splice
from .expressions import edit_expression
from .headers import header_splices, insertions
from .spelling import Spelling


def rewrite_file(
    file: File,
    edits: Iterable[Edit],
    watched: Collection[Located],
    facts: Facts,
    names: Mapping[Definition, str],
) -> Draft:
    """The new text, with a mark for each watched node that is still there. Raises `EditError`."""
    edits = list(dict.fromkeys(edits))
    changed = {_header(file, e.node) for e in edits if isinstance(e, Replace | EditCall | Rebind | Restate)}
    enclosed = [edit for edit in edits if isinstance(edit, Enclose)]
    marked = {*watched, *changed, *(edit.node for edit in edits if isinstance(edit, Remove | Unguard))}
    marked.update(each for edit in enclosed for each in (edit.node, edit.last))
    original = Draft(file.source.text, {node: file.source.lines.range(node) for node in marked})
    if not edits:
        return original
    spelling = Spelling(file, facts, names, {edit.node for edit in edits})
    inserted = list(insertions(file, original, edits, spelling))
    splices = [
        *_expression_splices(file, original, edits, spelling),
        *header_splices(file, original, edits, spelling),
    ]
    blocks = [Block(edit.node, edit.last, spelling.text(edit.header, edit.node)) for edit in enclosed]
    draft = original.splice([*inserted, *_additions(file, original, spelling), *splices])
    draft = enclose(draft.splice(_realigned(original, draft, changed)), blocks)
    draft = _edit_statements(draft, edits, changed)
    draft = _without_unused(file, draft, facts)
    if tokens.loses_comments(original.text, draft.text):
        raise EditError("a comment would be lost")
    # Such a cell would still parse, but outside the block that it was meant for.
    if indented_cells(draft.text) - indented_cells(original.text):
        raise EditError("a block would span several cells")
    if sealed_cells(draft.text) != sealed_cells(original.text):
        raise EditError("code would be written into a cell that is not read")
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
    return [
        each
        for each in nodes
        if start(each)[0] not in timed and not first_suppression(draft.text, start(each)[0])
    ]


def _header(file: File, node: ast.AST) -> Located:
    """The simple statement around a node, or the part of a compound statement's header."""
    statement = file.statement(node)
    if not hasattr(statement, "body"):
        return statement
    return [each for each in (node, *file.ancestors(node)) if isinstance(each, ast.expr)][-1]


def _expression_splices(file: File, draft: Draft, edits: list[Edit], spelling: Spelling) -> Iterator[Splice]:
    by_node: defaultdict[ast.expr, list[Replace | EditCall]] = defaultdict(list)
    for edit in edits:
        if isinstance(edit, Replace | EditCall):
            by_node[edit.node].append(edit)
    units: defaultdict[ast.expr, list[ast.expr]] = defaultdict(list)
    for node in {*by_node, *(each for each in draft.marks if isinstance(each, ast.expr))}:
        if around := [
            each for each in (node, *file.ancestors(node)) if isinstance(each, ast.expr) and each in by_node
        ]:
            units[around[-1]].append(node)
    for unit in sorted(units, key=start):
        inside = units[unit]
        edited = edit_expression(
            file, unit, {node: by_node[node] for node in inside if node in by_node}, inside, spelling
        )
        first, last = edited.old
        statement = file.statement(unit)
        lead = ""
        if _needs_brackets(edited.text) and not tokens.depth_after(
            draft.text[draft.lines.range(statement)[0] : first]
        ):
            lead = "("
        marks: dict[Hashable, Range] = {
            key: (a + len(lead), b + len(lead)) for key, (a, b) in edited.marks.items()
        }
        text = f"({edited.text})" if lead else edited.text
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
    starters = (each for each in (statement, *file.ancestors(statement)) if isinstance(each, ast.stmt))
    starter = next((each for each in starters if statements.indent_of(draft, each) is not None), statement)
    at, indent = draft.lines.start(statements.first_line(starter)), statements.indent_of(draft, starter) or ""
    return Splice(at, at, "".join(indent + each + draft.newline(starter.lineno) for each in comments))


def _additions(file: File, draft: Draft, spelling: Spelling) -> Iterator[Splice]:
    definitions = sorted(
        (spelling.definition(each), index, each) for index, each in enumerate(spelling.definitions)
    )
    body = file.source.tree.body
    for code, place in sorted(spelling.imports.items()):
        yield _import(draft, body, code, place)
    for code, _, definition in definitions:
        after, node = definition.after, definition.scope.node
        if after is None:
            assert not isinstance(node, ast.Lambda)
            is_top = node is file.source.tree
            yield (
                statements.insert_first(draft, code, apart=True)
                if is_top
                else statements.insert_before(draft, node.body[0], code)
            )
        elif is_timer(after, draft.lines):
            yield statements.insert_before(draft, after, code)
        elif is_sealed(after, draft.lines):
            yield statements.insert_before(draft, body[body.index(after) + 1], code)
        else:
            apart = node is file.source.tree and not isinstance(after, ast.Assign)
            yield statements.insert_after(draft, after, file.block(after), code, apart=apart)


def _import(draft: Draft, body: list[ast.stmt], code: str, needed_by: tuple[int, int]) -> Splice:
    """Beside the file's other torch imports, or else after its first imports."""
    leading: list[ast.stmt] = []
    for statement in body:
        is_text = (
            statement is body[0]
            and isinstance(statement, ast.Expr)
            and isinstance(statement.value, ast.Constant)
        )
        if not is_text and not isinstance(statement, ast.Import | ast.ImportFrom):
            break
        leading.append(statement)
    imports = [
        each for each in body if isinstance(each, ast.Import | ast.ImportFrom) and start(each) < needed_by
    ]
    own = [
        each
        for each in imports
        if (getattr(each, "module", None) or each.names[0].name).partition(".")[0] == "torch"
    ]
    if own and code.startswith("import"):
        return statements.insert_before(draft, own[0], code)
    if anchor := (own or leading):
        return statements.insert_after(draft, anchor[-1], body, code)
    return statements.insert_first(draft, code)


def _realigned(old: Draft, new: Draft, changed: Collection[ast.AST]) -> Iterator[Splice]:
    done: set[int] = set()
    for node in changed:
        if node in new.marks:
            (a, b), (c, d) = old.marks[node], new.marks[node]
            a, c = a - len(old.before(a)), c - len(new.before(c))
            for first, last, indent in realign(old.text[a:b], new.text[c:d]):
                if c + first not in done:
                    done.add(c + first)
                    yield Splice(c + first, c + last, indent)


def _edit_statements(draft: Draft, edits: list[Edit], changed: Collection[ast.AST]) -> Draft:
    """These come after the expressions, on the new text, because they shift the lines that those are on."""
    guards = {draft.marks[edit.node][0] for edit in edits if isinstance(edit, Unguard)}
    found = [each for _, block in tidying.blocks(draft.tree) for each in block if isinstance(each, ast.If)]
    draft = draft.splice(
        s for each in found if draft.lines.range(each)[0] in guards for s in statements.unguard(draft, each)
    )
    edited = {draft.marks[node][0] for node in changed if node in draft.marks}
    doomed = _deletable(draft, tidying.self_assignments(draft, edited))
    if removed := {(type(edit.node), draft.marks[edit.node]) for edit in edits if isinstance(edit, Remove)}:
        nodes = (each for each in walk(draft.tree) if isinstance(each, ast.stmt | ast.alias))
        doomed += [each for each in nodes if (type(each), draft.lines.range(each)) in removed]
    return tidying.remove(draft, doomed)
