PYTHON ?= python3
BIN := .venv/bin
LOOSE := arg-type assignment call-overload index list-item misc operator untyped-decorator unused-ignore var-annotated

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/plausi demo --out plausi-demo

test: .venv/.test
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2

# mypy needs the folders under their installed names. The benchmarks reach into private modules and are too slow for CI,
# so it checks that the names and arguments they use still exist.
lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typed/plausi
	for folder in monitor data ros export bench review cli; do ln -sfn ../../../$$folder build/typed/plausi/; done
	MYPYPATH=build/typed $(BIN)/mypy -p plausi
	MYPYPATH=build/typed $(BIN)/mypy benchmarks --cache-dir .mypy_cache/benchmarks --ignore-missing-imports \
		$(addprefix --disable-error-code=,$(LOOSE))

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# `trackers` brings opencv-python, which needs libGL. The headless build has the same files, and must be written last.
.venv/.demo: EXTRA = review
.venv/.test: EXTRA = test
.venv/.lint: EXTRA = test,lint
.venv/.demo .venv/.test .venv/.lint: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$(EXTRA)]'
	$(if $(findstring test,$(EXTRA)),$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-python-headless)
	touch $@
