PYTHON ?= python3
VENV ?= .venv
BIN = $(abspath $(VENV))/bin
CORPUS ?= $(VENV)/corpus
LARGE ?= $(VENV)/large
TORCHFIX ?= $(VENV)/torchfix
READY = $(VENV)/.ready

# The models under test are tiny, so more threads only contend with the test workers.
export OMP_NUM_THREADS = 1

.PHONY: help setup demo test pytest lint format docs schemas corpus repositories bench accelerator gpu

help:
	@echo "make demo    migrate and verify a scratch copy of fixtures/demo"
	@echo "make test    run the static checks and the tests"
	@echo "make lint    run the static checks alone"
	@echo "make format  format the code"
	@echo "make docs    regenerate docs/rules.md and the pictures of the review and the report (needs Chromium)"
	@echo "make schemas read the operations of the installed torch again"
	@echo "make corpus  migrate and verify a scratch copy of the real packages in benchmarks/corpus.txt"
	@echo "make repositories DIR=...  run apply --verify on a copy of each repository in a folder"
	@echo "make bench   measure speed and memory, against TorchFix and version 0.1.0"
	@echo "make accelerator  migrate the cases for any GPU, and run them on the CPU, emulated CUDA and emulated MPS"
	@echo "make gpu     check everything that needs a real GPU, with the torch that $(PYTHON) has"
	@echo "make setup   create $(VENV), as each of the others but gpu does first"

setup: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("torchmod needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv "$(VENV)"
	@echo "Installing the pinned packages. PyTorch is large, so this can take a few minutes."
	"$(BIN)/python" -m pip install --quiet --disable-pip-version-check --no-compile -r requirements-dev.txt -e .
	@# pip would compile on one core, and the packages' own tests too. A few files are for a newer Python.
	@"$(BIN)/python" -m compileall -qq -j 0 -x '/tests/' "$(VENV)/lib" || true
	@touch "$@"

demo: $(READY)
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	cp -R fixtures/demo "$$scratch/demo"; cd "$$scratch"; \
	printf '\n$$ torchmod apply demo --dry-run\n'; \
	"$(BIN)/torchmod" apply demo --dry-run; \
	printf '\n$$ torchmod apply demo --verify\n'; \
	"$(BIN)/torchmod" apply demo --verify

test: $(READY)
	@$(MAKE) --no-print-directory -j 2 lint pytest

# One worker more than the two cores, since many tests wait for a process.
pytest: $(READY)
	"$(BIN)/python" -m pytest -n 3 --dist worksteal

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

format: $(READY)
	"$(BIN)/ruff" check --select I --fix .
	"$(BIN)/ruff" format .

docs: $(READY)
	"$(BIN)/python" -m torchmod_cli.rule_pages docs/rules.md
	"$(BIN)/python" docs/review_picture.py
	"$(BIN)/python" docs/report_picture.py

schemas: $(READY)
	"$(BIN)/python" tests/schemas.py codemods/torchmod/analysis/torch_schemas.py

$(CORPUS)/.ready: benchmarks/corpus.txt
$(LARGE)/.ready: benchmarks/large.txt
$(CORPUS)/.ready $(LARGE)/.ready: | $(READY)
	rm -f "$(@D)"/*.whl
	"$(BIN)/python" -m pip download --quiet --disable-pip-version-check --no-deps --only-binary :all: \
		--require-hashes -r $^ -d "$(@D)"
	@touch "$@"

corpus: $(READY) $(CORPUS)/.ready
	"$(BIN)/python" benchmarks/corpus.py "$(CORPUS)"/*.whl --diff "$(CORPUS)/changes.diff"
	@echo "Every change is in $(CORPUS)/changes.diff"
	"$(BIN)/python" benchmarks/models.py "$(CORPUS)"/*.whl

# RUN_WITH names the Python that runs their code, and that has torchvision and the like.
repositories: $(READY)
	@test -d "$(DIR)" || { echo "Name a folder of repositories: make repositories DIR=..."; exit 2; }
	"$(BIN)/python" benchmarks/repositories.py "$(DIR)"/*/ $(if $(RUN_WITH),--python "$(RUN_WITH)")

# TorchFix pins an older libcst.
$(TORCHFIX)/.ready: | $(READY)
	$(PYTHON) -m venv "$(TORCHFIX)"
	"$(TORCHFIX)/bin/python" -m pip install --quiet --disable-pip-version-check torchfix==0.7.0 libcst==1.5.1
	@touch "$@"

bench: $(CORPUS)/.ready $(LARGE)/.ready $(TORCHFIX)/.ready
	"$(BIN)/python" benchmarks/speed.py "$(CORPUS)"/*.whl --torchfix "$(TORCHFIX)/bin/torchfix"
	"$(BIN)/python" benchmarks/scaling.py
	"$(BIN)/python" benchmarks/large.py "$(LARGE)"/*.whl
	env -u OMP_NUM_THREADS "$(BIN)/python" benchmarks/verify_speed.py --only script

# No environment is made: a machine with a GPU has the torch that suits its driver.
gpu:
	@$(PYTHON) benchmarks/gpu.py --packages "$(VENV)/gpu"

accelerator: $(READY)
	"$(BIN)/python" benchmarks/accelerator.py --all
