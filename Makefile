# Needs Python 3.11 or later and make. Everything else is installed into .venv.
PYTHON ?= python3
OWN_PATH := $(PATH)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# test-package runs the newest ansible-core that this Python takes, and node code on NODE_PYTHON (3.9).
NEWEST_PYTHON ?= $(PYTHON)
BIN := .venv/bin
DEMO := build/demo
# Molecule and ansible-lint install a copy of the collection under ANSIBLE_HOME, which must not shadow the checkout.
THROWAWAY_HOME = home=$$(mktemp -d) && trap 'rm -rf "$$home"' EXIT && export ANSIBLE_HOME=$$home &&

.PHONY: demo test lint test-python test-molecule test-kernels test-system test-vm test-training test-package test-simulation soak bench bench-gpu docs

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -r $<
	@touch $@

demo: .venv/run.installed
	rm -rf $(DEMO)
	$(BIN)/ansible-playbook instinct.acceptance.simulate -e simulate_dir=$(DEMO) -e simulate_nodes=4 \
		-e simulate_faults=node03:pcie_slow_bridge
	$(BIN)/ansible-playbook accept.yml -i $(DEMO)/inventory.yml -e acceptance_dir=$(DEMO)/results -e acceptance_gate=false
	@echo "Report: $(CURDIR)/$(DEMO)/results/report.html"

test: .venv/dev.installed
	@$(MAKE) --no-print-directory --jobs=2 --output-sync=target test-python test-molecule lint

# A simulated node is a thousand small files, so they are kept in memory where there is room and programs may run.
MEMORY := $(shell ! grep -qs ' /dev/shm .*noexec' /proc/mounts && df -k /dev/shm | awk 'NR == 2 && $$4 > 4e6 {print $$6}')
test-python test-molecule test-simulation soak: export TMPDIR := $(or $(MEMORY),$(TMPDIR),/tmp)
test-python test-molecule test-system test-vm test-training: export PYTHONPATH := $(CURDIR)/tests/bytecode_cache
test-python test-molecule test-system test-vm test-training: export BYTECODE_CACHE := $(CURDIR)/build/bytecode
unexport PYTHONDONTWRITEBYTECODE

lint: .venv/dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports
	$(THROWAWAY_HOME) $(BIN)/ansible-lint --offline

test-python: .venv/dev.installed
	$(BIN)/pytest -n auto --dist loadfile --durations=10

test-molecule: .venv/dev.installed
	$(THROWAWAY_HOME) $(BIN)/molecule test --all

test-simulation: .venv/dev.installed
	$(BIN)/pytest tests/simulation

soak: .venv/dev.installed
	SOAK=1 $(BIN)/pytest -n auto tests/simulation

# Needs the toolchain that .ci/install-hip-toolchain.sh installs.
test-kernels: .venv/dev.installed
	$(BIN)/python tests/kernels/compile_for_gpus.py

test-system: .venv/dev.installed
	$(BIN)/pytest --durations=10 tests/system

test-vm: .venv/dev.installed
	$(BIN)/pytest --durations=10 tests/vm

# Not in CI: it takes too long. Needs what .ci/run installs for the rig and the guest.
test-training: .venv/dev.installed
	sh .ci/install-maxtext.sh
	$(BIN)/pytest --durations=10 tests/training

build/core-oldest/installed: meta/requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet 'ansible-core==2.16.*' -r $<
	@touch $@

build/core-newest/installed: meta/requirements.txt
	$(NEWEST_PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet ansible-core -r $<
	@touch $@

test-package: .venv/dev.installed build/core-oldest/installed build/core-newest/installed
	$(BIN)/pytest -n auto tests/package

bench: export PYTHONPATH := collections
bench: .venv/dev.installed
	$(BIN)/python -m benchmarks.over_ssh
	$(BIN)/python -m benchmarks.one_node
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.kernel_log
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.in_service
	$(BIN)/python -m benchmarks.waiting
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python benchmarks/finance.py

# Installs nothing: PYTHON must already have PyTorch for this machine's GPU.
bench-gpu:
	PATH="$(OWN_PATH)" $(PYTHON) -m benchmarks.finance_gpu $(BENCH_OPTIONS)

docs: .venv/dev.installed
	$(BIN)/python -m scripts.generate
