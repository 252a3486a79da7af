"""Reading a request for similar tickets: a sentence, a log line, a stack trace, or a mix."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from trunkline_common.han import is_unspaced
from trunkline_common.search import words
from trunkline_common.search.words import split_tokens
from trunkline_tickets.similar.filler import CHINESE_FILLER, is_filler

_MAX_WORDS = 80
_MAX_TOKENS_READ_WHOLE = 50
_MIN_HEADLINE_TOKENS = 4
_MAX_EXCEPTIONS = 3
_MAX_LINE_CHARS = 1000

# What differs between two logs of one error: times, process ids, addresses, ids and values.
_VOLATILE = re.compile(
    r"(?<!\d)\d{2,4}[-/]\d\d[-/]\d{2,4}(?!\d)T?|(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b[A-Z][a-z]{2} +\d\d?(?= \d\d:)|\[\d+\]|(?i:\b[pt]id[=: ]+\d+)|\b\d+(?:\.\d+){3}:\d+"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b0x[0-9a-fA-F]{9,}|@[0-9a-f]{6,8}\b"
    r"""|(?<=: )['"]-?[\d.]+['"]"""
)
_FRAME = re.compile(r"(?:^|\s)at (?:\S{1,200}/)?(?P<name>[\w$<>.]{1,300}) ?\([^()\n]{0,300}\)")
_PYTHON_FRAME = re.compile(
    r'File "[^"\n]{1,300}", line \d+(?:, in (?P<name>\S+))?(?:\n {4,}(?!File ")[^\n]*)*'
)
_TRACE_TEXT = re.compile(
    r"Traceback(?: \(most recent call last\))?:?|Caused by:|\.\.\. \d+ more"
    r'|Exception in thread "[^"\n]*"'
)
_PLATFORM_FRAME = re.compile(r"(?:javax?|jdk|sun|scala|kotlin|System|org\.junit)\.")
_PACKAGE = re.compile(r"(?<![\w.])(?:[a-z][a-z0-9]*\.){2,12}(?=[A-Z]\w*(?:Exception|Error)\b)")
_EXCEPTION = re.compile(
    r"(?<![A-Za-z0-9])[A-Z][A-Za-z0-9]{1,80}(?:Exception|Error)(?![A-Za-z0-9])(?::(?P<message>.*))?"
)
_ERROR_LEVEL = re.compile(r"\b(?:ERROR|FATAL|SEVERE|CRITICAL|error:|fatal:|panic:)")
_QUOTED_VALUE = re.compile(r"""(?<!\w)['"]([^'"\s]{1,80})['"]""")
_DOTTED_NAME = re.compile(r"\b\w+(?:\.[a-z]\w+)+", re.ASCII)
_IDENTIFIER = re.compile(r"[a-z][A-Z]|_|\d\.\d|[A-Za-z]-?\d|^\d{3}")
_CLAUSE_END = re.compile(r"[,.?!;](?=\s|$)|[,?!;。](?=[^\x00-\x7f])|(?<=[^\x00-\x7f])[,?!;]|[\n。]")

