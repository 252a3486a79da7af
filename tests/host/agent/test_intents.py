"""Matching requests to skills, and finding their inputs."""

import json
from functools import cache

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from company import configure_company
from scripted_model import ScriptedModel, says
from trunkline import Host
from trunkline.agent.intents.matcher import SkillMatcher
from trunkline.agent.intents.mentions import LookupResults
from trunkline.registry.loader import load_registry
from trunkline.skills.skill_set import SkillSet
from workspace import ROOT

SEARCH = "answer-from-documents"
NORTHWIND = {"supplier": "Northwind Components"}


def add_skill(space, name, tool, examples, **inputs):
    folder = space.folder / "skills" / name
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: Do {name}.\n---\n")
    arguments = {"text": " ".join(f"${{{{ inputs.{one} }}}}" for one in inputs) + "."}
    paid = {"amount": "${{ inputs.amount }}"}
    step = {"id": "it", "tool": tool, "arguments": paid if "amount" in inputs else arguments}
    flow = {"inputs": inputs, "examples": examples, "steps": [step], "report": arguments["text"]}
    (folder / "workflow.yaml").write_text(yaml.safe_dump(flow, sort_keys=False))


def opened(space, **keys):
    examples = ["Audit the charges of {account}", "审计{account}的账目"]
    add_skill(space, "audit", "u__say", examples, account={"type": "string"})
    return space.open(skills=["skills"], embeddings="off", **keys)


def report_of(run):
    return run.answer.splitlines()[-1]


def reading_of(run):
    """None for a refusal or a search, which are both right for a request that no skill fits."""
    understood = run.understood
    if understood is None or understood["skill"] == SEARCH:
        return None
    inputs = {name: one for name, one in understood["inputs"].items() if name != "readings"}
    return understood["skill"], inputs


async def readings_of(space, conversations):
    """The reading of the last request of each, whose turns are separated by `>>`."""
    found = {}
    async with Host.open(configure_company(space)) as host:
        for number, turns in enumerate(conversations):
            for text in turns.split(" >> "):
                found[turns] = reading_of(await host.ask(text, conversation=f"c{number}"))
    return found


async def test_a_paraphrase_reaches_its_skill_with_its_inputs(space):
    year = {"since": "2025-01-01", "until": "2025-12-31"}
    expected = {
        "what was the fix for ERR_X_Y last time": ("earlier-fixes", {"error": "ERR_X_Y"}),
        "ERR_X_Y": ("earlier-fixes", {"error": "ERR_X_Y"}),
        "青禾靠不靠谱啊": ("supplier-review", {"supplier": "青禾包装有限公司"}),
        "Can Northwind remain a supplier?": ("supplier-review", NORTHWIND),
        "thoughts on Northwind?": ("supplier-review", NORTHWIND),
        "how did northwind perform in 2025": ("supplier-review", NORTHWIND | year),
        "Review Boeing": ("supplier-review", {"supplier": "Boeing"}),
        "Review Northwind Trading": ("supplier-review", {"supplier": "Northwind Trading"}),
        "Review the Northwind contract": ("contract-audit", NORTHWIND),
        "any issues with contract 4500012345": ("contract-audit", {"contract": "4500012345"}),
        "Don't change anything, just audit CT-1": ("contract-audit", {"contract": "CT-1"}),
        "anything fishy in our invoices?": ("payment-anomaly", {}),
        "where are we with ops-3": ("show-ticket", {"ticket": "OPS-3"}),
        "OPS-3 谁在处理": ("show-ticket", {"ticket": "OPS-3"}),
        "which OPS tickets haven't been closed yet": (
            "list-tickets",
            {"project": "OPS", "state": "unresolved"},
        ),
        "2025年新建了多少工单": ("list-tickets", {"dated": "created", "show": "count"} | year),
        "what was overdue at the end of June 2025": ("overdue-invoices", {"as_of": "2025-06-30"}),
        "top three vendors by late deliveries": ("rank-suppliers", {"sort": "late", "limit": 3}),
        "our most reliable suppliers": (
            "rank-suppliers",
            {"sort": "late_rate", "order": "reverse"},
        ),
        "are any of our suppliers sanctioned": ("screen-suppliers", {}),
        "how many tickets are open outside OPS": (
            "list-tickets",
            {"show": "count", "state": "unresolved"},
        ),
        "How many tickets mention VPN or wifi?": ("list-tickets", {"show": "count"}),
        "how many tickets were not created in 2025": ("list-tickets", {"show": "count"}),
        "Which invoices were overdue in 2025?": ("overdue-invoices", {"as_of": None}),
        "Screen all suppliers except Northwind": ("screen-suppliers", {}),
        "File a ticket: $5 charged, can't log in\nExpected: a total": (
            "file-ticket",
            {"problem": "$5 charged, can't log in\nExpected: a total"},
        ),
        "how many tickets has nobody resolved": (
            "list-tickets",
            {"show": "count", "state": "unresolved"},
        ),
        "不管解没解决，工单总数是多少": ("list-tickets", {"show": "count"}),
        "Which files mention clock_skew?": ("find-in-files", {"text": "clock_skew"}),
        "the lift is stuck, please raise a ticket": (
            "file-ticket",
            {"problem": "the lift is stuck"},
        ),
        "open a ticket for the broken ops desk": ("file-ticket", {"problem": "broken ops desk"}),
    }
    assert await readings_of(space, expected) == expected


