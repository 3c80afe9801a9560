# Each target does its own set-up, into .venv. You need Python 3.11+, make and npm.

PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PROTOS := $(wildcard protos/omniloop/v1/*.proto)
SCHEMA_IMAGE := protos/schema.binpb

# Set-up leaves a stamp for each finished step, so a second run starts at once.
RUNTIME := .venv/.runtime
PACKAGES := .venv/.packages
ENGINES := .venv/.engines
TEST_TOOLS := .venv/.test-tools
BENCH_TOOLS := .venv/.bench-tools
NODE_HOST := .venv/share/omniloop/node_host
PEER := .venv/share/omniloop/bench

# $(call install,EXTRAS) installs this checkout with those extras.
# uv is several times faster than pip, but knows nothing of a mirror or proxy in pip's settings.
# --compile: services start seconds faster, also where PYTHONDONTWRITEBYTECODE is set.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile --editable '.[$(1)]' || { \
	echo "Trying again with pip, which takes a few minutes ..."; \
	$(PIP) install --compile --editable '.[$(1)]'; }

# $(call generate,DIR) writes the Python code for the protos under DIR.
generate = $(BIN)/python -m grpc_tools.protoc -Iprotos \
	--plugin=$(BIN)/protoc-gen-mypy --plugin=$(BIN)/protoc-gen-mypy_grpc \
	--python_out=$(1) --mypy_out=quiet:$(1) $(PROTOS) && \
	$(BIN)/python -m grpc_tools.protoc -Iprotos --plugin=$(BIN)/protoc-gen-mypy_grpc \
	--grpc_python_out=$(1) --mypy_grpc_out=quiet:$(1) $$(grep -l '^service ' $(PROTOS))

.PHONY: help demo run test chaos bench lint format proto schema-image

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

demo: $(ENGINES) ## One task on all four engines, against a scripted model: no key needed
	@$(BIN)/omniloop demo

run: $(ENGINES) ## Serve the router and the engines until Ctrl-C
	@exec $(BIN)/omniloop up

# Three workers keep two cores busy. Tests that share a system of their own are in one xdist_group.
test: lint $(ENGINES) $(TEST_TOOLS) ## Every check and every test
	@$(BIN)/python -m compileall -q omniloop router_service engine_*
	$(BIN)/pytest -n 3 --dist loadgroup

chaos: $(ENGINES) $(PACKAGES) ## Strike running turns with FAULTS faults, drawn from SEED, and check every promise
	$(BIN)/python -m tests.chaos $(if $(FAULTS),--faults $(FAULTS)) $(if $(SEED),--seed $(SEED))

bench: $(ENGINES) $(BENCH_TOOLS) ## Measure omniloop beside the bare engines and sandbox-agent, with ARGS
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(PACKAGES) ## Style, types, protos, and that the generated code is current
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy examples
	$(BIN)/lint-imports --no-logo
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	$(BIN)/buf breaking --against $(SCHEMA_IMAGE)
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call generate,"$$fresh") && \
	if diff -rq -x __init__.py -x __pycache__ "$$fresh/omniloop/v1" omniloop/v1; \
	then echo "The generated code is current."; \
	else echo "omniloop/v1 does not match the protos. Run: make proto" >&2; exit 1; fi

format: $(PACKAGES) ## Format the Python code and the protos
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

proto: $(PACKAGES) ## Generate omniloop/v1 from the protos
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && $(call generate,"$$fresh") && \
	rm -f omniloop/v1/*_pb2* && cp "$$fresh"/omniloop/v1/* omniloop/v1/
	@echo "Generated omniloop/v1."

schema-image: $(PACKAGES) ## Record the protos as the contract that later changes must not break
	$(BIN)/buf build --exclude-source-info --output $(SCHEMA_IMAGE)

# pip is the last thing that `venv` makes, so a half-made environment is made again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	echo "omniloop needs Python 3.11 or newer, and '$(PYTHON)' is $$($(PYTHON) -V 2>/dev/null || echo missing)." \
	"Name another one: make $(MAKECMDGOALS) PYTHON=python3.12" >&2; exit 1; }
	@echo "Making .venv ..."
	@$(PYTHON) -m venv .venv

$(RUNTIME): pyproject.toml | $(BIN)/pip
	@echo "Installing omniloop and three of the engines ..."
	@$(PIP) install uv
	@$(call install,all)
	@touch $@

$(PACKAGES): $(RUNTIME)
	@echo "Installing the development tools ..."
	@$(call install,dev)
	@touch $@

$(ENGINES): $(RUNTIME) omniloop/install/pi.py omniloop/install/programs.py
	@$(BIN)/omniloop install sandbox
	@$(BIN)/omniloop install pi
	@touch $@

$(TEST_TOOLS): $(PACKAGES) tests/tools.py examples/node_host/package.json
	@$(BIN)/python -m tests.tools
	@mkdir -p $(NODE_HOST) && cp examples/node_host/package.json $(NODE_HOST)
	@npm install --silent --prefix $(NODE_HOST) --ignore-scripts --no-audit --no-fund
	@touch $@

$(BENCH_TOOLS): $(RUNTIME)
	@echo "Installing matplotlib and sandbox-agent ..."
	@$(call install,bench)
	@npm install --silent --prefix $(PEER) --ignore-scripts --no-audit --no-fund --no-engine-strict \
		@sandbox-agent/cli@0.4.2 pi-acp@0.0.34
	@chmod +x $(PEER)/node_modules/@sandbox-agent/cli-*/bin/*
	@touch $@
