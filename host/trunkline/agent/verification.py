"""Checks on an answer. The model may correct it once, and after that it is sent with a warning."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate

from trunkline.agent import facts
from trunkline.agent.active_run import ActiveRun
from trunkline.agent.citations import find_cited
from trunkline.agent.data import RunData
from trunkline.agent.events import RetractEvent
from trunkline.agent.outcome import RunWarning
from trunkline.agent.states import Move, State
from trunkline.agent.write_outcomes import read_call_history, report_writes
from trunkline.guard.expressions import EvaluationError, Expression
from trunkline.store.rows import RunCall
from trunkline_common.errors import Code
from trunkline_common.json_values import compact_json

_STANDARD_NAME = re.compile(
    r"(?:UTF|SHA|ISO|AES|RFC|TLS|HTTP|GPT|COVID|MD|RSA|IEEE|FY|Q[1-4]|H[12])(?![A-Z])"
)
_KEY = re.compile(r"[A-Z][A-Z0-9-]*-[0-9]+")
_CURRENCY = re.compile(r"(?<![A-Z])(USD|CNY|RMB|EUR|GBP)(?=[0-9])")
_UNCHECKED_FIGURE = re.compile(
    r"[0-9][0-9.,]{0,20} ?(?:[%％万亿]|(?:[kKmM]|thousand|[mb]illion)(?![A-Za-z]))"
    r"|(?<![0-9,.$¥€£])(?:19|20)[0-9]{2}(?![,.]?[0-9])"
)
"""Percentages, abbreviated amounts and years."""
_APPROXIMATE_FIGURE = re.compile(
    r"(?:about|around|roughly|nearly|almost|approximately|over|under|than|[~约近]|超过)"
    r" ?[$¥€£]?([0-9][0-9,]{0,20}0)(?![0-9])",
    re.IGNORECASE,
)
_MIN_CHECKED_NUMBER = 100
"""A smaller number that has no cents is most likely a count or a mean, which a model computes."""
_MAX_NUMBERS_FOR_SUMS = 2000


async def verify(active: ActiveRun) -> Move:
    run, output = active.run, active.run.output
    history, answer = await read_call_history(active), output.answer or ""
    is_from_model = run.mode != "skill"
    unmet = _check_expectations(run.options.expect, answer, history.calls)
    warnings = [RunWarning("unexpected", text) for text in unmet]
    if is_from_model and (missing := _find_unsupported(run, answer, bool(history.calls))):
        listed = ", ".join(missing[:10])
        warnings.append(RunWarning("unsupported", f"No result has {listed}.", listed))
    if is_from_model and (unread := _find_unread_subjects(run, answer, history.calls)):
        listed = ", ".join(unread[:10])
        text = f"No call was about {listed}, so nothing is known of it."
        warnings.append(RunWarning("unread", text, listed))
    problems = [warning.text for warning in warnings]
    if problems and is_from_model and output.may_be_corrected:
        output.may_be_corrected = False
        request = "Your answer was not sent. Correct it, and give it again in full:"
        run.context.add_host_message("\n- ".join([request, *problems]))
        active.emit(RetractEvent(type="retract", run=run.id, why=" ".join(problems)))
        return Move(State.NEED_REPLAN, " ".join(problems))
    for warning in warnings:
        active.warn(warning.kind, warning.text, warning.subject)
    if is_from_model:
        output.sources = find_cited(answer, _results(run, history.calls), run.goal)
    label = "注意：" if active.is_chinese else "Warning: "
    if added := [*(label + problem for problem in problems), *report_writes(active, history)]:
        output.message, output.answer = output.message or answer, "\n\n".join([answer, *added])
    why = "the answer has a warning" if problems else "the answer passed the checks"
    return Move(State.FINISHED, why)


def _results(run: RunData, calls: list[RunCall]) -> list[str]:
    """The newest first. The audit log has the start of those that the run no longer holds."""
    held = [call.answer.body for call in run.context.calls if call.answer]
    held += [outcome.text for outcome in run.plan.outcomes.values()]
    return [*reversed(held), *(call.row["answer"] or "" for call in calls)]


def _find_unread_subjects(run: RunData, answer: str, calls: list[RunCall]) -> list[str]:
    """The request's keys and files that the answer speaks of, although no call was about them."""
    keys = filter(_KEY.fullmatch, facts.find_identifiers(run.goal))
    named = [key for key in keys if not _STANDARD_NAME.match(key)]
    subjects = [one for one in [*named, *facts.find_files_to_read(run.goal)] if one in answer]
    is_compacted = run.context.summary or run.context.call_notes
    if not (subjects and calls) or run.options.file or is_compacted:
        return []
    arguments = [call.arguments for call in run.context.calls]
    arguments += [compact_json(call.row["arguments"]) for call in calls]
    seen = " ".join([*arguments, *_results(run, calls)]).casefold()
    return [one for one in subjects if one.casefold() not in seen]


def _find_unsupported(run: RunData, answer: str, has_calls: bool) -> list[str]:
    """The answer's identifiers and figures that neither a result nor the user gave."""
    known = {*run.context.evidence, *facts.find_evidence(run.instructions), *Code}
    answer = _CURRENCY.sub(r"\1 ", answer)
    missing = [
        identifier
        for identifier in facts.find_identifiers(answer)
        if identifier not in known and not _STANDARD_NAME.match(identifier)
    ]
    if not has_calls:  # general knowledge is in no result, but a made-up key is still wrong
        return [one for one in missing if _KEY.fullmatch(one)]
    numbers = {Decimal(text) for text in known if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text)}
    return missing + _find_unsupported_figures(facts.remove_identifiers(answer), numbers)


def _find_unsupported_figures(answer: str, numbers: set[Decimal]) -> list[str]:
    """An answer may also give the total of the figures that it lists, or say "about"."""
    figures = facts.find_numbers(_UNCHECKED_FIGURE.sub(" ", answer))[:200]
    figures = [f for f in figures if f >= _MIN_CHECKED_NUMBER or f.as_tuple().exponent == -2]
    supported = [figure for figure in figures if _follows_from(figure, numbers)]
    totals = {total for first in range(len(supported)) for total in accumulate(supported[first:])}
    approximate = set(facts.find_numbers(" ".join(_APPROXIMATE_FIGURE.findall(answer))))
    close_enough = {
        figure
        for figure in approximate.intersection(figures)
        if any(abs(number - figure) <= figure / 10 for number in numbers)
    }
    return [f"{f:f}" for f in dict.fromkeys(figures) if f not in totals and f not in close_enough]


def _follows_from(figure: Decimal, numbers: set[Decimal]) -> bool:
    """Whether it is one of the numbers, one of them rounded, or the sum or difference of two."""
    if figure in numbers:
        return True
    tolerance = Decimal(5).scaleb(min(int(figure.as_tuple().exponent), 0) - 1)
    if any(abs(number - figure) <= tolerance for number in numbers):
        return True
    amounts = {n for n in numbers if n >= _MIN_CHECKED_NUMBER or n != n.to_integral()}
    if len(amounts) > _MAX_NUMBERS_FOR_SUMS:
        return False
    return any({figure - amount, figure + amount} & amounts for amount in amounts)


def _check_expectations(sources: list[str], answer: str, calls: list[RunCall]) -> Iterator[str]:
    for source in sources:
        rows = [{**call.row, "write": call.write} for call in calls]
        try:
            if Expression(source).value({"answer": answer, "calls": rows}) is not True:
                yield f"The user expects `{source}`, which is not true."
        except EvaluationError as cause:
            yield f"The user expects `{source}`, which could not be evaluated: {cause}."
