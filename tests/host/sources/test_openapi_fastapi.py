"""A FastAPI service, called through the document that it serves. It does its own decoding."""

from typing import Annotated, Literal

import pytest
from fastapi import Cookie, FastAPI, Form, Header, HTTPException, Query, UploadFile
from pydantic import BaseModel

from loopback import serving
from workspace import code_of

ODD = "a&b=c+d %41?#é;中"
app = FastAPI()


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    breed: str | None = None


class Folder(BaseModel):
    id: int
    children: list["Folder"] = []


@app.get("/items/{name}", operation_id="find", summary="Look up a lighthouse keeper")
def find(
    name: str,
    tags: Annotated[list[str] | None, Query()] = None,
    exact: bool = False,
    x_trace: Annotated[str | None, Header()] = None,
    theme: Annotated[str | None, Cookie()] = None,
):
    if name == "nobody":
        raise HTTPException(404, "There is no such keeper.")
    return {"name": name, "tags": tags, "exact": exact, "x-trace": x_trace, "theme": theme}


@app.put("/folders/{id}", operation_id="save")
def save(id: str, folder: Folder, idempotency_key: Annotated[str | None, Header()] = None):
    return {"id": id, "folder": folder, "has_key": bool(idempotency_key)}


@app.post("/pets", operation_id="adopt", status_code=201)
def adopt(pet: Cat | Dog):
    return pet


@app.post("/sums", operation_id="add")
def add(numbers: list[int]):
    return sum(numbers)


@app.post("/notes", operation_id="note")
def note(text: Annotated[str, Form()], labels: Annotated[list[str], Form()]):
    return {"text": text, "labels": labels}


@app.post("/files", operation_id="upload")
async def upload(files: list[UploadFile], title: Annotated[str, Form()]):
    return [title, *[[f.filename, f.content_type, (await f.read()).hex()] for f in files]]


@pytest.fixture
async def host(space):
    async with serving(app) as origin:
        entry = {"openapi": f"{origin}/openapi.json"}
        async with space.open({"f": entry}, embeddings="off") as host:
            yield host


async def test_parameters_arrive_as_they_were_given(host):
    given = {"name": ODD, "tags": [ODD, "a,b", ""], "exact": True, "x-trace": "t 1", "theme": "a="}
    assert (await host.call("f__find", given)).data == given
    for theme in ("50%", "a%20b"):
        assert (await host.call("f__find", {"name": "a", "theme": theme})).data["theme"] == theme
    missing = await host.call("f__find", {"name": "nobody", "tags": None})
    assert code_of(missing) == "NO_DATA" and "no such keeper" in missing.text
    assert (await host.search("lighthouse keeper"))["tools"][0]["name"] == "f__find"


async def test_json_bodies_arrive(host):
    children = [{"id": 2**70, "children": []}]
    saved = await host.call("f__save", {"id": "a", "body_id": 1, "children": children})
    assert saved.data == {"id": "a", "folder": {"id": 1, "children": children}, "has_key": True}
    for pet in ({"kind": "cat", "lives": 9}, {"kind": "dog", "breed": None}):
        assert (await host.call("f__adopt", pet)).data == pet
    refused = await host.call("f__adopt", {"kind": "cat"})
    assert code_of(refused) == "INVALID_ARGUMENT" and "lives" in refused.text
    assert (await host.call("f__add", {"body": [1, 2]})).data == 3


async def test_forms_and_files_arrive(host):
    form = {"text": f"{ODD}\r\n", "labels": [ODD, "b"]}
    assert (await host.call("f__note", form)).data == form
    files = [{"filename": "é.png", "base64": "AAE="}, "hi"]
    assert (await host.call("f__upload", {"files": files, "title": ODD})).data == [
        ODD,
        ["é.png", "image/png", "0001"],
        ["files", "application/octet-stream", "6869"],
    ]
