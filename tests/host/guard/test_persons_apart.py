"""Random calls and decisions of several persons, against a model of what each one owns."""

import asyncio
import json
import random
import re
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from accounts_server import accounts_server, token_of
from trunkline import Host
from trunkline_common.errors import Failure
from workspace import code_of

pytestmark = pytest.mark.usefixtures("both_stores")

NAMES = [f"person{letter}" for letter in "ABCDE"]
ROLES = {
    "staff": {"scopes": ["*"], "self_approve": False},
    "lead": {"scopes": ["approve"]},
}
TEXTS = ["x", "y", "z" * 300]
"""Few, so that persons often make identical calls. The last gives a result with a handle."""


@dataclass
class Person:
    """What one person does, and what they should then have."""

    name: str
    host: Host
    random: random.Random
    handles: list
    """Everyone's, each with its owner."""
    token: str | None = None
    requests: dict = field(default_factory=dict)
    approved: set = field(default_factory=set)
    standing: str | None = None
    keys: set = field(default_factory=set)
    effects: list = field(default_factory=list)
    seen: list = field(default_factory=list)

    @property
    def who(self):
        return {"principal": "staff", "person": self.name}

    async def call(self, tool, text, **options):
        result = await self.host.call(f"a__{tool}", {"text": text}, **self.who, **options)
        self.seen.append(result.raw)
        assert (code_of(result) == "PERMISSION_DENIED") == (self.token is None), result.text
        return result

    async def change_secret(self):
        if self.token and self.random.random() < 0.3:
            await self.host.forget_secret("api", **self.who)
            self.token = None
        else:
            self.token = token_of(self.name, self.random.randrange(10))
            await self.host.set_secret("api", self.token, **self.who)

    async def read(self):
        result = await self.call("whoami", text := self.random.choice(TEXTS))
        assert result.error or result.text == f"{self.name}:{text}"

    async def have_token_echoed(self):
        await self.call("leak", self.random.choice(["", "fail"]))

    async def write_with_key(self):
        text, key = self.random.choice(TEXTS), self.random.choice("kl")
        result = await self.call("save", text, key=key)
        if self.token:
            assert result.text == f"{self.name}:{text}"
            assert bool(result.earlier_call) == ((text, key) in self.keys)
            if not result.earlier_call:
                self.effects.append((self.name, "save", text))
            self.keys.add((text, key))

    async def write_with_approval(self):
        result = await self.call("wipe", text := self.random.choice(TEXTS))
        if self.token and (text in self.approved or self.standing):
            assert result.text == f"{self.name}:{text}"
            self.approved.discard(text)
            self.effects.append((self.name, "wipe", text))
        elif self.token:
            assert code_of(result) == "APPROVAL_REQUIRED"
            self.requests[text] = result.error.details["approval_id"]

    async def have_decided(self):
        if self.standing:
            await self.host.withdraw(self.standing[0], **self.who)
            self.approved.discard(self.standing[1])
            self.standing = None
        elif self.requests:
            text, id_ = self.requests.popitem()
            other = self.random.choice([name for name in NAMES if name != self.name])
            for decide in (self.host.approve, self.host.reject, self.host.withdraw):
                with pytest.raises(Failure, match="needs the scope"):
                    await decide(id_, principal="staff", person=other)
            duration = self.random.choice([None, timedelta(hours=1)])
            await self.host.approve(id_, duration=duration, principal="lead")
            self.approved.add(text)
            if duration:
                self.standing, self.requests = (id_, text), {}

    async def use_handles(self):
        long = {"name": "a__whoami", "arguments": {"text": TEXTS[-1]}}
        result = await self.host.call("call_tool", long, **self.who)
        self.handles += [(one, self.name) for one in re.findall(r"res_\w+", result.text)]
        for handle, owner in self.handles[-3:]:
            result = await self.host.call("read_result", {"handle": handle}, **self.who)
            self.seen.append(result.raw)
            assert (code_of(result) == "NO_DATA") == (owner != self.name)

    async def look_around(self):
        await self.host.remember(f"I am {self.name}", **self.who)
        for listing in (self.host.calls, self.host.memories, self.host.secrets, self.host.tools):
            self.seen.append(await listing(**self.who))
        self.seen.append(await self.host.approvals(all=True, **self.who))
        self.seen.append([row async for row in self.host.export_calls(**self.who)])

    async def act(self, steps):
        actions = [self.change_secret, self.read, self.have_token_echoed, self.write_with_key]
        actions += [self.write_with_approval, self.have_decided, self.use_handles]
        for action in self.random.choices(actions, [2, 2, 1, 2, 4, 2, 1], k=steps):
            await action()
        await self.look_around()


@pytest.mark.parametrize("seed", range(3))
async def test_no_result_secret_or_approval_crosses_between_persons(space, seed):
    async with accounts_server(has_sessions=seed % 2 == 1) as server:
        servers = {"a": server.entry(tools={"whoami": {"cache": 60}})}
        async with space.open(servers, principals=ROLES, limits={"result_chars": 100}) as host:
            handles = []
            persons = [
                Person(name, host, random.Random(f"{seed} {name}"), handles) for name in NAMES
            ]
            await asyncio.gather(*(person.act(40) for person in persons))
            audited = json.dumps([await host.calls(limit=10_000), await host.approvals(all=True)])
    for person in persons:
        seen = json.dumps(person.seen)
        assert set(re.findall(r"person[A-E]", seen)) == {person.name}
        assert "x9Qz7Lm3" not in seen + audited
        assert [effect for effect in server.effects if effect[0] == person.name] == person.effects
    assert {effect[1] for effect in server.effects} == {"save", "wipe"}
