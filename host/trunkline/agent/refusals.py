"""Ending a run with a plain reply, when nothing went wrong and no skill can do what was asked."""

from trunkline.agent import short_replies
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.examples import MAX_EXAMPLES, choose_examples
from trunkline.agent.states import Move, State
from trunkline.agent.wording import say


def decline(active: ActiveRun, reply: str, why: str) -> Move:
    """The state is FAILED, so that a program never takes the reply for an answer."""
    output = active.run.output
    output.answer, output.reason, output.declined = None, reply, True
    output.understood, output.sources = None, []
    return Move(State.FAILED, why)


def refuse(active: ActiveRun, finding: str, related: list[str], unknown_name: str | None) -> Move:
    """`finding` says what was searched, if anything. The `related` skills are suggested first."""
    lines = [finding or say(active, "I can't do that here.", "这件事我在这里做不了。")]
    if unknown_name:
        lines.append(
            say(active, f"I have no record of “{unknown_name}”.", f"没有“{unknown_name}”的记录。")
        )
    active.run.output.message = message = "\n".join(lines)
    paragraphs = [message, _suggest_requests(active, related), _advise_on_model(active)]
    return decline(active, "\n\n".join(filter(None, paragraphs)), "no skill can do it")


def answer_small_talk(active: ActiveRun) -> Move | None:
    """None unless the request is a greeting, thanks, or a reply to no question."""
    run = active.run
    kind = short_replies.kind_of_small_talk(run.goal)
    if kind is None:
        if short_replies.is_short_reply(run.goal) and not run.goal.isdigit():
            reply = say(
                active,
                "No question is open, so I did nothing.",
                "现在没有待回答的问题，我没有做任何操作。",
            )
            return decline(active, reply, "it is a reply to no question")
        return None
    reply = say(active, "You're welcome.", "不客气。")
    if kind == "greeting":
        hello = say(active, "Hello. ", "您好。")
        run.output.message, reply = hello.strip(), (hello + _suggest_requests(active, [])).strip()
    active.add_evidence(reply)
    run.mode, run.output.answer, run.output.may_be_corrected = "direct", reply, False
    return Move(State.VERIFYING, "it is small talk")


def _suggest_requests(active: ActiveRun, related: list[str]) -> str:
    examples = choose_examples(active.runnable_skills(), active.language, related)[:MAX_EXAMPLES]
    active.run.output.suggested_skills = [example.skill for example in examples]
    if not examples:
        return ""
    heading = say(active, "You can ask me, for example:", "您可以这样问：")
    return "\n- ".join([heading, *(example.text for example in examples)])


def _advise_on_model(active: ActiveRun) -> str:
    if active.deps.models.is_main_named:
        return active.deps.models.why_unavailable() or ""
    return say(
        active,
        "With a model under `models` in the registry, I could do more.",
        "在注册表的 `models` 中配置模型后，我能做的更多。",
    )
