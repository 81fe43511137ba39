# Each target sets up what it needs in .venv. ARGS reaches pytest or the bench suite:
#   make test ARGS="-k pruning"
#   make bench ARGS="--quick --data ../shared/data"

PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
PYTEST := $(BIN)/python -m pytest -q --numprocesses auto
KERNELS := $(shell find src -name "*.pyx" -o -name "*.px[di]")
HEADERS := $(shell find src -name "*.h")
BUILD_INTO = $(BIN)/python setup.py --quiet build --build-base $(1) --build-lib $(1)/lib

# Packages are compiled to bytecode as they are first used, which is faster than compiling all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-dask-memory test-engines test-mlflow test-one-lane lint sanitize bench clean
.NOTPARALLEL:
.PRECIOUS: $(VENV)/%.installed

demo: $(VENV)/demo.installed $(VENV)/built
	$(BIN)/python examples/quickstart.py

test: $(VENV)/test.installed $(VENV)/built
	$(PYTEST) $(ARGS)

test-dask-memory: $(VENV)/test.installed $(VENV)/built
	$(BIN)/python -m pytest -q tests/sharded/check_memory.py

# MLflow has many dependencies, so it is installed apart from .venv.
test-mlflow: $(VENV)/test.installed $(VENV)/built
	$(INSTALL) --target build/mlflow --group mlflow
	PYTHONPATH=$(CURDIR)/build/mlflow $(BIN)/python -m pytest -q tests/serialization/check_mlflow.py

# The SQL tests in MySQL and Spark. Needs Java 17 or later, and Debian's mariadb-server-core or
# TREECORE_MYSQLD set to another server's program.
test-engines: $(VENV)/engines.installed $(VENV)/built
	TREECORE_DIALECTS="mysql spark" $(BIN)/python -m pytest -q -k "mysql or spark" $(ARGS) \
		tests/export/test_sql.py tests/export/test_outputs.py tests/export/check_engines.py

# Compare the scalar kernels, which MSVC compiles, with the default build.
test-one-lane: $(VENV)/build.installed $(VENV)/test.installed $(VENV)/built
	TREECORE_ONE_LANE=1 $(call BUILD_INTO,build/one-lane)
	TREECORE_ONE_LANE_PATH=$(CURDIR)/build/one-lane/lib \
	$(BIN)/python -m pytest -q tests/integration/test_builds.py -k one_lane

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --exclude "*.md" .
	PATH="$(BIN):$$PATH" cython-lint $(KERNELS)
	$(BIN)/mypy

# Python itself is not instrumented, so the sanitizer's runtime has to be loaded first, and with it
# the C++ runtime whose exceptions it wraps. Needs gcc on Linux.
sanitize: $(VENV)/build.installed $(VENV)/test.installed
	TREECORE_SANITIZE=1 $(call BUILD_INTO,build/sanitized)
	TREECORE_SANITIZE=1 \
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(CURDIR)/build/sanitized/lib \
	$(PYTEST) --capture=sys $(ARGS)

bench: $(VENV)/bench.installed $(VENV)/model-tree-baselines $(VENV)/built
	$(BIN)/python -m bench $(ARGS)

clean:
	rm -rf $(VENV) build dist src/*.egg-info
	find src \( -name "*.so" -o -name "*.pyd" \) -delete

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile "uv>=0.14"
	touch $@

$(VENV)/%.installed: pyproject.toml $(VENV)/created
	$(INSTALL) --requirement pyproject.toml --group $*
	touch $@

$(VENV)/built: pyproject.toml setup.py $(KERNELS) $(HEADERS) $(VENV)/created
	$(INSTALL) --reinstall-package treecore --editable .
	touch $@

# These may need CMake, Eigen or Armadillo to build. The report names a baseline that is missing.
$(VENV)/model-tree-baselines: $(VENV)/created
	-$(INSTALL) fast-model-trees
	-$(INSTALL) claritree
	-$(INSTALL) pycontree
	-$(INSTALL) --no-deps pystreed scikit-survival  # which would downgrade scikit-learn
	touch $@
