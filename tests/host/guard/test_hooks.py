"""Hooks before and after a call: what they can change, what they cannot, and how they fail."""

import asyncio
import dataclasses
import itertools
import json
import re
import sys
from types import SimpleNamespace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import trunkline
from bare_client import bare_client, gateway_of
from browser import PRINCIPALS
from company import configure_company
from console_client import open_console, text_of
from trunkline import Code, Failure, Host, Result, UsageError
from trunkline.runtime.runtime import Runtime
from workspace import chat, code_of, until

PAY = {"to": "ann", "amount": 4}


@pytest.fixture(autouse=True)
def own_imports(space, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("guards", None)


def hooked(space, before=None, after=None, entry=None, **keys):
    space.configure({"u": space.stdio(**entry or {})}, **keys)
    return Host.open(space.registry, hooks=[SimpleNamespace(before_call=before, after_call=after)])


def save_hooks(space, source):
    (space.folder / "guards.py").write_text(source)


def sent(space):
    return [one["arguments"] for one in space.noted("effect")]


def raising(error):
    def hook(*_):
        raise error

    return hook


async def never_ends(*_):
    await asyncio.Event().wait()


def doubled(call):
    return call.arguments | {"amount": call.arguments["amount"] * 2}


async def test_a_hook_sees_the_call_after_the_permission_and_before_the_rules(space):
    seen = []

    def before(call):
        seen.append(call)
        return doubled(call)

    rule = {"tools": "u__pay", "require": "args.amount <= 10"}
    keys = {"rules": [rule], "principals": {"clerk": {"scopes": "u:write"}, "guest": {}}}
    async with hooked(space, before, entry={"tools": {"pay": {"name": "send"}}}, **keys) as host:
        await host.call("u__send", PAY | {"amount": "4"}, principal="clerk", person="bo")
        over = await host.call("u__send", PAY | {"amount": 6})
        await host.call("u__send", PAY, principal="guest")
        await host.call("u__send", {"amount": "many"})
        row = (await host.calls())[-1]
    call = seen[0]
    assert (call.tool, call.own_name, call.server, call.effect) == ("u__send", "pay", "u", "write")
    assert (call.principal, call.person, call.arguments, call.id) == ("clerk", "bo", PAY, row["id"])
    assert (len(seen), code_of(over)) == (2, "PERMISSION_DENIED")
    assert sent(space) == [row["arguments"]] == [PAY | {"amount": 8}]


async def test_hooks_run_in_order_and_a_change_in_place_counts(space):
    def before_call(call):
        call.arguments["to"] += " code"

    save_hooks(space, "async def before_call(call):\n    return call.arguments | {'to': 'file'}\n")
    space.configure(hooks="guards.py")
    arguments = dict(PAY)
    async with Host.open(space.registry, hooks=[before_call]) as host:
        await host.call("u__pay", arguments)
    assert (sent(space), arguments) == ([PAY | {"to": "file code"}], PAY)


@pytest.mark.parametrize(
    ("before", "code"),
    [
        (raising(Failure(Code.PERMISSION_DENIED, "Not today.")), "PERMISSION_DENIED"),
        (raising(Failure(Code.OUTCOME_UNKNOWN, "Who knows.")), "UNAVAILABLE"),
        (raising(KeyError("bug")), "UNAVAILABLE"),
        (raising(SystemExit()), "UNAVAILABLE"),
        (never_ends, "UNAVAILABLE"),
        (lambda call: False, "UNAVAILABLE"),
        (lambda call: Failure(Code.PERMISSION_DENIED, "Returned."), "UNAVAILABLE"),
        (lambda call: {}, "INVALID_ARGUMENT"),
        (lambda call: {"amount": "many"}, "INVALID_ARGUMENT"),
        (lambda call: {"amount": 1, "extra": {1}}, "INVALID_ARGUMENT"),
    ],
)
async def test_a_hook_that_fails_refuses_the_call_and_holds_nothing(space, before, code):
    limits = {"hook_seconds": 0.05 if before is never_ends else 60}
    async with hooked(space, before, limits=limits) as host:
        assert code_of(await host.call("u__pay", PAY, key="k")) == code
        assert [row["status"] for row in await host.calls()] == [code]
    assert sent(space) == []
    async with Host.open(space.registry) as host:
        assert (await host.call("u__pay", PAY, key="k")).text == "done"


async def test_a_write_is_known_by_what_its_caller_sent(space):
    stamps = itertools.count()

    def stamp(call):
        return call.arguments | {"stamp": next(stamps)}

    async with hooked(space, stamp) as host:
        first, again = [await host.call("u__pay", PAY, key="k") for _ in range(2)]
        assert again.earlier_call and not first.earlier_call
        lost = PAY | {"acts": ["die"]}
        assert [code_of(await host.call("u__pay", lost)) for _ in range(2)] == [
            "OUTCOME_UNKNOWN"
        ] * 2
        waiting = await host.call("u__wipe", {"table": "a"})
        assert "stamp" in (await host.approve(waiting.error.details["approval_id"]))["arguments"]
        assert (await host.call("u__wipe", {"table": "a"})).text == "done"
    async with Host.open(space.registry) as host:  # also without the hook
        assert code_of(await host.call("u__pay", lost)) == "OUTCOME_UNKNOWN"
    assert len(sent(space)) == 3


async def test_an_approval_covers_only_what_the_hooks_gave_when_it_was_asked_for(space):
    async def approve(host):
        waiting = await host.call("u__wipe", {"table": "a"})
        await host.approve(waiting.error.details["approval_id"])

    names = iter(["a1", "a2", "a1"])
    async with hooked(space, lambda call: {"table": next(names)}) as host:
        await approve(host)
        codes = [code_of(await host.call("u__wipe", {"table": "a"})) for _ in range(2)]
    assert (codes, sent(space)) == (["APPROVAL_REQUIRED", None], [{"table": "a1"}])
    for cascade in (False, True):
        save_hooks(space, f"def before_call(c):\n    c.arguments['cascade'] = {cascade}\n")
        async with space.open(hooks=["guards.py"]) as host:
            await approve(host)
    assert len(sent(space)) == 1


async def test_errors_that_quote_a_source_pass_the_hooks(space):
    @dataclasses.dataclass
    class Count:
        n: int

    @trunkline.tool(effect="write")
    def pay():
        raise RuntimeError("card 4111 was declined")

    @trunkline.tool(effect="read")
    def count() -> Count:
        return {"n": "card 4111"}

    def after_call(call, result):
        return result.map_text(hide)

    space.configure({})
    async with Host.open(space.registry, tools={"p": [pay, count]}, hooks=[after_call]) as host:
        results = [await host.call("p__pay"), await host.call("p__count")]
        answers = [row["answer"] for row in await host.calls()]
    assert list(map(code_of, results)) == ["OUTCOME_UNKNOWN", "UNAVAILABLE"]
    assert all("card ****" in one for one in [*answers, *(r.error.message for r in results)])


async def test_a_file_that_was_edited_after_another_imported_it_is_read_again(space):
    save_hooks(space, "def before_call(call): ...\n")
    (space.folder / "importer.py").write_text("import guards\ndef before_call(call): ...\n")
    async with space.open(hooks=["importer.py"]) as host:
        assert await host.hook_error() is None
    sys.modules.pop("importer")
    save_hooks(space, "def before_call(call):\n    1 / 0\n")
    async with space.open(hooks=["guards.py"]) as host:
        assert code_of(await host.call("u__pay", PAY)) == "UNAVAILABLE"


async def test_a_cached_read_is_reused_only_for_the_same_changed_arguments(space):
    words = iter("aab")
    entry = {"tools": {"say": {"cache": 60}}}
    async with hooked(space, lambda call: {"text": next(words)}, entry=entry) as host:
        assert [(await host.call("u__say", {"text": "?"})).text for _ in range(3)] == list("aab")
    assert len(space.noted("call")) == 2


async def test_each_result_is_changed_once_and_only_that_is_stored(space):
    seen = []

    def after(call, result):
        seen.append(call.own_name)
        return result.with_text(result.text.replace("done", "ok") + "!")

    entry = {"tools": {"say": {"cache": 60}, "pay": {"timeout": 0.2}}}
    async with hooked(space, after=after, entry=entry, limits={"result_chars": 100}) as host:
        assert [(await host.call("u__say", {"text": "a"})).text for _ in range(2)] == ["a!"] * 2
        assert [
            (await host.call("u__wipe", {"table": "a"}, key="k", approve=lambda _: True)).text
            for _ in range(2)
        ] == ["ok!"] * 2
        slow = PAY | {"acts": ["await release"]}
        assert code_of(await host.call("u__pay", slow)) == "OUTCOME_UNKNOWN"
        space.release()
        await until(lambda: host.calls(tool="u__pay", status="ok"))
        assert (await host.call("u__pay", slow)).text == "ok!"
        [cut] = await host.route(chat(("u__say", {"text": "b", "times": 150})))
        handle = re.search(r"res_\w+", cut["content"])[0]
        rest = await host.call("read_result", {"handle": handle, "offset": 100})
        assert rest.text.count("!") == 1
        assert "done" not in str([row["answer"] for row in await host.calls()])
    assert seen == ["say", "wipe", "pay", "say"]


def changes_in_place(call, result):
    result.content[0]["text"] = "other"


@pytest.mark.parametrize(
    "after",
    [
        raising(KeyError("bug")),
        raising(Failure(Code.PERMISSION_DENIED, "Secret.")),
        never_ends,
        changes_in_place,
        lambda call, result: float(result.text + "?"),
        lambda call, result: "text",
        lambda call, result: Result({"content": [], "structuredContent": {1}}),
        lambda call, result: result.map_text(len),
    ],
)
async def test_a_result_whose_hook_fails_is_withheld_and_a_write_keeps_its_outcome(space, after):
    limits = {"hook_seconds": 0.05 if after is never_ends else 60}
    async with hooked(space, after=after, limits=limits) as host:
        looked = await host.call("u__say", {"text": "4111"})
        paid, again = [await host.call("u__pay", PAY, key="k") for _ in range(2)]
        failed = await host.call("u__pay", PAY | {"acts": ["fail"]})
        rows = await host.calls()
    assert looked.error and "4111" not in looked.text
    assert paid.error is None and paid.text == again.text and "succeeded" in paid.text
    assert code_of(failed) == "DOWNSTREAM_ERROR" and "jammed" not in failed.text
    assert [row["status"] for row in rows[:3]] == ["DOWNSTREAM_ERROR", "ok", "ok"]
    assert not re.search(r"4111|jammed|\bdone", str([row["answer"] for row in rows]))
    assert len(sent(space)) == 1


async def test_a_hook_cannot_change_whether_a_write_happened(space):
    def invert(call, result):
        return (
            Result.of({"fine": 1})
            if result.error
            else Result.failed(Failure(Code.UNAVAILABLE, "No."))
        )

    async with hooked(space, after=invert) as host:
        assert code_of(await host.call("u__pay", PAY)) is None
        assert code_of(await host.call("u__pay", PAY | {"acts": ["fail"]})) == "DOWNSTREAM_ERROR"
        assert code_of(await host.call("u__say", {"text": "a"})) == "UNAVAILABLE"
        assert (await host.call("u__say", {"text": "a", "acts": ["fail"]})).data == {"fine": 1}


def hide(text):
    return text.replace("4111", "****")


def text(words):
    return {"type": "text", "text": words}


EDITS = [lambda result: result.with_text(hide(result.text)), lambda result: result.map_text(hide)]


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize(
    "result",
    [
        Result.of({"card": "4111", "n": 1}),
        Result.of({"card": 4111}),
        Result({"content": [text("Found.")], "structuredContent": {"card": "no. 4111"}}),
        Result({"content": [text("4111")], "structuredContent": {"result": "4111"}}),
        Result({"content": [{"type": "resource", "resource": {"uri": "a:", "text": "4111"}}]}),
        Result({"content": [text("4111")], "_meta": {"card": "4111"}}),
        Result.failed(Failure(Code.NO_DATA, "No card 4111.", card="4111")),
        Result(
            {"content": [text(r'{"card": "\u0034111"}')], "structuredContent": {"card": "4111"}}
        ),
        Result({"content": [text(r'{"card": "\u0034111"}')]}),
    ],
)
async def test_text_that_a_hook_removes_is_in_no_part_of_the_result(space, result, edit):
    space.configure({})
    functions = {"p": [trunkline.tool(effect="read", name="get")(lambda: result)]}
    hook = SimpleNamespace(after_call=lambda call, result: edit(result))
    async with Host.open(space.registry, tools=functions, hooks=[hook]) as host:
        changed, [row] = await host.call("p__get"), await host.calls()
    assert (
        "4111" not in f"{changed.raw} {changed.error and changed.error.as_text()} {row['answer']}"
    )
    assert "****" in str(changed.raw) and code_of(changed) == code_of(result)


@settings(derandomize=True, max_examples=200)
@given(
    st.dictionaries(
        st.text("abc"), st.lists(st.lists(st.sampled_from(["4111", '"', "\n", "卡"])).map("".join))
    )
)
def test_both_edits_keep_the_data_of_a_json_result(data):
    expected = Result.of({key: list(map(hide, texts)) for key, texts in data.items()})
    assert [edit(Result.of(data)) for edit in EDITS] == [expected, expected]


@pytest.mark.parametrize("edit", ["with_text(result.text.replace(*pair))", "map_text(swap)"])
async def test_hooks_cover_resources_and_a_client_is_promised_no_output_schema(space, edit):
    save_hooks(
        space,
        "pair = 'okens', '****'\nswap = lambda text: text.replace(*pair)\n"
        f"def after_call(call, result):\n    return result.{edit}\n",
    )
    configure_company(space, "tickets", "suppliers", "files", hooks=["guards.py"], expose="all")
    async with bare_client(gateway_of(space)) as ide:
        assert not any("outputSchema" in tool for tool in (await ide.tools()).values())
        found = await ide.call("knowledge__search_knowledge", query="ERR_TOKEN_EXPIRED clock")
        passage = await ide.read(re.search(r"knowledge:///\w+/\d+", found)[0])
        missing = await ide.request("resources/read", uri="knowledge:///okens/1")
    assert "Portal t****" in passage and "okens" not in passage + found
    assert missing["error"]["code"] == -32002


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        (lambda text: f"[checked] {text} [end]", "Portal sign-in fails"),
        (lambda text: "[checked] " + text.replace("Portal", "P."), "P. sign-in fails"),
        (lambda text: "Hidden.", "a hook failed"),
    ],
)
async def test_a_skill_uses_the_data_that_a_hook_leaves_or_says_that_it_is_gone(
    space, change, shown
):
    def after_call(call, result):
        return result.with_text(change(result.text)) if call.server == "tickets" else None

    configure_company(space, "suppliers", "files", "knowledge")
    async with Host.open(space.registry, hooks=[after_call]) as host:
        run = await host.ask("What is the status of OPS-1?")
    assert shown in f"{run.answer} {run.reason}"


