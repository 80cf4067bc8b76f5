PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# NVIDIA's libraries take 2 GB, so they are installed only where there is a GPU to use them.
SERVING := $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda || echo cpu)

.PHONY: serve test test-ecosystem install install-training demo-models constraints

serve: install
	$(BIN)/fenlei serve $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# docs/contributing.md lists the programs that these need.
test-ecosystem: $(VENV)/.installed-dev
	$(BIN)/pytest -m ecosystem $(ARGS)

install: $(VENV)/.installed-$(SERVING)

install-training: install $(VENV)/.installed-training

# DATA is a folder of data sets; docs/models.md says what it must hold.
demo-models: install-training
	$(if $(DATA),,$(error Name the data folder: make demo-models DATA=path))
	$(BIN)/fenlei train $(DATA)/banking77/train.tsv.gz --test $(DATA)/banking77/test.tsv.gz \
		--arch blend --max-words 10000 --out service/fenlei/demo/banking-en --overwrite
	$(BIN)/fenlei train $(DATA)/csl_titles/train.tsv.gz --test $(DATA)/csl_titles/test.tsv.gz \
		--arch blend --max-words 15000 --out service/fenlei/demo/papers-zh --overwrite

# Pins what is installed now, less the local part of a version such as 2.13.0+cpu. The pins of
# NVIDIA's libraries are kept, because most machines do not have them installed.
constraints: $(VENV)/.installed-dev
	nvidia="$$(sed -n '/^# NVIDIA/,$$p' constraints.txt)"; \
	{ echo '# Exact versions, written by `make constraints`.'; \
	  $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip \
	  | sed -e 's/+.*//' -e '/^nvidia-/d' -e '/^onnxruntime-gpu==/{p;s/-gpu//;}'; \
	  echo "$$nvidia"; } > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"fenlei needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

EXTRAS_cuda := [cuda]
EXTRAS_training := [training]
EXTRAS_dev := [training,dev]

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing fenlei$(EXTRAS_$*) into $(VENV)"
	$(PIP) --editable ".$(EXTRAS_$*)"
	@touch $@
