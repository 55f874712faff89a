PYTHON ?= python$(file < .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
SOURCES := pyproject.toml constraints.txt CMakeLists.txt $(shell find csrc -type f)
CPP := $(shell find csrc tests benchmarks tools -name node_modules -prune -o -type f \( -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh' \) -print)
COMPARE := PYTHONPATH=build/peers $(BIN)/python -m
# Each worker takes a long run of neighbouring tests, which share fixtures, and then helps the rest.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint native pytest gpu-check bench bench-kernel bench-training bench-quality
.PHONY: bench-retrieval bench-serving bench-scale format install peers wheel
.PHONY: kernels test-platforms scoreboard scoreboard-quick

demo: $(if $(wildcard $(INSTALLED)),install,$(VENV)/.demo)
	$(BIN)/ctr-export --model dien
	$(BIN)/ctr-bench dien

test: lint kernels pytest

# What `test` leaves out: sanitizers, other CPUs, CUDA, other runtimes and the serving install.
test-platforms: native
	$(PYTEST) -m platforms

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(CPP)

kernels: install
	tools/check-native release

# Side by side, since each spends much of its time in one process.
native: install
	tools/check-cuda & tools/check-native; status=$$?; wait $$! && exit $$status

pytest: install
	$(PYTEST) -m 'not platforms'

# Installs nothing, so that it needs no network.
gpu-check:
	tools/gpu-check

scoreboard: install
	$(BIN)/python -m benchmarks.scoreboard --seeds 3

scoreboard-quick: install
	$(BIN)/python -m benchmarks.scoreboard --quick

bench: peers
	$(COMPARE) benchmarks.cpu
	$(COMPARE) benchmarks.attention
	$(COMPARE) benchmarks.scaling

bench-kernel: kernels
	OMP_NUM_THREADS=1 build/release/tests/csrc/kernel_benchmark

bench-training: peers
	$(COMPARE) benchmarks.training

bench-quality: peers
	$(COMPARE) benchmarks.quality

bench-retrieval: peers
	$(COMPARE) benchmarks.retrieval.quality
	$(COMPARE) benchmarks.retrieval.ablations
	$(COMPARE) benchmarks.retrieval.speed

bench-serving: install
	$(BIN)/python -m benchmarks.serving

bench-scale: install
	$(BIN)/python -m benchmarks.large_log --steps 1000
	$(BIN)/python -m benchmarks.wide_table
	$(BIN)/python -m benchmarks.large_tables
	$(BIN)/python -m benchmarks.distributed

format: install
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP)

# For a server that has no compiler; see docs/serving.md.
wheel:
	$(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist .

peers: build/peers

build/peers: benchmarks/peers.txt | install
	$(BIN)/pip install --quiet --upgrade --no-deps --target $@ --requirement $<
	touch $@

install: $(INSTALLED)

$(INSTALLED): $(SOURCES) | $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# The demo needs neither the developers' tools nor the CUDA kernels.
$(VENV)/.demo: $(SOURCES) | $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable . --config-settings cmake.define.CTR_CUDA=OFF
	touch $@

$(VENV):
	$(PYTHON) -m venv $@
