PYTHON ?= python3.14
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# NVIDIA's libraries take 2 GB, so they are installed only where there is a GPU to use them.
SERVING := $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda || echo cpu)

.PHONY: serve test test-ecosystem install install-training demo-models constraints

serve: install
	$(BIN)/fenlei serve $(ARGS)

test: $(VENV)/.installed-dev $(VENV)/.installed-gensim
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m compileall -q service training
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# docs/contributing.md lists the programs that these need.
test-ecosystem: $(VENV)/.installed-dev
	$(BIN)/pytest -m ecosystem $(ARGS)

install: $(VENV)/.installed-$(SERVING)

install-training: install $(VENV)/.installed-training
	@$(MAKE) --silent $(VENV)/.installed-gensim || echo "gensim was not built, so word vectors" \
		"cannot be learned. The default model needs none. To add it, install a C++ compiler."

# DATA is a folder of data sets; docs/models.md says what it must hold.
demo-models: install-training
	$(if $(DATA),,$(error Name the data folder: make demo-models DATA=path))
	$(BIN)/fenlei train $(DATA)/banking77/train.tsv.gz --test $(DATA)/banking77/test.tsv.gz \
		--arch blend --max-words 10000 --out service/fenlei/demo/banking-en --overwrite
	$(BIN)/fenlei train $(DATA)/csl_titles/train.tsv.gz --test $(DATA)/csl_titles/test.tsv.gz \
		--arch blend --max-words 15000 --out service/fenlei/demo/papers-zh --overwrite

# Pins what is installed now. Run it on Linux, where torch brings NVIDIA's libraries.
constraints: $(VENV)/.installed-dev $(VENV)/.installed-gensim
	{ echo '# Exact versions, written by `make constraints`.'; \
	  $(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip \
	  | sed -e 's/+.*//' -e '/^onnxruntime-gpu==/{p;s/-gpu//;}'; } > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' || { echo "fenlei needs" \
		"Python 3.14. Install it, or name it: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed-gensim: scripts/install_gensim.py | $(BIN)/python
	@echo "Building gensim, which takes about a minute"
	$(BIN)/python scripts/install_gensim.py
	@touch $@

EXTRAS_cuda := [cuda]
EXTRAS_training := [training]
EXTRAS_dev := [training,dev]

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing fenlei$(EXTRAS_$*) into $(VENV)"
	$(PIP) --editable ".$(EXTRAS_$*)"
	@touch $@
