"""Work that the first visitor would otherwise wait for, done while the server starts and the browser loads."""

import contextlib
import importlib
import pkgutil
import threading
from collections.abc import Callable, Iterator

from trtscope_dashboard import views
from trtscope_dashboard.analysis.alerts.judge import Rules
from trtscope_dashboard.charts import style
from trtscope_dashboard.queries.filters import EVERYTHING
from trtscope_dashboard.queries.reader import Reader
from trtscope_dashboard.sql import catalog, database, sandbox
from trtscope_dashboard.widgets.page.streamlit_internals import without_a_visitor
from trtscope_results.errors import UserError


@contextlib.contextmanager
def warming_up(reader: Reader) -> Iterator[Callable[[], None]]:
    """Yield the function that begins the work in a thread. Leaving waits only for the step that is under way."""
    import_pages()
    stopping = threading.Event()

    def work() -> None:
        # A page that meets the same error shows it.
        with without_a_visitor(), contextlib.suppress(UserError):
            for step in _steps(reader):
                if not stopping.is_set():
                    step()

    thread = threading.Thread(target=work, name="warm-up")
    try:
        yield thread.start
    finally:
        stopping.set()
        if thread.is_alive():
            thread.join()


def _steps(reader: Reader) -> list[Callable[[], object]]:
    """List the work in the order in which the Overview, and then the other pages, need it."""
    from trtscope_dashboard.views.overview import MODELS_A_PAGE
    from trtscope_dashboard.widgets.page.filter_bar import filter_options
    from trtscope_dashboard.widgets.page.scope import Scope

    everything = Scope(reader, EVERYTHING)
    return [
        lambda: filter_options(reader),
        lambda: everything.alerts(Rules()),
        lambda: everything.board(everything.models()[:MODELS_A_PAGE]),
        everything.usual,
        _load_plotly,
        everything.findings,
        reader.hosts,
        reader.runs,
        sandbox.start_spare,
        lambda: database.notes_table(reader.notes),
        _describe_the_first_view,
    ]


def import_pages() -> None:
    with without_a_visitor():
        for view in pkgutil.iter_modules(views.__path__, f"{views.__name__}."):
            importlib.import_module(view.name)


def _describe_the_first_view() -> None:
    catalog.describe(next(iter(catalog.VIEWS)))


def _load_plotly() -> None:
    """Plotly loads its parts when they are first used."""
    traces = [style.key("") | {"error_y": {"width": 1}}, {"type": "bar", "error_x": {"width": 1}}]
    style.figure(traces, style.value_axis(""), style.name_axis([])).to_json()
