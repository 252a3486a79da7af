"""The terms of a passage, by where they stand: in the title, a heading or a sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from trunkline_common.search import words
from trunkline_knowledge.question import without_error_codes
from trunkline_knowledge.sentences import Span, is_heading, sentence_spans

Synonyms = Mapping[str, Sequence[str]]
"""Each name of the glossary that a request has, with its other names."""


@dataclass(frozen=True, slots=True)
class PassageTerms:
    """A passage's text without its headings, and the terms of each part."""

    body: str
    spans: Sequence[Span]
    sentences: Sequence[frozenset[str]]
    title: frozenset[str]
    heading: frozenset[str]
    """The terms of the headings under the title."""
    subject_lines: Sequence[str]
    """Those headings, or else the lines that look like headings, as in a PDF."""
    subject: frozenset[str]
    """The terms of those lines."""
    own: frozenset[str]
    """The terms of the headings and sentences. Every passage of the document has the title's."""

    @classmethod
    def of(cls, title: str, heading: str, text: str, synonyms: Synonyms) -> Self:
        def terms(part: str) -> frozenset[str]:
            return _with_synonyms(frozenset(words.terms(part)), synonyms)

        headings = heading.split(" > ") if heading else []
        body = _without_headings(text.strip(), headings)
        spans = sentence_spans(body)
        sentences = [body[start:end] for start, end in spans]
        below_title = [name for name in headings if name != title]
        heading_terms = terms(" ".join(below_title))
        lines = below_title or [
            each for each in sentences[:-1] if is_heading(each) and each != title
        ]
        subject_lines = [without_error_codes(line) for line in lines]
        sentence_terms = [terms(sentence) for sentence in sentences]
        return cls(
            body,
            spans,
            sentence_terms,
            terms(title),
            heading_terms,
            subject_lines,
            terms(" ".join(subject_lines)),
            heading_terms.union(*sentence_terms),
        )


def _without_headings(text: str, headings: Sequence[str]) -> str:
    while True:
        line, _, rest = text.partition("\n\n")
        if not rest or " ".join(line.split()) not in headings:
            return text
        text = rest


def _with_synonyms(terms: frozenset[str], synonyms: Synonyms) -> frozenset[str]:
    """A text that has another name for something counts as having the request's own name."""
    for name, others in synonyms.items():
        if any(terms.issuperset(words.query_terms(other) or [""]) for other in others):
            terms = terms.union(words.terms(name))
    return terms
