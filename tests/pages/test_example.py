"""What a newcomer sees first: each page has an answer on the example, and its commands are whole."""

import html
import re
import shlex

import pytest
import typer.main

from tests.cli import EXAMPLE
from tests.pages.drawing import page, words
from trtscope_collector import cli

RESNET = {"model": "resnet-50"}


@pytest.fixture(autouse=True)
def example(monkeypatch):
    monkeypatch.setenv("TRTSCOPE_RESULTS", str(EXAMPLE))


@pytest.mark.parametrize(
    ("view", "query", "said"),
    [
        ("overview", {}, "classifier got 65% slower"),
        ("overview", {}, "13.2 to 13.4% of FP32's recall@10, past --max-loss (INT8, batches 1, 2, 4, 8, 16 and 32)."),
        ("model", RESNET, "holds 5,680 items/s within a p99 of 3 ms"),
        ("model", RESNET, "FP32 dynamic batch 1.94 ms"),  # What the gain of the setting to ship is over.
        ("model", RESNET, "Gathering needs a dynamic batch."),
        ("model", {"model": "all-MiniLM-L6-v2"}, "none of FP32's recall@10"),
        ("model", {"model": "builtin:decoder"}, "Each token"),
        ("choose", RESNET, "none of FP32's top-1 over 500 items"),
        ("latency", {}, "Speed-up over FP32"),
        ("load", {}, "within a p99 of"),
        ("cold_start", {}, "The slowest stage is “Create context”"),
        ("layers", RESNET, "Conv takes"),
        ("compare", {}, "matched cases"),
        ("history", {}, "+64.6% model given builtin:resnet18 → builtin:resnet50; model file"),
        ("notes", {}, "Another process was on the GPU"),
    ],
)
def test_a_page_has_an_answer_and_commands_that_the_collector_takes(view, query, said):
    markup = page(view, **query)
    assert said in words(markup)
    for shown in re.findall(r'class="ts-command"[^>]*>(.*?)</', markup, re.DOTALL):
        program, name, *arguments = shlex.split(html.unescape(shown))
        assert program.endswith("trt-collect")
        typer.main.get_command(cli.app).commands[name].make_context(name, arguments)
