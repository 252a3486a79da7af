"""The questions that code asks the user about a skill. `start` reads the replies."""

import re

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import Intent
from trunkline.agent.mode_states import ChoiceQuestion, InputsQuestion, StartState
from trunkline.agent.states import Move, State, StopRun
from trunkline.skills.skill_set import Skill
from trunkline_common.han import HAN
from trunkline_common.json_values import Json

_MAX_QUESTIONS = 4
_BILINGUAL = re.compile(rf"(.*?)\s*[(（]([^()（）]*[{HAN}][^()（）]*)[)）](\W*)")


def write_inputs_question(
    active: ActiveRun, skill: Skill, names: list[str], *, one_is_enough: bool = False
) -> str:
    assert skill.workflow
    titles = [skill.workflow.inputs[name].get("title", name.replace("_", " ")) for name in names]
    titles = [_in_user_language(active, str(title)) for title in titles]
    if active.is_chinese:
        separator = "或" if one_is_enough else "、"
        return f"请提供：{separator.join(titles)}"
    separator = " or " if one_is_enough else " and "
    return f"Which {separator.join(titles).lower()}?"


def ask_for_inputs(
    active: ActiveRun,
    skill: Skill,
    inputs: Json,
    names: list[str],
    text: str,
    *,
    one_is_enough: bool = False,
) -> Move:
    assert skill.workflow
    active.run.wait.form = {
        "type": "object",
        "properties": {name: skill.workflow.inputs[name] for name in names},
        "required": [] if one_is_enough else names,
    }
    known = {name: value for name, value in inputs.items() if name not in names}
    question = InputsQuestion(skill=skill.name, inputs=known, asked=names)
    return _ask(active, text, question, f"{skill.name} needs {', '.join(names)}")


def ask_to_confirm(active: ActiveRun, skill: Skill, inputs: Json, why: str) -> Move:
    lines = [_describe(active, skill)]
    lines += [f"  {name}: {value}" for name, value in inputs.items() if value is not None]
    lines.append("要执行吗？（是/否）" if active.is_chinese else "Shall I run this? (yes/no)")
    # While an input is missing, the user has not yet seen what the skill will do.
    shown = None if None in inputs.values() else inputs
    question = ChoiceQuestion(skills=[skill.name], shown_inputs=shown)
    return _ask(active, "\n".join(lines), question, why)


def ask_which_skill(active: ActiveRun, intent: Intent) -> Move:
    if len(intent.skills) == 1:
        return ask_to_confirm(active, intent.skills[0], intent.inputs, intent.why)
    lines = ["您是想做哪一项？" if active.is_chinese else "Which of these do you mean?"]
    lines += [f"{n}. {_describe(active, skill)}" for n, skill in enumerate(intent.skills, 1)]
    question = ChoiceQuestion(skills=[skill.name for skill in intent.skills])
    return _ask(active, "\n".join(lines), question, intent.why)


def _ask(active: ActiveRun, text: str, question: InputsQuestion | ChoiceQuestion, why: str) -> Move:
    run = active.run
    if run.replies >= _MAX_QUESTIONS:
        raise StopRun(f"The request is still unclear: {why}.", "Ask again, in one whole sentence.")
    run.wait.question, run.mode_state = text, StartState(question=question)
    return Move(State.WAITING_INPUT, why)


def _describe(active: ActiveRun, skill: Skill) -> str:
    return f"{skill.name}: {_in_user_language(active, skill.description)}"


def _in_user_language(active: ActiveRun, text: str) -> str:
    """Of a text such as "Supplier (供应商)", the half that the user reads."""
    found = _BILINGUAL.fullmatch(text)
    if found is None:
        return text
    english, chinese, punctuation = found.groups()
    return chinese if active.is_chinese else english + punctuation
