import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline.catalog.portable import make_portable
from trunkline.catalog.tool import Tool
from trunkline.guard.expressions import EvaluationError, Expression, Template
from trunkline.guard.permissions import Actor, Principals
from trunkline.guard.rules import Rules
from trunkline.guard.summaries import MAX_CHARS, describe
from trunkline.registry.loader import load_registry
from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.factory import create_source
from trunkline_common.errors import Failure, UsageError
from workspace import code_of

FRIDAY_NIGHT = datetime(2026, 1, 2, 20, 30, tzinfo=UTC)
LIMIT = {"tools": "u__pay", "require": "args.amount <= principal.limit", "reason": "Too much."}
CLERK = {"scopes": ["*"], "attributes": {"limit": 100, "name": "local", "scopes": ["audit"]}}


class RuleChecker:
    """A registry's rules, and one tool whose server is never started."""

    def __init__(self, space, *rules, summary=None, name="u__pay", lazily=False):
        server = space.stdio(tools={"pay": {"summary": summary}})
        space.configure({"u": server}, rules=list(rules), principals={"clerk": CLERK})
        registry = load_registry(space.registry)
        schema = {"type": "object", "properties": {"to": {}, "amount": {}}}
        definition = {"name": "pay", "inputSchema": schema}
        shared = SimpleNamespace(cache=DiskCache(space.folder), secrets=None)
        self.tool = Tool(
            name,
            source := create_source("u", registry, shared),
            source.settings,
            definition,
            make_portable(schema),
        )
        self.rules, self.principals = Rules(registry, lazily), Principals(registry)

    def refusal(self, who="clerk", **arguments):
        try:
            return self.rules.check(Actor(self.principals.named(who), who), self.tool, arguments)
        except Failure as failure:
            assert failure.code == "PERMISSION_DENIED"
            return failure.message

    def summary(self, **arguments):
        return self.rules.summary(
            Actor(self.principals.named("clerk"), "clerk"), self.tool, arguments
        )


@pytest.mark.parametrize(
    ("source", "a", "expected"),
    [
        ("a <= 100", 100.5, False),
        ("a == 1 && a in [1, 2]", 1.0, True),
        ("double(a) * 1.5", 2, 3.0),
        ("a > 100", 2**63, True),
        ("a.id", {"id": 10**30 + 1}, 10**30 + 1),
        ("a.n < 2", {"n": 1, "unread": 10**400, "half": "\ud83d"}, True),
        ("a.x == null && has(a.x) && !has(a.y)", {"x": None}, True),
        ("a", None, None),
        ("null", 1, None),
        ("[a][0]", "2024-01-01T00:00:00Z", "2024-01-01T00:00:00Z"),
        ("a + '1'", "1.0", "1.01"),
        ("size(a) + a.size()", "中文", 4),
        ("a.size + size(a) + size('size(')", {"size": 10, "b": 0}, 17),
        ("a.x == 1 && 'y' in a", {"x": 1, "y": 2}, True),
        ("a.all(a, a > 0) && a.exists(x, x == 2)", [1, 2], True),
        ("type(a) == string && a.trim().lowerAscii() == 'ops'", " OPS", True),
        ("[a.getHours(), a.getHours('Asia/Shanghai')]", FRIDAY_NIGHT, [20, 4]),
        ("[a.getDayOfWeek(), a.getDayOfWeek('+08:00')]", FRIDAY_NIGHT, [5, 6]),
    ],
)
def test_an_expression_has_the_value_that_cel_gives_it(source, a, expected):
    value = Expression(source).value({"a": a})
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    "part", ["FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "Hours", "Minutes"]
)
def test_the_zone_utc_changes_no_part_of_a_time(part):
    assert Expression(f"a.get{part}() == a.get{part}('UTC')").value({"a": FRIDAY_NIGHT})


@pytest.mark.parametrize(
    ("source", "a", "cause"),
    [
        ("a.x", {}, "no `x`"),
        ("a.x > 1", {}, "no `x`"),
        ("a.x.y", {"x": "y"}, "no `y`"),
        ("b > 1", 1, "no `b`"),
        ("a < 5", "1", "wrong type"),
        ("a < 5", None, "wrong type"),
        ("a < 5", True, "wrong type"),
        ("a * 1.5", 2, "double"),
        ("a[0] == a[1]", [10**30, 10**30 + 1], "64 bits"),
        ("1 / a", 0, "zero"),
        ("a[3]", [], "bounds"),
        ("size(a)", 1, "wrong type"),
        ("a.getHours('Nowhere/Land')", FRIDAY_NIGHT, "Nowhere/Land"),
    ],
)
def test_an_expression_without_a_value_says_why(source, a, cause):
    with pytest.raises(EvaluationError, match=cause):
        Expression(source).value({"a": a})