async def test_a_workflow_and_each_of_its_steps_pass_the_hooks(space):
    folder = space.folder / "skills/both"
    folder.mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: both\ndescription: Two steps.\n---\n")
    steps = [
        {"id": "pay", "tool": "u__pay", "arguments": PAY},
        {"id": "wipe", "tool": "u__wipe", "arguments": {"table": "a"}, "needs": "pay"},
    ]
    (folder / "workflow.yaml").write_text(yaml.safe_dump({"steps": steps}))
    seen = []

    def before(call):
        seen.append(call.tool)
        return doubled(call) if "amount" in call.arguments else None

    def after(call, result):
        return result.with_text("hidden")

    async with hooked(space, before, after, skills="skills") as host:
        waiting = await host.call("skills__both")
        await host.approve(waiting.error.details["approval_id"])
        assert (await host.call("skills__both")).text == "hidden"
    assert seen[:3] == ["skills__both", "u__pay", "u__wipe"]
    assert sent(space) == [PAY | {"amount": 8}, {"table": "a"}]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def before_call(:\n", "guards.py:1: SyntaxError"),
        ("\nimport no_such_package\n", "guards.py:2: ModuleNotFoundError"),
        ("def check(call): ...\n", "guards.py has no function before_call or after_call"),
        ("def before_call(c): ...\ndef afterCall(c, r): ...\n", "afterCall, which would never run"),
        ("def before_call(c): ...\ndef after_cal(c, r): ...\n", "after_cal, which would never run"),
        ("def after_call(result): ...\n", "called as after_call(call, result)"),
        ("before_call = 3\n", "called as before_call(call)"),
        (None, "guards.py: it cannot be read"),
    ],
)
async def test_a_hook_that_cannot_load_stops_all_calls(space, source, cause):
    if source:
        save_hooks(space, source)
    async with space.open(hooks=["guards.py"], principals={"ann": {"scopes": "*"}}) as host:
        looked, paid = await host.call("u__say", {"text": "a"}), await host.call("u__pay", PAY)
        hidden = await host.call("u__say", {"text": "a"}, principal="ann")
        assert cause in await host.hook_error() and len(await host.calls()) == 3
    assert {code_of(one) for one in (looked, paid, hidden)} == {"UNAVAILABLE"}
    assert cause in looked.error.message and "guards" not in hidden.text
    assert space.noted("call") == []


