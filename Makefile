PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint tools

demo:  ## Install, measure a small sweep, and serve the dashboard.
	@PYTHON=$(PYTHON) sh scripts/demo.sh

test: lint tools  ## Everything that CI runs. PYTEST passes arguments on.
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n auto --dist loadfile $(PYTEST)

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
