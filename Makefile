VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

# Many images set this. The tests start hundreds of Pythons, and each would then compile every library again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: compare peers test lint lint-workflows setup pins

compare: $(READY)
	@$(BIN)/perfbot compare --suite quick $(ARGS)

peers: $(READY)
	@$(BIN)/perfbot peers --suite quick $(ARGS)

# One more process than cores, as many tests wait on a server or a child. Idle BLAS threads would spin beside them.
test: $(READY)
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses=$$(($$(nproc) + 1)) --maxprocesses=4 \
		--dist=loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Ours, and those that `perfbot init` writes into other repositories. Needs actionlint, which .ci/run installs.
lint-workflows: $(READY)
	rm -rf $(VENV)/sample && git init --quiet $(VENV)/sample
	cd $(VENV)/sample && ../bin/perfbot init --no-check --source https://example.invalid/perfbot@$$(printf %040d 0)
	actionlint
	cd $(VENV)/sample && actionlint -config-file $(CURDIR)/.github/actionlint.yaml
	$(BIN)/zizmor --quiet --offline --strict-collection .github/workflows $(VENV)/sample/.github/workflows/*

setup: $(READY)

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --no-header --no-annotate --python $(BIN)/python \
		--extra dev --extra peers --extra service --output-file constraints.txt pyproject.toml

$(BIN)/uv:
	python3 -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable ".[dev,peers,service]"
	@touch $@
