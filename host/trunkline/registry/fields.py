"""The base class and the field types that the models of YAML files share."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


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


class Section(BaseModel):
    """The base of every model of a YAML section: it is frozen, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)
