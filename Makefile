# `make MPI=no` builds without MPI's headers or library.
MPI ?= yes
# The open corpora, as results/README.md lays them out.
DATA ?= data
# Not empty if DATA was named, or its default exists.
GIVEN_DATA := $(filter-out file,$(origin DATA))$(wildcard $(DATA))
MEDSPAN ?= target/release/medspan
PYTHON_BIN := .venv/bin
# Every cargo command uses the release profile: each other profile compiles libtorch's glue again.
CARGO_FLAGS := --release --locked $(if $(filter no,$(MPI)),--no-default-features)

# These let Open MPI start in a container, and on a machine with one core. Other MPIs ignore them.
export OMPI_ALLOW_RUN_AS_ROOT := 1
export OMPI_ALLOW_RUN_AS_ROOT_CONFIRM := 1
export OMPI_MCA_rmaps_base_oversubscribe := 1
TWO_RANKS := $(if $(filter no,$(MPI)),,mpirun -np 2 --bind-to none)

.PHONY: build setup demo test lint results savings bench bundle

# --keep-going lets build.rs say what is missing, even if a dependency fails first.
build: setup
	cargo build $(CARGO_FLAGS) --keep-going

setup:
	@scripts/setup.sh $(if $(filter no,$(MPI)),no-mpi,build)

# A cluster that launches with srun alone can build without this.
.PHONY: launcher
launcher: setup
	@scripts/setup.sh $(if $(TWO_RANKS),mpirun)

demo: launcher build
	@test -e demo/experiment.toml || $(MEDSPAN) init demo >/dev/null
	$(TWO_RANKS) $(MEDSPAN) run demo/experiment.toml

# Tests run side by side, so each takes one thread.
test: launcher
	@scripts/setup.sh test
	OMP_NUM_THREADS=1 cargo test $(CARGO_FLAGS)

# Opens the report and the error analysis in Chromium, and event files with TensorBoard.
.PHONY: check-pages
check-pages: build
	@scripts/setup.sh pages
	OMP_NUM_THREADS=1 $(PYTHON_BIN)/python tests/pages/check.py $(MEDSPAN)

# Exports of every family load in Transformers and give the same probabilities.
.PHONY: check-exports
check-exports: build
	@scripts/setup.sh peers
	$(PYTHON_BIN)/python tests/reference/exports.py $(MEDSPAN)

# Writes dist/medspan-*.whl, which needs no MPI to build.
.PHONY: wheel test-wheel
wheel:
	@scripts/setup.sh no-mpi wheel
	rm -f dist/medspan-*.whl
	MATURIN_NO_MISSING_BUILD_BACKEND_WARNING=1 $(PYTHON_BIN)/maturin build --release --out dist

test-wheel: wheel
	@scripts/setup.sh mpirun uv
	tests/install/wheel.sh dist/medspan-*.whl

# `cargo install` from a packaged crate and from a Git URL, and `pip install` from the latter.
.PHONY: test-install test-bare
test-install: build
	@scripts/setup.sh git
	tests/install/cargo.sh

# The README's commands in new Debian roots. Needs root. Run it whenever set-up changes.
test-bare:
	@scripts/setup.sh bare
	tests/install/bare.sh

# Needs root, for namespaces, a small disk and Slurm's daemons.
.PHONY: test-cluster kills
test-cluster: launcher build
	@scripts/setup.sh cluster
	tests/cluster/hosts.sh
	tests/cluster/slurm.sh

kills: launcher
	@scripts/setup.sh test
	MEDSPAN_KILLS=200 cargo test $(CARGO_FLAGS) --test cluster kills:: -- --nocapture

lint: setup
	@scripts/setup.sh lint peers
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy --release --locked --workspace --no-default-features --all-targets -- -D warnings
	shellcheck -x .ci/run $$(git ls-files '*.sh' '*.sbatch')
	$(PYTHON_BIN)/ruff check
	$(PYTHON_BIN)/mypy $$(git ls-files '*.py' '*.pyi')

results: launcher build
	scripts/results.sh "$(DATA)" $(TWO_RANKS)

# Needs the runs of `make results`.
savings: launcher build
	@scripts/setup.sh peers
	MEDSPAN="$(MEDSPAN)" $(PYTHON_BIN)/python -m bench.savings $(TWO_RANKS)

# ROWS names the rows to measure again, and SMOKE=yes tries them at tiny sizes.
# KEEP names a folder for the models that the rows make. See bench/README.md.
bench: launcher build
	@scripts/setup.sh peers onnx
	cargo build $(CARGO_FLAGS) --examples
	MEDSPAN="$(MEDSPAN)" $(PYTHON_BIN)/python -m bench $(ROWS) $(if $(SMOKE),--smoke) $(if $(GIVEN_DATA),--data "$(DATA)") \
	  $(if $(KEEP),--keep "$(KEEP)")

# Packs dist/gpu-check.tar.gz. See docs/gpu-check.md.
bundle: launcher build
	bench/bundle/pack.sh "$(MEDSPAN)" dist $(if $(GIVEN_DATA),"$(DATA)")
