"""A call that waits while the registry is reloaded meets the new policy, and the new masks."""

import asyncio
from contextlib import AsyncExitStack

import pytest
import yaml

from trunkline import Host
from trunkline.runtime.configuration import ConfigurationLoader
from trunkline.runtime.runtime import Runtime
from workspace import code_of, until

TOKEN = "Zq8x7Kp2Lm9Hh41Ww0Tt5Yy6"
SLOW = {"amount": 1, "acts": ["await release"]}


@pytest.fixture
async def open_runtime(space):
    async with AsyncExitStack() as stack:

        async def open_runtime(**keys):
            space.configure(**keys)
            return await stack.enter_async_context(Runtime.open(space.registry))

        yield open_runtime


async def start_behind_another(space, runtime, call):
    """Two calls, of which the second has passed the guards and waits for the first."""
    first = asyncio.create_task(call("first"))
    await until(lambda: space.noted("call"))
    before = set(runtime.audit_log.running)
    second = asyncio.create_task(call("second"))
    running = runtime.audit_log.running
    await until(lambda: any(running[id_].arguments is not None for id_ in running.keys() - before))
    return first, second


async def test_a_waiting_workflow_does_not_pass_an_approval_that_is_now_needed(space, open_runtime):
    failing = {"amount": 2, "acts": ["fail"]}
    steps = [
        {"id": "a", "tool": "u__pay", "arguments": SLOW},
        {"id": "b", "tool": "u__pay", "arguments": failing, "needs": ["a"]},
    ]
    (folder := space.folder / "skills" / "job").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: job\ndescription: A job.\n---\n")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    host = Host(runtime := await open_runtime(skills=["skills"]))
    calls = await start_behind_another(space, runtime, lambda _: host.call("skills__job", key="k"))
    space.configure(skills=["skills"], approve=["skills__job"])
    await runtime.reload()
    space.release()
    assert list(map(code_of, await asyncio.gather(*calls))) == ["DOWNSTREAM_ERROR", "UNAVAILABLE"]
    assert code_of(await host.call("skills__job", key="k")) == "APPROVAL_REQUIRED"
    assert [effect["arguments"] for effect in space.noted("effect")] == [SLOW]


async def test_a_waiting_call_shows_no_piece_of_a_new_credential(space, open_runtime):
    host = Host(runtime := await open_runtime(approve=["write"]))
    arguments = SLOW | {"to": " ".join([TOKEN] * 400)}

    def pay(key):
        approve = (lambda _: True) if key == "first" else None
        return host.call("u__pay", arguments, key=key, approve=approve)

    first, second = await start_behind_another(space, runtime, pay)
    space.configure(approve=["write"], principals={"ann": {"token": TOKEN}})
    await runtime.reload()
    space.release()
    await first
    assert code_of(await second) == "APPROVAL_REQUIRED"
    [waiting] = await host.approvals()
    assert "masked" in waiting["summary"]
    assert TOKEN[:6] not in waiting["summary"] and TOKEN[-6:] not in waiting["summary"]


async def test_a_token_that_is_learned_during_a_reload_stays_masked(
    space, open_runtime, monkeypatch
):
    runtime, load_changes = await open_runtime(), ConfigurationLoader.load_changes

    def load_and_then_learn(*arguments):
        configuration = load_changes(*arguments)
        runtime.policy.secrets.learn(TOKEN)
        return configuration

    monkeypatch.setattr(ConfigurationLoader, "load_changes", load_and_then_learn)
    space.configure(limits={"retries": 1})
    await runtime.reload()
    assert runtime.policy.settings.limits.retries == 1
    assert (await Host(runtime).call("u__say", {"text": TOKEN})).text == "[masked ***]"
