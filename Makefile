PYTHON ?= python3
VENV ?= .venv
INSTALLED := $(VENV)/.installed
CPP := $(shell find csrc tests benchmarks tools -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test lint native format install peers

demo: install
	$(VENV)/bin/ctr-export --model dien
	$(VENV)/bin/ctr-bench dien

test: lint native
	$(VENV)/bin/pytest

lint: install
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/clang-format --dry-run --Werror $(CPP)

native: install
	tools/check-native

format: install
	$(VENV)/bin/ruff check --fix
	$(VENV)/bin/ruff format
	$(VENV)/bin/clang-format -i $(CPP)

peers: build/peers

build/peers: benchmarks/peers.txt | install
	$(VENV)/bin/pip install --quiet --upgrade --no-deps --target $@ --requirement $<
	touch $@

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(filter csrc/%,$(CPP))
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
