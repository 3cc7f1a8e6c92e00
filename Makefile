# Each target does all of its own set-up in .venv.
BIN := .venv/bin
OUT ?= runs/demo

.PHONY: install pins demo docs offline test test-slow lint

install:
	@PYTHON='$(PYTHON)' bash cluster/venv.sh
	@$(MAKE) --no-print-directory --silent .venv/installed

# With no GPU, PyTorch's CPU build saves gigabytes of CUDA. Where the package index has none, the usual build follows.
.venv/installed: pyproject.toml constraints.txt
	@command -v nvidia-smi >/dev/null || $(BIN)/python -m pip install --quiet --no-deps \
		$$(sed -nE 's/^(torch|torchvision)==([0-9.]+).*/\1==\2+cpu/p' constraints.txt) 2>/dev/null || true
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Pins the latest release of every library. Run the tests before you commit the result.
pins: install
	$(BIN)/python -m pip install --upgrade --upgrade-strategy eager --editable '.[dev]'
	{ head -n 1 constraints.txt && $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip; } >.venv/pins
	mv .venv/pins constraints.txt

demo: install
	$(BIN)/rayscreen demo --out $(OUT)

# The manual as a site in site/, with references generated from the code. Any warning fails it.
docs: install
	$(BIN)/python docs/generate.py
	$(BIN)/zensical build --clean --strict

# What `ray up` brings to nodes that are offline. Run it on a machine of their kind.
offline: install
	$(BIN)/python -m pip wheel --constraint constraints.txt --wheel-dir cluster/offline/wheels . hatchling editables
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
