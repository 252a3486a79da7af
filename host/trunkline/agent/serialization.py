"""A run to and from the JSON that the store holds."""

from pydantic_core import from_json

from trunkline.agent.data import RunData
from trunkline.agent.masked_copy import make_masked_copy
from trunkline.agent.old_formats import upgrade
from trunkline.agent.states import ENDED
from trunkline.guard.masks import Masks


def load_run(stored: str) -> RunData:
    """It reads what any earlier version stored, too."""
    return RunData.model_validate(upgrade(from_json(stored)))


def dump_run(run: RunData, masks: Masks) -> str:
    """Credentials are masked once the run has ended, because until then a call may need them."""
    if masks.masks_results:
        return make_masked_copy(run, masks.for_record).model_dump_json()
    stored = run.model_dump_json()
    if run.state in ENDED and masks.credentials.may_change(stored):
        return make_masked_copy(run, masks.credentials).model_dump_json()
    return stored
