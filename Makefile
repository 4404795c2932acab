# `make help` lists the targets. More of them are in make/*.mk.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RANKS ?= 4
# Where a machine with no GPU gets its torch. When empty, pip's usual index serves.
CPU_TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

# horovodrun starts whichever `python` the PATH holds.
export PATH := $(abspath $(BIN)):$(PATH)

# A stamp is written once its step has succeeded. Horovod's is named after the MPI that is here
# and compared with torch's files, so that a new MPI or torch brings a new build.
DEMO_STAMP := $(VENV)/demo.stamp
HOROVOD_STAMP := $(VENV)/horovod-$(if $(shell command -v mpicxx),mpi,gloo).stamp
IMPORTS_STAMP := $(VENV)/imports.stamp
SITE_PACKAGES := $(VENV)/lib/python*/site-packages
TORCH_RECORD := $(wildcard $(SITE_PACKAGES)/torch-*.dist-info/RECORD)

# The demo needs only the package itself. The other targets add the tests' and linters' packages.
ifeq ($(filter-out demo native horovod,$(MAKECMDGOALS)),)
REQUIREMENT := .
PACKAGES_STAMP := $(DEMO_STAMP)
else
REQUIREMENT := .[dev]
PACKAGES_STAMP := $(VENV)/packages.stamp
endif

.PHONY: help setup demo test lint packages horovod
.DELETE_ON_ERROR:
# Two pips must not work on one environment at once.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: packages native horovod ## Make .venv, with every package, the compiled core and Horovod

demo: setup ## Install what train.py needs, and run it on 4 ranks; ARGS go to it
	@echo "==> Training a small classifier on $(RANKS) processes."
	$(BIN)/horovodrun -np $(RANKS) python train.py $(ARGS)

test: setup ## Install what the tests need, and run them; ARGS go to pytest
	$(BIN)/pytest $(ARGS)

lint: packages ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

packages: $(IMPORTS_STAMP)

horovod: $(HOROVOD_STAMP)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 10) and sys.exit(sys.argv[1])' \
		"$(PYTHON) is older than 3.10: name a newer one, as in make PYTHON=python3.12"
	@echo "==> Making a Python environment in $(VENV)."
	$(PYTHON) -m venv $(VENV)

$(PACKAGES_STAMP): setup.cfg | $(BIN)/pip
	@make/install.sh $(BIN)/python '$(REQUIREMENT)' '$(CPU_TORCH_INDEX)'
	@touch $(DEMO_STAMP) $@

# pip is content with a torchvision that was built for another torch.
$(IMPORTS_STAMP): $(PACKAGES_STAMP) $(wildcard $(SITE_PACKAGES))
	@$(BIN)/python -c 'import torchvision' || { echo "torchvision cannot be imported. Install it" \
		"and torch together, from one index, and run make again: $(BIN)/pip install" \
		"--force-reinstall torch torchvision (with --index-url, if torch came from one)" >&2; exit 1; }
	@touch $@

$(HOROVOD_STAMP): $(TORCH_RECORD) | $(IMPORTS_STAMP)
	@rm -f $(VENV)/horovod-*.stamp
	@echo "==> Installing Horovod. The first build for a torch takes some minutes, and is kept."
	$(BIN)/hvd-data install-horovod
	@touch $@

include $(wildcard make/*.mk)
