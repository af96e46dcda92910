PYTHON ?= python3
BIN = .venv/bin
UV = .uv/bin/uv

# Trust the system's certificate store, as pip does. Mirrors and proxies often need it.
export UV_SYSTEM_CERTS ?= 1
# Compile at installation, as pip does. With PYTHONDONTWRITEBYTECODE set, every command would compile torch again.
export UV_COMPILE_BYTECODE ?= 1

.PHONY: install train test docs
.DELETE_ON_ERROR:

install: .venv/installed

train: install
	$(BIN)/drlinfluids train cylinder

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal --durations 5

docs: .venv/installed-test
	$(BIN)/sphinx-build -qW docs site

# Distributions package venv and pip separately, and either one is enough. uv is a binary that does not run on this
# Python, so its minimum Python version is ignored.
$(UV):
	$(PYTHON) -m venv --clear .uv && .uv/bin/pip install --quiet --upgrade pip \
		&& .uv/bin/pip install --quiet --ignore-requires-python uv \
		|| $(PYTHON) -m pip install --quiet --ignore-requires-python --upgrade --target .uv uv

# uv finds or downloads the version in .python-version.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: setup.cfg .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --python .venv --editable .
	touch $@

.venv/installed-test: .venv/installed | $(UV)
	$(UV) pip install --quiet --python .venv --editable '.[test,cluster,onnx,tensorforce]'
	$(BIN)/drlinfluids install tensorforce
	touch $@
