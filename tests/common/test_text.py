import pytest

from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.text import open_text

WORDS = [
    *[(codec, "张三 Müller") for codec in ("utf-8", "utf-16", "utf-16-be", "utf-32")],
    *[("gbk", word) for word in ("张三", "陈静", "打印机卡纸")],
    *[("cp1252", word) for word in ("Müller", "São Paulo", "José García", "£120", "don’t")],
    ("cp932", "経理部の山田です"),
    ("cp1251", "Не работает принтер"),
]


def read(folder, data, encoding=None):
    (folder / "a.csv").write_bytes(data)
    with open_text(folder / "a.csv", encoding) as stream:
        return stream.read()


@pytest.mark.parametrize(("codec", "word"), WORDS)
@pytest.mark.parametrize("plain_rows", [0, 300, 60_000])
def test_a_few_words_show_the_encoding_wherever_they_stand(tmp_path, codec, word, plain_rows):
    text = "id,name\r\n" + "1,The printer jams\r\n" * plain_rows + f"2,{word}\r\n"
    assert read(tmp_path, text.encode(codec)) == text


@pytest.mark.parametrize(("codec", "word"), WORDS)
def test_one_name_in_every_row_shows_the_encoding(tmp_path, codec, word):
    text = "id,name,note\r\n" + "".join(f"{n},{word},see it\r\n" for n in range(50))
    assert read(tmp_path, text.encode(codec)) == text


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["", "名称", "id\n"])
def test_a_byte_order_mark_is_not_part_of_the_text(tmp_path, codec, text):
    assert read(tmp_path, text.encode(codec)) == text


@pytest.mark.parametrize("text", ["BMW,1\n", "id,name\nBM01,采购部\n", "ID3,Müller\n"])
def test_text_that_starts_like_a_binary_format_is_text(tmp_path, text):
    assert read(tmp_path, text.encode()) == text


def test_a_named_encoding_is_used(tmp_path):
    assert read(tmp_path, "Dvořák".encode("cp1250"), "cp1250") == "Dvořák"
    with pytest.raises(UsageError, match="no such text encoding"):
        read(tmp_path, b"a", "klingon")


def test_binary_data_and_a_change_of_encoding_are_refused(tmp_path):
    with pytest.raises(TrunklineError, match="is not text"):
        read(tmp_path, b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    with pytest.raises(TrunklineError, match="not utf-8 text throughout"):
        read(tmp_path, "Müller\n".encode() * 30_000 + "Müller\n".encode("cp1252"))


def test_a_table_that_is_mostly_utf_8_is_not_read_in_another_encoding(tmp_path):
    with pytest.raises(TrunklineError, match="not utf-8 text throughout"):
        read(tmp_path, "1,Müller\n".encode() * 20 + "2,Müller\n".encode("cp1252") * 5)