async def test_another_request_with_the_same_nouns_runs_no_skill(space):
    requests = [
        "Block supplier Northwind",
        "Close OPS-15, ERR_TOKEN_EXPIRED is fixed",
        "Make sure to block Northwind",
        "Make sure Northwind gets paid",
        "Don't review Northwind",
        "Review the supplier Northwind and then suspend it",
        "What is Northwind's phone number?",
        "What is our supplier admission policy?",
        "What happens if an invoice is overdue?",
        "How do I file a ticket?",
        "screen is flickering on my laptop",
        "Is Postgres reliable?",
        "制裁筛查的流程是什么",
        "手机上怎么把号码拉进黑名单",
        "把青禾包装拉黑",
        "不用评审青禾包装了",
    ]
    assert await readings_of(space, requests) == dict.fromkeys(requests)


async def test_a_follow_up_builds_on_the_last_request(space):
    count = {"show": "count", "state": "unresolved"}
    expected = {
        "Review Northwind >> Any duplicate payments to that supplier?": (
            "payment-anomaly",
            NORTHWIND,
        ),
        "Review Northwind >> Audit their contract": ("contract-audit", NORTHWIND),
        "Review Northwind >> 它的付款有异常吗": ("payment-anomaly", NORTHWIND),
        "Review Northwind >> are they sanctioned?": (
            "screen-names",
            {"names": [*NORTHWIND.values()]},
        ),
        "Review Northwind >> invoices past their due date": ("overdue-invoices", {}),
        "Review Northwind >> Is their parent company sanctioned?": None,
        "Review Quillmere >> and Northwind?": ("supplier-review", NORTHWIND),
        "Review Northwind >> 那青禾呢": ("supplier-review", {"supplier": "青禾包装有限公司"}),
        "Screen Acme Ltd >> and Inn and Out?": ("screen-names", {"names": ["Inn and Out"]}),
        "how many open tickets >> and in OPS?": ("list-tickets", count | {"project": "OPS"}),
        "Review Northwind >> Audit CT-2025-014 >> Is that supplier risky?": (
            "supplier-review",
            {"supplier": None},
        ),
    }
    assert await readings_of(space, expected) == expected


@cache
def shipped_matcher():
    return SkillMatcher(list(SkillSet(load_registry(ROOT / "registry.yaml")).skills.values()))


def screened(text):
    """The names and the other readings, when no server knows any of them."""
    matcher = shipped_matcher()
    inputs = matcher.read(matcher.parse(text, LookupResults()), "screen-names", {}).found.inputs
    return inputs.get("names"), inputs.get("readings", [])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Screen Bank of Willow and Ash", ["Bank of Willow and Ash"]),
        ("Has Check Point Cables been blacklisted?", ["Check Point Cables"]),
        ("got an offer from Mills for Grain and Feed, sanctioned?", ["Mills for Grain and Feed"]),
        ("is blue heron marine supply on a watchlist", ["blue heron marine supply"]),
        ('Screen "Orrin" and Velmora', ["Orrin", "Velmora"]),
        ("Screen these:\n- Orrin\n- Velmora", ["Orrin", "Velmora"]),
        ("Screen these:\n1. Orrin\n2. acme widgets", ["Orrin", "acme widgets"]),
        ("Is Orrin on the EU sanctions list?", ["Orrin"]),
        ("Make sure Orrin Ltd isn't under sanctions", ["Orrin Ltd"]),
        ("is orrin, maria on a watchlist", ["orrin, maria"]),
        ("is i.p.c. orrin limited sanctioned", ["i.p.c. orrin limited"]),
        ("Is Trading 2000, Ltd on the blacklist", ["Trading 2000, Ltd"]),
        (
            "Screen Acme Ltd, Bolt & Nut Co and Heron Air",
            ["Acme Ltd", "Bolt & Nut Co", "Heron Air"],
        ),
        ("查一下上海启明电气股份有限公司有没有被制裁", ["上海启明电气股份有限公司"]),
        ("蓝鹭科技和 Acme Ltd 在黑名单上吗", ["蓝鹭科技", "Acme Ltd"]),
    ],
)
def test_a_name_is_never_cut_by_grammar(text, names):
    assert screened(text)[0] == names


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("Screen Boeing and Airbus", "Airbus"),
        ("any sanctions on first willow trading", "first willow trading"),
        ("Check Point Cables - sanctioned?", "Check Point Cables"),
        ("和田玉龙贸易有限公司是不是被制裁了", "和田玉龙贸易有限公司"),
    ],
)
def test_where_the_bounds_are_unsure_each_reading_is_screened(text, reading):
    names, readings = screened(text)
    assert reading in names + readings


