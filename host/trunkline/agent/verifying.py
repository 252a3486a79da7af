"""Checks on an answer before it goes out. One repair, and then it carries the warning."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate

from trunkline.agent import facts
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.data import Message
from trunkline.agent.events import RetractEvent
from trunkline.agent.outcomes import statement, write_outcomes
from trunkline.agent.states import Move, State
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline_common.errors import Code
from trunkline_common.json_values import Json, compact_json

_STANDARDS = re.compile(
    r"(?:UTF|SHA|ISO|AES|RFC|TLS|HTTP|GPT|COVID|MD|RSA|IEEE|FY|Q[1-4]|H[12])(?![A-Z])"
)
_CURRENCY = re.compile(r"(?<![A-Z])(USD|CNY|RMB|EUR|GBP)(?=[0-9])")
_NO_AMOUNTS = re.compile(
    r"[0-9][0-9.,]{0,20} ?(?:[%％万亿]|(?:[kKmM]|thousand|[mb]illion)(?![A-Za-z]))"
    r"|(?<![0-9,.$¥€£])(?:19|20)[0-9]{2}(?![,.]?[0-9])"
)
_HEDGED = re.compile(
    r"(?:about|around|roughly|nearly|almost|approximately|over|under|than|[~约近]|超过)"
    r" ?[$¥€£]?([0-9][0-9,]{0,20}0)(?![0-9])",
    re.IGNORECASE,
)
_SMALL = 100
"""A smaller number that has no cents is most likely a count or a mean, which a model works out."""
_MOST_FOR_SUMS = 2000


async def verify(drive: ActiveRun) -> Move:
    run, answer = drive.run, drive.run.answer or ""
    calls, unknown = await refresh_unknown(drive)
    by_model = run.mode != "skill"
    problems = [*_unmet(run.expect, answer, calls)]
    if by_model:
        problems += _unfounded(drive, answer, any_calls=bool(calls))
    if problems and by_model and not run.repaired:
        run.repaired = True
        said = "Your answer was not sent. Correct it, and give it again in full:\n- "
        run.context.history.append(Message.of("host", said + "\n- ".join(problems)))
        drive.emit(RetractEvent(type="retract", run=drive.run.id, why=" ".join(problems)))
        return Move(State.NEED_REPLAN, " ".join(problems))
    for problem in problems:
        drive.warn(problem)
    lead = "注意：" if drive.chinese else "Warning: "
    notes = [*(lead + problem for problem in problems), *state_writes(drive, calls, unknown)]
    run.answer = "\n\n".join([answer, *notes])
    return Move(State.FINISHED, "the answer carries a warning" if problems else "the answer holds")


async def refresh_unknown(drive: ActiveRun) -> tuple[list[Json], list[Json]]:
    """The run's calls, and the conversation's writes whose outcome is still unknown."""
    run, record = drive.run, drive.deps.audit_log
    calls: list[Json] = [
        {**call.row, "write": call.write} for call in await record.of_run(run.parent or run.id)
    ]
    ids = [*run.context.unknown, *([] if run.parent else [call["id"] for call in calls])]
    unknown = await drive.deps.store.read(lambda t: t.calls.unsettled(ids))
    run.context.unknown = {
        call["id"]: f"{call['tool']}({compact_json(call['arguments'])[:300]}), call {call['id']}"
        for call in unknown
    }
    return calls, [dict(call) for call in unknown]


def state_writes(drive: ActiveRun, calls: list[Json], unknown: list[Json]) -> Iterator[str]:
    """No check can tell whether a model's words admit a failure, so code says it each time."""
    outcomes = write_outcomes(drive, calls, unknown)
    for outcome in outcomes:
        if outcome.kind in ("failed", "held") and not drive.run.parent:
            drive.warn(outcome.line(drive.chinese))
    if said := statement(outcomes, drive.chinese):
        yield said
    for call in unknown:
        what = f"{call['tool']} {compact_json(call['arguments'])[:200]}"
        settle = f"`trunkline calls settle {call['id']} --applied` / `--not-applied`"
        if drive.chinese:
            yield f"OUTCOME_UNKNOWN：{what} 已发出但没有回应，可能已经生效。核实后请运行 {settle}。"
        else:
            yield f"OUTCOME_UNKNOWN: {what} may have happened. Check it, then run {settle}."


def _unfounded(drive: ActiveRun, answer: str, *, any_calls: bool) -> Iterator[str]:
    known = set(drive.run.context.evidence)
    known |= {*facts.evidence(drive.run.instructions), *Code}
    answer = _CURRENCY.sub(r"\1 ", answer)
    cited = [i for i in facts.identifiers(answer) if not _STANDARDS.match(i)]
    if not any_calls:  # general knowledge has no results to be in; a made-up key is still wrong
        cited = [i for i in cited if re.fullmatch(r"[A-Z][A-Z0-9-]*-[0-9]+", i)]
    missing = [identifier for identifier in cited if identifier not in known]
    if any_calls:
        numbers = {Decimal(text) for text in known if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text)}
        missing += _unfounded_figures(facts.without_identifiers(answer), numbers)
    if missing:
        yield f"No result has {', '.join(missing[:10])}."


def _unfounded_figures(answer: str, numbers: set[Decimal]) -> list[str]:
    """An answer may also total the figures that it lists, or say "about"."""
    figures = facts.numbers(_NO_AMOUNTS.sub(" ", answer))[:200]
    figures = [f for f in figures if f >= _SMALL or f.as_tuple().exponent == -2]
    sound = [figure for figure in figures if _follows(figure, numbers)]
    totals = {total for first in range(len(sound)) for total in accumulate(sound[first:])}
    hedged = set(facts.numbers(" ".join(_HEDGED.findall(answer)))).intersection(figures)
    near = {figure for figure in hedged if any(abs(n - figure) <= figure / 10 for n in numbers)}
    return [f"{f:f}" for f in dict.fromkeys(figures) if f not in totals and f not in near]


def _follows(figure: Decimal, numbers: set[Decimal]) -> bool:
    """It is one of the numbers, one of them rounded, or the sum or difference of two."""
    if figure in numbers:
        return True
    half = Decimal(5).scaleb(min(int(figure.as_tuple().exponent), 0) - 1)
    if any(abs(number - figure) <= half for number in numbers):
        return True
    large = {number for number in numbers if number >= _SMALL or number != number.to_integral()}
    return len(large) <= _MOST_FOR_SUMS and any({figure - n, figure + n} & large for n in large)


def _unmet(expectations: list[str], answer: str, calls: list[Json]) -> Iterator[str]:
    for source in expectations:
        try:
            if Expression(source).value({"answer": answer, "calls": calls}) is not True:
                yield f"The user expects `{source}`, which does not hold."
        except EvaluationError as cause:
            yield f"The user expects `{source}`, which could not be judged: {cause}."
