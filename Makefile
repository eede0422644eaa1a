PYTHON ?= python3
TIER ?= b c
# Each worker has a lab of its own. A file's tests share a stack, so they stay together.
WORKERS ?= 2
VENV := .venv/bin
PYTEST := $(VENV)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
INSTALLED := .venv/.installed
UV := $(PYTHON) -m lab.tools.uv
LOCK := $(UV) pip compile --quiet --python-version 3.11 --no-header --no-annotate
# The tests start hundreds of Pythons, and each would compile every edited file again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo practice demo-stop test test-manual test-quick test-current-engine test-nodes lint bench lock setup setup-nodes python .venv

help: ## List the targets
	@awk -F ':.*## ' '/^[.a-z-]+:.*## / { printf "make %-20s %s\n", $$1, $$2 }' Makefile

demo: $(INSTALLED) ## Start the lab, deploy the dev stack to it and show the result
	@$(VENV)/python -m lab demo

practice: $(INSTALLED) ## Deploy a copy of the prod stack to that lab, to follow docs/runbooks.md in
	@$(VENV)/python -m lab practice

demo-stop: $(INSTALLED) ## Stop the demo's lab
	@$(VENV)/python -m lab down

test: setup ## Run the tests
	$(PYTEST) -m "not slow" --durations 10

test-manual: setup ## Follow the manual's runbooks and the upgrade from the first release on the lab
	$(PYTEST) tests/lab/test_walk_throughs.py tests/lab/test_upgrade.py

test-quick: $(INSTALLED) ## Run the tests that need no lab, browser or pod's process
	$(PYTEST) -m "not browser and not lab and not long"

test-current-engine: $(INSTALLED) ## Repeat the engine tests on the current Pulumi engine
	$(VENV)/python -m lab setup --engine current
	LAB_ENGINE=current $(PYTEST) -m engine

test-nodes: setup-nodes ## Run the pods and real guests on two nodes, as root (TIER=b or c: one tier; SLOW=no: fewer tests)
	$(VENV)/python -m pytest -v $(if $(filter no,$(SLOW)),-m "not slow") $(addprefix tests/nodes/,$(TIER))

lint: $(INSTALLED) ## Check style, types and import rules
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy
	$(VENV)/mypy policy .github/scripts
	$(VENV)/mypy package
	$(VENV)/lint-imports

bench: setup ## Run the benchmarks: the offline commands, the scheduler, and `pulumi preview` and `up` on the lab
	$(VENV)/python -m bench
	$(VENV)/python -m bench.maintain
	$(VENV)/python -m bench.deploy

lock: python ## Regenerate the pinned requirements
	$(LOCK) --universal pyproject.toml --extra policy -o requirements.txt
	$(LOCK) --universal pyproject.toml --extra policy --group dev -c requirements.txt -o requirements-dev.txt
	$(LOCK) --python-platform linux lab/hosted/requirements.in -o lab/hosted/requirements.txt
	$(LOCK) --python-platform linux lab/nodes/services/requirements.in -o lab/nodes/services/requirements.txt
	$(subst 3.11,3.9,$(LOCK)) --python-platform linux --exclude-newer 2022-10-06 --exclude-newer-package nova=false \
		lab/tools/zed/requirements.in -o lab/tools/zed/requirements.txt

setup: $(INSTALLED) ## Install the lab's tools into the cache
	$(VENV)/python -m lab setup

setup-nodes: $(INSTALLED) ## Build the nodes' trees and images into the cache, as root. It can run beside `make setup`
	$(foreach tier,$(TIER),$(VENV)/python -m lab.nodes setup --tier $(tier) &&) true

.venv: $(INSTALLED) ## Create or update the virtual environment

$(INSTALLED): requirements-dev.txt pyproject.toml | python
	@echo "Installing the Python packages into .venv"
	@test -x $(VENV)/python || $(UV) venv --quiet --no-project --clear --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')" .venv
	@$(UV) pip install --quiet --python $(VENV)/python --compile-bytecode -r requirements-dev.txt -e .
	@$(VENV)/python -m compileall -q components
	@touch $@

python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "novapool needs Python 3.11 or later, and '$(PYTHON)' is older or missing." >&2; \
		echo "Install one, and name it if need be: make PYTHON=python3.12 $(MAKECMDGOALS)" >&2; \
		exit 1; }
