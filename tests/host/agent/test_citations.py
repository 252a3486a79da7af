"""Which results count as the sources of a model's answer."""

import json

import pytest

from trunkline.agent.citations import find_cited


def hit(uri, document, heading, text):
    title = "Sign-in runbook" if document == "ops/sign-in.md" else "Other"
    location = f"{title} > {heading}"
    return {"uri": uri, "document": document, "title": title, "location": location, "text": text}


CLOCK = "A gateway whose clock runs ahead of the time server rejects every fresh token."
RESULTS = {
    "hits": [
        hit("k:lock", "ops/sign-in.md", "Locked accounts", "An account unlocks after an hour."),
        hit("k:clock", "ops/sign-in.md", "Expired tokens", f"Tokens live briefly. {CLOCK}"),
        hit(
            "k:copy",
            "old/sign-in.md",
            "Tokens",
            "A gateway whose clock runs ahead of the time server",
        ),
        hit("k:zh", "付款.md", "额度", "超过额度的付款会被拒绝，须提交上一级审批。"),
    ],
    "tickets": [
        {"uri": "t:1", "key": "OPS-1", "title": "A", "answer": "Restarted chronyd on the gateway."},
        {"uri": "t:12", "key": "OPS-12", "title": "B", "excerpt": "The printer on floor 3 jams."},
    ],
    "sources": [
        {"uri": "k:a", "title": "pay.md, Policy > Limits"},
        {"uri": "k:b", "title": "pay.md, Policy > Deputies"},
    ],
}


@pytest.mark.parametrize(
    ("answer", "cited"),
    [
        (f"> {CLOCK}", ["k:clock"]),
        (f"ops/sign-in.md says: **{CLOCK}**", ["k:clock"]),
        ("See the Sign-in runbook, under Expired tokens.", ["k:clock"]),
        ("See old/sign-in.md.", ["k:copy"]),
        ("规定是：“超过额度的付款会被拒绝，须提交上一级审批”。", ["k:zh"]),
        ("Someone restarted chronyd on the gateway.", ["t:1"]),
        ("OPS-12, and not DEV-OPS-1.", ["t:12"]),
        ("See Deputies in pay.md.", ["k:b"]),
        ("You say that the printer on floor 3 jams. I found nothing.", []),
    ],
)
def test_the_sources_are_what_the_answer_names_or_quotes(answer, cited):
    sources = find_cited(answer, [json.dumps(RESULTS)], "The printer on floor 3 jams")
    assert [source["uri"] for source in sources] == cited
