# Needs only Python 3.11 or later. Everything else goes into .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds lint

demo: .venv/product
	mkdir -p demo
	$(BIN)/fewtrial fit examples/heater/step_test.csv --state temp --action power --track temp \
	    --limit power=0:100,temp=:80 --period 2 --out demo/heater.npz
	$(BIN)/fewtrial report demo/heater.npz --out demo/heater.html
	$(BIN)/fewtrial export demo/heater.npz --safe-action 0 --out demo/heater.h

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