_ERROR_CODE = re.compile(
    r"(?i:err_\w+|e_\w+|0x[0-9a-f]{4,8})|(?:[A-Z]+_)*ERR(?:OR)?_\w+|[A-Z_]+_ERROR"
)
_OTHER_CODE = re.compile(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[A-Z]{1,8}-?\d{3,}(?:-\d+)*")
_LOWER_CASE_CODE = re.compile(r"[a-z]{2,8}-\d{4,}(?:-\d+)*")


@dataclass(frozen=True, slots=True)
class Word:
    """A word of a text, or one Chinese character."""

    term: str
    parts: tuple[str, ...]
    """The words inside a compound. For a character, the pairs that it forms with its neighbours."""
    clause: int
    position: int
    """The index of its token in `Statement.tokens`."""
    is_character: bool = False
    is_name: bool = False
    """It is an identifier, a version or a part of an address, and has no other wording."""


@dataclass(frozen=True, slots=True)
class Statement:
    """One way to state a problem: a title, the whole request, or one of its lines."""

    words: tuple[Word, ...]
    """Each once, without filler."""
    tokens: tuple[str, ...]
    """The terms of each token in order, with filler, for finding a phrase."""

    @classmethod
    def of(cls, text: str) -> "Statement":
        found: dict[str, Word] = {}
        tokens: list[str] = []
        for clause, part in enumerate(_CLAUSE_END.split(unicodedata.normalize("NFKC", text))):
            dotted = set(split_tokens(" ".join(_DOTTED_NAME.findall(part))))
            for token in split_tokens(part):
                if len(found) >= _MAX_WORDS or len(tokens) >= 4 * _MAX_WORDS:
                    return cls(tuple(islice(found.values(), _MAX_WORDS)), tuple(tokens))
                for word in _read_words(token, clause, len(tokens), token in dotted):
                    found.setdefault(word.term, word)
                tokens.append(" ".join(words.terms(token)))
        return cls(tuple(islice(found.values(), _MAX_WORDS)), tuple(tokens))


@dataclass(frozen=True, slots=True)
class Request:
    """What a text says about a problem."""

    statements: tuple[Statement, ...]
    """The whole text without its stack frames, and then the lines that name the error."""
    error_codes: frozenset[str]
    """Codes that can only be errors, such as ERR_DISK_FULL or 0x80070035."""
    codes: frozenset[str]
    """Those, and codes that may also be settings or document numbers, such as FP-3021."""
    required: frozenset[str]
    """The terms without which a ticket is about another error of the same kind."""
    frames: frozenset[str]
    """The classes and functions in which the error arose."""
    has_exception: bool
    searches: tuple[str, ...]
    """The texts to search for."""

    @classmethod
    def of(cls, text: str) -> "Request":
        plain = _VOLATILE.sub(" ", unicodedata.normalize("NFKC", text))
        frames = _own_frames(plain)
        for noise in (_PYTHON_FRAME, _FRAME, _TRACE_TEXT, _PACKAGE):
            plain = noise.sub(" ", plain)
        lines = [line.strip()[:_MAX_LINE_CHARS] for line in plain.splitlines() if line.strip()]
        exceptions = [line for line in lines if _EXCEPTION.search(line)][-_MAX_EXCEPTIONS:]
        error_lines = exceptions or list(islice(filter(_reports_error, lines), 1))
        is_log = _VOLATILE.search(text.strip().partition("\n")[0]) is not None
        texts = _main_texts(lines, error_lines, is_log)
        if exceptions and frames:
            texts.append(f"{exceptions[-1]} {frames[0]}")
        required = _required_terms(exceptions[-1], frames) if exceptions else set[str]()
        tokens = split_tokens(texts[0])
        error_codes = {_term(token) for token in tokens if _ERROR_CODE.fullmatch(token)}
        other_codes = {_term(token) for token in tokens if _is_other_code(token)}
        return cls(
            statements=tuple(map(Statement.of, texts)),
            error_codes=frozenset(error_codes),
            codes=frozenset(error_codes | other_codes),
            required=frozenset(required),
            frames=frozenset(_term(name) for frame in frames[:3] for name in split_tokens(frame)),
            has_exception=bool(exceptions),
            searches=_search_texts(text),
        )


def _main_texts(lines: Sequence[str], error_lines: Sequence[str], is_log: bool) -> list[str]:
    """Return the whole text, and then the lines that may state the problem alone.

    A long report shares its template and its versions with many others, so only those lines of it
    are read. The first line of a log is no headline.
    """
    sentences = (line for line in lines if len(words.pieces(line)) >= _MIN_HEADLINE_TOKENS)
    headline = [] if is_log and error_lines else list(islice(sentences, 1))
    main_lines = list(dict.fromkeys([*headline, *error_lines]))
    whole = "\n".join(lines)
    if main_lines and len(words.pieces(whole)) > _MAX_TOKENS_READ_WHOLE:
        whole = "\n".join(main_lines)
    return list(dict.fromkeys([whole, *main_lines]))


def _search_texts(text: str) -> tuple[str, ...]:
    """Also search for the line that names the error, which a long stack trace would outweigh."""
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        return (text,)
    return text, lines[-1] if lines[0].lstrip().startswith("Traceback") else lines[0]


def _term(token: str) -> str:
    return words.terms(token)[0]


def _reports_error(line: str) -> bool:
    return bool(_ERROR_LEVEL.search(line) or any(map(_ERROR_CODE.fullmatch, split_tokens(line))))


def _is_other_code(token: str) -> bool:
    return bool(_OTHER_CODE.fullmatch(token) or _LOWER_CASE_CODE.fullmatch(token))


def _read_words(token: str, clause: int, position: int, is_dotted: bool) -> Iterator[Word]:
    if not is_unspaced(token):
        term, *parts = words.terms(token)
        if not is_filler(token, term):
            # The parts of a code say little: ERR_TOKEN_REVOKED is not ERR_TOKEN_EXPIRED.
            is_code = _ERROR_CODE.fullmatch(token) or _is_other_code(token)
            is_name = is_dotted or _IDENTIFIER.search(token) is not None
            yield Word(term, () if is_code else tuple(parts), clause, position, is_name=is_name)
        return
    for run in CHINESE_FILLER.split(token):
        for at, character in enumerate(run):
            pairs = (run[max(at - 1, 0) : at + 1], run[at : at + 2])
            neighbours = tuple(pair for pair in pairs if len(pair) == 2)
            yield Word(character, neighbours, clause, position, is_character=True)


def _own_frames(text: str) -> list[str]:
    """Return "Class method" for each frame outside the language's library, innermost first."""
    names = [found["name"] for found in _FRAME.finditer(text)]
    own = [" ".join(name.split(".")[-2:]) for name in names if not _PLATFORM_FRAME.match(name)]
    return own or [name for name in reversed(_PYTHON_FRAME.findall(text)) if name.isidentifier()]


def _required_terms(error_line: str, frames: Sequence[str]) -> set[str]:
    """Return what identifies an exception: the value that it names, or else where it arose."""
    *_, exception = _EXCEPTION.finditer(error_line)
    message = (exception["message"] or "").strip()
    if not message:
        names = split_tokens(" ".join(frames[:1]))
    elif quoted := _QUOTED_VALUE.findall(message):
        names = [token for value in quoted[:1] for token in split_tokens(value)[-1:]]
    else:
        names = split_tokens(message.split()[0])[-1:] if re.match(r"\w+[./]\w", message) else []
    return {_term(name) for name in names if not is_unspaced(name)}
