PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
TOO_OLD := Nodulant needs Python 3.11 or later; name one, as in: make PYTHON=python3.12

# As typed: make would take a dollar sign in the folder's name for a variable.
override CT := $(value CT)
export CT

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
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "$(TOO_OLD)")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 $(if $(TORCH_INDEX),--index-url '$(TORCH_INDEX)')
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
