PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/plausi demo --out plausi-demo

test: .venv/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2

# mypy needs the folders under their installed names.
lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typed/plausi
	for folder in monitor export bench review cli; do ln -sfn ../../../$$folder build/typed/plausi/; done
	MYPYPATH=build/typed $(BIN)/mypy -p plausi

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.demo: EXTRA = review
.venv/.test: EXTRA = test
.venv/.lint: EXTRA = test,lint
.venv/.demo .venv/.test .venv/.lint: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$(EXTRA)]'
	touch $@
