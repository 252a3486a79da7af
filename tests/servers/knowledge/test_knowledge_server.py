import json
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from embeddings_service import serve_embeddings
from trunkline_common.server_kit.caller import LOCAL
from trunkline_knowledge.knowledge_base import KnowledgeBase
from trunkline_knowledge.server import build_service

PROGRAM = str(Path(sys.executable).with_name("trunkline-knowledge"))
SAMPLES = Path(__file__).parents[3] / "examples/company/knowledge"


async def call(client, tool, **arguments):
    return json.loads((await client.call_tool(tool, arguments)).content[0].text)


async def test_a_hit_is_cited_and_its_uri_is_a_resource(indexed):
    indexed.put("vpn.md", "# VPN\n## Drops\nUpdate the client.")
    indexed.index()
    async with Client(build_service(indexed.knowledge_base).server) as client:
        found = await call(client, "search_knowledge", query="client")
        [hit] = found["hits"]
        page = await call(client, "read_document", document=hit["uri"])
        resource = await client.read_resource(hit["uri"])
        blank = await call(client, "search_knowledge", query=" ")
    assert (hit["document"], hit["title"], hit["location"]) == ("docs/vpn.md", "VPN", "VPN > Drops")
    assert found["confident"] and json.loads(resource.contents[0].text) == page
    assert blank["error"]["code"] == "INVALID_ARGUMENT"


async def test_a_seeded_server_answers_by_keywords_when_its_model_is_missing(tmp_path):
    flags = ["--db", tmp_path / "k.db", "--seed", SAMPLES, "--embeddings", tmp_path / "none"]
    command = StdioServerParameters(command=PROGRAM, args=["serve", "--watch", *map(str, flags)])
    async with Client(command) as client:
        found = await call(client, "search_knowledge", query="ERR_POOL_EXHAUSTED")
    assert found["hits"][0]["document"] == "knowledge/runbooks/services.md"


def test_index_names_what_it_could_not_read_and_uses_an_endpoint(indexed, tmp_path, monkeypatch):
    indexed.put("a.md", "Printers")
    indexed.put("c.md", "Poison")
    indexed.put("b\x1b.pdf", "no")
    monkeypatch.setenv("TRUNKLINE_EMBEDDINGS_KEY", "sesame")
    with serve_embeddings() as service:
        service.refusal = lambda texts: [400] if "c\nPoison" in texts else None
        model = ["--embeddings", "synonyms", "--embeddings-url", service.endpoint.base_url]
        command = [PROGRAM, "index", indexed.folder, "--db", tmp_path / "k.db", *model]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "2 read, 0 unchanged, 1 unreadable" in done.stdout and "b\\x1b.pdf: " in done.stderr
    assert "a\nPrinters" in service.texts and service.keys == {"Bearer sesame"}
    assert "no vector: 1, in docs/c.md" in done.stderr


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    with KnowledgeBase.open(tmp_path_factory.mktemp("company") / "k.db") as knowledge_base:
        assert knowledge_base.indexer.sync(knowledge_base.indexer.add([SAMPLES])).problems == []
        yield knowledge_base


@pytest.mark.parametrize(
    ("query", "phrase"),
    [
        ("ERROR gw-2 GET /portal/home 401 ERR_TOKEN_EXPIRED token_age=361s", "chronyc"),
        ("登录失败", "chronyc"),
        ("数据权限怎么申请", "RBAC"),
        ("供应商准入条件", "ISO 9001"),
        ("What is a clerk's payment approval limit?", "5,000"),
        ("contract risk: automatic renewal", "5%"),
    ],
)
def test_the_sample_company_answers_its_own_questions(company, query, phrase):
    found = company.search(LOCAL, [query], 2)
    assert found.confident and any(phrase in hit.text for hit in found.hits)
