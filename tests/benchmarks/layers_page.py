"""How long the Layers page takes to open a model of 10,000 nodes, which is measured on the CPU first.

python -m tests.benchmarks.layers_page
"""

import tempfile
import time
from pathlib import Path

import trtscope
from tests.browser.driver import Dashboard, chromium, serve
from tests.onnx_files import write_blocks

ROUNDS = 3
READING_S = 2  # On the page before, whose scripts are still at work when it has been drawn.


def visit_s(tab):
    start = time.perf_counter()
    tab.go("Layers")
    tab.main.locator("[data-testid^=glide-cell]").first.wait_for(state="attached")
    seconds = time.perf_counter() - start
    tab.go("Notes")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model = write_blocks(Path(folder) / "deep.onnx", blocks=2500, width=4)
        run = trtscope.measure(model, backend="cpu", precision="fp32", quick=True, results=f"{folder}/store")
        print(f"{max(len(row.nodes or ()) for row in run.rows):,} nodes")
        with serve(f"{folder}/store") as (url, _), chromium() as browser:
            for _ in range(ROUNDS):
                with browser.new_context() as empty_cache:
                    tab = Dashboard(empty_cache.new_page(), url, animated=True)
                    tab.open("Notes")
                    time.sleep(READING_S)
                    print(f"first visit {visit_s(tab):.2f} s, again {visit_s(tab):.2f} s")
