"""What code says to the user about a request: what it understood, or that it cannot do it."""

import re

from trunkline.agent.active_run import ActiveRun
from trunkline.guard.expressions import as_text
from trunkline.skills.skill_set import Skill
from trunkline.skills.steps import in_language
from trunkline_common.han import HAN, has_han
from trunkline_common.json_values import Json, as_array, is_array

_MAX_VALUE_CHARS = 160
_BILINGUAL = re.compile(rf"(.*?)\s*[(（]([^()（）]*[{HAN}][^()（）]*)[)）](\W*)")


def say(active: ActiveRun, english: str, chinese: str) -> str:
    return chinese if active.is_chinese else english


def choose_half(text: str, language: str) -> str:
    """Of a text such as "Supplier (供应商)", the half that the user reads."""
    found = _BILINGUAL.fullmatch(text)
    if found is None:
        return text
    english, chinese, punctuation = found.groups()
    return chinese if language == "zh" else english + punctuation


def skill_title(skill: Skill, language: str) -> str:
    title = skill.workflow.title if skill.workflow else None
    return in_language(title or skill.name, language)


def input_title(skill: Skill, name: str, language: str) -> str:
    assert skill.workflow
    title = skill.workflow.inputs[name].get("title", name.replace("_", " "))
    return choose_half(str(title), language).lower()


def describe_understanding(
    active: ActiveRun, skill: Skill, inputs: Json, not_applied: list[str]
) -> str:
    """One line for the skill and its inputs, and one for the words that were not applied."""
    assert skill.workflow
    flow, title = skill.workflow, skill_title(skill, active.language)
    shown = [
        say(active, ": ", "：").join(
            (input_title(skill, name, active.language), _show(active, skill, name, value))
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
