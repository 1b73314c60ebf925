PYTHON ?= python3
BIN := .venv/bin
MANAGE := DJANGO_SETTINGS_MODULE=terrace.config.offline_settings $(BIN)/python manage.py
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml

.PHONY: install run test test-all quick cluster no-cluster chaos bench check docs generate lock

install: .venv/installed

run: .venv/installed
	@exec $(BIN)/terrace up --demo $(ARGS)

test: .venv/installed-dev
	scripts/test $(ARGS)

test-all: .venv/installed-dev
	scripts/test --slow $(ARGS)

quick: .venv/installed-dev
	scripts/test tests/unit tests/integration -m "not slow and not exhaustive" -n auto --dist worksteal $(ARGS)

cluster:
	scripts/kind new

no-cluster:
	scripts/kind down

chaos: .venv/installed-dev
	scripts/with-cluster $(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/installed-dev
	scripts/with-cluster $(BIN)/python -m benchmarks $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(MANAGE) makemigrations --check --dry-run
	$(MANAGE) generate --check
	@# With --quiet, MkDocs counts no warnings and passes a broken link.
	$(BIN)/mkdocs build --strict

docs: .venv/installed-dev
	$(BIN)/mkdocs serve

generate: .venv/installed-dev
	$(MANAGE) makemigrations --no-header
	$(BIN)/ruff check --quiet --select I --fix platform
	$(BIN)/ruff format --quiet platform
	$(MANAGE) generate

lock: .venv/installed-dev
	$(LOCK) -o requirements.txt
	$(LOCK) --extra dev --constraint requirements.txt -o requirements-dev.txt

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Terrace needs Python 3.11 or later: set PYTHON.")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps -r requirements.txt
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

.venv/installed-dev: requirements-dev.txt .venv/installed
	$(BIN)/pip install --quiet --no-deps -r requirements-dev.txt
	@touch $@
