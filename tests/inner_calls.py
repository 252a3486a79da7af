"""A record with code that calls tools and a skill, stops for an approval, and goes on."""

from types import SimpleNamespace

import yaml

from browser import PRINCIPALS
from trunkline import Host

CODE = (
    "# <script>alert(1)</script> \x1b[2J \u202e\r"
    "for n in range(60):\n"
    '    await call("u__say", {"text": f"row {n}"})\n'
    "try:\n"
    '    await call("u__say", {"text": "broken", "acts": ["fail"]})\n'
    "except RuntimeError:\n"
    "    pass\n"
    'await call("u__tally", {})\n'
    'await call("skills__tidy", {})\n'
)


def configure_code(space, **keys):
    steps = [
        {"id": "look", "tool": "u__say", "arguments": {"text": "looking"}},
        {"id": "wipe", "tool": "u__wipe", "arguments": {"table": "old"}, "needs": "look"},
    ]
    (folder := space.folder / "skills/tidy").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: tidy\ndescription: Wipes a table.\n---\nGo.")
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    space.configure(
        principals=PRINCIPALS, skills=["skills"], expose="code", embeddings="off", **keys
    )


async def run_code_twice(space):
    """The ids of the clerk's two calls, and of the approval between them."""
    async with Host.open(space.registry) as host:
        stopped = await host.call("run_code", {"code": CODE}, principal="clerk")
        approval = stopped.error.details["approval_id"]
        await host.approve(approval, principal="manager")
        assert not (await host.call("run_code", {"code": CODE}, principal="clerk")).error
        second, first = await host.calls(principal="clerk", tool="run_code")
    return SimpleNamespace(first=first["id"], second=second["id"], approval=approval)
