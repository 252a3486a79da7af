"""Names and symptoms: the words of a request that no vocabulary explains."""

import re
from collections.abc import Iterator
from itertools import groupby

from trunkline.agent.intents.commands import clauses
from trunkline.agent.intents.entities import Span
from trunkline.agent.intents.vocabulary import (
    COMMON,
    COMPANY,
    FILLER,
    HAN,
    LOOKING,
    TROUBLE,
    Lexicon,
    pieces,
)

_WORD = re.compile(rf"(?:[^\W_{HAN}]|(?<=\w)[-&.](?=[^\W{HAN}]))+(?:['’][a-z]{{1,2}}\b)?|&")
_TOKEN = re.compile(rf"[{HAN}]|[^\W_{HAN}]+(?:['’][a-z]+)?")
_LEGAL = re.compile(
    r"ltd|limited|inc|llc|llp|plc|corp|corporation|co|gmbh|ag|ab|bv|s\.?a|pty|oy", re.I
)
_TRADE = re.compile(
    "components|logistics|freight|packaging|trading|industries|plastics|metals|steel|electronics"
    "|tooling|precision|alumin(?:i?um)|fasteners|supply|supplies|materials|manufacturing|group"
    "|holdings|technologies|systems|services|solutions|engineering|chemicals|optics|labs|partners",
    re.IGNORECASE,
)
_NO_NAME = re.compile(
    r".{3,}(?:ing|ly|ed|tions?|able|ous|ful|ness|ments?|ive|est)|.{1,2}|[0-9.]+", re.I
)
_OWNED = re.compile(
    r"(?:\b(?:my|your|a|an|this|these|some|any|the|our)\s+(?:new\s+|old\s+|last\s+"
    r"|own\s+)?|[这那该我][个的篇本份]?|一[个份])$",
    re.I,
)
_ENDING = re.compile(
    "(?:股份|有限|责任|公司|集团|控股|工厂|科技|技术|电子|电气|电器|电机|包装|精密|制造"
    "|[铝实工纸钢塑药矿木]业|模具|物流"
    "|货运|快递|[商经]贸|贸易|新?材料|建材|机械|机电|设备|五金|化工|塑[料胶]|钢铁|金属"
    "|光[电学]|能源|食品|纺织|印刷|软件"
    "|通信|仪器|办公|用品|半导体|供应链|自动化|紧固件|零部件|重工|国际|咨询|工程|厂(?![商家]))+"
)


def names(text: str, known: Lexicon) -> list[Span]:
    """The likeliest first. `known` holds the words of every skill."""
    found = [*_latin(text, known), *_chinese(text, known)]
    return [span for _, span in sorted(found, key=lambda pair: -pair[0])]


def leftover(text: str, blank: str, known: Lexicon) -> Span | None:
    """From the first to the last unexplained word, in the clause that has the most of them."""
    best, most = None, 0.0
    for clause in clauses(blank):
        tokens = list(_TOKEN.finditer(blank, *clause.span()))
        plain = _plain([(pieces(token[0]) or [""])[0] for token in tokens], known)
        troubles = list(TROUBLE.finditer(blank, *clause.span()))
        odd = [token for token, is_plain in zip(tokens, plain, strict=True) if not is_plain]
        if odd and (weight := len(odd) + 10 * bool(troubles)) > most:
            start = min(match.start() for match in odd + troubles)
            end = max(match.end() for match in odd + troubles)
            best, most = Span(start, end, "words", text[start:end], bool(troubles)), weight
    return best


def _plain(found: list[str], known: Lexicon) -> list[bool]:
    covers = (lexicon.covers(found) for lexicon in (known, FILLER, COMMON, LOOKING))
    return [any(marks) for marks in zip(*covers, strict=True)]


def _is_plain(word: str, known: Lexicon) -> bool:
    return word != "&" and (all(_plain(pieces(word), known)) or bool(COMPANY.fullmatch(word)))


