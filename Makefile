# Each target installs what it needs into .venv, and builds the extension there.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := Cargo.toml Cargo.lock $(shell find rust -name '*.rs' -o -name Cargo.toml)
SERVICE := --manifest-path examples/service/Cargo.toml
BENCHES ?= mars mars_accuracy trees trees_accuracy density smoothing lasso signal_fits intervals \
    deploy surface

export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(CURDIR)/$(BIN)/python

.PHONY: demo test lint site bench

demo: .venv/built .venv/group-demo
	$(BIN)/python examples/mars_concrete.py

test: .venv/built .venv/group-test
	cargo test --locked -p knotwork
	$(BIN)/pytest -q -n auto

lint: .venv/built .venv/group-test .venv/group-lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo fmt --check $(SERVICE)
	cargo clippy --locked $(SERVICE) --target-dir target -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --ignore-positional-only knotwork._core

site: .venv/group-site
	$(BIN)/mkdocs build --quiet

# The peers run slower with these two variables set.
bench: .venv/built .venv/peers .peers/r
	for name in $(BENCHES); do \
	    env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benches.$$name || exit; \
	done

.venv/ready:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q 'pip>=25.1' 'maturin>=1.14,<2'
	touch $@

.venv/group-%: pyproject.toml .venv/ready
	$(BIN)/pip install -q --group $*
	touch $@

.venv/built: $(SOURCES) pyproject.toml .venv/ready
	$(BIN)/maturin develop --release --locked
	touch $@

# prox-tv builds against LAPACKE. adelie pins NumPy 1, but runs on 2.
.venv/peers: pyproject.toml .venv/ready
	test -e /usr/include/lapacke.h || (apt-get update && apt-get install -y liblapacke-dev)
	$(BIN)/pip install -q --group bench
	$(BIN)/pip install -q --no-deps adelie
	touch $@

.peers/r:
	micromamba create -y -p $(CURDIR)/$@ -c conda-forge r-base=4.4 r-earth r-cubist r-locfit \
	    r-kernsmooth r-glmnet r-jsonlite