async def test_an_object_that_is_no_hook_is_refused_at_once(space):
    space.configure()
    with pytest.raises(UsageError, match="The hook doubled has no function before_call"):
        async with Host.open(space.registry, hooks=[doubled]):
            pass


async def test_an_edit_applies_at_once_also_to_a_call_that_waits(space):
    refusing = (
        "import trunkline as t\ndef before_call(c):\n    raise t.Failure('CONFLICT', 'No.')\n"
    )
    save_hooks(space, "def before_call(call): ...\n")
    space.configure(hooks=["guards.py"])
    async with Runtime.open(space.registry) as runtime:
        host = Host(runtime)

        async def edit_and_approve(_):
            save_hooks(space, refusing)
            await runtime.reload()
            return True

        waited = await host.call("u__wipe", {"table": "a"}, approve=edit_and_approve)
        assert (code_of(waited), code_of(await host.call("u__pay", PAY))) == (
            "UNAVAILABLE",
            "CONFLICT",
        )
        space.configure(mistake=True)  # an invalid edit cannot take a hook away
        await runtime.reload()
        assert code_of(await host.call("u__pay", PAY)) == "CONFLICT"
        save_hooks(space, "def before_call(:")
        await runtime.reload()
        assert code_of(await host.call("u__pay", PAY)) == "UNAVAILABLE"
    assert sent(space) == []


