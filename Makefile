PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-network test-windows test-arm lint wheel api docs pictures bench lock

demo: .venv/ready
	$(BIN)/python examples/wave.py
	$(BIN)/python examples/orbits.py

test: .venv/tools
	$(BIN)/python -m pytest -q -n auto

# Puts a Dask cluster in network namespaces, and cuts its links. Skipped without root and iproute2.
test-network: .venv/tools
	TIGON_NETWORK=1 $(BIN)/python -m pytest -q -rs tests/backends/cluster/test_cut_links.py

# Each sets up an emulated Python in PLATFORMS, and runs the tests that its list names. To run
# others, give for example TESTS=tests/native. See docs/reference/platforms.md.
test-windows test-arm: test-%:
	PYTHON=$(PYTHON) tests/platforms/$*.sh -m pytest -p platforms.sampling \
		$(or $(TESTS),@tests/platforms/$*.txt) $(ARGS)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds dist/, and tries the wheel as a user would get it.
wheel:
	$(PYTHON) tests/check_wheel.py

# Records the public API in tests/public_api.txt and in the manual's lists of names, after a
# change that was meant.
api: .venv/ready
	$(BIN)/python tests/public_api.py
	$(BIN)/python docs/tools/names.py

# Builds the manual in site/. To read and search it, run `.venv-docs/bin/mkdocs serve`.
docs: .venv-docs/ready
	.venv-docs/bin/mkdocs build --strict

# Draws the guide's pictures again, after a change to its examples.
pictures: .venv/ready
	$(BIN)/python -m pip install -q -c requirements.lock scipy
	$(BIN)/python docs/tools/pictures.py

# Choose what runs with, for example, ARGS="kepler --peers tigon numba".
# OpenBLAS must detect the CPU itself, or the peers get slower kernels.
bench: .venv-bench/ready
	@.venv-bench/bin/python -m compileall -q src  # As an installed package would be.
	@env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE .venv-bench/bin/python -m benchmarks $(ARGS)

.venv-docs/ready: docs/tools/requirements.txt pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv-docs
	.venv-docs/bin/python -m pip install -q -r docs/tools/requirements.txt
	.venv-docs/bin/python -m pip install -q -c requirements.lock -e .
	touch $@

.venv-bench/ready: benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install -q -r benchmarks/requirements.txt
	.venv-bench/bin/python -m pip install -q --no-deps -e .
	touch $@

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c requirements.lock -e . matplotlib
	touch $@

# The test tools are large, TensorFlow above all, so the demo does without them.
.venv/tools: .venv/ready
	$(BIN)/python -m pip install -q -r requirements.lock
	touch $@

# Needs uv. Run it after changing a dependency in pyproject.toml.
lock:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev pyproject.toml -o requirements.lock
