"""The host's own tools. They have no prefix and need no scope."""

from trunkline_common.json_values import Json

BUILTIN_SOURCE = "trunkline"

SEARCH, DESCRIBE, READ_RESULT = "search_tools", "describe_tools", "read_result"
CALL_ANY, CALL_READ = "call_tool", "call_read_tool"
FOR_SEARCH = (SEARCH, DESCRIBE, CALL_ANY, CALL_READ, READ_RESULT)
LOAD_SKILL = "load_skill"
RUN_CODE = "run_code"
"""It exists only with `expose: code`."""
READ_RESOURCE = "read_resource"
"""A server's tool of this name keeps the name, and hides this one."""

_NAME = {"name": {"type": "string"}}
_ARGUMENTS = {"arguments": {"type": "object", "description": "As its definition says."}}


def _define(name: str, description: str, required: Json, optional: Json) -> Json:
    schema: Json = {"type": "object", "properties": required | optional, "required": list(required)}
    if name in (CALL_ANY, CALL_READ):  # an argument put beside `name` must not be lost unnoticed
        schema["additionalProperties"] = False
    hints = {"readOnlyHint": name not in (CALL_ANY, RUN_CODE)}
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


DEFINITIONS = [
    _define(
        SEARCH,
        "Find tools for a task, in any words. For a task of several steps, search for each step. "
        "If `confident` is false, none may fit: ask the user, and never invent a tool.",
        {"query": {"type": "string", "minLength": 1, "maxLength": 20_000}},
        {"limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 5}},
    ),
    _define(
        DESCRIBE,
        "Get the full definitions of tools that you found, before you call them.",
        {"names": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 50}},
        {},
    ),
    _define(CALL_ANY, "Run any tool that you found, by name.", _NAME, _ARGUMENTS),
    _define(CALL_READ, "Run a tool whose effect is `read`. It changes nothing.", _NAME, _ARGUMENTS),
    _define(
        RUN_CODE,
        "Run Python that makes many calls in one step. `await call(name, arguments)` runs a tool, "
        "and so does the function that describe_tools shows. It gives the tool's structured "
        "result, or else its text, and raises RuntimeError if the call fails. Pass plain dicts. "
        "With asyncio.gather, reads run side by side; writes always run in order. You get only "
        "what the code prints, and the value of its last expression. There are no files, "
        "network, packages or yield. "
        "If it stops for an approval, send the very same code again: it goes on, and repeats no "
        "write. Changed code starts anew, so leave out the writes that are done.",
        {"code": {"type": "string", "minLength": 1, "maxLength": 100_000}},
        {},
    ),
    _define(
        READ_RESOURCE,
        "Open a resource that a result links to, by its URI.",
        {"uri": {"type": "string", "minLength": 1}},
        {},
    ),
    _define(
        LOAD_SKILL,
        "Load the instructions of a listed skill.",
        _NAME,
        {"file": {"type": "string", "description": "A path that the skill's instructions name."}},
    ),
    _define(
        READ_RESULT,
        "Read more of a long result that was cut, by its handle.",
        {"handle": {"type": "string", "description": "res_..."}},
        {
            "offset": {"type": "integer", "minimum": 0, "description": "In characters."},
            "limit": {"type": "integer", "minimum": 1, "description": "In characters."},
            "grep": {
                "type": "string",
                "maxLength": 1000,
                "description": "Only lines that match this regular expression, in any case.",
            },
        },
    ),
]
