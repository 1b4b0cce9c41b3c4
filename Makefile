PYTHON ?= python3
BIN = .venv/bin
# One more than the cores, since tests often wait for a server.
WORKERS ?= $(shell expr $$(nproc) + 1)

.PHONY: demo test lint tools

demo:  ## Install, measure a small sweep, and serve the dashboard.
	@PYTHON=$(PYTHON) sh scripts/demo.sh

test: .venv/installed  ## Everything that CI runs. PYTEST passes arguments on.
	@$(MAKE) --no-print-directory -j2 lint tools
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools: .venv/installed
	sh scripts/test_tools.sh

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[test]'
	touch $@
