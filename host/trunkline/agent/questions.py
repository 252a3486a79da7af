"""The questions that code asks the user about a skill. `replies` reads the answers."""

from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import Intent
from trunkline.agent.mode_states import ChoiceQuestion, InputsQuestion, Question, StartState
from trunkline.agent.refusals import decline
from trunkline.agent.states import Move, State
from trunkline.agent.wording import choose_half, input_title, say, skill_title
from trunkline.skills.skill_set import Skill
from trunkline_common.json_values import Json

_MAX_QUESTIONS = 4


def write_inputs_question(
    active: ActiveRun, skill: Skill, names: list[str], *, one_is_enough: bool = False
) -> str:
    assert skill.workflow
    titles = list(dict.fromkeys(input_title(skill, name, active.language) for name in names))
    english = f"Which {(' or ' if one_is_enough else ' and ').join(titles)}?"
    text = say(active, english, f"请提供：{('或' if one_is_enough else '、').join(titles)}")
    if any(skill.workflow.inputs[name].get("format") == "date" for name in names):
        text += say(active, " Write a date as YYYY-MM-DD.", "（日期请写成 YYYY-MM-DD）")
    return text


def ask_for_inputs(
    active: ActiveRun,
    skill: Skill,
    question: InputsQuestion,
    text: str,
    *,
    one_is_enough: bool = False,
) -> Move:
    """The question's `inputs` may still hold values for those that it asks for."""
    assert skill.workflow
    names = question.asked
    active.run.wait.form = {
        "type": "object",
        "properties": {name: skill.workflow.inputs[name] for name in names},
        "required": [] if one_is_enough else names,
    }
    question.inputs = {name: value for name, value in question.inputs.items() if name not in names}
    lines = [text, *(f"{n}. {option}" for n, option in enumerate(question.options, 1))]
    return ask(active, "\n".join(lines), question, f"{skill.name} needs {', '.join(names)}")


def ask_to_confirm(active: ActiveRun, skill: Skill, inputs: Json, why: str) -> Move:
    assert skill.workflow
    shown = {n: v for n, v in inputs.items() if skill.workflow.entities.get(n) != "readings"}
    lines = [_describe(active, skill)]
    lines += [
        f"  {input_title(skill, name, active.language)}{say(active, ': ', '：')}{value}"
        for name, value in shown.items()
        if value is not None
    ]
    lines += ["", say(active, "Shall I run this? (yes/no)", "要执行吗？（是/否）")]
    # While an input is missing, the user has not yet seen what the skill will do.
    complete = None if None in inputs.values() else inputs
    question = ChoiceQuestion(skills=[skill.name], shown_inputs=complete)
    return ask(active, "\n".join(lines), question, why)


def ask_which_skill(active: ActiveRun, intent: Intent) -> Move:
    if len(intent.skills) == 1:
        return ask_to_confirm(active, intent.skills[0], intent.inputs, intent.why)
    lines = [say(active, "Which of these do you mean?", "您是想做哪一项？")]
    lines += [f"{n}. {_describe(active, skill)}" for n, skill in enumerate(intent.skills, 1)]
    question = ChoiceQuestion(skills=[skill.name for skill in intent.skills])
    return ask(active, "\n".join(lines), question, intent.why)


def ask(active: ActiveRun, text: str, question: Question, why: str) -> Move:
    run = active.run
    if run.replies >= _MAX_QUESTIONS and question.kind != "proposal":
        run.wait.form = None
        reply = say(
            active,
            "I still do not understand. Please ask again, in one whole sentence.",
            "我还是没有理解。请用一句完整的话重新提问。",
        )
        return decline(active, reply, f"the request is still unclear: {why}")
    run.wait.question, run.mode_state = text, StartState(question=question)
    return Move(State.WAITING_INPUT, why)


def _describe(active: ActiveRun, skill: Skill) -> str:
    title = skill_title(skill, active.language)
    description = choose_half(skill.description, active.language)
    return f"{title}{say(active, ': ', '：')}{description}"
