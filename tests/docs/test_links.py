"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/README.md")]
)


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links_of(page):
    """The relative links and images of a page, each as its file and its anchor."""
    for token in tokens_of(page):
        for child in token.children or []:
            if child.type in ("link_open", "image"):
                url = urlsplit(child.attrs.get("href") or child.attrs["src"])
                if not url.scheme:
                    target = page.parent / unquote(url.path) if url.path else page
                    yield target.resolve(), unquote(url.fragment)


def anchors_of(page):
    """The anchors that GitHub makes from a page's headings."""
    tokens = tokens_of(page)
    headings = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {target for target, _ in links_of(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} - linked == set()
