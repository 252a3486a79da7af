"""A REST API as a source of tools, by its OpenAPI document.

From a document to tools: `loader`, `documents`, `parser`, `reader`, `references`, `arguments`,
`body_fields` and `schemas`. They produce the types in `operations`.

From a call to its result: `addresses`, `caller`, `request_builder`, `styles`, `body_encoding`,
`client`, `statuses` and `responses`.
"""
