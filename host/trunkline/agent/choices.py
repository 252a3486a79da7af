"""The replies that a run's open question offers."""

from trunkline.agent.data import RunData
from trunkline.agent.mode_states import ChoiceQuestion, InputsQuestion, ProposalQuestion, StartState
from trunkline.agent.outcome import Choice
from trunkline.agent.states import State
from trunkline.agent.wording import skill_title
from trunkline.skills.skill_set import SkillSet
from trunkline_common.json_values import Json, as_array

_MAX_MODEL_CHOICES = 10


def ask_for_model(run: RunData, question: str, arguments: Json) -> None:
    """Open the question of a call of `ask_user`. Its text lists the choices too, for a terminal."""
    texts = (one for one in as_array(arguments.get("choices")) if isinstance(one, str))
    choices = list(dict.fromkeys(filter(None, (" ".join(text.split()) for text in texts))))
    run.wait.question = "\n- ".join([question, *(one for one in choices if one not in question)])
    run.wait.choices = choices if len(choices) <= _MAX_MODEL_CHOICES else []


def list_choices(run: RunData, skills: SkillSet) -> list[Choice]:
    if run.state is not State.WAITING_INPUT:
        return []
    if not isinstance(run.mode_state, StartState):
        return [Choice("option", text, text) for text in run.wait.choices]
    match run.mode_state.question:
        case ProposalQuestion() | ChoiceQuestion(skills=[_]):
            yes, no = ("是", "否") if run.language == "zh" else ("Yes", "No")
            return [Choice("yes", yes, "yes"), Choice("no", no, "no")]
        case ChoiceQuestion(skills=names):
            labels = [
                skill_title(skills.skills[name], run.language) if name in skills.skills else name
                for name in names
            ]
        case InputsQuestion(options=options):
            labels = options
        case None:
            labels = []
    return [Choice("option", label, str(number)) for number, label in enumerate(labels, 1)]
