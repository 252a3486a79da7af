"""Yes, no and a choice from a list, in English and Chinese."""

import pytest

from trunkline.agent.short_replies import chosen_index, is_no, is_yes


@pytest.mark.parametrize(
    "reply", ["yes", "Yes, please!", "ok go ahead", "是的", "好，提交吧", "ＹＥＳ"]
)
def test_consent_is_recognised(reply):
    assert is_yes(reply) and not is_no(reply)


@pytest.mark.parametrize(
    "reply", ["no", "Cancel that.", "never mind", "不用了", "算了吧", "先别提交"]
)
def test_a_refusal_is_recognised(reply):
    assert is_no(reply) and not is_yes(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "yes, but in OPS",
        "ok?",
        "yesterday",
        "thanks",
        "不好",
        "是什么",
        "对了",
        "提交了",
        "好了",
        "no sound",
        "",
    ],
)
def test_anything_more_is_no_consent(reply):
    assert not is_yes(reply)


@pytest.mark.parametrize(
    ("reply", "index"),
    [
        ("1", 0),
        ("the first", 0),
        ("the second one, please", 1),
        ("3rd", 2),
        ("the last", 2),
        ("第一个", 0),
        ("选第二家", 1),
        ("最后一个", 2),
        ("4", None),
        ("yes", None),
        ("1 or 2", None),
        ("First National", None),
    ],
)
def test_a_choice_is_read_by_its_number_or_its_position(reply, index):
    assert chosen_index(reply, 3) == index