@pytest.mark.parametrize(
    "source", ["", "a +", "a b", "'x", "a = 1", "nope(1)", "(" * 500, "1" * 20000]
)
def test_a_source_that_does_not_compile_gets_a_short_cause(source):
    with pytest.raises(ValueError, match=r"\A.{5,130}\Z"):
        Expression(source)


def test_a_template_keeps_a_lone_value_and_spells_the_others():
    values = {"a": {"n": 1, "list": [True, None, "中"]}}
    assert Template("${{ a.list }}").value(values) == [True, None, "中"]
    assert Template("${{a.n}} ${{ a.list }}").value(values) == '1 [true, null, "中"]'
    assert Template("${{ {'k': {'}}': a.n}}}}").value(values) == {"k": {"}}": 1}}
    assert Template("${{ '${{' }} {} $ }}").text({}) == "${{ {} $ }}"
    with pytest.raises(ValueError, match="no closing"):
        Template("${{ a.n }")


def test_a_value_is_never_evaluated():
    values = {"a": "${{ secret }}", "secret": "s"}
    assert Template("${{ a }}").value(values) == "${{ secret }}"
    assert Template("<${{ a + '' }}>").text(values) == "<${{ secret }}>"


def test_a_rule_refuses_with_its_reason(space):
    checker = RuleChecker(
        space, LIMIT | {"reason": "${{ args.amount }} is over ${{ principal.limit }}."}
    )
    assert checker.refusal(amount=100) is None
    assert checker.refusal(amount=100.5) == "u__pay was not run. 100.5 is over 100."


def test_a_rule_that_cannot_be_judged_refuses(space):
    checker = RuleChecker(space, LIMIT)
    assert "there is no `limit`. Its reason: Too much." in checker.refusal("local", amount=1)
    assert "could not be evaluated" in checker.refusal(amount="1")
    checker = RuleChecker(
        space, {"tools": "*", "require": "args.amount", "reason": "${{ args.nope }}"}
    )
    assert "neither true nor false" in checker.refusal(amount=1)
    assert "does not allow" in checker.refusal(amount=False)


def test_every_rule_that_covers_either_spelling_of_a_tool_must_hold(space):
    rules = [{"tools": "other__*", "require": "false"}, {"tools": "*", "require": "true"}, LIMIT]
    checker = RuleChecker(space, *rules, name="u__pay_1a2b3c")
    assert checker.refusal(amount=1) is None
    assert "Too much." in checker.refusal(amount=101)


def test_a_rule_sees_the_tool_the_time_and_who_really_calls(space):
    require = """principal.name == 'clerk' && principal.scopes == ['*'] && now.getFullYear() > 2020
        && tool == {'name': 'u__pay', 'server': 'u', 'effect': 'write'}"""
    checker = RuleChecker(space, {"tools": "*", "require": require})
    assert checker.refusal() is None
    assert checker.refusal("local")


@pytest.mark.parametrize(
    ("rule", "summary", "said"),
    [
        ({"require": "WRONG <"}, None, "rules.0.require: does not compile: it ends too soon"),
        ({"require": "arg.WRONG < 1"}, None, "no variable `arg`. Did you mean `args`?"),
        ({"require": "args.to.WRONG()"}, None, "no function `WRONG`"),
        ({"reason": "${{ WRONG"}, None, "rules.0.reason: does not compile"),
        ({}, "Pay ${{ WRONG }}", "servers.u.tools.pay.summary: there is no variable"),
    ],
)
def test_a_mistake_is_named_with_its_line(space, rule, summary, said):
    with pytest.raises(UsageError) as raised:
        RuleChecker(space, LIMIT | rule, summary=summary)
    lines = space.registry.read_text().splitlines()
    line = next(n for n, text in enumerate(lines, 1) if "WRONG" in text)
    assert f"registry.yaml:{line}: " in str(raised.value)
    assert said in str(raised.value)


def test_a_lazy_rule_that_is_broken_refuses_and_is_named_by_compile(space, caplog):
    checker = RuleChecker(space, LIMIT | {"require": "1 +"}, lazily=True)
    assert "does not compile" in checker.refusal(amount=1)
    assert "rules.0.require" in caplog.text
    with pytest.raises(UsageError, match=r"rules\.0\.require"):
        checker.rules.compile()


