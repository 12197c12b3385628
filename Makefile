METHOD = all
DATASET = demo
DATA =
CATEGORY =
PRESET =
SEEDS = 1
OUT = runs
ARGS =
PYTHON ?= python$(shell cat .python-version)

BIN := .venv/bin
READY := .venv/.installed
TOOLS := .venv/.tools
# Name a Python that already has the dependencies, and gpu-check installs nothing.
CHECK_PYTHON ?= $(BIN)/python

# Values reach the shell as environment variables, so that no character in a path or name is run.
NAMES := METHOD DATASET DATA CATEGORY PRESET SEEDS OUT
unexport $(NAMES)
$(foreach name,$(NAMES),$(eval export DB_$(name) := $$(value $(name))))

.PHONY: bench test regress lint leaderboard report ui perf gpu-check gpu-memory install

bench: $(READY)
	@echo "A first run downloads pretrained weights from the Hugging Face hub: about 750 MB without a GPU."
	@$(BIN)/defectbench bench --method "$$DB_METHOD" --dataset "$$DB_DATASET" --seeds "$$DB_SEEDS" --out "$$DB_OUT" \
		$${DB_DATA:+--data "$$DB_DATA"} $${DB_CATEGORY:+--category "$$DB_CATEGORY"} $${DB_PRESET:+--preset "$$DB_PRESET"} $(ARGS)

leaderboard report ui: $(READY)
	@$(BIN)/defectbench $@ --out "$$DB_OUT" $(ARGS)

# The tests start hundreds of processes, which would each compile the package where Python may not cache that.
test: $(TOOLS)
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n 2 --dist loadfile -rfEs $(ARGS)

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

regress: $(TOOLS)
	$(BIN)/python -m regression.run $${DB_DATA:+--data "$$DB_DATA"} $(ARGS)

perf: $(TOOLS)
	$(BIN)/python -m perf.run $(ARGS)

gpu-check: $(if $(filter $(BIN)/python,$(CHECK_PYTHON)),$(READY))
	PYTHONPATH=src $(CHECK_PYTHON) -m perf.gpu.check --out "$$DB_OUT" $(ARGS)

gpu-memory: $(READY)
	$(BIN)/python -m perf.gpu.memory $(ARGS)

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

$(TOOLS): $(READY)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
