"""Builds HTML in which every plain string is escaped."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Made by `tag`, and so not escaped again."""

    __slots__ = ()


def tag(name: str, *content: str, **attributes: object) -> Markup:
    """In an attribute's name, `class_` is `class` and `text_anchor` is `text-anchor`."""
    named = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for key, value in attributes.items()
    )
    inside = "".join(each if isinstance(each, Markup) else escape(each) for each in content)
    return Markup(f"<{name}{named}>{inside}</{name}>")


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Markup:
    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("thead", head), tag("tbody", *body)), class_="scroll")
