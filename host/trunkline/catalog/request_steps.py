"""The steps of a request. Ranked as one text, its main subject would hide the other steps."""

import re

from trunkline.catalog.verbs import CREATE, READ, UPDATE, find_verbs
from trunkline_common.search import words

_MAX_CHARS = 2000
_MIN_TERMS = 2
_WRITE_STEP = "write content to a file"

_BOUNDARY = re.compile(
    r"[.?!;]\s|[。？！；\n]|\b(?:and then|then|and also|after that|finally)\b|,\s+and\b"
    r"|然后|并且|接着|最后|另外|同时|，再|，并",
    re.IGNORECASE,
)
_WEAK_BOUNDARY = re.compile(r"(?:\band|\bso|,)\s+|[，并]", re.IGNORECASE)
_OBJECT = re.compile(r"\w+\s+(?:it|them|the|an?|me|this|these|its|their|my|all)\b", re.IGNORECASE)
_PLEASE = re.compile(r"^(?:(?:please|so|just) |请|帮我)+", re.IGNORECASE)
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
_FILE_NAME = re.compile(r"\b[\w-]+\.(?!com|org|net|io)[a-z]{2,4}\b(?![.@])", re.ASCII)
_DESTINATION = re.compile(r"(?:\b(?:as|to|into)|[为到入成])\s*$")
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
    clauses = [one for one in clauses if _is_clause(one)]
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
            steps.append(_WRITE_STEP)
        elif READ in actions:
            steps.append("read the contents of a file" if kind == "file" else "list directory")
        else:
            steps.append(f"{min(actions)} a {kind}")
    for name in _FILE_NAME.finditer(_LOCATION.sub("", request[:_MAX_CHARS])):
        steps += [_WRITE_STEP] if _is_output(name.string[: name.start()]) else []
    return list(dict.fromkeys(steps))


def name_locations(text: str) -> str:
    """The text with the kind of each path, file name or URL in its place."""
    text = _LOCATION.sub(lambda location: f" {_kind(location)} ", text[:_MAX_CHARS])
    return _FILE_NAME.sub("file", text)


def _is_output(before: str) -> bool:
    """A bare name may be a product's, as "Node.js" is, so it counts only after "save it as"."""
    clause = _BOUNDARY.split(before)[-1].lower()
    verbs = list(find_verbs(clause))
    return bool(verbs and CREATE in verbs[-1].actions and _DESTINATION.search(clause))


def _is_clause(text: str) -> bool:
    has_enough_terms = len(words.query_terms(text)) >= _MIN_TERMS
    return has_enough_terms or bool(_OBJECT.match(text)) or _starts_with_verb(text)


def _is_background(clause: str) -> bool:
    """As "I am in Oslo" is in "I am in Oslo. Will it rain?"."""
    return bool(_STATEMENT.match(clause)) and not _WISH.search(clause)


def _kind(location: re.Match[str]) -> str:
    if location["url"]:
        return "URL"
    return "file" if _EXTENSION.search(location[0]) else "directory"


def _starts_with_verb(text: str) -> bool:
    text = _PLEASE.sub("", text)
    verb = next(find_verbs(text[:40].lower()), None)
    return bool(_OBJECT.match(text)) or (verb is not None and verb.start == 0)
