"""What code says to the user about a request: what it understood, or that it cannot do it."""

import re

from trunkline.agent import facts
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents.vocabulary import SLOT
from trunkline.guard.expressions import as_text
from trunkline.skills.skill_set import Skill
from trunkline.skills.steps import in_language
from trunkline_common.han import HAN, has_han
from trunkline_common.json_values import Json, as_array, is_array

_MAX_VALUE_CHARS = 160
_MAX_SUGGESTIONS = 8
_BILINGUAL = re.compile(rf"(.*?)\s*[(（]([^()（）]*[{HAN}][^()（）]*)[)）](\W*)")


def say(active: ActiveRun, english: str, chinese: str) -> str:
    return chinese if active.is_chinese else english


def in_user_language(active: ActiveRun, text: str) -> str:
    """Of a text such as "Supplier (供应商)", the half that the user reads."""
    found = _BILINGUAL.fullmatch(text)
    if found is None:
        return text
    english, chinese, punctuation = found.groups()
    return say(active, english + punctuation, chinese)


def skill_title(active: ActiveRun, skill: Skill) -> str:
    title = skill.workflow.title if skill.workflow else None
    return in_language(title or skill.name, active.language)


def input_title(active: ActiveRun, skill: Skill, name: str) -> str:
    assert skill.workflow
    title = skill.workflow.inputs[name].get("title", name.replace("_", " "))
    return in_user_language(active, str(title)).lower()


def describe_understanding(
    active: ActiveRun, skill: Skill, inputs: Json, not_applied: list[str]
) -> str:
    """One line for the skill and its inputs, and one for the words that were not applied."""
    assert skill.workflow
    flow, title = skill.workflow, skill_title(active, skill)
    shown = [
        say(active, ": ", "：").join(
            (input_title(active, skill, name), _show(active, skill, name, value))
        )
        for name in flow.inputs
        if (value := inputs.get(name)) not in (None, "", [])
        and flow.entities.get(name) != "readings"
        and not flow.fallback
    ]
    details = say(active, f" ({'; '.join(shown)})", f"（{'；'.join(shown)}）") if shown else ""
    lines = [say(active, f"Understood as: {title}{details}.", f"理解为：{title}{details}。")]
    if not_applied:
        words = say(active, ", ", "、").join(f"“{_one_line(one)}”" for one in not_applied)
        lines.append(
            say(
                active,
                f"Not applied, because I cannot filter by it: {words}.",
                f"以下内容无法筛选，未应用：{words}。",
            )
        )
    return "\n".join(lines)


def suggest_requests(active: ActiveRun, skills: list[Skill]) -> str:
    """One example of each skill, in the user's language if it has one."""
    examples = [_best_example(active, skill) for skill in skills]
    lines = list(dict.fromkeys(filter(None, examples)))[:_MAX_SUGGESTIONS]
    if not lines:
        return ""
    heading = say(active, "You can ask me, for example:", "您可以这样问：")
    return "\n- ".join([heading, *lines])


def _best_example(active: ActiveRun, skill: Skill) -> str:
    assert skill.workflow
    inputs, examples = skill.workflow.inputs, skill.workflow.examples
    in_language = [one for one in examples if facts.is_chinese(one) == active.is_chinese]

    def placeholder(slot: re.Match[str]) -> str:
        return f"[{input_title(active, skill, slot[1]) if slot[1] in inputs else slot[1]}]"

    return SLOT.sub(placeholder, next(iter(in_language + examples), ""))


def _show(active: ActiveRun, skill: Skill, name: str, value: object) -> str:
    """A value that has phrases is shown as its first one in the user's language."""
    assert skill.workflow
    if is_array(value):
        return say(active, " | ", "、").join(_one_line(as_text(one)) for one in as_array(value))
    phrases = skill.workflow.phrases.get(name, {}).get(as_text(value), [])
    if "enum" in skill.workflow.inputs[name]:
        value = next((one for one in phrases if has_han(one) == active.is_chinese), value)
    return _one_line(as_text(value))


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    if len(line) <= _MAX_VALUE_CHARS:
        return line
    # A mask finds only a whole value, so the word or number at the cut is left out.
    return re.sub(r"[!-~]*[0-9 -]*$", "…", line[:_MAX_VALUE_CHARS], count=1)
