PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# The folder with the programs of some conda-forge packages, which are fetched once.
conda = $(shell $(BIN)/python -m tests.support.fetch $(1))
LUA_TOOLS = $(call conda,lua-tools stylua=2 selene lua-language-server=3)
BIOME = $(call conda,biome biome=2.4)/biome
NEWEST_PYTHON = 3.15

.PHONY: run test test-all test-newest lint format bench chaos install

run: $(INSTALLED)
	$(BIN)/ebbtide --config examples/ebbtide.yaml run --file examples/batch.yaml

# Most tests wait on other processes, so more runners than cores pay off.
test: $(INSTALLED)
	$(BIN)/pytest -n 5 --dist loadgroup $(ARGS)

test-all: $(INSTALLED)
	$(MAKE) test ARGS="--all $(ARGS)"

# The quick tests, and a few with real processes.
test-newest: $(INSTALLED)
	$(BIN)/uv venv --quiet --allow-existing --python $(call conda,python-$(NEWEST_PYTHON) python=$(NEWEST_PYTHON))/python3 build/newest
	$(BIN)/uv pip install --quiet --python build/newest --editable . --group dev
	build/newest/bin/pytest -n 2 tests/unit tests/snapshots tests/steps/test_agents.py tests/live/test_jobs.py::test_outcomes

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIOME) check --error-on-warnings
	$(BIN)/python -m ebbtide.store.schema build/lua
	$(LUA_TOOLS)/stylua --check ebbtide/store ebbtide/apps
	$(LUA_TOOLS)/selene --quiet ebbtide/store ebbtide/apps
	$(LUA_TOOLS)/lua-language-server --check ebbtide/store --logpath build/lua-log --metapath build/lua-meta

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIOME) check --write
	$(LUA_TOOLS)/stylua ebbtide/store ebbtide/apps

# The peers get an environment of their own, since what they install changes how Celery runs.
bench: $(INSTALLED)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python build/bench
	$(BIN)/uv pip install --quiet --compile-bytecode --python build/bench --editable . --group dev --group bench
	build/bench/bin/python -m benchmarks.peers
	for name in stock_worker footprint agents one_redis backlog timers ec2 growth search transfers pipelines cost; do $(BIN)/python -m benchmarks.$$name || exit; done
	bash -c 'time $(BIN)/ebbtide simulate examples/idle-timeout/1m.yaml --rate 10100/d --duration 5m --seed 1'

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos.simulated
	$(BIN)/python -m tests.chaos.processes
	$(BIN)/python -m tests.chaos.chords

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ebbtide needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable . --group dev
	touch $@
