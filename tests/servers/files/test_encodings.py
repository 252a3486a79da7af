from encodings.aliases import aliases

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trunkline_common.errors import Failure
from trunkline_files.reader import read_lines
from trunkline_files.writer import edit_text

RUSSIAN = "Перед изменением настроек сообщите администратору."
TEXTS = {
    "cp932": "設定を変更する前に、髙橋さんに連絡してください。",
    "euc-jp": "設定を変更する前に、担当者に連絡してください。",
    "big5": "變更設定之前，請先通知系統管理員。",
    "euc-kr": "설정을 바꾸기 전에 담당자에게 연락하세요.",
    "cp1251": RUSSIAN,
    "koi8-r": RUSSIAN,
    "cp1250": "Przed zmianą ustawień proszę powiadomić właściciela usługi.",
    "cp1252": "Vor Änderungen bitte Frau Müller fragen – Gebühr 5 €.",
    "cp1253": "Πριν αλλάξετε τις ρυθμίσεις, ενημερώστε τον διαχειριστή.",
    "gbk": "修改设置之前，请先通知系统管理员。",
}


@pytest.mark.parametrize("text", ["© 2020", "25°C", "Ærø", "José García"])
async def test_a_few_western_signs_are_not_taken_for_another_alphabet(files, text):
    files.put("a.txt", text.encode("cp1252"))
    assert await files.text("read_text_file", path="a.txt") == text


@pytest.mark.parametrize("codec", TEXTS)
@pytest.mark.parametrize("plain_lines", [0, 100_000])
async def test_a_legacy_encoding_is_read_searched_and_edited(files, codec, plain_lines):
    line = TEXTS[codec]
    text = "plain = yes\r\n" * plain_lines + f"dir=C:\\tmp\r\n; {line}\r\n"
    path = files.put("a.ini", text.encode(codec))
    assert await files.text("read_text_file", path="a.ini", tail=2) == f"dir=C:\\tmp\r\n; {line}"
    assert (await files.text("grep", pattern=line[:6])).endswith(line)
    await files.data("edit_file", path="a.ini", edits=[{"oldText": "tmp", "newText": line[:6]}])
    assert path.read_bytes() == text.replace("tmp", line[:6]).encode(codec)


async def test_a_character_with_two_codes_keeps_the_one_that_it_had(files):
    line = TEXTS["cp932"].encode("cp932").replace("髙".encode("cp932"), b"\xfb\xfc")
    path = files.put("a.ini", b"a=1\n" + line + b"\nb=2\n" + line)
    edits = [{"oldText": "a=1", "newText": "a=本番"}, {"oldText": "b=2", "newText": "b=3"}]
    await files.data("edit_file", path="a.ini", edits=edits)
    assert path.read_bytes() == "a=本番\n".encode("cp932") + line + b"\nb=3\n" + line


async def test_a_named_encoding_overrides_the_guess(files):
    path = files.put("a.txt", "name=ń".encode("cp1250"))
    edits = [{"oldText": "ń", "newText": "ł"}]
    await files.data("edit_file", path="a.txt", edits=edits, encoding="cp1250")
    assert path.read_bytes() == "name=ł".encode("cp1250")


@settings(derandomize=True, deadline=None, max_examples=200)
@given(*[st.lists(st.integers(0x7E, 0xFF), max_size=12).map(bytes)] * 2)
def test_whatever_the_guess_an_edit_keeps_the_bytes_around_it(tmp_path_factory, before, after):
    path = tmp_path_factory.getbasetemp() / "guessed.txt"
    path.write_bytes(before + b"\nport=1\n" + after)
    try:
        edit_text(path, [("port=1", "port=22")], dry_run=False)
        middle = b"\nport=22\n"
    except Failure:
        middle = b"\nport=1\n"
    assert path.read_bytes() == before + middle + after


@pytest.mark.parametrize("others", [1, 5])
async def test_a_log_in_two_encodings_is_read_in_its_main_one_with_a_note(files, others):
    line, other = "INFO 备份任务完成", "ERROR 磁盘已满\n"
    files.put("a.log", f"{line}\n".encode() * 20 + other.encode("gbk") * others)
    assert await files.text("read_text_file", path="a.log", head=1) == line
    assert "could not match" in (await files.data("grep", pattern="磁盘"))["note"]
    found = await files.text("grep", pattern="磁盘", encoding="gbk")
    assert found.count(other.strip()) == others


async def test_a_guessed_code_page_is_named(files):
    files.put("a.txt", f"{RUSSIAN}\nmore".encode("cp1251"))
    read = await files.data("read_text_file", path="a.txt", head=1)
    assert read["content"] == RUSSIAN and "cp1251, a guess" in read["note"]


@pytest.mark.parametrize("name", ["GBK", "cp866", "Shift-JIS", "utf-8-sig", "UTF-16LE", "utf_16"])
async def test_any_name_of_an_encoding_is_taken(files, name):
    path = files.put("a.txt", "да=1".encode(name))
    assert await files.text("read_text_file", path="a.txt", encoding=name) == "да=1"
    edits = [{"oldText": "1", "newText": "нет"}]
    await files.data("edit_file", path="a.txt", edits=edits, encoding=name)
    assert path.read_bytes() == "да=нет".encode(name)


def test_no_codec_name_causes_a_crash(tmp_path):
    path = tmp_path / "a.txt"
    for name in {*aliases.values(), "klingon", "idna", "punycode", "undefined", "a\0"}:
        path.write_bytes(b"a=1\n")
        try:
            read_lines(path, codec=name)
            edit_text(path, [("a=1", "é=2")], dry_run=False, codec=name)
        except Failure:
            assert path.read_bytes() == b"a=1\n", name
        else:
            assert path.read_bytes().decode(name) == "é=2\n", name
