"""This module turns an agent's Markdown into HTML that runs nothing and fetches nothing."""

import re
from collections.abc import Sequence
from html import escape

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup

from gatewright.text import spelled_out

PAGE_HEADINGS = 2  # levels that the page around a document has taken


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Allow only whole web addresses. A relative one would lead to a page of the inbox, under its secret base."""
        return re.match(r"https?://[^/]", url, re.IGNORECASE) is not None


class _Renderer(RendererHTML):
    def image(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        """Name a picture instead of fetching it."""
        return escape(f"[Picture: {tokens[idx].content} ({tokens[idx].attrs['src']})]")

    def renderToken(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        token = tokens[idx]
        if token.type == "link_open":
            token.attrSet("rel", "noreferrer")
        elif token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + PAGE_HEADINGS, 6)}"
        elif style := token.attrs.pop("style", None):  # a table cell's. The pages allow no inline style
            token.attrSet("class", str(style).replace("text-align:", "align-"))
        return super().renderToken(tokens, idx, options, env)


# A link's definition would be drawn as nothing, so an agent could read text there that the person never saw.
_PARSER = _Parser("js-default", {"html": False}, renderer_cls=_Renderer).disable("reference")


def to_html(text: str) -> Markup:
    # Unsafe characters are spelled out last, since an entity in the text can stand for one.
    return Markup(spelled_out(_PARSER.render(text)))