_NAME_WORDS = (
    "Bank National Trade Risk Check List Watch New First Good Company Mine Heron Group The"
)
_FRAMES = ["Screen {}", "Is {} on a sanctions list?", "pls check {} for sanctions", "{}被制裁了吗"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(_NAME_WORDS.split()), min_size=1, max_size=3),
    st.sampled_from([" ", " of ", " and ", " for ", " & "]),
    st.sampled_from(_FRAMES),
)
def test_a_name_with_capitals_is_screened_whole_whatever_its_words(words, joiner, frame):
    name = f"Orrin{joiner}{' '.join(words)}"
    names, readings = screened(frame.format(name))
    assert name in names + readings


_BITS = [
    *(
        "review ",
        "screen ",
        "Acme",
        " Ltd",
        " and ",
        "的",
        "合同",
        "公司",
        "{x}",
        '"',
        "CT-1",
        "it",
    ),
    *("2026-13-45", "&", "\n", ", ", "not ", "ticket", "9" * 30, "ß", "㈱", "\u0301"),
]


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.lists(st.sampled_from(_BITS) | st.text(max_size=5), max_size=10).map("".join))
def test_any_text_gets_confidences_from_0_to_1(text):
    matcher = shipped_matcher()
    for match in matcher.match(matcher.parse(text, LookupResults()), matcher.profiles, {}):
        assert 0 <= match.confidence <= 1
        assert all(words in text for words in match.reading.not_applied)


async def test_a_new_skill_needs_only_examples_and_asks_for_what_is_missing(space):
    async with opened(space) as host:
        run = await host.ask("could you check Blue Heron Ltd's charges")
        assert run.answer == "Understood as: audit (account: Blue Heron Ltd).\n\nBlue Heron Ltd."
        assert report_of(await host.ask("帮我查一下蓝鹭公司的账目")) == "蓝鹭公司."
        run = await host.ask("Audit the charges")
        assert (run.state, run.question) == ("WAITING_INPUT", "Which account?")
        assert report_of(await host.resume(run.id, "Acme")) == "Acme."
        follow_up = await host.ask("and Contoso?", conversation=run.conversation)
        assert report_of(follow_up) == "Contoso."


async def test_a_skill_that_writes_is_confirmed_unless_the_match_is_exact(space):
    inputs = {"account": {"type": "string"}, "amount": {"type": "number"}}
    add_skill(space, "charge", "u__pay", ["Charge {account} a fee of {amount}"], **inputs)
    async with opened(space) as host:
        for reply, state in (("no", "FAILED"), ("yes", "FINISHED")):
            run = await host.ask("Acme Ltd needs a $1,200 fee charged")
            assert run.state == "WAITING_INPUT", run.answer or run.reason
            assert "account: Acme Ltd\n  amount: 1200" in run.question and not run.calls
            assert (await host.resume(run.id, reply)).state == state
        assert report_of(await host.ask("Please charge Contoso a fee of 5.")) == "Contoso 5."


async def test_the_helper_is_asked_only_when_unsure_and_is_checked(space):
    def opinion(**reply):
        model.play(main=[says("Hello.")], helper=[says(json.dumps(reply))])

    with ScriptedModel(main=[says("Hello.")]) as model:
        async with opened(space, models=model.settings()) as host:
            await host.ask("Audit the charges of Acme")
            assert not any("Sort the" in sent.instructions for sent in model.requests)
            odd = "What has acme been costing us?"
            opinion(mode="skill", skill="audit", inputs={"account": "acme"}, confidence=0.9)
            assert report_of(await host.ask(odd)) == "acme."
            assert (await host.ask("Delete the charges of Acme")).mode == "react"
            opinion(mode="skill", skill="audit", inputs={"account": "Contoso"}, confidence=0.9)
            assert (await host.ask(odd)).question == "Which account?"
            opinion(mode="skill", skill="audit", inputs={"account": "Blue Heron"}, confidence=0.9)
            cut = await host.ask("What has Blue Heron of Kent been costing us?")
            assert report_of(cut) == "Blue Heron of Kent."
            opinion(mode="skill", skill="audit", inputs={"account": "acme"}, confidence=0.6)
            assert (await host.ask(odd)).mode == "react"
            opinion(mode=["?"], confidence="high")
            assert (await host.ask(odd)).mode == "react"
            opinion(mode="direct", confidence=0.9)
            assert (await host.ask("Good morning")).mode == "direct"
            opinion(mode="react", phrasings=["spend by account", 7])
            await host.ask(odd)
            assert "spend by account" in model.sent()[0].text
