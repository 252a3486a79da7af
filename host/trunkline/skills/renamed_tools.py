"""Following the registry's renaming of tools in workflows, which may have the old names."""

from collections.abc import Mapping
from typing import TypeVar

from trunkline.catalog.names import hashed_name, is_valid, plain_name
from trunkline.registry.schema import Settings
from trunkline.skills.steps import Step
from trunkline.skills.workflow import Lookup, Proposal, Workflow

PartT = TypeVar("PartT", Step, Lookup, Proposal)


def find_new_names(settings: Settings) -> dict[str, str]:
    """Each renamed tool's name, by the one that it would have had, unless that is now another's."""
    new_names: dict[str, str] = {}
    for server, entry in settings.enabled_servers.items():
        prefix = entry.prefix_for(server)
        for own_name, tool in entry.tools.items():
            if tool.name and entry.offers(own_name):
                name = plain_name(prefix, tool.name)
                valid = name if is_valid(name) else hashed_name(server, prefix, own_name)
                new_names[plain_name(prefix, own_name)] = valid
    taken = set(new_names.values())
    return {old: new for old, new in new_names.items() if old not in taken}


def with_new_names(workflow: Workflow, new_names: Mapping[str, str]) -> Workflow:
    def renamed(part: PartT) -> PartT:
        if part.tool not in new_names:
            return part
        return part.model_copy(update={"tool": new_names[part.tool or ""]})

    return workflow.model_copy(
        update={
            "steps": list(map(renamed, workflow.steps)),
            "lookups": {name: renamed(one) for name, one in workflow.lookups.items()},
            "proposal": workflow.proposal and renamed(workflow.proposal),
        }
    )
