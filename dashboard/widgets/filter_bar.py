"""The filters that every page shares. Streamlit keeps them in the URL, and keeps them when the page changes."""

from typing import Any

import streamlit as st

from dashboard.charts import labels
from dashboard.queries import EVERYTHING, Filters, Reader

# Each filter's key in the URL, its field of `Filters`, and its label.
_MAIN = {
    "model": ("model", "Model"),
    "device": ("device", "Device"),
    "precision": ("precision", "Precision"),
    "batch": ("batch_size", "Batch size"),
}
_MORE = {
    "host": ("host", "Host"),
    "track": ("track", "Track"),
    "backend": ("backend", "Backend"),
    "version": ("backend_version", "Backend version"),
    "source": ("source", "Source"),
    "tag": ("tags", "Tag"),
}
FILTER_KEYS = (*_MAIN, *_MORE)

# A tag for each commit gives thousands of values. Those that are not offered can still be typed.
MAX_OPTIONS = 1000


def filter_bar(reader: Reader, *, used: bool) -> Filters:
    """Draw the filters and give what they hold. A page that has no use for them hides them, and so passes them on."""
    options = filter_options(reader)
    chosen = {}
    bar = st.container(key="filters" if used else "unused_filters")
    with bar.container(horizontal=True, vertical_alignment="bottom"):
        for key, (_, label) in _MAIN.items():
            chosen[key] = _multiselect(key, label, options[key])
        more = st.popover("More", icon=":material/filter_list:")
    with more.container(width=340):
        for key, (_, label) in _MORE.items():
            chosen[key] = _multiselect(key, label, options[key])
    fields = _MAIN | _MORE
    return EVERYTHING.replace(**{fields[key][0]: [_typed(key, text) for text in chosen[key]] for key in fields})


def filter_options(reader: Reader) -> dict[str, list[str]]:
    """What each filter offers. It is kept until the store changes."""
    return _options(reader, str(reader.store), reader.version)


def hidden_filters() -> dict[str, str]:
    """In words, each filter in force that is out of sight behind `More`."""
    chosen = {key: st.session_state.get(key) for key in _MORE}
    return {key: f"{_MORE[key][1]}: {', '.join(values)}" for key, values in chosen.items() if values}


def _multiselect(key: str, label: str, options: list[str]) -> list[str]:
    # A linked value that the store lacks must match nothing. Were it dropped, the link would show every row.
    linked = [text for text in st.query_params.get_all(key) if text]
    return st.multiselect(
        label,
        list(dict.fromkeys([*options[:MAX_OPTIONS], *linked])),
        key=key,
        bind="query-params",
        placeholder="All",
        select_all=False,
        accept_new_options=len(options) > MAX_OPTIONS,
    )


@st.cache_resource(max_entries=2, show_spinner=False)
def _options(_reader: Reader, store: str, version: int) -> dict[str, list[str]]:
    options = {}
    for key, (field, _) in (_MAIN | _MORE).items():
        values = sorted(_reader.values(field), key=lambda value: labels.order(field, value))
        options[key] = ["=".join(value) if field == "tags" else str(value) for value in values]
    return options


def _typed(key: str, text: str) -> Any:
    if key == "tag":
        return text.partition("=")[::2]
    if key == "batch":
        return int(text) if text.isdecimal() and len(text) < 19 else -1
    return text
