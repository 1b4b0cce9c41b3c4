"""A page without a browser."""

import html
import re
import sys
from unittest import mock

from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

_SCRIPT = """
from trtscope_dashboard.queries.reader import shared_reader
from trtscope_dashboard.views.{view} import render
from trtscope_dashboard.widgets.page.filter_bar import filters_in_url
from trtscope_dashboard.widgets.page.scope import Scope
from trtscope_results.errors import UserError
import streamlit as st
shared_reader().refresh()
try:
    render(Scope(shared_reader(), filters_in_url()))
except UserError as error:
    st.html(str(error))
"""


def page(view, script=_SCRIPT, /, **query):
    """The HTML of a page."""
    app = AppTest.from_string(script.format(view=view), default_timeout=120)
    app.query_params.update(query)
    app.session_state["_path"] = view
    main = sys.modules["__main__"]
    try:
        # We use no components. To find them, each AppTest would read the metadata of every installed package.
        with mock.patch.object(BidiComponentManager, "discover_and_register_components"):
            assert not app.run().exception
    finally:  # Streamlit leaves the page there, and multiprocessing would run it in each later child.
        sys.modules["__main__"] = main
    return "".join(each.proto.body for each in app.get("html"))


def words(markup):
    """What a reader sees, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?(b|a|abbr)\b[^>]*>", "", markup))).split())


def board_lines(markup):
    """Each line of the first board, as its cells' words by their titles."""
    body = markup.partition('class="ts-board"')[2].partition("<tbody>")[2].partition("</tbody>")[0]
    cells = (re.findall(r'data-title="([^"]*)"[^>]*>(.*?)</td>', line, re.DOTALL) for line in body.split("</tr>")[:-1])
    return [{title: words(cell) for title, cell in line} for line in cells]