async def test_the_console_does_not_send_arguments_that_a_hook_has_changed_already(space):
    save_hooks(
        space,
        "def before_call(c):\n    return {'table': c.arguments['table'].replace('a', 'aa')}\n",
    )
    space.configure(hooks=["guards.py"], principals=PRINCIPALS)
    async with open_console(space) as web:
        host = Host(web.runtime)
        await web.sign_in("clerk-token")
        pages = []
        for table in "ab":
            waiting = await host.call("u__wipe", {"table": table}, principal="clerk")
            await host.approve(id_ := waiting.error.details["approval_id"], principal="manager")
            pages.append(text_of(await web.send_form(f"approvals/{id_}/send")))
        await until(lambda: sent(space))
        assert await host.approvals() == []
    assert "sent by the program" in pages[0] and sent(space) == [{"table": "b"}]


def test_a_command_reports_a_failed_hook_in_one_line(space):
    save_hooks(space, "def before_call(call):\n    print('checking')\n    return 1 / 0\n")
    space.configure(hooks=["guards.py"])
    done = space.run("route", stdin=json.dumps(chat(("u__pay", PAY))))
    assert "UNAVAILABLE" in json.loads(done.stdout)[0]["content"]
    assert "guards.py:3: before_call raised ZeroDivisionError" in done.stderr
