"""A call that another call makes names that one as its parent in the record."""

import yaml


def parents(calls):
    tools = {call["id"]: call["tool"] for call in calls}
    return sorted((call["tool"], tools.get(call["parent"], "")) for call in calls)


async def test_each_step_names_the_workflow_that_it_is_in(space, both_stores):
    steps = {
        "outer": [{"id": "a", "tool": "u__inspect"}, {"id": "b", "tool": "skills__inner"}],
        "inner": [{"id": "a", "tool": "u__pay", "arguments": {"amount": 1}}],
    }
    for name in steps:
        (folder := space.folder / "skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A job.\n---\n")
        (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps[name]}))
    async with space.open(skills=["skills"]) as host:
        assert (await host.call("skills__outer")).error is None
        assert parents(await host.calls()) == [
            ("skills__inner", "skills__outer"),
            ("skills__outer", ""),
            ("u__inspect", "skills__outer"),
            ("u__pay", "skills__inner"),
        ]


async def test_a_status_check_names_its_write(space):
    settings = {"idempotency_key": "request_id", "status_tool": "payment_status"}
    server = space.stdio(tools={"pay_once": settings})
    async with space.open({"u": server}, limits={"retries": 0}) as host:
        assert (await host.call("u__pay_once", {"amount": 1, "acts": ["die"]})).error is None
        expected = [("u__pay_once", ""), ("u__payment_status", "u__pay_once")]
        assert parents(await host.calls()) == expected
