import hashlib

import trtscope
from trtscope_collector.suite.load import load_cases
from trtscope_results.choice.answer import answer
from trtscope_results.choice.choose import choose
from trtscope_results.store.store import open_store


def test_the_winner_is_confirmed_is_what_choose_names_and_is_the_engine_in_the_folder(tmp_path):
    narrowed = {"precision": "fp16", "io_precision": "fp32", "batch": [4, 16], "streams": 2}
    effort = {"processes": 2, "duration": 0.3, "soak": 2}
    found = trtscope.optimize("builtin:encoder", p99_ms=3, output=tmp_path / "deploy", **narrowed, **effort)
    print(found.summary)
    best, rows = found.best, open_store().rows()
    assert best and best.confirmed and best.gather and best.p99_ms <= 3, found.summary
    assert {each.batch_size for each in found.tried} == {4, 16}

    (choice,) = choose(rows, p99_ms=3)
    row = answer(choice).best.row
    assert (row.id, row.offered_per_s) == (best.id, best.held_per_s)
    assert hashlib.sha256((tmp_path / "deploy/model.engine").read_bytes()).hexdigest() == row.engine_hash
    (nightly,) = load_cases([str(tmp_path / "deploy/nightly.toml")], {})
    assert (nightly.batch, nightly.streams, nightly.gather) == (best.batch_size, (best.streams,), True)
