"""Every link in the README and the manual leads to a file, and to a heading if it names one."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.harness import manual
from tests.harness.stack import ROOT

MARKDOWN = MarkdownIt("commonmark").enable("table")
ADDRESS_ATTRIBUTES = {"link_open": "href", "image": "src"}


@cache
def tokens_of(file):
    return MARKDOWN.parse(file.read_text())


def anchors_of(file):
    """The anchors that GitHub gives to a page's headings."""
    tokens = tokens_of(file)
    anchors = set()
    for position, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[position + 1].children)
            anchors.add(re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-"))
    return anchors


def local_links(page):
    """The file and the anchor of each link or image that points into the repository."""
    source = ROOT / page
    for token in tokens_of(source):
        for child in token.children or []:
            if child.type not in ADDRESS_ATTRIBUTES:
                continue
            address = urlsplit(child.attrs[ADDRESS_ATTRIBUTES[child.type]])
            if address.scheme:
                continue
            target = source.parent / unquote(address.path) if address.path else source
            yield target.resolve(), unquote(address.fragment)


@pytest.mark.parametrize("page", manual.PAGES)
def test_links_and_anchors_resolve(page):
    broken = []
    for target, anchor in local_links(page):
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{target.relative_to(ROOT)}#{anchor}")
    assert broken == []


def test_the_index_lists_every_page():
    index = "docs/README.md"
    linked = {str(target.relative_to(ROOT)) for target, _ in local_links(index)}
    assert set(manual.PAGES) - linked - {"README.md", index} == set()


def test_the_index_lists_each_guide_once():
    guides = [target for target, _ in local_links("docs/README.md") if target.parent.name == "guides"]
    assert len(guides) == len(set(guides))
