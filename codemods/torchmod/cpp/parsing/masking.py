"""Makes C++ text fit for a parser that has no preprocessor. Every mask has the length of what it hides."""

import re
from dataclasses import dataclass, field

from torchmod.sources.masking import blank, overwrite
from torchmod.sources.source import Range

_LEXEME = re.compile(
    r"""
      (?P<comment> //(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z) )
    | \b(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\((?P<raw>.*?)\)(?P=fence)"
    | "(?P<string>(?:\\\r\n|\\.|[^"\\\r\n])*)"
    | \b\d[\w.]*(?:'\w[\w.]*)+
    | '(?:\\.|[^'\\\r\n])*'
    """,
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)((?:\\\r?\n|.)*)", re.MULTILINE)
_ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_CAPITALS = r"[A-Z][A-Z0-9_]{2,}\b"
_MACROS = re.compile(
    rf"""
      \b(?:class|struct)\s+(?P<export>{_CAPITALS}(?:{_ARGUMENTS})?)(?=\s+(?!final\b)\w+\s*(?:final\b|[:{{]))
    | (?P<attribute>
          \b(?:[A-Z][A-Z0-9_]*_(?:API|EXPORTS?|INLINE|NODISCARD)|__(?:global|device|host|forceinline)__)\b(?!\()
        | \b(?:public|protected|private)\s+(?:slots|Q_SLOTS)\s*:(?!:) | \bsignals\s*:(?!:)
      )
    | (?<=[;{{}}:])\s*\n[ \t]*(?P<statement>(?=[A-Z0-9]*_){_CAPITALS}(?:[ \t]*{_ARGUMENTS})?)
      (?=[ \t\r]*\n\s*(?:[\w}}~]|\Z))
    """,
    re.VERBOSE,
)
CUDA = r"(?:::\s*)?(?:\w+\s*::\s*)*(?:\bkCUDA|(?<=::)CUDA)\b"
_FIRST_ARGUMENT = re.compile(rf"(?<=\()\s*({CUDA})(?=\s*[,)])")


@dataclass(frozen=True)
class Include:
    name: str
    start: int
    end: int


@dataclass(frozen=True)
class Branch:
    """The lines between two directives of an `#if`."""

    start: int
    end: int
    is_dead: bool


@dataclass
class Masked:
    code: str
    """In ASCII, so that bytes count as characters. It has no comments, and no words inside strings."""
    comments: list[Range]
    includes: list[Include] = field(default_factory=list)
    macros: dict[str, str] = field(default_factory=dict)
    branches: list[Branch] = field(default_factory=list)
    """Without the include guard."""

    def parsable(self) -> bytes:
        """Without macros that stand alone, and without directives: both sides of an `#if` are read."""
        code = _blanked(self.code, [match.span() for match in _DIRECTIVE.finditer(self.code)])
        code = _blanked(code, [match.span(match.lastgroup or 0) for match in _MACROS.finditer(code)])
        # With a name in its brackets, `Device device(kCUDA);` would read as the declaration of a function.
        return _FIRST_ARGUMENT.sub(lambda match: ("1" * len(match[1])).rjust(len(match[0])), code).encode()


def mask(text: str, *, is_utf8: bool) -> Masked:
    # In Shift-JIS and GBK the second byte of a character may be that of a backslash.
    plain = text if is_utf8 else re.sub(r"[\x80-\xff]\\", "__", text)
    plain = re.sub(r"\r(?!\n)", "\n", re.sub(r"[^\x01-\x7f]", "_", plain))
    lexemes = list(_LEXEME.finditer(plain))
    comments = [lexeme.span() for lexeme in lexemes if lexeme["comment"]]
    strings = [lexeme.span(kind) for lexeme in lexemes for kind in ("raw", "string") if lexeme[kind]]
    masked = Masked(_blanked(plain, comments + strings), comments)
    _read_directives(masked, plain)
    dead = [(branch.start, branch.end) for branch in masked.branches if branch.is_dead]
    masked.code = _blanked(masked.code, dead)
    return masked


def _read_directives(masked: Masked, text: str) -> None:
    opened: list[tuple[int, bool] | None] = []
    directives = list(_DIRECTIVE.finditer(masked.code))
    for index, directive in enumerate(directives):
        keyword, rest = directive[1], directive[2].strip()
        if keyword == "include" and (name := re.search(r'[<"]([^>"]+)', text[slice(*directive.span(2))])):
            masked.includes.append(Include(name[1], *directive.span()))
        elif keyword == "define" and (name := re.match(r"\w+", rest)):
            masked.macros[name[0]] = masked.macros.get(name[0], "") + rest[name.end() :]
        if keyword.startswith(("el", "endif")) and opened and (branch := opened.pop()):
            masked.branches.append(Branch(branch[0], directive.start(), branch[1]))
        if keyword.startswith(("if", "el")):
            is_guard = _is_include_guard(masked.code, directives, index)
            opened.append(None if is_guard else (directive.end(), rest == "0"))


def _is_include_guard(code: str, directives: list[re.Match[str]], index: int) -> bool:
    opening, following = directives[index], directives[min(index + 1, len(directives) - 1)]
    tested = re.fullmatch(r"(?:ifndef\s+|if\s*!\s*defined\W+)(\w+)\W*", opening[1] + opening[2])
    return (
        tested is not None
        and (following[1], following[2].split()[:1]) == ("define", [tested[1]])
        and not _DIRECTIVE.sub("", code[: opening.start()]).strip()
    )


def _blanked(text: str, ranges: list[Range]) -> str:
    """The ranges may be nested."""
    return overwrite(text, ((start, blank(text[start:end])) for start, end in ranges))
