# .venv is built with the first of micromamba, mamba and conda that is installed, or else with pip.
# CONDA= selects pip, and so does naming an interpreter, as in PYTHON=python3.15.
ifndef PYTHON
CONDA ?= $(firstword $(shell command -v micromamba || command -v mamba || command -v conda) $(MAMBA_EXE) $(CONDA_EXE))
# pyenv's python3 fails in this directory when the version in .python-version is not installed.
PYTHON := $(shell python3 -c '' 2>/dev/null || cd /; python3 -c 'import sys; print(sys.executable)')
endif

BIN := .venv/bin
READY := .venv/.ready
BIOME := npx --yes @biomejs/biome@2.6.13
threads = OMP_NUM_THREADS=$(1) MKL_NUM_THREADS=$(1) OPENBLAS_NUM_THREADS=$(1)

.PHONY: lab test lint wheel bench notebooks site

lab: $(READY)  ## open the tour; pass options as in JUPYTER="--port=9000 --allow-root"
	$(BIN)/jupyter lab --notebook-dir=notebooks --LabApp.default_url=/lab/tree/00_tour.ipynb \
		--ServerApp.tornado_settings='{"websocket_max_message_size":210000000}' $(JUPYTER)

# xdist's reordering would run the files with few tests, which are the slowest, last.
test: $(READY)  ## every test and notebook on one thread per worker, then the backends on two
	$(call threads,1) $(BIN)/pytest --nbval --numprocesses=auto --maxprocesses=4 --dist=loadfile --no-loadscope-reorder
	$(call threads,2) $(BIN)/pytest --nbval -k "not simulated" tests/backends notebooks/00_tour.ipynb

lint: $(READY)  ## Python and JavaScript; the second needs Node.js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) lint --error-on-warnings

wheel: $(READY)  ## build the wheel, and run the course from it outside the checkout
	$(BIN)/python tools/check_wheel.py

bench: $(READY)  ## training and prediction against the two baselines
	$(BIN)/python benchmarks/training.py

notebooks: $(READY)  ## run the notebooks again and save their outputs
	$(BIN)/python tools/run_notebooks.py

site: $(READY)  ## the course as a static site, in site/; SITE=--no-solutions leaves them out
	$(BIN)/python tools/build_site.py $(SITE)

$(BIN)/pip:
ifeq ($(CONDA),)
	@$(if $(PYTHON),"$(PYTHON)",python3) tools/check_platform.py
	"$(PYTHON)" -m venv .venv
else
	@$(if $(PYTHON),"$(PYTHON)" tools/check_platform.py --any-python)
	"$(CONDA)" env create --yes --prefix "$(CURDIR)/.venv" --file environment.yml
endif

$(READY): pyproject.toml constraints.txt | $(BIN)/pip
	@$(BIN)/python tools/check_platform.py
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
