"""The text of a web page, and of Markdown, which is read as the page that it makes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from spanflow.qa_model.documents.document import Document
from spanflow.qa_model.documents.formats.layout import Break, laid_out

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_UNSEEN_TAGS = {"head", "script", "style", "template", "noscript", "svg", "iframe", "select", "datalist", "rt", "rp"}
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_MENU_ROLES = {"navigation", "search", "menu", "menubar"}
_CONTENT = "main, [role=main]"
# What a site repeats around every page. It can be told from the page's own headers only if the content is marked.
_FRAME = ":is(header, footer, aside, [role=banner], [role=contentinfo]):not(main *):not([role=main] *)"
_PARAGRAPH_TAGS = [
    "address", "article", "aside", "blockquote", "caption", "center", "details", "div", "dl", "fieldset", "figcaption",
    "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "legend", "main", "ol", "p", "pre",
    "section", "summary", "table", "ul",
]  # fmt: skip
_BREAKS = {
    **dict.fromkeys(_PARAGRAPH_TAGS, Break.PARAGRAPH),
    **dict.fromkeys(["br", "dt", "li", "tr"], Break.LINE),
    **dict.fromkeys(["dd", "td", "th"], Break.CELL),
    **dict.fromkeys(["button", "img", "input", "label"], Break.SPACE),
}


def html_document(content: bytes | str) -> Document:
    from selectolax.lexbor import LexborHTMLParser

    page = LexborHTMLParser(content, encoding=isinstance(content, bytes))
    if page.root is None:
        return Document("")
    if page.css_first(_CONTENT):
        for node in reversed(page.css(_FRAME)):
            if not node.css_first(_CONTENT):
                node.decompose()
    text = laid_out(page.root, _expand)
    problem = "some of its characters are not in the encoding that it declares" if "\ufffd" in text else None
    return Document(text, problem=problem)


def markdown_document(text: str) -> Document:
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    return html_document(markdown.render(text))


def _expand(node: LexborNode) -> tuple[Break, Iterable[LexborNode | str]]:
    if node.is_text_node:
        return Break.NONE, [node.text_content or ""]
    if not node.is_element_node or _is_left_out(node):
        return Break.NONE, []
    return _BREAKS.get(node.tag or "", Break.NONE), node.iter(include_text=True)


def _is_left_out(node: LexborNode) -> bool:
    """Whether an element is not shown, or is a menu."""
    attributes = node.attributes
    is_menu = node.tag == "nav" or attributes.get("role") in _MENU_ROLES
    is_hidden = "hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style") or ""))
    return node.tag in _UNSEEN_TAGS or is_menu or is_hidden
