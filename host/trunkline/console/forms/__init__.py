"""Forms from JSON Schemas: their fields, the arguments that they give, and their errors."""

from trunkline.console.forms.arguments import as_query, read_arguments, read_query
from trunkline.console.forms.errors import show_errors
from trunkline.console.forms.fields import FormField, fields_of, form_schema

__all__ = [
    "FormField",
    "as_query",
    "fields_of",
    "form_schema",
    "read_arguments",
    "read_query",
    "show_errors",
]
