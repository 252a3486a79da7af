"""The base class and the field types that the models of YAML files share."""

import ast
import inspect
from itertools import pairwise
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.config import JsonDict

from trunkline_common.json_values import as_object


def as_text(value: object) -> object:
    """YAML reads `8080` and `true` as a number and a boolean; a process takes only text."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def is_http_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Text = Annotated[str, BeforeValidator(as_text, json_schema_input_type=str | float | bool)]
StringList = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=str | list[str])]


def _describe_keys(schema: JsonDict, model: type[BaseModel]) -> None:
    """Give each key of a JSON Schema the docstring that follows it in the model's source.

    pydantic's `use_attribute_docstrings` would parse that source at every start.
    """
    properties = as_object(schema.get("properties"))
    for section in reversed(model.__mro__[: model.__mro__.index(Section)]):
        definition = ast.parse(inspect.getsource(section)).body[0]
        for key, following in pairwise(ast.iter_child_nodes(definition)):
            match key, following:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    alias = model.model_fields[name].alias
                    properties[alias or name]["description"] = inspect.cleandoc(text)
                case _:
                    pass


class Section(BaseModel):
    """The base of every model of a YAML section: it is frozen, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, json_schema_extra=_describe_keys)
