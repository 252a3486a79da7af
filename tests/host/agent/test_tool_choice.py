"""Which of the sample company's tools a model with a small window is offered."""

from company import configure_company
from scripted_model import ScriptedModel, calls, says
from trunkline import Host

WINDOW = 8192


async def requests_for(space, text, *script):
    with ScriptedModel(main=[*script, says("Done.")], window=WINDOW) as model:
        models = model.settings(context_window=WINDOW)
        async with Host.open(configure_company(space, models=models)) as host:
            await host.ask(text, mode="react")
        return model.sent()


async def test_each_step_of_a_request_gets_a_tool(space):
    text = "Read notes/oncall.md and tell me which tickets it lists as still open."
    tools = (await requests_for(space, text))[0].tools
    assert any(name.startswith("files__read") for name in tools)
    assert "tickets__search_tickets" in tools
    assert "read_result" not in tools


async def test_load_skill_names_the_guides_and_loads_one(space):
    load = calls(("load_skill", {"name": "write-a-ticket"}))
    first, second, *_ = await requests_for(space, "How do I word a report of a fault?", load)
    assert first.tools["load_skill"]["properties"]["name"]["enum"] == ["write-a-ticket"]
    assert "title" in second.results[0].lower()
