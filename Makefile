# Each target does all of its own set-up in .venv.
PYTHON ?= python3
BIN := .venv/bin
OUT ?= runs/demo

.PHONY: install demo offline test test-slow lint

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/rayscreen demo --out $(OUT)

# What `ray up` brings to nodes that are offline. Run it on a machine of their kind, with their version of Python.
offline: install
	$(BIN)/python -m pip wheel --wheel-dir cluster/offline/wheels . hatchling editables
	$(BIN)/rayscreen weights cluster/offline/weights

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 10

# A real cluster of two hosts, faults at random moments, and a wheel's demo. It needs root, sshd and rsync.
test-slow: install
	$(BIN)/python -m pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
