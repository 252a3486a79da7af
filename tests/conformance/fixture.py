"""What the conformance suite's server scenarios call for, on stdio.

python tests/conformance/fixture.py old|new
"""

import asyncio
import base64
import io
import json
import struct
import sys
import wave
import zlib

from fixture_server import ROOTS, Fixture, form, sample, text

STRING = {"type": "string"}
NAME = form("What is your name?", name=STRING)
CONFIRM = form("Please confirm", ok={"type": "boolean"})
fixture = Fixture(sys.argv[1])


def pixel():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    chunks = map(chunk, (header, b"IDAT" + zlib.compress(b"\0\xff\0\0"), b"IEND"))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)).decode()


def silence():
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(16))
    return base64.b64encode(sound.getvalue()).decode()


def embedded(uri, content):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": content}}


def giving(make):
    async def work(request):
        return make(request.arguments) if callable(make) else make

    return work


def asking(*rounds, saying="Answers"):
    async def work(request):
        return f"{saying}: {json.dumps([await request.ask(**round_) for round_ in rounds])}"

    return work


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


IMAGE = {"type": "image", "data": pixel(), "mimeType": "image/png"}
for name, blocks in {
    "test_simple_text": [text("This is a simple text response for testing.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": silence(), "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource", "Embedded.")],
    "test_multiple_content_types": [text("Three kinds:"), IMAGE, embedded("test://mixed", "Mixed")],
}.items():
    fixture.tool(giving({"content": blocks}), name)
fixture.tool(
    giving({"content": [text("It always fails.")], "isError": True}), "test_error_handling"
)

DEFAULTS = form(
    "Check these",
    name=STRING | {"default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status=STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
OPTIONS = STRING | {"enum": ["option1", "option2", "option3"]}
ENUMS = form(
    "Choose",
    untitledSingle=OPTIONS,
    titledSingle=STRING | {"oneOf": titled("value1", "value2", "value3")},
    legacyEnum=STRING | {"enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": OPTIONS},
    titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2", "value3")}},
)
fixture.tool(asking({"defaults": DEFAULTS}), "test_elicitation_sep1034_defaults")
fixture.tool(asking({"enums": ENUMS}), "test_elicitation_sep1330_enums")
fixture.tool(asking({"user_name": NAME}), "test_streaming_elicitation")
fixture.tool(asking({"greeting": sample("Say hello")}), "test_missing_capability")
for name, work in {
    "elicitation": asking({"user_name": NAME}, saying="Hello"),
    "sampling": asking({"capital_question": sample("What is the capital of France?")}),
    "list_roots": asking({"client_roots": ROOTS}),
    "request_state": asking({"confirm": CONFIRM}, saying="state-ok"),
    "tampered_state": asking({"confirm": CONFIRM}),
    "multiple_inputs": asking({"user_name": NAME, "greeting": sample("Hi"), "client_roots": ROOTS}),
    "multi_round": asking({"step1": NAME}, {"step2": form("Which colour?", color=STRING)}),
}.items():
    fixture.tool(work, f"test_input_required_result_{name}")


@fixture.tool
async def test_input_required_result_capabilities(request):
    questions = {"user_name": NAME, "greeting": sample("Say hello")}
    return json.dumps(await request.ask(**{k: q for k, q in questions.items() if request.can(q)}))


async def test_sampling(request):
    return f"LLM response: {await request.ask(reply=sample(request.arguments['prompt']))}"


async def test_elicitation(request):
    question = form(request.arguments["message"], username=STRING, email=STRING)
    return f"User response: {await request.ask(user=question)}"


async def test_tool_with_logging(request):
    for step in ("execution started", "processing data", "execution completed"):
        await request.log("info", f"Tool {step}")
        await asyncio.sleep(0.05)
    return "Logged."


fixture.tool(test_sampling, arguments=["prompt"])
fixture.tool(test_elicitation, arguments=["message"])
fixture.tool(test_tool_with_logging)
fixture.tool(test_tool_with_logging, "test_logging_tool")


@fixture.tool
async def test_tool_with_progress(request):
    for done in (0, 50, 100):
        await request.ctx.session.report_progress(done, 100)
        await asyncio.sleep(0.05)
    return "Done."


@fixture.tool
async def test_trigger_tool_change(_):
    fixture.tool(giving("New."), f"added_{len(fixture.tools)}")
    await fixture.changed("tools")
    return "Changed."


@fixture.tool
async def test_trigger_prompt_change(_):
    fixture.prompt(giving([text("New.")]), f"added_{len(fixture.prompts)}")
    await fixture.changed("prompts")
    return "Changed."


async def prompt_that_asks(request):
    question = form("What context should the prompt use?", context=STRING)
    return [text(json.dumps(await request.ask(user_context=question)))]


fixture.prompt(giving([text("This is a simple prompt for testing.")]), "test_simple_prompt")
fixture.prompt(giving([IMAGE, text("Describe the image.")]), "test_prompt_with_image")
fixture.prompt(prompt_that_asks, "test_input_required_result_prompt")
fixture.prompt(
    giving(lambda given: [text(f"arg1={given['arg1']!r}, arg2={given['arg2']!r}")]),
    "test_prompt_with_arguments",
    ["arg1", "arg2"],
)
fixture.prompt(
    giving(lambda given: [embedded(given["resourceUri"], "Embedded."), text("Read it.")]),
    "test_prompt_with_embedded_resource",
    ["resourceUri"],
)

fixture.resource("test://static-text", "static_text", mimeType="text/plain", text="Static text.")
fixture.resource("test://static-binary", "static_binary", mimeType="image/png", blob=pixel())
fixture.resource("test://watched-resource", "watched", mimeType="text/plain", text="Watched.")
fixture.template(
    "test://template/{id}/data",
    "data",
    lambda id_: {"mimeType": "application/json", "text": json.dumps({"id": id_})},
)

if __name__ == "__main__":
    fixture.run()
