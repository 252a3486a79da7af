"""Shipped skills come from the package, unless the user has edited a copy."""

import json
import shutil

from company import configure_company
from trunkline.registry.loader import load_registry
from trunkline.skills import copies
from trunkline.skills.copies import SHIPPED_FOLDER, digest_line, is_unedited
from trunkline.skills.skill_set import SkillSet


def skills_of(space, **keys):
    (space.folder / "skills").mkdir(exist_ok=True)
    registry = configure_company(space, **({"skills": ["skills"], "shipped_skills": None} | keys))
    return SkillSet(load_registry(registry))


def test_the_digest_of_every_shipped_file_is_listed():
    """If this fails, add the lines that it shows to digests.txt."""
    files = sorted(SHIPPED_FOLDER.glob("*/*"))
    unlisted = [one for one in files if not is_unedited(one.parent.name, one)]
    assert "".join(f"{digest_line(one.parent.name, one)}\n" for one in unlisted) == ""


def test_an_old_copy_is_ignored_and_an_edited_one_wins(space, monkeypatch):
    folder = space.folder / "skills" / "supplier-review"
    shutil.copytree(SHIPPED_FOLDER / folder.name, folder)
    flow, main = folder / "workflow.yaml", folder / "SKILL.md"
    flow.write_text("steps: [{id: old, tool: suppliers__find_supplier}]\n")
    assert skills_of(space).skills[folder.name].workflow.steps[0].id == "old"

    digests = copies._shipped_digests() | {digest_line(folder.name, flow)}
    monkeypatch.setattr(copies, "_shipped_digests", lambda: digests)
    flow.write_bytes(b"\xef\xbb\xbf" + flow.read_bytes().replace(b"\n", b"\r\n"))
    assert skills_of(space).skills[folder.name].is_shipped

    main.write_text(main.read_text() + "Mention our own rule.\n")
    mixed = skills_of(space).skills[folder.name]
    assert "our own rule" in mixed.instructions and mixed.workflow.steps[0].id == "found"

    flow.write_text("steps: oops\n")
    broken = skills_of(space)
    assert folder.name not in broken.skills and "workflow.yaml:1" in broken.set_aside[0]


def test_an_edited_copy_from_before_lookups_finds_its_subject_in_the_data(space):
    folder = space.folder / "skills" / "supplier-review"
    shutil.copytree(SHIPPED_FOLDER / folder.name, folder)
    flow = {
        "domain": "purchasing",
        "inputs": {"supplier": {"type": "string"}},
        "entities": {"supplier": "name"},
        "examples": ["Can we keep working with {supplier}?"],
        "steps": [{"id": "found", "tool": "suppliers__find_supplier", "arguments": {"name": ""}}],
        "report": "Our review of ${{ inputs.supplier }}",
    }
    (folder / "workflow.yaml").write_text(json.dumps(flow))
    skills_of(space)
    said = space.run("ask", "Can Northwind remain a supplier?").stdout
    assert "Our review of Northwind Components" in said


def test_a_shipped_skill_is_loaded_only_with_its_servers(space):
    assert len(skills_of(space).skills) == len(list(SHIPPED_FOLDER.glob("*/SKILL.md")))
    assert not skills_of(space, shipped_skills=False).skills
    assert not skills_of(space, skills=[]).skills
    servers = {"tickets": {"command": "trunkline-tickets"}, "files": {"command": "other-files"}}
    space.configure(servers, shipped_skills=True)
    names = SkillSet(load_registry(space.registry)).skills.keys()
    assert {"show-ticket", "earlier-fixes", "write-a-ticket"} <= names
    assert not {"find-in-files", "supplier-review"} & names


def test_a_copy_is_made_on_request_and_never_over_an_edit(space):
    skills_of(space)
    space.run("skills", "copy", "show-ticket")
    flow = space.folder / "skills" / "show-ticket" / "workflow.yaml"
    flow.write_text(flow.read_text().replace("show a ticket", "our ticket view"))
    assert "has your edits" in space.run("skills", "copy", "show-ticket", status=1).stderr
    assert space.run("ask", "OPS-3").stdout.startswith("Understood as: our ticket view")


def test_an_empty_project_has_the_skills_and_files_its_first_ticket(space):
    space.run("init", "--empty")
    assert not (space.folder / "examples").exists()
    assert "No ticket matches." in space.run("ask", "How many tickets are unresolved?").stdout
    asked = json.loads(space.run("ask", "File a ticket about the lift", "--json", status=3).stdout)
    assert "Filed as " in space.run("runs", "resume", asked["id"], "yes").stdout
    assert "No match" not in space.run("ask", "Screen Acme Ltd").stdout
