PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: install demo test lint test-label label bench

install: $(INSTALLED)

$(INSTALLED): requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/python -m busnet.pipeline.demo demo

test: lint
	$(BIN)/pytest -q

# mypy cannot follow an editable install, so it gets the packages under their installed names.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	mkdir -p .venv/typed/busnet
	for package in networks transforms pipeline; do ln -sfn ../../../$$package .venv/typed/busnet/$$package; done
	cd .venv/typed && ../bin/mypy --config-file ../../pyproject.toml --package busnet

test-label: $(INSTALLED)
	$(BIN)/python -m busnet.pipeline.label.environment
	$(BIN)/pytest -q -m label tests/pipeline/label

label: $(INSTALLED)
	@test -n "$$STUDIES" || { echo "Say where the scans are: make label STUDIES=DIR"; exit 2; }
	$(BIN)/busnet label "$$STUDIES" --port "$${PORT:-8000}"

bench: $(INSTALLED)
	$(BIN)/python benchmarks/speed.py $${DATA:+--data "$$DATA"}
