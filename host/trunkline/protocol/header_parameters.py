"""The arguments that a tool's schema marks to be repeated in HTTP headers."""

from pydantic_core import to_json


def marks_headers(schema: object) -> bool:
    """False if the schema certainly has no mark. Few have one, and reading them needs the SDK."""
    return b'"x-mcp-header"' in to_json(schema)


def find_invalid_header_mark(schema: object) -> str | None:
    if not marks_headers(schema):
        return None
    from mcp.shared.inbound import find_invalid_x_mcp_header

    return find_invalid_x_mcp_header(schema)
