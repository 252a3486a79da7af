"""The form of one tool, for one person."""

from dataclasses import dataclass
from urllib.parse import quote, urlencode

from trunkline.calls.companion_tools import arguments_for, find_companion
from trunkline.catalog.tool import Tool
from trunkline.console import forms
from trunkline.console.i18n import current_language
from trunkline.console.labels import is_shipped
from trunkline.console.results.links import is_lookup
from trunkline.console.services import ConsoleServices
from trunkline.guard.masks import holds_masked_value
from trunkline.guard.permissions import Actor
from trunkline.web.access import CONSOLE_PATH
from trunkline_common.json_values import Json, as_array, as_object
from trunkline_common.tool_meta import CURRENT_TOOL

_FOLLOW_UPS = {
    "get_ticket": ("update_ticket", "add_comment"),
    "list_payments": ("approve_payment",),
}
"""The writes that a lookup's result offers, with the lookup's own arguments filled in."""


@dataclass(frozen=True)
class NextForm:
    """A link from a result to the form that a person may want next."""

    tool: str
    address: str


class ToolForm:
    """A tool's fields. An edit first asks what to edit, and then shows its present values."""

    def __init__(self, services: ConsoleServices, actor: Actor, tool: Tool) -> None:
        self._catalog, self._actor = services.runtime.catalogs.known(actor.person), actor
        self.tool, self.address = tool, form_address(tool.name)
        self.needs_approval = services.policy().needs_approval(tool)
        self.current_tool = find_companion(
            self._catalog, services.policy(), actor, tool, CURRENT_TOOL
        )
        self.fields = forms.fields_of(forms.form_schema(tool), is_shipped=is_shipped(tool))
        for field in self.fields:
            field.is_hidden = field.name == "cursor" and not field.required
            field.may_be_cleared &= tool.is_write and self.current_tool is None

    @property
    def is_edit(self) -> bool:
        return any(field.before is not None for field in self.fields)

    @property
    def identifying_fields(self) -> list[forms.FormField]:
        """For an edit: those that say what is edited."""
        assert self.current_tool
        required = as_array(self.current_tool.portable.schema.get("required"))
        return [field for field in self.fields if field.name in required]

    def fill(self, values: Json) -> None:
        """A read starts with the `preferred_values` that it has a choice for."""
        preferred = {} if self.tool.is_write else preferred_values(self.tool)
        for field in self.fields:
            if field.name in values:
                field.fill(values[field.name])
            elif field.name in preferred and field.options and not field.entered:
                field.fill(preferred[field.name])

    def fill_with_current(self, current: Json) -> None:
        """Only what is then changed is sent. A value that is masked or cut is not offered."""
        identifying = self.identifying_fields
        for field in self.fields:
            value = current.get(field.name)
            is_cut = field.kind == "long" and bool(current.get("next_cursor"))
            if field.name in current and not is_cut and not holds_masked_value(value):
                field.entered = field.start_edit(value)
        self.hide_identity(identifying)

    def hide_identity(self, identifying: list[forms.FormField]) -> None:
        """Once an edit has its values, it must stay about that thing, at that version."""
        for field in self.fields:
            is_version = field.required and field.kind == "number" and field.name == "version"
            field.is_hidden |= bool(field.entered) and (is_version or field in identifying)

    def next_forms(self, arguments: Json, data: object) -> list[NextForm]:
        proposal = as_object(as_object(data).get("proposal")) if self.tool.is_workflow else {}
        wanted = {self._catalog.tools.get(str(proposal.get("tool"))): proposal.get("arguments")}
        if is_lookup(self.tool):
            names = _FOLLOW_UPS.get(self.tool.own_name, ())
            siblings = self._catalog.tools_of(self.tool.source)
            wanted = {one: _subject(arguments, data) for one in siblings if one.own_name in names}
        return [
            NextForm(tool.name, form_address(tool.name, arguments_for(tool, as_object(values))))
            for tool, values in wanted.items()
            if tool and values and self._actor.may_use(tool)
        ]


def preferred_values(tool: Tool) -> Json:
    """A report is in the page's language, and a supplier's risk comes with its chart."""
    charted = {"history": True} if tool.own_name == "query_supplier_risk" else {}
    return {"language": current_language(), **charted}


def form_address(tool_name: str, values: Json | None = None) -> str:
    address = f"{CONSOLE_PATH}/tools/{quote(tool_name)}"
    query = urlencode(forms.as_query(values or {}), errors="replace")
    return f"{address}?{query}" if query else address


def _subject(arguments: Json, data: object) -> Json:
    """What a lookup showed: a ticket, or one unpaid invoice."""
    if "payments" not in as_object(data):
        return arguments
    match as_array(as_object(data)["payments"]):
        case [only] if not as_object(only).get("paid"):
            return as_object(only)
        case _:
            return {}
