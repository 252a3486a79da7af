"""Lists in answers and questions."""

import re

import pytest

from trunkline.console.results.markdown import render_markdown


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Next:\n3. c\n4. d", 'Next:<ol start="3"><li>c</li><li>d</li></ol>'),
        ("1. a\n3. b\n4. c", '<ol><li>a</li><li value="3">b</li><li>c</li></ol>'),
        ("1. a\n1. b", "<ol><li>a</li><li>b</li></ol>"),
        ("1. a\n\n2. b", "<ol><li>a</li><li>b</li></ol>"),
        ("1) a\n2) b", "<ol><li>a</li><li>b</li></ol>"),
        (
            "步骤：\n1、甲\n2、 乙\n3.丙\n4）丁",
            "步骤：<ol><li>甲</li><li>乙</li><li>丙</li><li>丁</li></ol>",
        ),
        ("1、2、3 号门\n1.5 倍", "1、2、3 号门<br>1.5 倍"),
        (
            "1. a\n  1. x\n  2. y\n2. b\n  - z",
            "<ol><li>a<ol><li>x</li><li>y</li></ol></li><li>b<ul><li>z</li></ul></li></ol>",
        ),
        (" 9. a\n10. b", '<ol start="9"><li>a</li><li>b</li></ol>'),
        (
            "1. a\n> q\n2. b",
            '<ol><li>a</li></ol><blockquote>q</blockquote><ol start="2"><li>b</li></ol>',
        ),
        ("> Do:\n> 2、甲", '<blockquote>Do:<ol start="2"><li>甲</li></ol></blockquote>'),
        ("1. a\n2. b\nShall I?", "<ol><li>a</li><li>b</li></ol>Shall I?"),
        ("```\n1、x\n>1) y\n```", "<pre><code>1、x&gt;1) y</code></pre>"),
        ("1. a\n  ```\n  2) x\n  ```", "<ol><li>a<pre><code>2) x</code></pre></li></ol>"),
    ],
)
def test_a_list_keeps_its_numbers_and_its_levels(text, html):
    assert re.sub(r"</?p>|\n", "", str(render_markdown(text))) == html


def test_deep_nesting_loses_no_text():
    text = "\n".join(f"{'  ' * depth}- level{depth}" for depth in range(20))
    assert "level19" in render_markdown(text)
