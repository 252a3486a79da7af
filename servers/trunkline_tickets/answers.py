"""The comment that best tells how a ticket ended, and where its thread says that the fix is."""

import re
from collections.abc import Iterator, Sequence

from trunkline_common.han import count_han
from trunkline_tickets.imported import CommentKind, ImportedComment
from trunkline_tickets.outcomes import (
    Outcome,
    any_of,
    is_informative,
    is_negated,
    names_original,
    says_not_fixed,
)
from trunkline_tickets.rows import TicketRow

_MAX_COMMENTS_READ = 30
_MAX_CHARS_READ = 2000
_ENOUGH_WORDS = 8
"""A comment with this many words of its own may explain something."""

_BOT = any_of(r"(\b|_)bot\b", r"^(hudson|jenkins|githubbot|github-actions|automation\b.*|system)$")
_QUOTATION = re.compile(r"\{quote\}.*?\{quote\}|^\s*(>|bq\.)[^\n]*", re.DOTALL | re.MULTILINE)
_THANKS = any_of(
    r"\b(thanks?|thx|cheers|sorry|looks? good|lgtm|great|nice|good (work|job|catch))\b",
    r"\+1\b|\bme too\b|\bsame here\b|谢谢|感谢|多谢|辛苦|收到",
)
_CLOSING = any_of(
    r"^\W*(clos(ed?|ing)|resolv(ed?|ing)|mark(ed|ing)|done|ok|已?关闭|已?解决|已?完成|好的)"
    r"( (this|the|it|as|issue|ticket|bug|now|resolved|closed))*\W*$"
)
_CONFIRMATION = any_of(
    r"\b(works?|working|confirm\w*|verified|all good)\b|可以了|好了|正常了|能用了"
)
_FIX = any_of(
    r"\b(fix(ed|es)|(re)?solved|workaround|solution|root cause|caused by|the fix)\b",
    r"\b(applied|commit+ed|merged|reverted|replaced|upgraded|restarted|switched|rolled)\b",
    r"修复|解决|恢复|即可|原因|改[为成用]|更换|重[启装新]",
)
_REFUSAL = any_of(r"\b(will not|won.t|declin\w+|by design|instead|no longer|any ?more)\b|不再|改用")
_FUTURE = any_of(
    r"\b(will|going to|to be|if|should|could|would|may|might|must)\b|将|计划|如果|可能"
)
_QUESTION = re.compile(r"[?？]\W*$")
_CLAUSE_END = re.compile(r"(?<=[.!?;,])\s+|[\n。！？；，]")

_DONE = re.compile(
    r"(?i:\b(?:fix(?:ed)?|(?:re)?solved|addressed|commit+(?:ed)?|applied|merged|pushed|landed"
    r"|released|shipped|implemented|removed|included|closed (?:by|via))\b|修复|解决|合入|合并|提交)"
)
_PLACE = re.compile(
    r"https?://[^\s|\]]+/(?:pull|commit|merge_requests)/\w+"
    r"|(?i:\b(?:PR|MR|pull request|merge request)) ?[#!]?\d+"
    r"|(?i:\brev(?:ision)?\b\.?[:=]? ?r?|\br)\d{3,}\b"
    r"|(?<![\w/.-])(?=[0-9a-f]*[a-f])(?=[0-9a-f]*\d)[0-9a-f]{7,40}(?![\w-])"
    r"|(?:(?<=\bin )|(?<=\bby )|(?<=\bvia )|(?<=\bwith )|(?<=\bof )|(?<=\bsee )|(?<=browse/))"
    r"(?:[A-Z][A-Z0-9_]*-\d+|#\d+)\b(?!\.patch)"
    r"|(?:(?<=\bin )|(?<=\bfor )|(?<=\bsince ))(?i:(?:version|release) |v)?\d+(?:\.\d+)+\b"
    r"(?! ?(?i:[kmg]b|m?s|sec\w*|min\w*|hours?|days?)\b)",
)
_CHINESE_PLACE = re.compile(
    r"[在于由随] ?(?:版本 ?)?([A-Z][A-Z0-9_]*-\d+|[vV]?\d+(?:\.\d+)+)"
    r" ?(?:版本?)?[中里]?已?(?:修复|解决|发布)"
)
_MAX_GAP_CHARS = 80


