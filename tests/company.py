"""The sample company's registry, with the shipped skills, for tests of `ask`."""

import yaml

from workspace import ROOT


def configure_company(space, *down, **keys):
    """It searches by keywords alone. The servers that are named are down."""
    settings = yaml.safe_load((ROOT / "registry.yaml").read_text(encoding="utf-8"))
    for name in down:
        settings["servers"][name]["command"] = "no-such-program"
    if not (space.folder / "examples").exists():
        (space.folder / "examples").symlink_to(ROOT / "examples")
    keys = {
        "shipped_skills": True,
        "embeddings": "off",
        "principals": settings["principals"],
    } | keys
    space.configure(settings["servers"], **keys)
    return space.registry


async def answer(host, text, **options):
    run = await host.ask(text, **options)
    assert run.state == "FINISHED", run.question or run.reason
    assert "could not be written" not in run.answer
    return run.answer
