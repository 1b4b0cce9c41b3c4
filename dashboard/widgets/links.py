"""Links within the dashboard. They keep the filters, and are relative so that they work behind a proxy."""

from collections.abc import Sequence
from urllib.parse import urlencode

import streamlit as st

from dashboard.widgets.filter_bar import FILTER_KEYS
from dashboard.widgets.markup import Content, Html, tag

Query = str | int | Sequence[str] | None


def address(path: str, /, **query: Query) -> str:
    """The address of the page at this path. A parameter that is None is left out, even if it is a filter."""
    wanted = {key: st.query_params.get_all(key) for key in st.query_params if key in FILTER_KEYS} | query
    written = urlencode({key: value for key, value in wanted.items() if value is not None}, doseq=True)
    return f"./{path}?{written}".removesuffix("?")


def link(text: Content, path: str, /, **query: Query) -> Html:
    return tag("a.link", text, href=address(path, **query))


def row_link(text: Content, row_id: str) -> Html:
    return link(text, "measurement", id=row_id)


def link_here(text: Content, /, **changes: Query) -> Html:
    """A link to this very view, but for the changes."""
    query = {key: st.query_params.get_all(key) for key in st.query_params}
    return link(text, st.session_state["_path"], **(query | changes))
