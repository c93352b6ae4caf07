# Needs only Python 3.11 or later. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds lint

demo: .venv/product
	$(BIN)/fewtrial train CartPole-v1

test: .venv/dev
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -rs --numprocesses auto --maxprocesses 4

# Kernels check no bounds in normal use. This compiles them again, with checks.
test-bounds:
	NUMBA_BOUNDSCHECK=1 $(MAKE) test

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/dev: .venv/product
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
