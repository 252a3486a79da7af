"""Reading what the user says while a question about a skill is open."""

import re
from collections.abc import Sequence
from dataclasses import replace

from trunkline.agent import short_replies
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.intents import Intent, Recognizer
from trunkline.agent.intents.matcher import MIN_CONFIDENCE, SkillMatcher
from trunkline.agent.intents.mentions import LookupResults
from trunkline.agent.intents.profile import content_terms, term_weight
from trunkline.agent.mode_states import ChoiceQuestion, InputsQuestion, ProposalQuestion, Question
from trunkline.skills.skill_set import Skill

_MAX_WORDS_OF_A_CHOICE, _MAX_WORDS_OF_A_VALUE = 3, 9
_ASKS = re.compile(
    r"(?:^|[,.;:]\s)(?:what|which|who|when|where|why|how|is|are|do|does|did|can|should)\b.* .* "
    r"|怎么|如何|多少|几[天个家张]|什么|哪|吗|咋",
    re.IGNORECASE,
)


def is_new_request(matcher: SkillMatcher, question: Question, text: str) -> bool:
    """Whether the user has left the question and asks for something else. No server is asked."""
    if short_replies.is_short_reply(text) or _read_form(question, text):
        return False
    if short_replies.kind_of_small_talk(text):
        return True
    request = matcher.parse(text, LookupResults())
    asks = _ASKS.search(request.text) is not None
    if isinstance(question, ProposalQuestion) and short_replies.read_opening(text):
        return asks
    words = sum(map(term_weight, content_terms(request.stems)))
    if not isinstance(question, InputsQuestion):
        return words > _MAX_WORDS_OF_A_CHOICE or asks
    profile = matcher.profiles.get(question.skill)
    slots = [slot for slot in profile.slots if slot.name in question.asked] if profile else []
    takes_any_words = any(slot.takes_any_words for slot in slots)
    for match in matcher.match(request, matcher.profiles, {})[:1]:
        is_worded = match.confidence >= MIN_CONFIDENCE and not match.is_by_subject_alone
        if is_worded and not (takes_any_words and match.profile is profile):
            return True
    if takes_any_words:
        return False
    has_code = any(span.shape == "code" for span in request.spans)
    is_long = words > _MAX_WORDS_OF_A_VALUE and not any(slot.is_list for slot in slots)
    return has_code or is_long or asks


class ReplyReader:
    """Turns the reply to a question into the intent that the run goes on with."""

    def __init__(self, active: ActiveRun, skills: Sequence[Skill], reply: str) -> None:
        self._run, self._reply = active.run, reply
        self._skills = {skill.name: skill for skill in skills}
        self._recognizer = Recognizer(active, list(skills))

    async def read(self, question: Question) -> Intent | None:
        """None for a reply to a proposal that begins with yes or no, and names no other task."""
        if isinstance(question, ChoiceQuestion):
            return await self._read_choice(question)
        skill = self._skills.get(question.skill)
        if skill is None:
            return await self._read_as_new_request()
        if isinstance(question, ProposalQuestion):
            return await self._read_reply_to_proposal(skill, question)
        return await self._read_inputs(skill, question)

    async def _read_choice(self, question: ChoiceQuestion) -> Intent:
        names, word = question.skills, self._reply.strip(" .。!！").lower()
        index = names.index(word) if word in names else short_replies.chosen_index(word, len(names))
        if index is not None and (skill := self._skills.get(names[index])):
            intent = await self._recognizer.find_inputs(skill, self._run.goal)
            if question.shown_inputs is None:
                return intent
            return replace(intent, inputs=question.shown_inputs, is_exact=True)
        intent = await self._recognizer.recognise(self._reply)
        if intent.kind == "skill" and intent.skills[0].name in names:  # chosen in their own words
            earlier = await self._recognizer.find_inputs(intent.skills[0], self._run.goal)
            return replace(intent, inputs=earlier.inputs | intent.inputs)
        is_skill = intent.kind == "skill"
        self._run.change_goal(self._reply if is_skill else f"{self._run.goal}\n{self._reply}")
        return intent

    async def _read_inputs(self, skill: Skill, question: InputsQuestion) -> Intent:
        inputs, options = dict(question.inputs), dict[str, list[str]]()
        index = short_replies.chosen_index(self._reply, len(question.options))
        if index is not None:
            inputs[question.asked[0]] = question.options[index]
        elif short_replies.is_yes(self._reply):  # it names no value, so the question is repeated
            inputs |= dict.fromkeys(question.asked)
            options[question.asked[0]] = question.options
        else:
            fields = [([name], text) for name, text in _read_form(question, self._reply).items()]
            for asked, text in fields or [(question.asked, self._reply)]:
                found = await self._recognizer.read_values(skill, text, asked)
                inputs |= found.inputs
                options |= found.options
        why = "the user gave what was missing"
        return Intent("skill", why, 1, [skill], inputs, options, question.not_applied)

    async def _read_reply_to_proposal(
        self, skill: Skill, question: ProposalQuestion
    ) -> Intent | None:
        """A reply that only names other values prepares the call again with those."""
        if changes := await self._recognizer.read_correction(skill, self._reply):
            return Intent(
                "skill", "the user changed an input", 1, [skill], question.inputs | changes
            )
        intent = await self._recognizer.recognise(self._reply)
        opening, chosen = short_replies.read_opening(self._reply), _chosen_task(intent)
        # "Yes, please file the ticket" is no request for another ticket.
        if opening and (chosen is None or (opening == "yes" and chosen == skill.name)):
            return None
        self._run.change_goal(self._reply)
        return intent

    async def _read_as_new_request(self) -> Intent:
        self._run.change_goal(self._reply)
        return await self._recognizer.recognise(self._reply)


def _chosen_task(intent: Intent) -> str | None:
    """The name of its skill, unless that is only the search for what no other skill fits."""
    if intent.kind != "skill":
        return None
    skill = intent.skills[0]
    return skill.name if skill.workflow and not skill.workflow.fallback else None


def _read_form(question: Question, reply: str) -> dict[str, str]:
    """A person may type `name: value` lines, and the console sends a form that way."""
    asked = question.asked if isinstance(question, InputsQuestion) else []
    fields = [line.partition(": ") for line in reply.splitlines()]
    is_form = all(name in asked and value for name, _, value in fields)
    return {name: value for name, _, value in fields} if is_form else {}
