# h5py, which Keras needs, and onnxruntime have no build for Python 3.15 yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint peers

demo: .venv/ready
	$(BIN)/sciml-opt run models/binh_korn/study.toml --out out

test: .venv/ready
	$(BIN)/pytest -q -n 2

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The libraries that experiments/ compares against.
peers: .venv/ready
	$(BIN)/pip install -q -e ".[peers]"

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e ".[dev,cluster,onnx]"
	touch $@
