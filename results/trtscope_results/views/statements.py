"""The SQL views over a store."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from importlib import resources
from string import Template
from typing import get_args

import pyarrow as pa

from trtscope_results import passwords
from trtscope_results.capabilities import BASELINES, QUANTIZED, TORCH, TORCH_COMPILE
from trtscope_results.comparable.alike import (
    ALIKE_COLUMNS,
    ENGINE_SETTING_COLUMNS,
    PRECISION_COLUMNS,
    SOFTWARE_COLUMNS,
    WORK_COLUMNS,
    without,
)
from trtscope_results.comparable.baselines import SHARED_COLUMNS
from trtscope_results.comparable.latest import CLOCK_SLACK, MAYBE_UNKNOWN_COLUMNS, SUBJECT_COLUMNS
from trtscope_results.phases import LOAD, WARM
from trtscope_results.settings.case import ENGINE_SUFFIXES, MAIN_TRACK
from trtscope_results.standing import evidence
from trtscope_results.standing.rules import OLD_AFTER, SILENT_AFTER
from trtscope_results.standing.wording import WORDING
from trtscope_results.store.notes import NOTE_FORMAT, NoteKind
from trtscope_results.store.readable import KNOWN_TIMES, KNOWN_VALUES
from trtscope_results.store.schema import (
    DEFAULT_MAX_LOSS_PERCENT,
    NO_CALIBRATION_FILE,
    SCHEMA_VERSION,
    SERIES_COLUMNS,
    TIMED,
)
from trtscope_results.store.series import ID_COLUMNS, SERIES_ID_DIGITS
from trtscope_results.store.tables import ARROW_SCHEMA, LIST_COLUMNS, REQUIRED_COLUMNS

_NO_NOTES = "(SELECT '' AS content WHERE false)"

_OF_THE_CATALOG = re.compile(
    r"show|describe|pragma|database|information_schema|query|(duckdb|pg|sqlite|pragma|query|json_execute)_\w+"
)

_SQL_TYPES = {
    pa.string(): "VARCHAR",
    pa.int64(): "BIGINT",
    pa.float64(): "DOUBLE",
    pa.bool_(): "BOOLEAN",
    pa.timestamp("us", tz="UTC"): "TIMESTAMPTZ",
}


def views_sql(files: str, notes: str = _NO_NOTES) -> str:
    """The statements that create the views.

    `files` is the SQL for a table of every stored row, and `notes` for one with each note's JSON as `content`.
    """
    terms = (f"'{name}=' || replace({name}::VARCHAR, ';', ';;') || ';'" for name in ID_COLUMNS)
    understood = [f"{name} IS NOT NULL" for name in REQUIRED_COLUMNS]
    understood += [f"{name} IN ({_texts(known)})" for name, known in KNOWN_VALUES.items()]
    understood += [
        f"measured_at {sign} '{time}'::TIMESTAMPTZ" for sign, time in zip((">=", "<"), KNOWN_TIMES, strict=True)
    ]
    cleaned = "text"
    for pattern in passwords.PATTERNS:
        cleaned = f"regexp_replace({cleaned},\n    {sql_text(pattern)}, '\\1', 'g')"
    texts = (resources.files(__package__).joinpath(name).read_text("utf-8") for name in ("views.sql", "standings.sql"))
    return Template("".join(texts)).substitute(
        **_standing_terms(),
        without_passwords=cleaned,
        files=files,
        notes=notes,
        note_format=NOTE_FORMAT,
        note_kinds=_texts(get_args(NoteKind)),
        schema_version=SCHEMA_VERSION,
        all_columns=_listed(ARROW_SCHEMA.names),
        typed_nulls=_listed(f"NULL::{_sql_type(field.type)} AS {field.name}" for field in ARROW_SCHEMA),
        no_calibration_file=_texts(NO_CALIBRATION_FILE),
        understood=" AND\n    ".join(understood),
        list_columns=_listed(LIST_COLUMNS),
        series_id=f"left(sha256(concat({_listed(terms)})), {SERIES_ID_DIGITS})",
        series_columns=_listed(SERIES_COLUMNS),
        this_series_columns=_listed(f"this.{name}" for name in SERIES_COLUMNS),
        timed=_texts(TIMED),
        warm=sql_text(WARM.name),
        load=sql_text(LOAD.name),
        main=sql_text(MAIN_TRACK),
        engine_file=sql_text(f"[.]({'|'.join(suffix[1:] for suffix in ENGINE_SUFFIXES)})$"),
        clock_slack_s=int(CLOCK_SLACK.total_seconds()),
        same_subject=_equal("failure", "other", SUBJECT_COLUMNS),
        agrees_where_known=_listed(
            (f"(failure.{name} IS NULL OR failure.{name} = other.{name})" for name in MAYBE_UNKNOWN_COLUMNS), " AND "
        ),
        baselines=_texts(BASELINES),
        torch=sql_text(TORCH.name),
        torch_compile=sql_text(TORCH_COMPILE.name),
        quantized=_texts(QUANTIZED),
        shared_with_baseline=_equal("torch", "this", SHARED_COLUMNS),
        alike_but_for_precision=_equal("fp32", "this", without(ALIKE_COLUMNS, *PRECISION_COLUMNS)),
    )


def _standing_terms() -> dict[str, str | int]:
    """What standings.sql is written in. A key is the text of some columns, so that NULL equals NULL in a join."""
    keys = {
        "work_key": WORK_COLUMNS,
        "case_key": (*ENGINE_SETTING_COLUMNS, f"if(phase = {sql_text(LOAD.name)}, 1, coalesce(streams, 1))"),
        "software_key": SOFTWARE_COLUMNS,
        "conversion_key": evidence.CONVERSION_COLUMNS,
        "engine_key": evidence.ENGINE_COLUMNS,
        "runtime_key": evidence.RUNTIME_COLUMNS,
        "data_key": evidence.DATA_COLUMNS,
        "place_key": evidence.PLACE_COLUMNS,
    }
    derived = [f"sha256(row({', '.join(columns)})::VARCHAR) AS {name}" for name, columns in keys.items()]
    derived += [f"{_lookup('checked_on', evidence.DATA_RANKS)} AS data_rank", "coalesce(streams, 1) AS lanes"]
    derived.append("if(gather, 1, coalesce(batch_size, 1)) AS smallest_batch")
    stored = ["id", "run_id", "measured_at", "status", "command", "model_path", "model_hash", "collector_version"]
    stored += ["model_revision", "timing_only", "max_loss_percent"]
    stored += ["output_tolerance", "output_nonfinite", "output_repeatable"]
    excluded = {code: sql_text(each.excluded) for code, each in WORDING.items() if each.excluded}
    return {
        "judged_columns": _listed([*stored, *SERIES_COLUMNS, *evidence.ACCURACY_COLUMNS]) + ", " + _listed(derived),
        "checked_phases": _texts(evidence.CHECKED_PHASES),
        "outcome_columns": _listed(evidence.OUTCOME_COLUMNS),
        "accuracy_of_tried": _listed(f"tried.{name}" for name in evidence.ACCURACY_COLUMNS),
        "accuracy_of_standings": _listed(f"_standings.{name} AS {name}" for name in evidence.ACCURACY_COLUMNS),
        "excluded": _lookup("standing", excluded),
        "default_max_loss": str(DEFAULT_MAX_LOSS_PERCENT),
        "old_after_s": int(OLD_AFTER.total_seconds()),
        "silent_after_s": int(SILENT_AFTER.total_seconds()),
    }


def _lookup(column: str, values: Mapping[str, object]) -> str:
    return f"CASE {column} {' '.join(f'WHEN {sql_text(key)} THEN {value}' for key, value in values.items())} END"


def views_sql_over(files: str, results: Mapping[str, str]) -> str:
    """`views_sql`, where the result of some views is known already. `results` names the table that holds each."""
    statements = views_sql(files)
    for view, table in results.items():
        statements = re.sub(rf"(?s)(VIEW {view} AS)\n.*?;\n", rf"\1 FROM {table};\n", statements, count=1)
    return statements


def needed_for(query: str, statements: str) -> str:
    """Of the statements that create the views, those that this query can reach. All of them take half a second.

    A query that lists the catalog, or takes a view's name from text, gets them all.
    """
    words = _words(query)
    if any(map(_OF_THE_CATALOG.fullmatch, words)):
        return statements
    needed = []
    for statement in reversed(re.findall(r"(?ms)^CREATE .*?;$", statements)):  # Each uses only those before it.
        if re.findall(r"(?:VIEW|MACRO) (\w+)", statement)[0] in words:
            needed.append(statement)
            words |= _words(statement)
    return "\n".join(reversed(needed)) or statements


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))


def sql_text(text: str) -> str:
    """Text as a SQL literal."""
    return "'" + text.replace("'", "''") + "'"


def _texts(texts: Iterable[str]) -> str:
    return ", ".join(map(sql_text, texts))


def _equal(first: str, second: str, columns: Iterable[str]) -> str:
    return _listed((f"{first}.{name} IS NOT DISTINCT FROM {second}.{name}" for name in columns), " AND ")


def _listed(items: Iterable[str], separator: str = ", ") -> str:
    return textwrap.fill(separator.join(items), 100, subsequent_indent=" " * 8, break_long_words=False)


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"MAP({_sql_type(kind.key_type)}, {_sql_type(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{field.name} {_sql_type(field.type)}' for field in kind)})"
    return _SQL_TYPES[kind]
