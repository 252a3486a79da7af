"""The agent opens a resource that a result links to, or that the user names."""

import shutil

import pytest

from company import configure_company
from library_server import MEMO, library_servers
from scripted_model import ScriptedModel, calls, says
from trunkline import Host


@pytest.fixture
async def model(space):
    async with library_servers() as servers:
        with ScriptedModel() as scripted:
            space.defaults |= {"servers": servers, "models": scripted.settings()}
            yield scripted


def links(uri, **more):
    return calls(("b__link", {"uri": uri, **more}))


def opens(uri):
    return calls(("read_resource", {"uri": uri}))


def offers(model):
    return ["read_resource" in request.tools for request in model.sent()]


async def test_a_link_brings_the_tool_and_the_read_is_on_record_under_it(space, model):
    model.play(main=[links("gift:1", say="x" * 50_000), opens("gift:1"), says("See gift:1.")])
    async with space.open() as host:
        run = await host.ask("Find my gift, as https://example.com says.", mode="react")
    assert offers(model) == [False, True, True]
    assert "gift:1 from b" in model.sent()[-1].results[-1]
    _, outer, inner = run.calls
    assert (outer["tool"], inner["server"], inner["parent"]) == ("read_resource", "b", outer["id"])
    assert run.sources == [{"title": "gift:1", "uri": "gift:1"}]


async def test_a_uri_in_the_request_brings_the_tool_only_to_those_who_may_use_it(space, model):
    principals = {
        "denied": {"scopes": ["*"], "deny": ["read_resource"]},
        "writer": {"scopes": ["a:write"]},
    }
    model.play(main=[says("Done.")])
    async with space.open(principals=principals) as host:
        first = await host.ask("请读a://memo", mode="react")
        await host.ask("And again?", mode="react", conversation=first.conversation)
        for principal in principals:
            await host.ask("Read a://memo", mode="react", principal=principal)
    assert offers(model) == [True, True, False, False]


async def test_a_run_waits_for_approval_and_follows_its_link_in_another_process(space, model):
    model.play(main=[links("gift:1"), opens("gift:1"), says("Done.")])
    servers = space.defaults["servers"]
    servers["b"]["tools"]["link"]["approve"] = False
    async with space.open(approve=["b__*"]) as host:
        run = await host.ask("Find my gift.", mode="react")
        assert run.state == "WAITING_APPROVAL"
        await host.approve(run.approval_ids[0])
    shutil.rmtree(space.folder / ".trunkline" / "cache")  # as on another machine
    async with Host.open(space.registry) as host:
        await host.call("a__link", {"uri": "gift:1"})
        run = await host.resume(run.id)
    assert run.state == "FINISHED" and offers(model)[-1]
    assert "gift:1 from b" in model.sent()[-1].results[-1]


async def test_the_rules_of_a_run_apply_and_a_failed_read_is_no_write(space, model):
    model.play(main=[opens("a://secret"), opens("nowhere://x"), says("I could not.")])
    async with space.open() as host:
        run = await host.ask("Read a://secret", mode="react", require=["tool.server == 'b'"])
    refused, missing = model.sent()[-1].results
    assert "PERMISSION_DENIED" in refused and "NO_DATA" in missing
    assert run.answer == "I could not." and run.writes == []


async def test_a_quoted_resource_is_a_source_and_injected_text_is_flagged(space, model):
    reads = [opens(uri) for uri in ("a://memo", "a://trap", "a://pages/1")]
    model.play(main=[*reads, says(f"One page says: {MEMO}")])
    async with space.open() as host:
        run = await host.ask("When do we close?", mode="react")
    assert run.sources == [{"title": "memo", "uri": "a://memo"}]
    assert [warning.kind for warning in run.typed_warnings] == ["injected_result"]


async def test_a_ticket_that_was_opened_is_cited_by_its_key(space):
    search = calls(("tickets__get_ticket", {"key": "OPS-2"}))
    with ScriptedModel(main=[search, opens("ticket:///OPS-1"), says("See OPS-1.")]) as model:
        async with Host.open(configure_company(space, models=model.settings())) as host:
            run = await host.ask("What is wrong?", mode="react")
    assert not any(offers(model))
    [source] = run.sources
    assert source["uri"] == "ticket:///OPS-1" and source["title"].startswith("OPS-1 ")
