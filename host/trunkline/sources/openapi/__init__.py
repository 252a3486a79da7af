"""A REST API as a source of tools, by its OpenAPI document. `source` is the source.

From a document to tools: `loader`, `documents`, `parser`, `reader`, `references`, `arguments`,
`body_fields`, `merge_patches` and `schemas`. They produce the types in `operations`.

From a call to its result: `addresses`, `caller`, `request_builder`, `styles`, `body_encoding`,
`client`, `statuses` and `responses`. `routes` and `fixed_arguments` refuse a call that would get
past the registry's settings, and `keys` finds what to mask.
"""
