"""Whatever a model does, and wherever its process dies."""

import asyncio
import itertools
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from scripted_model import ScriptedModel, Turn, plans, says
from trunkline import Host
from trunkline.agent.states import MOVES
from trunkline.store.runs import RunTable

CALLS = st.sampled_from(
    [
        *[("u__pay", {"amount": 1}), ("u__pay", {"amount": 2})] * 2,
        ("u__pay", {"amount": 3, "acts": ["fail"]}),
        ("u__pay", {"amount": "much"}),
        ("u__pay", '{"amount": '),
        ("u__wipe", {"table": "t"}),
        ("u__say", {"text": "OPS-1 ", "times": 900}),
        ("u__say", {"text": "hi"}),
        ("no such tool!", {}),
        ("ask_user", {}),
    ]
)
BATCHES = st.lists(CALLS, min_size=1, max_size=3, unique_by=str).map(tuple)
TURNS = st.one_of(
    st.builds(Turn, calls=BATCHES, ending=st.sampled_from(["whole"] * 3 + ["length"])),
    st.builds(Turn, calls=BATCHES, thought=st.just("Hm.")),
    st.sampled_from([says(""), says("See OPS-404."), Turn(text="So", ending="length")]),
)
ENDS = st.sampled_from([[says("It may be done.")], [says("Done.")], [Turn(status=500)], []])
STEPS = st.one_of(
    CALLS.map(lambda call: {"tool": call[0], "arguments": call[1]}), st.just({"goal": "Pay"})
)
PLANS = st.lists(st.lists(STEPS, min_size=1, max_size=3), min_size=1, max_size=3)


class Killed(Exception):
    pass


def for_payee(value, payee):
    """Each example has writes of its own."""
    if isinstance(value, dict) and {"amount", "table"} & value.keys():
        return value | {"to" if "amount" in value else "table": payee}
    return value


def meant(steps, arguments, payee):
    """How many steps of one plan may each make this write."""
    return sum(
        1 for s in steps if "goal" in s or str(for_payee(s["arguments"], payee)) == arguments
    )


def test_every_run_ends_by_allowed_moves_with_valid_histories_and_no_write_twice(
    space, monkeypatch
):
    payees, deaths, seen, save = itertools.count(), [], Counter(), RunTable.save

    def save_or_die(self, *arguments):
        """What the process did since it last saved is done, and it knows nothing of that."""
        if deaths:
            deaths[0] -= 1
            if deaths[0] < 0:
                deaths.pop(0)
                seen["deaths"] += 1
                raise Killed
        return save(self, *arguments)

    async def to_the_end(mode):
        events = []
        with suppress(Killed, ExceptionGroup):
            await host.ask("Pay", mode=mode, on_event=events.append)
        for _ in range(30):
            try:
                run = await host.resume(events[0]["run"])
                if run.state != "WAITING_APPROVAL":
                    return run
                for id_ in set(run.approval_ids):
                    await host.approve(id_)
            except* Killed:
                pass
        raise AssertionError("the run never ended")

    @settings(
        max_examples=40,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.lists(TURNS, min_size=2, max_size=6),
        ENDS,
        st.none() | PLANS,
        st.lists(st.integers(0, 6), max_size=4),
    )
    def check(turns, end, planned, gaps):
        payee = f"payee {next(payees)}"
        main = [
            Turn(**vars(turn) | {"calls": [(n, for_payee(a, payee)) for n, a in turn.calls]})
            for turn in turns
        ]
        planner = [
            plans(
                *(
                    {key: for_payee(value, payee) for key, value in step.items()}
                    | {"id": f"s{attempt}_{n}"}
                    for n, step in enumerate(steps)
                )
            )
            for attempt, steps in enumerate(planned or [])
        ]
        model.play(main=main + end, planner=planner)
        deaths[:] = gaps
        run = loop.run(asyncio.wait_for(to_the_end("plan" if planned else "react"), 60))

        assert run.state in ("FINISHED", "FAILED")
        assert run.answer if run.state == "FINISHED" else run.reason
        states = ["INIT", *(move["to"] for move in run.transitions)]
        assert [move["from"] for move in run.transitions] == states[:-1]
        assert all(to in MOVES[source] for source, to in itertools.pairwise(states))
        assert not model.malformed
        made = [effect["arguments"] for effect in space.noted("effect")]
        effects = Counter(str(one) for one in made if payee in one.values())
        for arguments, count in effects.items():
            assert count <= max([1, *(meant(steps, arguments, payee) for steps in planned or [])])
        seen.update(set(states))
        if effects:
            seen["writes"] += 1

    monkeypatch.setattr(RunTable, "save", save_or_die)
    with ScriptedModel() as model, asyncio.Runner() as loop:
        models = model.settings("anthropic", context_window=5000)
        space.configure(models=models, limits={"retries": 0, "steps": 8, "replans": 2})
        opened = Host.open(space.registry)
        host = loop.run(opened.__aenter__())
        try:
            check()
        finally:
            loop.run(opened.__aexit__(None, None, None))
    assert {"deaths", "writes", "FINISHED", "FAILED", "WAITING_APPROVAL"} <= set(seen)
