"""The registry's `embeddings`, and the places of models, reach only Trunkline's own servers."""

import shutil
import sys
from pathlib import Path

import pytest

from embeddings_service import serve_embeddings
from trunkline import Host
from trunkline.registry.loader import load_registry
from trunkline.runtime.runtime import Runtime
from trunkline.sources.mcp.own_servers import search_environment
from trunkline_common.errors import UsageError
from trunkline_common.search.options import embeddings_from
from trunkline_common.search.settings import DEFAULT_MODEL
from workspace import until

ENDPOINT = {"base_url": "http://127.0.0.1:9/v1", "model": "m", "api_key": "sesame-sesame"}
INSTALLED = Path(sys.executable).with_name("trunkline-knowledge")


def environment(space, server, **keys):
    space.configure({"s": server}, **keys)
    registry = load_registry(space.registry)
    return search_environment(registry.settings.servers["s"], registry)


def knowledge(space, *args):
    (space.folder / "car.md").write_text("car")
    return {"command": "trunkline-knowledge", "args": ["serve", "--seed", "car.md", *args]}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRUNKLINE_CACHE", str(tmp_path / "cache"))


async def test_our_server_uses_the_endpoint_of_the_registry_and_follows_an_edit(space):
    async def finds_by_meaning():
        result = await host.call("k__search_knowledge", {"query": "automobile"})
        return bool(result.data and result.data["hits"])

    with serve_embeddings() as service:
        servers = {"k": knowledge(space)}
        space.configure(servers, embeddings="off")
        async with Runtime.open(space.registry) as runtime:
            host = Host(runtime)
            assert not await finds_by_meaning()
            space.configure(servers, embeddings=service.endpoint.model_dump())
            await runtime.reload()
            await until(finds_by_meaning)
    assert "car" in service.texts and service.keys == {"Bearer sesame"}
    assert list((space.folder / "cache").glob("vectors-*"))


async def test_the_key_does_not_go_to_an_endpoint_that_the_server_names(space):
    with serve_embeddings() as own:
        server = knowledge(space, "--embeddings=m", "--embeddings-url", own.endpoint.base_url)
        async with space.open({"k": server}, embeddings=ENDPOINT) as host:
            assert (await host.call("k__search_knowledge", {"query": "automobile"})).data["hits"]
    assert own.keys == {None}


@pytest.mark.parametrize("command", ["trunkline-knowledge", "trunkline-tickets", str(INSTALLED)])
def test_the_setting_and_the_places_of_models_are_passed(space, monkeypatch, command):
    monkeypatch.chdir(space.folder)
    for name, value in {"HF_HUB_OFFLINE": "1", "HF_HOME": "hub", "HF_TOKEN": "t", "X": "x"}.items():
        monkeypatch.setenv(name, value)
    env = environment(space, {"command": command}, embeddings="multilingual")
    assert (env["TRUNKLINE_EMBEDDINGS"], env["HF_HUB_OFFLINE"]) == ("multilingual", "1")
    assert env["HF_HOME"] == str(space.folder / "hub") and not {"HF_TOKEN", "X"} & env.keys()
    env = environment(space, {"command": command, "cwd": "/"}, embeddings="./mine")
    assert env["TRUNKLINE_EMBEDDINGS"] == str(space.folder / "mine")


def test_a_server_that_is_not_ours_gets_nothing(space):
    shutil.copy(INSTALLED, space.folder)
    (space.folder / "trunkline-tickets").symlink_to(sys.executable)
    for server in (
        space.stdio(),
        {"command": "./trunkline-knowledge"},
        {"command": "./trunkline-tickets"},
        {"command": "./none/trunkline-tickets"},
        {"command": "sh", "args": ["-c", "trunkline-knowledge serve"]},
        {"command": "trunkline-files"},
        {"url": "http://127.0.0.1:9/trunkline-knowledge"},
    ):
        assert environment(space, server, embeddings=ENDPOINT) == {}


@pytest.mark.parametrize(
    "own",
    [
        {"args": ["serve", "--embeddings", "off"]},
        {"env": {"TRUNKLINE_EMBEDDINGS": "off"}},
        {"env": {"TRUNKLINE_EMBEDDINGS_URL": "http://127.0.0.1:8/v1"}},
    ],
)
def test_a_server_that_chooses_its_model_gets_only_the_places(space, own):
    env = environment(space, {"command": "trunkline-tickets", **own}, embeddings=ENDPOINT)
    assert "TRUNKLINE_CACHE" in env and not any("EMBEDDINGS" in name for name in env)


def test_a_flag_replaces_both_variables(monkeypatch):
    assert embeddings_from(None, None) == DEFAULT_MODEL
    monkeypatch.setenv("TRUNKLINE_EMBEDDINGS_URL", ENDPOINT["base_url"])
    with pytest.raises(UsageError, match="Set TRUNKLINE_EMBEDDINGS"):
        embeddings_from(None, None)
    monkeypatch.setenv("TRUNKLINE_EMBEDDINGS", "m")
    assert embeddings_from(None, None).base_url == ENDPOINT["base_url"]
    assert embeddings_from("multilingual", None) == "multilingual"