def _latin(text: str, known: Lexicon) -> Iterator[tuple[int, Span]]:
    words = list(_WORD.finditer(text))
    # In "Review The Supplier Acme", capitals tell nothing.
    fillers = [word[0] for word in words[1:] if FILLER.has(word[0]) and word[0][0] not in "I&"]
    shouted = len(fillers) > 1 and all(word[0].isupper() for word in fillers)
    runs: list[list[re.Match[str]]] = []
    for word in words:
        opens = not re.search(
            rf"[\w,\0&{HAN}]\W?\s*$", re.sub(r"[.?!:]\s*$", "..", text[: word.start()])
        )
        capital, plain = word[0][0].isupper() and not shouted, _is_plain(word[0], known)
        last = runs[-1][-1] if runs else None
        gap = text[last.end() : word.start()] if last else "?"
        ending = _LEGAL.fullmatch(word[0]) or _TRADE.fullmatch(word[0])
        if last and not re.search("['’]s$", last[0]):
            alike = last[0][0].isupper() == word[0][0].isupper() or "&" in (word[0], last[0])
            fits = not plain or (capital and not FILLER.has(word[0]) and not known.has(word[0]))
            if (gap == " " and (ending or (alike and fits))) or (
                gap in (", ", "., ", ". ") and _LEGAL.fullmatch(word[0])
            ):
                runs[-1].append(word)
                continue
        titled = capital and not opens and not FILLER.has(word[0])
        if not plain or (titled and re.match(" [A-Z]", text[word.end() :]) and not _role(word[0])):
            runs.append([word])
    for run in runs:
        start = run[0].start()
        value = re.sub("['’]s$", "", text[start : run[-1].end()])
        before, ends = text[:start], _LEGAL.fullmatch(run[-1][0]) or _TRADE.fullmatch(run[-1][0])
        if all(_is_plain(word[0], known) for word in run) and len(run) == 1:
            continue
        capital = value[0].isupper() and not shouted
        introduced = bool(
            re.search(rf"(?:{COMPANY.pattern})(?: called| named)?:? ?$", before, re.I)
        )
        whole = bool(ends) and len(run) > 1
        following = "".join(text[run[-1].end() :].split()[:1])
        owned = _OWNED.search(before) and (FILLER.has(following) or not known.has(following))
        inner = bool(re.search(r"[\w,]\s*$", before))
        unlikely = _NO_NAME.fullmatch(run[0][0]) and not (capital and (inner or len(run) > 1))
        # Any word that opens a sentence has a capital: "Book a room", "Sanity check this".
        verb = following in ("a", "an", "the", "my", "our", "this") or LOOKING.has(
            following or "?x"
        )
        unlikely = unlikely or (not inner and len(run) == 1 and verb and following.isascii())
        acronym = value.isupper() and len(value) < 5
        if not whole and (unlikely or (owned and not capital)):
            continue
        rank = 4 * whole + 2 * capital + (len(run) > 1) + (capital and inner) + 2 * introduced
        rank -= 2 * acronym
        yield (
            rank,
            Span(start, start + len(value), "name", value, whole or (capital and not acronym)),
        )


def _role(word: str) -> bool:
    return bool(COMPANY.fullmatch(word))


def _chinese(text: str, known: Lexicon) -> Iterator[tuple[int, Span]]:
    for run in re.finditer(rf"[{HAN}]+(?:\([{HAN}]+\)[{HAN}]+)?", text):
        chars, offset = run[0], run.start()
        plain = _plain(list(chars), known)
        for role in COMPANY.finditer(chars):
            plain[role.start() : role.end()] = [True] * len(role[0])
        taken: set[int] = set()
        for ending in reversed(list(_ENDING.finditer(chars))):
            start = ending.start()
            while start and not plain[start - 1]:
                start -= 1
            if start == ending.start() or ending.start() in taken:
                continue
            if start and ending.start() - start == 1:  # its first character is a word too
                start -= 1
            taken.update(range(start, ending.end()))
            yield (
                6,
                Span(offset + start, offset + ending.end(), "name", chars[start : ending.end()]),
            )
        frees = [not (plain[at] or at in taken) for at in range(len(chars))]
        for free, group in groupby(range(len(chars)), frees.__getitem__):
            start, end = (places := list(group))[0], places[-1] + 1
            if free and 2 <= end - start <= 8 and not _OWNED.search(chars[:start]):
                introduced = bool(re.search(f"(?:{COMPANY.pattern})$", chars[:start]))
                rank = 2 * introduced + chars.startswith(("的", "这家"), end)
                yield rank, Span(offset + start, offset + end, "name", chars[start:end], False)
