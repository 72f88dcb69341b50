PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Stubs refuse a runtime older than their generator, so an old one lets the client fit anywhere.
PROTOC := .tools/bin/python -m grpc_tools.protoc --proto_path protos protos/thawline/v1/*.proto
GENERATE = $(PROTOC) --python_out $(1) --pyi_out $(1) --grpc_python_out $(1)
# A file stays in one process, since its tests share servers and trained models.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
KERNEL_TESTS := tests/pipeline tests/plugins tests/state tests/interests \
  -k 'not (llm or maml or encoders or test_sequential and not TestContract)'

.PHONY: demo test test-slow test-scenarios test-faults test-llm test-bounds test-lowest lint stubs docs

demo: .venv/.runtime
	$(BIN)/thawline demo

test: .venv/.dev
	$(BIN)/pytest $(PARALLEL)

test-slow: .venv/.dev
	$(BIN)/pytest -m slow --ignore tests/faults --ignore tests/scenarios --ignore tests/plugins/test_llm_real.py

test-scenarios: .venv/.dev
	$(BIN)/pytest -m slow tests/scenarios

test-faults: .venv/.dev
	$(BIN)/pytest -m "slow or not slow" tests/faults

test-llm: .venv/.dev
	$(BIN)/pytest -m slow tests/plugins/test_llm_real.py

# A bad index raises here. The host catches what a plugin raises, so the log is searched too.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 NUMBA_OPT=0 $(BIN)/pytest --log-file .venv/bounds.log $(KERNEL_TESTS)
	! grep -B 20 'IndexError: index is out of bounds' .venv/bounds.log

# The quick tests, with each lower bound in pyproject.toml installed exactly.
test-lowest: .tools/lowest/.installed
	NUMBA_CACHE_DIR=$(CURDIR)/.tools/lowest/kernels .tools/lowest/bin/pytest $(PARALLEL)

lint: .venv/.dev .tools/.protoc
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @bufbuild/buf@1 lint protos
	rm -rf .tools/stubs && mkdir .tools/stubs && $(call GENERATE,.tools/stubs)
	diff -r -x __init__.py -x __pycache__ .tools/stubs/thawline/v1 server/thawline/v1

stubs: .tools/.protoc
	$(call GENERATE,server)

docs: .venv/.dev
	$(BIN)/python docs/generate.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.torch: torch-cpu.txt constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --requirement torch-cpu.txt
	touch $@

.venv/.runtime: pyproject.toml .venv/.torch
	$(INSTALL) --editable .
	touch $@

.venv/.dev: pyproject.toml .venv/.torch
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/.runtime

.tools/.protoc:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet grpcio-tools==1.71.0
	touch $@

.tools/lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(@D)
	sed -n '/^dependencies/,/^dev /p' pyproject.toml | grep -o '"[^"]*>=[^"]*"' \
	  | sed 's/"//g; s/\[.*\]//; s/>=/==/' > $(@D)/pins.txt
	$(@D)/bin/pip install --quiet --no-deps --requirement torch-cpu.txt
	$(@D)/bin/pip install --quiet --constraint $(@D)/pins.txt --only-binary :all: \
	  --editable '.[als,encoders,s3,tune,testing]' \
	  beautifulsoup4 httpx hypothesis ir-measures pandas playwright polars pytest-asyncio pytest-xdist \
	  segment-analytics-python tea-tasting
	touch $@