def choose_answer(thread: Sequence[ImportedComment], outcome: Outcome) -> str | None:
    """Return the comment that says most about the ending. Of equal ones, the latest.

    A ticket that has not ended has no answer.
    """
    if outcome == "open":
        return None
    candidates = [comment for comment in _by_people(thread) if _own_words(comment.body)]
    scored = [
        (_score(comment, outcome) - 0.4 * later, comment.body.strip())
        for later, comment in enumerate(reversed(candidates))
    ]
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def find_pointer(
    record: TicketRow, thread: Sequence[ImportedComment], outcome: Outcome
) -> str | None:
    """Return the last place that is said to hold the fix, in the words of the thread."""
    if outcome in ("open", "not_fixed"):
        return None
    texts = [record["resolution"] or "", *(c.body for c in reversed(_by_people(thread)))]
    own_keys = (record["key"], record["tracker_key"])
    places = (place for text in texts for place in _find_places(_without_quotations(text)))
    return next((place for place in places if place not in own_keys), None)


def _by_people(thread: Sequence[ImportedComment]) -> list[ImportedComment]:
    return [
        comment
        for comment in thread[-_MAX_COMMENTS_READ:]
        if is_informative(comment.body) and not _BOT.search(comment.author or "")
    ]


def _without_quotations(body: str) -> str:
    return _QUOTATION.sub(" ", body[:_MAX_CHARS_READ])


def _own_words(body: str) -> int:
    """Count the words outside quotations, thanks and a bare "closing"."""
    text = _without_quotations(body)
    clauses = [clause for clause in _CLAUSE_END.split(text) if not _CLOSING.match(clause)]
    is_thanking = _THANKS.search(text) is not None
    count = 0
    for clause in clauses:
        if _FIX.search(clause) or not _THANKS.search(clause):
            size = len(re.findall(r"[^\W\d_]+", clause)) + count_han(clause) // 2
            # Beside thanks, a name or "it works now" adds nothing.
            is_aside = is_thanking and (size <= 2 or (size <= 5 and _CONFIRMATION.search(clause)))
            if _FIX.search(clause) or not is_aside:
                count += size
    return count


def _score(comment: ImportedComment, outcome: Outcome) -> float:
    text = _without_quotations(comment.body)
    score = 2 * min(_own_words(comment.body), _ENOUGH_WORDS) / _ENOUGH_WORDS
    if comment.kind is CommentKind.CLOSE_NOTE:
        score += 3
    if outcome == "duplicate":
        score += 3 if names_original(text) else 0
    elif outcome == "not_fixed":
        score += 2 if says_not_fixed(text) or _REFUSAL.search(text) else 0
    elif any(_find_places(text)):
        score += 3
    elif any(_is_stated(text, found.start()) for found in _FIX.finditer(text)):
        score += 1
    if _QUESTION.search(text):
        score -= 2
    return score


def _find_places(text: str) -> Iterator[str]:
    for done in _DONE.finditer(text):
        place = _PLACE.search(text, done.end())
        if place and _is_stated(text, done.start()):
            gap = text[done.end() : place.start()]
            if len(gap) <= _MAX_GAP_CHARS and not re.search(r"[.!?]\s+[A-Z]|[\n。]", gap):
                yield place[0]
    yield from (
        found[1] for found in _CHINESE_PLACE.finditer(text) if _is_stated(text, found.start())
    )


def _is_stated(text: str, position: int) -> bool:
    """Whether the words at this position are a fact, and not a denial, a plan or a question."""
    before = _CLAUSE_END.split(text[max(position - 60, 0) : position])[-1]
    sentence_end = re.search(r"[.!?](?=\s|$)|[\n。！？]", text[position:])
    is_question = sentence_end is not None and sentence_end[0] in "?？"
    return not (is_question or is_negated(before) or _FUTURE.search(before))
