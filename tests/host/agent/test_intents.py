"""Matching requests to skills, and finding their inputs."""

import json
from datetime import date

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scripted_model import ScriptedModel, says
from trunkline.agent.intents import recognise_without_model
from trunkline.agent.intents.dates import find_periods
from trunkline.agent.intents.matcher import SkillMatcher
from trunkline.registry.loader import load_registry
from trunkline.skills.skill_set import SkillSet
from workspace import ROOT


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    path = tmp_path_factory.mktemp("intents") / "registry.yaml"
    path.write_text(
        json.dumps({"servers": {}, "skills": [str(ROOT / "skills")], "embeddings": "off"})
    )
    registry = load_registry(path)
    return registry, [skill for skill in SkillSet(registry).skills.values() if skill.workflow]


async def recognised(shipped, text, **last_inputs):
    intent, _ = await recognise_without_model(
        *shipped, text, {k.replace("_", "-"): v for k, v in last_inputs.items()}
    )
    return (intent.skills[0].name, intent.inputs) if intent.kind == "skill" else None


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


@pytest.mark.parametrize(
    ("text", "skill", "inputs"),
    [
        ("what was the fix for ERR_X_Y", "earlier-fixes", {"error": "ERR_X_Y"}),
        ("青禾包装靠不靠谱啊", "supplier-review", {"supplier": "青禾包装"}),
        ("Review the Northwind contract", "contract-audit", {"supplier": "Northwind"}),
        ("any issues with contract 4500012345", "contract-audit", {"contract": "4500012345"}),
        ("anything fishy in our invoices?", "payment-anomaly", {}),
        ("Don't change anything, just audit CT-1", "contract-audit", {"contract": "CT-1"}),
    ],
)
async def test_a_paraphrase_reaches_its_skill_with_its_inputs(shipped, text, skill, inputs):
    assert await recognised(shipped, text) == (skill, inputs)


@pytest.mark.parametrize(
    "text",
    [
        "Block supplier Acme Ltd",
        "Create a ticket about ERR_X_Y",
        "Don't review Acme Ltd",
        "Review the supplier Acme Ltd and then suspend it",
        "How risky are Acme Ltd and Contoso?",
        "What is our supplier admission policy?",
        "把青禾包装拉黑",
        "不用评审青禾包装了",
    ],
)
async def test_another_request_with_the_same_nouns_runs_nothing(shipped, text):
    assert await recognised(shipped, text) is None


@pytest.mark.parametrize(
    ("text", "skill", "supplier"),
    [
        ("Any duplicate payments to that supplier?", "payment-anomaly", "Acme"),
        ("Audit their contract", "contract-audit", "Acme"),
        ("它的付款有异常吗", "payment-anomaly", "Acme"),
        ("and Contoso?", "supplier-review", "Contoso"),
        ("那青禾包装呢", "supplier-review", "青禾包装"),
    ],
)
async def test_a_follow_up_builds_on_the_last_request(shipped, text, skill, supplier):
    found = await recognised(shipped, text, supplier_review={"supplier": "Acme"})
    assert found == (skill, {"supplier": supplier})


async def test_that_supplier_is_not_one_from_before_the_subject_changed(shipped):
    earlier = {"supplier_review": {"supplier": "Acme"}, "contract_audit": {"contract": "CT-1"}}
    found = await recognised(shipped, "Is that supplier risky?", **earlier)
    assert found == ("supplier-review", {"supplier": None})


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("last quarter", "2025-10-01", "2025-12-31"),
        ("since 3 March 2025", "2025-03-03", None),
        ("until Feb 2024", None, "2024-02-29"),
        ("2025年3月以来", "2025-03-01", None),
        ("去年", "2025-01-01", "2025-12-31"),
    ],
)
def test_a_period_is_read_as_people_write_it(text, first, last):
    [(_, _, period)] = find_periods(text, date(2026, 2, 10))
    assert [day and day.isoformat() for day in period] == [first, last]


_BITS = [
    "review ",
    "Acme",
    " Ltd",
    "的",
    "合同",
    "{x}",
    '"',
    "CT-1",
    "2026-13-45",
    "it",
    "&",
    "\n",
    "9" * 30,
]


@settings(
    max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.lists(st.sampled_from(_BITS) | st.text(max_size=5), max_size=10).map("".join))
def test_any_text_gets_confidences_from_0_to_1(shipped, text):
    assert all(0 <= match.confidence <= 1 for match in SkillMatcher(shipped[1]).match(text, {}))


async def test_a_new_skill_needs_only_examples_and_asks_for_what_is_missing(space):
    async with opened(space) as host:
        assert (
            await host.ask("could you check Blue Heron Ltd's charges")
        ).answer == "Blue Heron Ltd."
        assert (await host.ask("帮我查一下蓝鹭公司的账目")).answer == "蓝鹭公司."
        run = await host.ask("Audit the charges")
        assert (run.state, run.question) == ("WAITING_INPUT", "Which account?")
        assert (await host.resume(run.id, "Acme")).answer == "Acme."
        assert (await host.ask("and Contoso?", conversation=run.conversation)).answer == "Contoso."


async def test_a_skill_that_writes_is_confirmed_unless_the_match_is_exact(space):
    inputs = {"account": {"type": "string"}, "amount": {"type": "number"}}
    add_skill(space, "charge", "u__pay", ["Charge {account} a fee of {amount}"], **inputs)
    async with opened(space) as host:
        for reply, state in (("no", "FAILED"), ("yes", "FINISHED")):
            run = await host.ask("Acme Ltd needs a $1,200 fee charged")
            assert run.state == "WAITING_INPUT", run.answer or run.reason
            assert "account: Acme Ltd\n  amount: 1200" in run.question and not run.calls
            assert (await host.resume(run.id, reply)).state == state
        assert (await host.ask("Please charge Contoso a fee of 5.")).answer == "Contoso 5."


async def test_the_helper_is_asked_only_when_unsure_and_is_checked(space):
    def opinion(**reply):
        model.play(main=[says("Hello.")], helper=[says(json.dumps(reply))])

    with ScriptedModel(main=[says("Hello.")]) as model:
        async with opened(space, models=model.settings()) as host:
            await host.ask("Audit the charges of Acme")
            assert not any("Sort the" in sent.instructions for sent in model.requests)
            odd = "What has Acme been costing us?"
            opinion(mode="skill", skill="audit", inputs={"account": "Acme"}, confidence=0.9)
            assert (await host.ask(odd)).answer == "Acme."
            assert (await host.ask("Delete the charges of Acme")).mode == "react"
            opinion(mode="skill", skill="audit", inputs={"account": "Contoso"}, confidence=0.9)
            assert (await host.ask(odd)).question == "Which account?"
            opinion(mode="skill", skill="audit", inputs={"account": "Acme"}, confidence=0.6)
            assert (await host.ask(odd)).mode == "react"
            opinion(mode=["?"], confidence="high")
            assert (await host.ask(odd)).mode == "react"
            opinion(mode="direct", confidence=0.9)
            assert (await host.ask("Good morning")).mode == "direct"
            opinion(mode="react", phrasings=["spend by account", 7])
            await host.ask(odd)
            assert "spend by account" in model.sent()[0].text
