"""What to do about the errors that models' code often has. A model has not read our manual."""

_HINTS = {
    "gather() does not yet support keyword": "To go on past failures, gather a function that "
    "catches them.",
    "module 'asyncio' has no attribute": "There are gather, create_task, sleep and run. The host "
    "limits how many calls run at once, and how long each takes.",
    "'coroutine' object": "Put `await` before the call.",
    "the JSON object must be": "A structured result is a dict already.",
    "No module named": "There are only parts of the standard library, such as asyncio, "
    "collections, csv, datetime, decimal, itertools, json, math, re and statistics.",
    "TypedDict": "Signatures only describe. Use plain dicts.",
}


def with_hint(message: str) -> str:
    hint = next((hint for words, hint in _HINTS.items() if words in message), None)
    return f"{message.rstrip('.')}. {hint}" if hint else message
