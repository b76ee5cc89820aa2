# Every target first installs what it needs into .venv. On a GPU machine add CUDA=12 or CUDA=13.
PYTHON ?= python3
CUDA ?=

BIN := .venv/bin
GPU := $(if $(CUDA),-cu$(CUDA))
comma := ,

ifneq ($(filter-out 12 13,$(CUDA)),)
$(error CUDA must be 12 or 13, not '$(CUDA)')
endif

.PHONY: help install demo test lint test-install test-lowest test-firefox test-k8s pins clean
.DELETE_ON_ERROR:

help:  ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/make \1|\2/p' Makefile | awk -F'|' '{printf "%-19s%s\n", $$1, $$2}'

install: .venv/demo$(GPU).installed  ## Install the package; the command is .venv/bin/dask-gpulda

demo: install  ## Print the topics of the State of the Union addresses
	$(BIN)/dask-gpulda demo

test: .venv/test$(GPU).installed  ## Run the tests; those that need a GPU are skipped without one
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/test$(GPU).installed  ## Check style, format, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-install: $(BIN)/python  ## Install a wheel and a git URL, and train with each outside the checkout
	.ci/test-install $(BIN)/python

test-lowest: .tools/python.installed  ## Run the tests with the lowest versions that pyproject.toml allows
	.ci/test-lowest .tools/python/bin/uv -n auto --maxprocesses 4 --dist loadfile $(ARGS)

# Later versions of Playwright send Debian's Firefox commands that it does not know.
test-firefox: .venv/test$(GPU).installed  ## Run the report's browser tests in firefox-esr
	$(BIN)/pip install --quiet --upgrade --target .tools/playwright 'playwright==1.62.*'
	GPULDA_FIREFOX=$$(command -v firefox-esr) && export GPULDA_FIREFOX && PYTHONPATH=.tools/playwright \
	    $(BIN)/python -m pytest tests/report --ignore tests/report/test_report.py $(ARGS)

test-k8s: .venv/test$(GPU).installed .tools/kube.installed .tools/python.installed  ## Test k8s/ and the Dockerfile
	$(BIN)/python -m pytest k8s/tests $(ARGS)

pins: .tools/python.installed  ## Pin the images to the newest versions that fit
	for cuda in cu12 cu13; do \
	    PATH="$$PWD/.tools/python/bin:$$PATH" k8s/image/resolve $$cuda >.tools/pins.txt || exit; \
	    mv .tools/pins.txt k8s/image/$$cuda.txt; \
	done

clean:  ## Remove what the other targets installed
	rm -rf .venv .tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$(subst -,$(comma),$*)]'
	@touch $@

.tools/kube.installed:
	@command -v micromamba >/dev/null || \
	    { echo "make test-k8s needs micromamba on PATH, to install etcd and Kubernetes" >&2; exit 1; }
	rm -rf .tools/kube
	micromamba create --quiet --yes --prefix "$$PWD/.tools/kube" --channel conda-forge \
	    kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 openssl
	@touch $@

.tools/python.installed: k8s/tests/requirements.txt | $(BIN)/python
	$(BIN)/python -m venv --clear .tools/python
	.tools/python/bin/python -m pip install --quiet --requirement $<
	@touch $@
