"""A console in a process of its own, and what tests do with it in a real browser."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import platformdirs
import pytest
import yaml
from playwright.sync_api import expect

from trunkline.registry.starter import write_starter
from workspace import eventually

AXE_VERSION = "4.14.1"
PRINCIPALS = {
    "ada": {"token": "ada-token", "scopes": ["*"]},
    "auditor": {"token": "auditor-token", "scopes": ["*", "approve", "audit"]},
    "clerk": {"token": "clerk-token", "scopes": ["*"], "self_approve": False},
    "manager": {"token": "manager-token", "scopes": ["approve"]},
    "intern": {"token": "intern-token", "scopes": ["*:read"]},
}


def find_program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {names[0]} on PATH")
    return found


def company_servers(space, *names):
    """Makes the sample company, and gives the entries of these servers, with no embeddings."""
    write_starter(space.registry)
    servers = yaml.safe_load(space.registry.read_text())["servers"]
    for name in ("tickets", "knowledge"):
        servers[name]["args"] += ["--embeddings", "off"]
    return {name: servers[name] for name in names}


@contextmanager
def serve_console(space, port=0):
    """For a module's fixture `site`. It has the console's `url` and its one-time `link`."""
    log = space.folder / f"console-{len(space.processes)}.log"
    with log.open("w") as stderr:
        process = space.start("console", "--port", port, stderr=stderr)
    try:
        lines = _wait_for_link(process, log)
        url, link = (line.split()[-1] for line in lines if "/console/" in line)
        yield SimpleNamespace(url=url, link=link, space=space, log=log)
    finally:
        process.terminate()
        process.wait(timeout=40)
    assert "Traceback" not in log.read_text(), log.read_text()


def _wait_for_link(process, log):
    eventually(lambda: "/enter?" in log.read_text() or process.poll() is not None, 60)
    assert process.poll() is None, log.read_text()
    return log.read_text().splitlines()


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def tab_to(page, target):
    """Moves the focus there with the Tab key alone."""
    for _ in range(100):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the Tab key does not reach it")


def check_accessible(page):
    """It passes axe-core, and does not scroll sideways."""
    expect(page.locator("[aria-disabled]")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(_axe_source())
    violations = page.evaluate("axe.run({resultTypes: ['violations']}).then(r => r.violations)")
    assert not [(one["id"], [node["html"] for node in one["nodes"]]) for one in violations]
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@cache
def _axe_source():
    folder = Path(platformdirs.user_cache_dir("trunkline-tests")) / f"axe-core-{AXE_VERSION}"
    script = folder / "node_modules/axe-core/axe.min.js"
    if not script.exists():
        own = folder.with_name(f"{folder.name}.{os.getpid()}")  # other workers may install it too
        install = [find_program("npm"), "install", "--prefix", own, f"axe-core@{AXE_VERSION}"]
        subprocess.run(install, check=True, capture_output=True)
        if not folder.exists():
            own.rename(folder)
    return script.read_text() + ";null"
