"""Turns a README, which is untrusted text, into HTML that runs nothing and loads nothing."""

import re
import time

from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MOST_SECONDS = 1.0
MOST_TOKENS = 100_000
# A link that is defined once can be used any number of times.
MOST_LINK_CHARACTERS = 1024 * 1024
# A relative link would lead to a page of Terrace's.
SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# What terraform-docs writes. With HTML off, it would show as text.
GENERATED_MARKUP = re.compile(r'<!--[^<>]{0,200}-->|<a name="[^"<>]{0,200}"></a>|</?pre>|<br ?/?>')


class TooCostly(Exception):
    pass


def readme_html(text: str) -> SafeString:
    """One that costs too much to format is shown as it was written."""
    deadline = time.thread_time() + MOST_SECONDS

    def watch_the_cost(state: StateBlock | StateInline, *_: object) -> bool:
        if time.thread_time() > deadline or len(state.tokens) > MOST_TOKENS:
            raise TooCostly
        return False

    markdown = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    # As the first rules, they are asked before each block and each piece of text.
    markdown.block.ruler.before("table", "deadline", watch_the_cost, {"alt": ["paragraph", "reference", "blockquote"]})
    markdown.inline.ruler.before("text", "deadline", watch_the_cost)
    try:
        blocks = markdown.parse(text)
        _make_harmless(blocks)
        return SafeString(markdown.renderer.render(blocks, markdown.options, {}))
    except (TooCostly, RecursionError):
        return format_html('<pre class="value">{}</pre>', text)


def _make_harmless(blocks: list[Token]) -> None:
    for block in blocks:
        # The page's policy forbids a table cell's `style`, and a fence's language would become a class.
        block.attrs.pop("style", None)
        block.info = ""
        if block.type == "table_open":
            # A wide table scrolls, also by keyboard.
            block.attrs["tabindex"] = 0
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(int(block.tag[1]) + 2, 6)}"
        if block.children:
            block.children = _harmless_text(block.children)
    links = (piece.attrs["href"] for block in blocks for piece in block.children or [] if piece.type == "link_open")
    if sum(len(str(link)) for link in links) > MOST_LINK_CHARACTERS:
        raise TooCostly


def _harmless_text(pieces: list[Token]) -> list[Token]:
    kept, is_safe = [], False
    for piece in pieces:
        if piece.type == "link_open":
            is_safe = bool(SAFE_LINK.match(str(piece.attrs["href"])))
            piece.attrs = {"href": piece.attrs["href"], "rel": "nofollow noopener noreferrer"}
        elif piece.type == "text":
            piece.content = GENERATED_MARKUP.sub(" ", piece.content)
        if piece.type == "image":
            kept.append(Token("text", "", 0, content=piece.content or "image"))
        elif is_safe or piece.type not in ("link_open", "link_close"):
            kept.append(piece)
    return kept
