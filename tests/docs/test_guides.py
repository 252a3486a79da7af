"""Runs the README, docs/teams.md and docs/guides/, and compares the output with what they show.

    pytest tests/docs                     # check the pages
    REFRESH_DOCS=1 pytest tests/docs      # write the real output into them; then read the diff

Each page runs from top to bottom in an empty home folder of its own.

- In a `console` block, a line that starts with `$ ` is a command, and the lines below it are its
  output. A command may fail only if its output has the word "error". One that ends in `&` runs
  until the end of the page.
- A block after the words "Save this as `FILE`:" is written to that file.
- Any other `yaml` block is a part of a registry, and is only checked against its schema.
- An `sh` block is not run. It is for commands that need the network, such as installing.
- A value that differs between runs is a placeholder: `<id>`, `<time>`, `<port>`, `<home>` or
  `<bin>`. In a command, a placeholder stands for the value that was last printed.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import date, timedelta
from pathlib import Path

import pytest
import yaml

from fork_server import forked
from scripted_model import ScriptedModel, says
from trunkline.registry.schema import Settings
from trunkline_common.search.settings import DEFAULT_MODEL

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PAGES = [ROOT / "README.md", ROOT / "docs/teams.md", *sorted((ROOT / "docs/guides").glob("*.md"))]
TIMEOUT_SECONDS = 90

BLOCK = re.compile(
    r"(?:Save\sthis\sas\s`(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<body>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"^\$ (?P<command>.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)
NO_MODEL_WARNING = re.compile(r"^.*Searching by keywords only\..*\n", re.MULTILINE)


class Terminal:
    """Runs the commands of one page, in a home folder of its own."""

    def __init__(self, home, scripts, variables):
        self.home = self.folder = home.resolve()
        self.environment = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([str(scripts), str(BIN), os.environ["PATH"]]),
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",  # so stdout and stderr keep their order, as on a terminal
            **variables,
        }
        days = "|".join(str(date.today() + timedelta(days=n)) for n in (-1, 0, 1))
        self.patterns = {
            re.escape(str(self.home)): "<home>",
            re.escape(str(BIN)): "<bin>",
            r"\bcall_[0-9a-f]{21}\b": "call_<id>",
            r"\bapr_[0-9a-f]{21}\b": "apr_<id>",
            r"127\.0\.0\.1:\d+": "127.0.0.1:<port>",
            rf"(?:{days})(?: \d\d:\d\d:\d\d)?": "<time>",
        }
        self.last_values = {}
        self.cleanup = ExitStack()
        prevent_model_download(self.home)

    def save(self, name, text):
        path = self.home / name[2:] if name.startswith("~/") else self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    def run(self, command):
        """Return the command's output, with placeholders."""
        for placeholder, value in self.last_values.items():
            command = command.replace(placeholder, value)
        if command.startswith("cd "):
            self.folder = (self.folder / command[3:]).resolve(strict=True)
            return ""
        log = self.home / f".output-{time.monotonic_ns()}"
        process = self._start(command.removesuffix("&"), log)
        if command.endswith("&"):
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not re.search(r"http://.*\n", log.read_text("utf-8")):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
        else:
            process.wait(TIMEOUT_SECONDS)
        output = NO_MODEL_WARNING.sub("", log.read_text("utf-8"))
        assert "Traceback" not in output, f"{command}\n{output}"
        assert not process.returncode or "error" in output.lower(), f"{command} failed\n{output}"
        return "".join(line.rstrip() + "\n" for line in self._with_placeholders(output))

    def _start(self, command, log):
        with log.open("wb") as output:
            process = subprocess.Popen(
                ["bash", "-o", "pipefail", "-c", command],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.cleanup.callback(stop, process)
        return process

    def _with_placeholders(self, output):
        for pattern, placeholder in self.patterns.items():
            for value in re.findall(pattern, output):
                self.last_values[placeholder] = value
                # Two spaces end a table's cell, which must keep its width.
                output = output.replace(f"{value}  ", f"{placeholder:{len(value)}}  ")
            output = re.sub(pattern, placeholder, output)
        return output.splitlines()


def stop(process):
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def prevent_model_download(home):
    """Put an empty embedding model in the cache, so that search uses keywords and no network.

    A variable such as HF_HUB_OFFLINE would not do: the host does not pass it to its servers.
    """
    model = home / ".cache/huggingface/hub" / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    files = {"refs/main": "0", "snapshots/0/tokenizer.json": "", "snapshots/0/model.onnx": ""}
    for name, text in files.items():
        (model / name).parent.mkdir(parents=True, exist_ok=True)
        (model / name).write_text(text)


def completion(**message):
    """A turn of the scripted model that is one JSON response, for a client that does not stream."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return says("", raw=json.dumps({"object": "chat.completion", "choices": [choice]}))


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    """A folder of scripts that fork our commands."""
    folder = tmp_path_factory.mktemp("scripts")
    for program in BIN.glob("trunkline*"):
        (folder / program.name).write_text(f'#!/bin/sh\nexec {shlex.join(forked(program))} "$@"\n')
        (folder / program.name).chmod(0o755)
    return folder


@pytest.fixture
def terminal(tmp_path, scripts):
    """A terminal whose OpenAI client reaches a scripted model, for the Python guide."""
    function = {"name": "tickets__get_ticket", "arguments": '{"key": "OPS-3"}'}
    script = [
        completion(tool_calls=[{"id": "call_1", "type": "function", "function": function}]),
        lambda request: completion(
            content=f"OPS-3 is {json.loads(request.results[-1])['status']}."
        ),
    ]
    with ScriptedModel(main=script) as model:
        url = model.settings()["main"]["base_url"]
        variables = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "MODEL": "main"}
        terminal = Terminal(tmp_path, scripts, variables)
        with terminal.cleanup:
            yield terminal


def with_real_output(page, terminal):
    """Run a page, and return its text with the output that each command really gave."""

    def run_command(match):
        return f"$ {match['command']}\n{terminal.run(match['command'])}"

    def run_block(match):
        if match["file"]:
            terminal.save(match["file"], match["body"])
        elif match["language"] == "console":
            assert match["body"].startswith("$ "), f"This block has no command:\n{match[0]}"
            return f"```console\n{COMMAND.sub(run_command, match['body'])}```"
        elif match["language"] == "yaml":
            part = yaml.safe_load(re.sub(r"\$\{\w+\}", "abcd", match["body"]))
            Settings.model_validate({"servers": {}} | part)
        else:
            assert match["language"] == "sh", f"This block is neither saved nor run:\n{match[0]}"
        return match[0]

    return BLOCK.sub(run_block, page)


@pytest.mark.timeout(400)
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_a_page_shows_what_its_commands_print(path, terminal):
    shown = path.read_text("utf-8")
    assert "```console" in shown
    real = with_real_output(shown, terminal)
    if os.environ.get("REFRESH_DOCS"):
        path.write_text(real, "utf-8")
    else:
        assert real == shown, "If the new output is right, run: REFRESH_DOCS=1 pytest tests/docs"


def test_the_first_command_of_the_readme_is_one_that_a_guide_runs():
    command = re.search(r"uv run --no-dev (trunkline .*)", PAGES[0].read_text("utf-8"))[1]
    assert f"$ {command}\n" in (ROOT / "docs/guides/get-started.md").read_text("utf-8")


def test_wrong_output_on_a_page_is_noticed(terminal):
    page = "Save this as `a.txt`:\n\n```text\nright\n```\n\n```console\n$ cat a.txt\n{}\n```\n"
    assert with_real_output(page.format("wrong"), terminal) == page.format("right")


@pytest.mark.parametrize("block", ["```console\n$ false\n```", "```python\nprint()\n```"])
def test_a_silent_failure_and_an_example_that_is_not_run_are_noticed(block, terminal):
    with pytest.raises(AssertionError):
        with_real_output(block, terminal)
