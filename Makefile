PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint benchmark install

demo: $(INSTALLED)
	@$(BIN)/nodulant demo $${CT:+--ct "$$CT"}

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.service

install: $(INSTALLED)

# torch comes first and pinned; TORCH_INDEX names an index of CPU-only or other builds.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 $(if $(TORCH_INDEX),--index-url '$(TORCH_INDEX)')
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
