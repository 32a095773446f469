PYTHON ?= python3
BIN := .venv/bin

# Nothing here may reach AWS, whatever the shell holds.
export AWS_EC2_METADATA_DISABLED := true
export AWS_ACCESS_KEY_ID := test
export AWS_SECRET_ACCESS_KEY := test
export AWS_DEFAULT_REGION := us-east-1
export AWS_ENDPOINT_URL := http://127.0.0.1:9
unexport AWS_PROFILE AWS_SESSION_TOKEN

.PHONY: demo console test lint generated pins

demo: .venv/.local
	@$(BIN)/duetime demo

console: .venv/.local
	@$(BIN)/duetime console --demo

test: .venv/.dev
	$(BIN)/pytest -n 2

# The package is installed from three folders. mypy and import-linter must see it as one, so it is linked together.
lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/linked && mkdir -p build/linked/duetime
	ln -s "$(CURDIR)"/shared/duetime/* "$(CURDIR)/functions" "$(CURDIR)/stacks" build/linked/duetime
	$(BIN)/mypy build/linked/duetime benchmarks
	PYTHONPATH=build/linked $(BIN)/lint-imports --no-cache

generated: .venv/.dev
	$(BIN)/python -m tests.generated

pins: .venv/.dev
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		--output-file requirements.txt pyproject.toml

.venv/.local .venv/.dev: .venv/.%: pyproject.toml requirements.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt --editable '.[$*]'
	touch $@
