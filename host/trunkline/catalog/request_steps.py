"""The steps of a request. Ranked as one text, its main subject would hide the other steps."""

import re

from trunkline.catalog.verbs import CREATE, READ, UPDATE, find_verbs
from trunkline_common.search import words

_MAX_CHARS = 2000
_MIN_TERMS = 2

_BOUNDARY = re.compile(
    r"[.?!;]\s|[。？！；\n]|\b(?:and then|then|and also|after that|finally)\b|,\s+and\b"
    r"|然后|并且|接着|最后|另外|同时|，再|，并",
    re.IGNORECASE,
)
_WEAK_BOUNDARY = re.compile(r"(?:\band|,)\s+|[，并]", re.IGNORECASE)
_OBJECT = re.compile(r"\w+\s+(?:it|them|the|an?|me|this|these|its|their|my|all)\b", re.IGNORECASE)
_STATEMENT = re.compile(
    r"(?:i|we|my|our|the|it|its|this|these|they|he|she|there|here)\b|我|这|它|他|她", re.IGNORECASE
)
_WISH = re.compile(
    r"\b(?:need|want|like|love|looking|interested|wish|can|could|please)\b|[想要请帮能吗]",
    re.IGNORECASE,
)
_LOCATION = re.compile(
    r"(?P<url>\bhttps?://[!-~]*[\w/])"
    r"|(?<![\w/:.\\])(?:~|\.\.?|[A-Za-z]:)?(?:[/\\][\w.-]*\w){2,}",
    re.ASCII,
)
_EXTENSION = re.compile(r"\.\w{1,5}$")
_SOURCE = re.compile(r"\b(?:from|under)\s*$|从\s*$")


def split_clauses(request: str) -> list[str]:
    """The clauses that ask for something. Empty if the request is only one clause.

    A comma or "and" starts a clause only before a verb, so a list of things stays whole.
    """
    clauses: list[str] = []
    for sentence in _BOUNDARY.split(request[:_MAX_CHARS]):
        start = 0
        for boundary in _WEAK_BOUNDARY.finditer(sentence):
            if _starts_with_verb(sentence[boundary.end() :]):
                clauses.append(sentence[start : boundary.start()])
                start = boundary.end()
        clauses.append(sentence[start:])
    clauses = [clause.strip(" ,，") for clause in clauses]
    clauses = [
        one for one in clauses if len(words.query_terms(one)) >= _MIN_TERMS or _OBJECT.match(one)
    ]
    return [one for one in clauses if not _is_background(one)] if len(clauses) > 1 else []


def implied_steps(request: str) -> list[str]:
    """A path or a URL is an input or an output, which takes a step that the request only implies.

    No tool's description has the location's own words, so the step names its kind.
    """
    steps: list[str] = []
    start = 0
    for location in _LOCATION.finditer(request[:_MAX_CHARS]):
        before = _BOUNDARY.split(request[start : location.start()])[-1].lower()
        start = location.end()
        verbs = list(find_verbs(before))
        actions = verbs[-1].actions if verbs and not _SOURCE.search(before) else {READ}
        kind = _kind(location)
        if location["url"]:
            steps += ["fetch the content of a web page by its URL"] if READ in actions else []
        elif CREATE in actions or UPDATE in actions:
            steps.append("write content to a file")
        elif READ in actions:
            steps.append("read the contents of a file" if kind == "file" else "list directory")
        else:
            steps.append(f"{min(actions)} a {kind}")
    return list(dict.fromkeys(steps))


def name_locations(text: str) -> str:
    """The text with the kind of each path or URL in its place."""
    return _LOCATION.sub(lambda location: f" {_kind(location)} ", text[:_MAX_CHARS])


def _is_background(clause: str) -> bool:
    """As "I am in Oslo" is in "I am in Oslo. Will it rain?"."""
    return bool(_STATEMENT.match(clause)) and not _WISH.search(clause)


def _kind(location: re.Match[str]) -> str:
    if location["url"]:
        return "URL"
    return "file" if _EXTENSION.search(location[0]) else "directory"


def _starts_with_verb(text: str) -> bool:
    verb = next(find_verbs(text[:40].lower()), None)
    return bool(_OBJECT.match(text)) or (verb is not None and verb.start == 0)
