# `make help` lists the targets. More of them are in make/*.mk.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RANKS ?= 4

# horovodrun starts whichever `python` the PATH holds.
export PATH := $(abspath $(BIN)):$(PATH)

# A stamp is written once its step has succeeded. Horovod's is named after the MPI that is here
# and compared with torch's files, so that a new MPI or torch brings a new build.
PACKAGES_STAMP := $(VENV)/packages.stamp
HOROVOD_STAMP := $(VENV)/horovod-$(if $(shell command -v mpicxx),mpi,gloo).stamp
IMPORTS_STAMP := $(VENV)/imports.stamp
SITE_PACKAGES := $(VENV)/lib/python*/site-packages
TORCH_RECORD := $(wildcard $(SITE_PACKAGES)/torch-*.dist-info/RECORD)

.PHONY: help setup demo test lint packages horovod
.DELETE_ON_ERROR:
# Two pips must not work on one environment at once.
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

setup: packages native horovod ## Make .venv, with the compiled core and Horovod

demo: setup ## Train on 4 ranks; ARGS go to train.py
	$(BIN)/horovodrun -np $(RANKS) python train.py $(ARGS)

test: setup ## Run the tests; ARGS go to pytest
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
	$(PYTHON) -m venv $(VENV)

$(PACKAGES_STAMP): setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --editable '.[dev]'
	@touch $@

# pip is content with a torchvision that was built for another torch.
$(IMPORTS_STAMP): $(PACKAGES_STAMP) $(wildcard $(SITE_PACKAGES))
	@$(BIN)/python -c 'import torchvision' || { echo "torchvision cannot be imported. Install it" \
		"and torch together, from one index, and run make again: $(BIN)/pip install" \
		"--force-reinstall torch torchvision (with --index-url, if torch came from one)" >&2; exit 1; }
	@touch $@

$(HOROVOD_STAMP): $(TORCH_RECORD) | $(IMPORTS_STAMP)
	@rm -f $(VENV)/horovod-*.stamp
	$(BIN)/hvd-data install-horovod
	@touch $@

include $(wildcard make/*.mk)