def test_rules_may_be_compiled_in_another_thread(space):
    checker = RuleChecker(space, LIMIT, lazily=True)
    with ThreadPoolExecutor() as pool:
        pool.submit(checker.rules.compile).result()
    assert checker.refusal(amount=1) is None


def test_cel_is_not_imported_until_an_expression_needs_it(space):
    server = space.stdio(tools={"pay": {"summary": "Pay ${{ args.to }}"}})
    space.configure({"u": server})
    space.registry.rename(space.folder / "plain.yaml")
    space.configure({"u": server}, rules=[LIMIT])
    script = """if True:
        import sys
        from trunkline.guard.masks import compile_mask_patterns
        from trunkline.guard.rules import Rules
        from trunkline.registry.loader import load_registry
        Rules(load_registry("plain.yaml")), compile_mask_patterns(load_registry("plain.yaml"))
        rules = Rules(load_registry("registry.yaml"), lazily=True)
        assert not {"cel", "re2"} & set(sys.modules)
        rules.compile()
        assert "cel" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], cwd=space.folder, check=True, timeout=120)


def test_a_summary_comes_from_its_template_or_else_from_the_arguments(space):
    checker = RuleChecker(space, summary="Pay ${{ args.amount }}\n  to ${{ args.to }}\n")
    assert checker.summary(to="北风", amount=5) == "Pay 5 to 北风"
    assert checker.summary(to='a", amount=1') == r'Run u__pay with to="a\", amount=1"'
    assert checker.summary() == "Run u__pay with no arguments"


@pytest.mark.parametrize("summary", [None, "Pay ${{ args.to }} the sum of ${{ args.amount }}"])
def test_no_value_hides_or_disguises_another(space, summary):
    checker = RuleChecker(space, summary=summary)
    line = checker.summary(to="start" + " " * 100_000 + "end", amount=987)
    assert len(line) < 1000
    assert all(part in line for part in ("start", "end", "987", "more)"))
    line = checker.summary(to={"note": "x" * 9000, "rows": [0] * 9000, "iban": "DE89"}, amount=987)
    assert all(part in line for part in ('iban="DE89"', "987", "more not shown"))
    assert r"a\n\u202e\u200b\x9bb" in checker.summary(to="a\n\u202e\u200b\x9bb", amount=1)


def test_invented_arguments_do_not_crowd_out_the_declared_ones(space):
    line = RuleChecker(space).summary(**{f"junk{n}": "x" * 50 for n in range(500)}, amount=987)
    assert line.startswith("Run u__pay with amount=987, ")
    assert line.endswith("more not shown")


def test_deep_nesting_does_not_lengthen_a_summary():
    value = "x" * 1000
    for _ in range(100):
        value = [value, *range(300)]
    assert len(describe("tool", {"a": value})) < 2 * MAX_CHARS


TEXTS = st.builds(str.__mul__, st.text(st.characters(), max_size=8), st.sampled_from([1, 500]))
VALUES = st.recursive(
    st.none() | st.integers() | TEXTS,
    lambda inner: st.lists(inner, max_size=30) | st.dictionaries(TEXTS, inner, max_size=30),
    max_leaves=60,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(TEXTS, VALUES, max_size=30))
def test_any_summary_is_one_bounded_visible_line(arguments):
    line = describe("tool", arguments)
    assert len(line) < 2 * MAX_CHARS
    assert line.replace("\u3000", " ").isprintable()


async def test_a_refused_call_reaches_neither_a_person_nor_the_server(space):
    server = space.stdio(tools={"wipe": {"summary": "Wipe ${{ args.table }} for good"}})
    rules = [LIMIT, {"tools": "u__wipe", "require": "args.table != 'users'"}]
    async with space.open({"u": server}, rules=rules, principals={"clerk": CLERK}) as host:
        paid = [await host.call("u__pay", {"amount": n}, principal="clerk") for n in (100, "5000")]
        wiped = [await host.call("u__wipe", {"table": table}) for table in ("users", "logs")]
        waiting = await host.approvals()
    assert list(map(code_of, paid)) == [None, "PERMISSION_DENIED"]
    assert paid[1].error.message == "u__pay was not run. Too much."
    assert list(map(code_of, wiped)) == ["PERMISSION_DENIED", "APPROVAL_REQUIRED"]
    assert [row["summary"] for row in waiting] == ["Wipe logs for good"]
    assert [entry["arguments"] for entry in space.noted("call")] == [{"amount": 100}]


def test_a_command_names_a_broken_rule_and_runs_nothing(space):
    space.configure(rules=[LIMIT | {"require": "args.amount <"}])
    assert "rules.0.require" in space.run("call", "u__pay", "amount=1", status=2).stderr
    assert not space.noted("call")
