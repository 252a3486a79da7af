"""The base class for the models of tool arguments and results."""

from pydantic import BaseModel, ConfigDict
from pydantic.config import JsonDict


def _remove_description(schema: JsonDict) -> None:
    schema.pop("description", None)


class ToolModel(BaseModel):
    """A pydantic model whose docstring is for programmers, and stays out of its JSON Schema.

    A tool's schema is sent to a language model, where every word costs tokens. Hosts pin the
    schema too, with the names of the classes in it, so renaming a subclass changes its tools.
    """

    model_config = ConfigDict(json_schema_extra=_remove_description)
