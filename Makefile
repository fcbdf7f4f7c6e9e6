PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
IMAGE := build/image.tar
# These need more than Python and git, and have targets of their own.
APART := --ignore tests/alerts --ignore tests/browser --ignore tests/containers
# The longest of the others, which would take `make test` to its limit of 10 minutes, and those that sign commits.
LONG := tests/charts tests/faults tests/included tests/notify/test_delivery.py tests/teams tests/upgrade tests/deploy/test_hooks.py $(wildcard tests/api/test_pull_*.py) \
	tests/forges/test_gitea.py $(addprefix tests/deploy/,test_cures.py test_cut_off.py test_hand_overs.py test_making_way.py test_soak.py) \
	tests/api/test_signers.py $(addprefix tests/daemon/,test_merge_results.py test_other_forges.py test_pull_requests.py)

# Each worker would otherwise compile every test again, and each command that a test runs the whole package.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long test-quick lint test-alerts test-browser test-containers test-faults bench

demo: $(READY)
	$(BIN)/reconciler demo

test: lint
	$(BIN)/pytest -q -n 4 --dist loadgroup $(APART) $(addprefix --ignore ,$(LONG))

# Needs gpg and ssh-keygen.
test-long: $(READY)
	$(BIN)/pytest -q -n 4 --dist loadgroup $(LONG) -k 'not breaking_a_guard'

test-quick: $(READY)
	$(BIN)/pytest -q -n 2 --dist worksteal $(APART) -m 'not slow'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs promtool on PATH.
test-alerts: $(READY)
	$(BIN)/pytest -q tests/alerts

# Needs chromium on PATH.
test-browser: $(READY)
	$(BIN)/pytest -q -n 3 tests/browser

# Needs root and Debian: see CONTRIBUTING.md. TESTS and ARGS go to pytest.
TESTS ?= tests/containers
test-containers: $(READY) $(if $(filter tests/containers tests/containers/ %/test_image.py,$(TESTS)),$(IMAGE))
	$(BIN)/python -m tests.containers.prepare
	tests/containers/confine $(BIN)/pytest -q $(TESTS) $(ARGS)

test-faults: $(READY)
	$(BIN)/pytest -q -s tests/faults --sequences 1000
	$(BIN)/python -m tests.daemon.model_sequence 0 100000
	$(BIN)/pytest -q -n 4 tests/deploy/test_hand_overs.py -k killed --kill-every 1
	$(BIN)/pytest -q -n 4 tests -k 'fuzzing or random or damaged or agreement or state_machine' $(APART) \
		--seed $$(date +%j)0 --seeds 10 --hypothesis-profile thorough

bench: $(READY)
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.costs
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.wide
	$(BIN)/python -m benchmarks.soak
	$(BIN)/python -m benchmarks.company

$(IMAGE): $(READY) deploy/Dockerfile tests/containers/image.py $(shell find reconciler policies -name '*.pyc' -o -type f -print)
	$(BIN)/python -m tests.containers.image

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@
