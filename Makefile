# Every target installs what it needs into $(VENV) first. Pass options with ARGS, as in: make run ARGS="--port 104"
PYTHON ?= $(or $(shell command -v python$(file < .python-version)),python3)
VENV ?= .venv
BIN = $(VENV)/bin
# Six gigabytes, which check-wheel borrows and does not install again.
TORCH_FILES = $(abspath $(wildcard $(addprefix $(VENV)/lib/python*/site-packages/,*torch* nvidia* cuda* triton*)))

.PHONY: help install demo run test lint wheel check-wheel

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-12s %s\n", $$1, $$2}'

install: $(VENV)/.installed ## install fundusd into a virtual environment

demo: install ## push simulated visits through the daemon, and show what comes back
	@$(BIN)/fundusd demo $(ARGS)

run: install ## start the daemon
	@exec $(BIN)/fundusd serve $(ARGS)

test: $(VENV)/.installed-dev ## run the tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev ## check style, types and imports
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/.installed-dev ## build the wheel into dist/
	rm -rf dist
	$(BIN)/python -m build

check-wheel: wheel ## install the wheel outside the checkout, and run the demo from it
	set -e; away=$$(mktemp -d); trap 'rm -rf "$$away"' EXIT; unset PYTHONPATH; \
	$(BIN)/python -m venv "$$away/venv"; \
	ln -s $(TORCH_FILES) "$$away"/venv/lib/python*/site-packages; \
	"$$away/venv/bin/pip" install --quiet --no-compile dist/*.whl; \
	cd "$$away"; venv/bin/fundusd demo </dev/null

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "fundusd needs Python 3.14: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	@$(BIN)/python -m compileall -q daemon db migrations pipeline
	@touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	@$(BIN)/python -m compileall -q daemon db migrations pipeline
	@touch $@ $(VENV)/.installed
