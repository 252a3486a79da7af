"""The programs in examples/, with the providers' own SDKs against a scripted model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripted_model import ScriptedModel, says
from workspace import Workspace

EXAMPLES = Path(__file__).parents[2] / "examples"


def completion(**message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return says("", raw=json.dumps({"object": "chat.completion", "choices": [choice]}))


def function_call(id_, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return completion(tool_calls=[{"id": id_, "type": "function", "function": function}])


def anthropic_message(*blocks, stop="end_turn"):
    head = {"id": "msg", "type": "message", "role": "assistant", "model": "main"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    return says("", raw=json.dumps(head | {"content": blocks, "stop_reason": stop, "usage": usage}))


def run_example(name, folder, model, provider, stdin=""):
    variables = {
        f"{provider.upper()}_BASE_URL": model.settings(provider)["main"]["base_url"],
        f"{provider.upper()}_API_KEY": "unused",
        "MODEL": "main",
        "TRUNKLINE_REGISTRY": "",
    }
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, "Do it."],
        cwd=folder,
        env=os.environ | variables,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(("answer", "state"), [("y", "cancelled"), ("n", "packed")])
def test_the_openai_example_asks_before_its_destructive_function(tmp_path, answer, state):
    script = [
        function_call("a", "shop__cancel_order", number=7),
        function_call("b", "shop__find_order", number=7),
        lambda request: completion(content=f"It is {json.loads(request.results[-1])['state']}."),
    ]
    with ScriptedModel(main=script) as model:
        done = run_example("openai_chat.py", tmp_path, model, "openai", f"{answer}\n")
    assert done.stdout.startswith("Run shop__cancel_order with number=7?")
    assert done.stdout.endswith(f"It is {state}.\n")
    assert {"shop__find_order", "shop__cancel_order"} <= set(model.sent()[0].tools)


def test_the_anthropic_example_reads_a_ticket_and_refuses_a_write(tmp_path):
    def use(id_, name, **arguments):
        return {"type": "tool_use", "id": id_, "name": name, "input": arguments}

    def answer(request):
        ticket, refusal = map(json.loads, request.results)
        text = f"{ticket['status']}; {refusal['error']['message']}"
        return anthropic_message({"type": "text", "text": text})

    Workspace(tmp_path).run("init")
    with (tmp_path / "registry.yaml").open("a") as registry:
        registry.write("embeddings: off\n")
    read = use("a", "tickets__get_ticket", key="OPS-3")
    write = use("b", "tickets__create_ticket", project="OPS", title="Printer jam")
    with ScriptedModel(main=[anthropic_message(read, write, stop="tool_use"), answer]) as model:
        done = run_example("anthropic_chat.py", tmp_path, model, "anthropic")
    assert done.stdout == "in progress; This program only reads.\n"
    assert "Calling tickets__get_ticket" in done.stderr
