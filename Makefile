# Every target does its own set-up. It needs Python 3.11 or newer and git; test-harnesses and test-libraries also need npm.
# Those two and test-sandbox need Linux and bubblewrap.
PYTHON ?= python3
BIN := .venv/bin
# With ONE_IN=4, each test runs a quarter of its cases.
PYTEST := $(BIN)/pytest --numprocesses auto $(if $(ONE_IN),--one-in=$(ONE_IN))
# Without its compiled files, each suite would spend ten seconds more on finding its tests.
unexport PYTHONDONTWRITEBYTECODE
# Some of the core's rules are tested together with the steps that they start.
CORE_TESTS := tests/core tests/simulation/test_simulation.py tests/workers/test_allowance.py tests/journal/test_newer.py \
	tests/patterns/test_built_in.py $(patsubst %,tests/engine/test_%.py,base_check hooks landing leaks named_checks reports stacked)
# These play many whole runs each, and would double the time of `make test`.
SLOW_TESTS := tests/compatibility tests/test_examples.py tests/suite/test_runs.py tests/programs/test_queue.py \
	tests/web/test_pages.py tests/views/test_receipts.py tests/views/test_summaries.py \
	$(patsubst %,tests/cli/test_%.py,bad_input review terminal) \
	$(patsubst %,tests/patterns/test_%.py,public_patterns public_traps) \
	$(patsubst %,tests/engine/test_%.py,base_check crashes differential faults hidden hidden_output repositories stacked stuck_git turn vanishing) \
	$(patsubst %,tests/core/test_%.py,afterwards branches clauses escalations grants guiding outages review_gate second_thoughts)

.PHONY: demo test lint coverage test-slow test-crashes test-programs test-sandbox test-install test-harnesses test-libraries test-setups test-runners test-envtools test-github test-temporal test-beads test-browser simulate bench media reference lock

demo: .venv/.installed
	$(BIN)/gatewright demo

# With COVERED=1, these two leave out the tests that `make coverage` runs, for whoever runs all three.
test: lint
	$(PYTEST) $(addprefix --ignore=,$(SLOW_TESTS) $(if $(COVERED),$(CORE_TESTS)))

test-slow: .venv/.installed
	$(PYTEST) $(if $(COVERED),$(filter-out tests/core/% $(CORE_TESTS),$(SLOW_TESTS)),$(SLOW_TESTS))

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

coverage: .venv/.installed
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest --numprocesses auto $(CORE_TESTS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage json --quiet -o - | $(BIN)/python -m tests.core.branch_coverage

test-crashes: .venv/.installed
	$(PYTEST) -m crashes -raP

test-programs: .venv/.installed
	$(PYTEST) -m programs

test-sandbox: .venv/.installed
	$(PYTEST) -m sandbox

test-install: .venv/.installed
	$(PYTEST) -m install

# It needs socat, for Claude Code's own sandbox.
test-harnesses: .venv/.installed .tools/.installed
	$(PYTEST) -m harnesses

test-libraries: .venv/.installed .tools/.installed
	$(PYTEST) -m libraries

# It needs micromamba and bubblewrap, and git-crypt on PATH.
test-envtools: .venv/.installed .tools/envtools/bin/mise
	$(PYTEST) -m envtools tests/isolation

# It needs npm, Linux and bubblewrap.
test-setups: .venv/.installed .tools/uv/bin/uv
	$(PYTEST) -m setups tests/installs

# It needs npm, micromamba, make, a C compiler, Linux and bubblewrap.
test-runners: .venv/.installed .tools/uv/bin/uv .tools/runners/.installed
	$(PYTEST) -m runners tests/suite

# It installs gh from conda-forge if there is micromamba, and else unpacks Debian's package.
test-github: .venv/.installed .tools/gh/bin/gh
	$(PYTEST) -m github tests/forges tests/watching

# It needs micromamba.
test-temporal: .venv/.installed .tools/temporal/bin/temporal
	$(PYTEST) -m temporal tests/workers

# It needs Chromium on PATH, as does media.
test-browser: .venv/.installed
	$(PYTEST) -m browser

# Optional: it needs micromamba, and mariadbd on PATH or in /usr/sbin.
test-beads: .venv/.installed .tools/beads/bin/bd
	$(BIN)/pytest -m beads tests/trackers

simulate: .venv/.installed
	$(BIN)/python -m tests.simulation --runs 10000 --programs 1000

# It needs Linux, bubblewrap, npm and micromamba.
bench: .venv/.installed .tools/langgraph/.installed .tools/released/.installed .tools/temporal/bin/temporal
	$(BIN)/python -m benchmarks $(ONLY)

media: .venv/.installed
	$(BIN)/python -m tests.web.record docs

reference: .venv/.installed
	$(BIN)/python -m tests.manual.reference

lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml --output-file requirements.lock

.venv/.installed: pyproject.toml requirements.lock
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.lock --editable .
	touch $@

.tools/.installed: tests/tools/package.json
	mkdir -p .tools
	cp $< .tools/
	cd .tools && npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	touch $@

# A cargo that is on PATH is used as it is, since Rust is a large download.
.tools/runners/.installed: tests/tools/runners/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	cd $(@D) && npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	$(PYTHON) -m venv $(@D)/python
	$(@D)/python/bin/pip install --quiet --disable-pip-version-check django==5.2.20 pytest==9.2.0 pytest-xdist==3.9.0 tox==4.71.1
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)/compilers" --channel conda-forge go-nocgo=1.26.3 \
		$(if $(shell command -v cargo),,rust=1.96.0)
	touch $@

.tools/langgraph/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check langgraph==1.3.6 langgraph-checkpoint-sqlite==3.1.2
	touch $@

.tools/released/.installed:
	$(PYTHON) -m venv $(@D)
	git archive --prefix=source/ 17e7a32 | tar --extract --directory $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check $(@D)/source
	touch $@

.tools/uv/bin/uv: | .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --target .tools/uv uv==0.13.15

.tools/gh/bin/gh:
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/gh" --channel conda-forge gh=2.102.0
else
	mkdir -p .tools/gh
	cd .tools/gh && apt-get download gh && dpkg --extract gh_*.deb . && ln -s usr/bin bin
endif

.tools/envtools/bin/mise:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/envtools" --channel conda-forge mise=2026.4.3 direnv=2.37.1

.tools/temporal/bin/temporal:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/temporal" --channel conda-forge temporalio-cli=1.7.0

.tools/beads/bin/bd:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/beads" --channel conda-forge beads=0.62.0
