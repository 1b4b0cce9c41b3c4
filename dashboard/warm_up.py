"""Work that the first visitor would otherwise wait for, done before the server starts."""

import logging

from dashboard.analysis.alerts import Rules
from dashboard.charts import style
from dashboard.queries import EVERYTHING, Reader
from dashboard.sql import catalog, sandbox


def warm_up(reader: Reader) -> None:
    logging.disable(logging.WARNING)  # Streamlit warns that there is no visitor yet.
    try:
        from dashboard.widgets.scope import Scope

        sandbox.start_spare()
        everything = Scope(reader, EVERYTHING)
        everything.findings()
        everything.alerts(Rules())
        reader.hosts()
        reader.runs()
        catalog.views()
        style.figure([style.key("")], {}, {}).to_json()  # Plotly loads its parts when they are first used.
    finally:
        logging.disable(logging.NOTSET)
