"""Inner calls in the record, and in `calls show` and `runs show`."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from browser import PRINCIPALS
from inner_calls import CODE, configure_code, run_code_twice
from scripted_model import ScriptedModel, calls, says
from trunkline import Host
from trunkline.agent.runs import _statuses_of_steps
from trunkline.runtime.runtime import Runtime
from trunkline.store.call_tree import tree_of

START = datetime(2026, 1, 1, tzinfo=UTC)


def row(id_, parent=None, status="ok", **more):
    base = {"person": "clerk", "principal": "clerk", "tool": "t", "effect": "read", "attempts": 1}
    return base | {"id": id_, "parent": parent, "status": status, "arguments": {}} | more


async def add(runtime, rows):
    empty = {"relation": None, "earlier_call": None, "lease": None}
    rows = [empty | one | {"started": START + timedelta(seconds=n)} for n, one in enumerate(rows)]
    await runtime.store.write(lambda t: t.calls.add(rows))


def outline(tree):
    return [(one["id"], one["depth"]) for one in tree["calls"]]


def test_what_needs_attention_is_chosen_first_and_keeps_its_parents():
    disagreement = [{"status": "ok"}, {"status": "UNAVAILABLE"}]
    rows = [
        *(row(f"read{n}") for n in range(3)),
        row("write", effect="write"),
        row("failed", "gone", "TIMEOUT"),
        row("skill"),
        row("waits", status="APPROVAL_REQUIRED"),
        row("lost", "skill", "OUTCOME_UNKNOWN"),
        row("disputed", history=disagreement),
    ]
    rows = [{"history": []} | one for one in rows]
    assert outline(tree_of(rows, 4)) == [("skill", 0), ("lost", 1), ("waits", 0), ("disputed", 0)]
    assert tree_of(rows, 4)["left_out"] == {"ok": 4, "TIMEOUT": 1}
    assert [id_ for id_, _ in outline(tree_of(rows, 7))][:3] == ["read0", "write", "failed"]
    assert tree_of(rows, None)["left_out"] == {}


async def test_a_thousand_inner_calls_take_as_many_queries_as_two(space, both_stores):
    space.configure(principals=PRINCIPALS)
    async with Runtime.open(space.registry) as runtime:
        many = [row(f"n{n}", "large") for n in range(1000)]
        small = [row("small"), row("b", "small"), row("a", "small"), row("step", "b")]
        await add(runtime, [*small, row("large"), *many, row("last", "n999", "TIMEOUT")])
        actor, counts, found = runtime.actor("clerk", None), {}, {}
        for id_ in ("small", "large"):
            queries = []

            def note(conn, cursor, statement, *_, queries=queries):
                if "host_calls.tool_call_id" in statement or "inner_ids" in statement:
                    queries.append(statement)

            sa.event.listen(sa.Engine, "before_cursor_execute", note)
            try:
                found[id_] = (await runtime.audit_log.get(actor, id_, 4))["inner_calls"]
            finally:
                sa.event.remove(sa.Engine, "before_cursor_execute", note)
            counts[id_] = len(queries)
        whole = await Host(runtime).call_record("large", principal="clerk")
    assert counts == {"small": 3, "large": 3}
    assert outline(found["small"]) == [("b", 0), ("step", 1), ("a", 0)]
    assert outline(found["large"]) == [("n0", 0), ("n1", 0), ("n999", 0), ("last", 1)]
    assert found["large"]["left_out"] == {"ok": 997}
    assert len(whole["inner_calls"]["calls"]) == 1001


async def test_only_a_reader_of_the_record_sees_inner_calls_also_of_a_call_with_no_row(space):
    space.configure(principals=PRINCIPALS)
    async with Runtime.open(space.registry) as runtime:
        write = row("w", None, "OUTCOME_UNKNOWN", relation="continued", earlier_call="killed")
        others = row("others", "w", person="ada")
        await add(
            runtime, [row("old", "killed"), write | {"lease": START}, row("new", "w"), others]
        )
        for reader, own, earlier in [
            ("clerk", [("new", 0)], [("old", 0)]),
            ("auditor", [("new", 0)], [("old", 0)]),
            ("manager", [], []),
        ]:
            call = await Host(runtime).call_record("w", principal=reader)
            assert outline(call["inner_calls"]) == own and not call["inner_calls"]["left_out"]
            assert outline(call["earlier_inner_calls"]) == earlier


def test_a_step_with_items_has_the_worst_status_of_their_last_tries():
    rows = [
        row("skill", tool="skills__a", tool_call_id="x"),
        row("1", "skill", "TIMEOUT", tool_call_id="look[0]"),
        row("2", "skill", tool_call_id="look[0]"),
        row("3", "skill", "CONFLICT", tool_call_id="pay[0]"),
        row("4", "skill", tool_call_id="pay[1]", tool="skills__b"),
        row("5", "4", "TIMEOUT", tool_call_id="look"),
    ]
    statuses = _statuses_of_steps([one | {"history": []} for one in rows])
    assert (statuses["look"], statuses["pay"]) == ("ok", "CONFLICT")


def test_calls_show_prints_the_code_and_a_tree(space):
    configure_code(space)
    ids = asyncio.run(run_code_twice(space))

    def show(*words):
        return space.run("calls", "show", *words, "--as", "clerk").stdout

    text = show(ids.first)
    assert "1 | # <script>alert(1)</script> \\x1b[2J \\u202e\n2 | for n in range(60):\n" in text
    assert "\x1b" not in text and "\u202e" not in text
    assert re.search(r"code\[\d+\] +u__say +DOWNSTREAM_ERROR +[\d.]+ +.*broken", text)
    assert re.search(r"skills__tidy +APPROVAL_REQUIRED.*\n.*look +├ u__say|wipe +├ u__wipe", text)
    assert "Not shown: 15 more (15 ok). Add --all to see them." in text and "row 59" not in text
    assert "row 59" in (whole := show(ids.first, "--all")) and "Not shown" not in whole
    earlier, own = show(ids.second).split("\nInner calls:\n")
    assert f"Inner calls of {ids.first}, which this call continued:" in earlier
    assert "u__tally" in earlier and re.search(r"├ u__wipe +ok", own)

    call = space.json("calls", "show", ids.first, "--as", "clerk", "--json")
    assert call["arguments"] == {"code": CODE} and len(call["inner_calls"]["calls"]) == 65
    step = call["inner_calls"]["calls"][-1]
    assert step["depth"] == 1 and re.search(rf"parent +{step['parent']}", show(step["id"]))


def test_runs_show_prints_inner_calls_under_their_parent(space):
    with ScriptedModel(main=[calls(("run_code", {"code": CODE})), says("Done.")]) as model:
        configure_code(space, models=model.settings(), approve=[])
        run = space.json("ask", "Do it all", "--mode", "react", "--json")
    text = space.run("runs", "show", run["id"]).stdout
    assert re.search(r" run_code +ok.*\n.*├ u__say", text) and "DOWNSTREAM_ERROR" in text
    assert "Not shown: 16 more (16 ok)" in text
    assert re.search(r"wipe +│ ├ u__wipe", space.run("runs", "show", run["id"], "--all").stdout)
