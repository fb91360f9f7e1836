PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = $(BIN)/python -m pytest --ignore tests/with_tensorflow --numprocesses 2 --dist worksteal
INSTALL = -m pip install --quiet --quiet --disable-pip-version-check
SOURCES = pyproject.toml setup.py $(shell find exporter -name '*.[ch]') $(shell grep -rl --include='*.py' '^@compiled' exporter)

# Otherwise every process that a test starts would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow simulate lint wheel test-tensorflow test-trino benchmark fuzz docs protos

demo: $(VENV)/steplake.stamp
	rm -rf out/demo
	$(BIN)/export-to-parquet examples/profiles out/demo/lake
	$(BIN)/steplake explain out/demo/lake --run jax_faults
	$(BIN)/steplake query out/demo/lake --run jax_slower --limit 5 "SELECT op_name, layer, source_line, share FROM op_costs"
	$(BIN)/steplake report out/demo/lake --run jax_faults -o out/demo/report.html

test: $(VENV)/test.stamp
	$(PYTEST) -m 'not slow' $(ARGS)

# Simulations, kills, stores, browsers, packaging, third-party traces and the longer checks of whole commands.
test-slow: $(VENV)/test-slow.stamp
	$(PYTEST) -m slow $(ARGS)

# Twenty times the schedules that `make test-slow` runs.
simulate: $(VENV)/test.stamp
	STEPLAKE_SCHEDULES=20000 $(PYTEST) tests/lake/test_simulation.py $(ARGS)

lint: $(VENV)/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The sdist, and from it one manylinux wheel for every Python that has the GIL. auditwheel fails if the C code was not compiled.
wheel: $(VENV)/wheel.stamp
	rm -rf dist
	$(BIN)/python -m build --outdir dist
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

# The checks against TensorFlow, JAX and xprof, in an environment of their own.
test-tensorflow: $(VENV)-tensorflow/stamp
	$(VENV)-tensorflow/bin/python -m pytest tests/with_tensorflow $(ARGS)

# Reads a lake with Trino. Needs micromamba, and 2 GB of memory.
test-trino: $(VENV)/test-slow.stamp
	test -d out/trino || micromamba create -y -q -p $(abspath out/trino) -c conda-forge trino-server
	TRINO_PREFIX=$(abspath out/trino) $(BIN)/python -m pytest tests/engines/check_trino.py $(ARGS)

# The figures in docs/performance.md.
benchmark: $(VENV)/test-slow.stamp $(VENV)/benchmark.stamp $(VENV)-tensorflow/stamp
	$(BIN)/python -m tests.benchmarks.run out/benchmark --tensorflow-python $(VENV)-tensorflow/bin/python $(ARGS)

# Runs the C code, the compiled loops and the fuzzers under AddressSanitizer and UBSan. Needs gcc with its sanitizer libraries.
fuzz: $(VENV)/test-slow.stamp
	PYTHON=$(BIN)/python tests/fuzz/sanitized.sh $(or $(SECONDS),900)

docs: $(VENV)/test.stamp
	$(BIN)/python -m tests.support.pages $(ARGS)

protos: $(VENV)/test.stamp
	cd protos && $(abspath $(BIN))/python -m grpc_tools.protoc -I. --descriptor_set_out=descriptors.binpb --include_imports *.proto

%/bin/pip:
	$(PYTHON) -m venv $*
	$*/bin/python $(INSTALL) --upgrade 'pip>=25.1'

$(VENV)/steplake.stamp: $(SOURCES) | $(VENV)/bin/pip
	@echo Installing and compiling. This takes about a minute.
	$(BIN)/python $(INSTALL) -e .
	touch $@

# One of the dependency groups in pyproject.toml.
$(VENV)/%.stamp: pyproject.toml | $(VENV)/steplake.stamp
	$(BIN)/python $(INSTALL) --group $*
	touch $@

$(VENV)-tensorflow/stamp: $(SOURCES) | $(VENV)-tensorflow/bin/pip
	$(VENV)-tensorflow/bin/python $(INSTALL) -e . --group tensorflow
	touch $@

.PRECIOUS: %/bin/pip $(VENV)/%.stamp
