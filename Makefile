PYTHON ?= python3
PROFILE ?= $(if $(PHOTOS)$(VIDEOS),best,quick)
OUT ?= runs/$(PROFILE)
TRIALS ?= 20
BIN := .venv/bin
# uv finds the Python that .python-version names, and fetches it if this machine has none.
UV := .uv/bin/uv
MOZZIE := $(BIN)/mozzie

# With no data of your own, both sets are simulated. With one set, only its study runs.
ifeq ($(PHOTOS)$(VIDEOS),)
SIMULATED := runs/data/photos/labels.csv runs/data/videos/labels.csv
photos := runs/data/photos/labels.csv
videos := runs/data/videos/labels.csv
else
photos := $(value PHOTOS)
videos := $(value VIDEOS)
endif
# Paths reach the shell as variables, so that any character in them stays text.
export photos videos

COMPILE = $(UV) pip compile --quiet --upgrade --universal --only-binary :all: --no-annotate --custom-compile-command 'make pins'

.PHONY: help install install-predict install-predict-videos pins ablate tune ui test test-cluster test-install test-litert lint bench bench-accuracy
.DEFAULT_GOAL := help

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-23s %s\n", $$1, $$2}' Makefile

install: .venv/installed-dev ## Install into .venv

install-predict: ## Only what predict, review and serve need for photos
install-predict-videos: ## The same, and what video models need
install-predict install-predict-videos: | $(UV) .venv/pyvenv.cfg
	@$(UV) pip install --quiet --python .venv --constraint constraints.txt --group $(@:install-%=%)
	@$(UV) pip install --quiet --python .venv --no-deps --editable .

pins: | $(UV) ## Pin the latest release of each library
	$(COMPILE) --all-extras pyproject.toml --output-file constraints.txt
	echo litert-torch | $(COMPILE) - --output-file experiments/exports/litert-requirements.txt

ablate: install $(SIMULATED) ## Both ablations: [PHOTOS=table] [VIDEOS=table] [PROFILE=...] [OUT=folder]
	@status=0; \
	if [ -n "$$photos" ]; then $(MOZZIE) ablate vectorbrain "$$photos" --out "$(OUT)/photos" --profile $(PROFILE) || status=$$?; fi; \
	if [ -n "$$videos" ]; then $(MOZZIE) ablate dengue "$$videos" --out "$(OUT)/videos" --profile $(PROFILE) || status=$$?; fi; \
	exit $$status

tune: install $(firstword $(SIMULATED)) ## A search: [PHOTOS=table | VIDEOS=table] [TRIALS=20] [PROFILE=...] [OUT=folder]
	@$(MOZZIE) tune $(if $(photos),vectorbrain "$$photos" --out "$(OUT)/tune-photos",dengue "$$videos" --out "$(OUT)/tune-videos") \
		--trials $(TRIALS) --profile $(PROFILE)

ui: install ## MLflow's UI, on this machine only
	@$(MOZZIE) ui

test: install ## The tests, on tiny models and with no network
	$(BIN)/pytest -q -n 2 --dist loadfile

test-cluster: .venv/installed-dev,ray,postgres ## A study on Ray, PostgreSQL and an MLflow server; needs PostgreSQL's programs
	$(BIN)/pytest -q -m cluster

test-litert: install ## The exports for phones
	$(BIN)/pytest -q -m litert

test-install: install ## Train and predict from a wheel, a git URL and a zip; the small install; other systems' pins
	.ci/install

lint: install ## ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p mozzie
	$(BIN)/lint-imports

bench: install $(SIMULATED) ## Training speed against stock and tuned Lightning: [PHOTOS=table] [VIDEOS=table]
	$(BIN)/python -m benchmarks.training --photos "$$photos" --videos "$$videos"

bench-accuracy: install $(firstword $(SIMULATED)) ## Accuracy against a frozen probe and a stock fine-tune: [PHOTOS=table]
	$(BIN)/python -m benchmarks.accuracy "$$photos" --out runs/accuracy --methods probe,stock,quick,short,best,best:distilled

$(UV):
	@$(PYTHON) -m venv .uv
	@.uv/bin/pip install --quiet --constraint constraints.txt uv

.venv/pyvenv.cfg: .python-version | $(UV)
	@$(UV) venv --quiet --clear --seed .venv

# Where Python may not write bytecode, as in many containers, each start would otherwise compile torch again.
.venv/installed-%: pyproject.toml constraints.txt .venv/pyvenv.cfg | $(UV)
	@echo "Installing into .venv. The first time takes a minute or two."
	@$(UV) pip install --quiet --compile-bytecode --python .venv --constraint constraints.txt --editable '.[$*]'
	@touch '$@'

runs/data/%/labels.csv: | install
	@$(MOZZIE) simulate $* $(@D)
