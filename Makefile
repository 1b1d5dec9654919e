PYTHON ?= python3
BIN = .venv/bin
PASSAGE = The Halden ferry was built in 1962 by Ingrid Solberg, and it carried timber until 1987.

# The tests start hundreds of Python processes, and each would otherwise compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run quick test lint gpu

run: .venv/installed
	$(BIN)/spanflow train --data sample --name sample
	@printf '\n%s\n%s\n' "$(PASSAGE)" "Who built the ferry?"
	@$(BIN)/spanflow ask champion --name sample --question "Who built the ferry?" --context "$(PASSAGE)"
	@printf '\nNow train on real SQuAD:\n  %s\n' "$(BIN)/spanflow train --data squad --set train.max_minutes=15"

# The unit tests that are not slow. They need no server.
quick: .venv/installed
	$(BIN)/pytest --numprocesses 2 tests/unit -m 'not slow'

# Every test. Those that need PostgreSQL, SeaweedFS or Chromium are skipped where it is missing.
test: .venv/installed
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make gpu TRAIN=train-v1.1.json DEV=dev-v1.1.json OUT=folder [OPTIONS="--jobs fast"]
gpu: .venv/installed
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "torch finds no CUDA card")'
	$(BIN)/pip install --quiet --constraint constraints.txt accelerate
	$(BIN)/pytest -m cuda; tests=$$?; $(BIN)/python benchmarks/gpu.py $(TRAIN) $(DEV) $(OUT) $(OPTIONS) && exit $$tests

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "spanflow needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt --editable '.[dev]'
	touch $@
