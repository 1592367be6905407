# Needs only make and Python 3.11 to 3.14. Poetry goes into .poetry/, the project into .venv/.
SUPPORTED = import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11 python3.14 python; do \
	$$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)
POETRY = .poetry/bin/poetry
INSTALLED = .venv/.installed
PINE = .pine/.installed
# The tests start many interpreters, which would each compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmark install pine

demo: $(INSTALLED)
	.venv/bin/python cli.py backtest --from 2024-12-01 --to 2025-01-15
	.venv/bin/python cli.py optimize --seed 1

test: $(INSTALLED) $(PINE)
	.venv/bin/python -m pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(POETRY) check --lock
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# make benchmark FILE=bars.csv OPTIONS="--workloads ema_cross"
benchmark: $(INSTALLED)
	@test -n "$(FILE)" || { echo "Name a file of bars: make benchmark FILE=bars.csv"; exit 1; }
	VIRTUAL_ENV="$(CURDIR)/.venv" $(POETRY) install --no-interaction --with peers
	.venv/bin/python -m benchmarks.throughput "$(FILE)" $(OPTIONS)

install: $(INSTALLED)

pine: $(PINE)

# The tests run exported Pine scripts in PyneCore, which stays apart from the project's packages.
$(PINE): tests/export/requirements.txt | $(POETRY)
	.poetry/bin/python -m venv .pine
	.pine/bin/python -m pip install --quiet -r $<
	touch $@

$(POETRY):
	@test -n "$(PYTHON)" || { echo "evoback needs Python 3.11 to 3.14: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .poetry
	.poetry/bin/python -m pip install --quiet "poetry>=2.5,<3"

# Poetry installs into whichever environment is active, so .venv is named as the active one.
# Bytecode lets workers start quickly. ccxt's static_dependencies hold files that do not parse, and are never imported.
$(INSTALLED): pyproject.toml poetry.lock | $(POETRY)
	test -x .venv/bin/python || .poetry/bin/python -m venv .venv
	VIRTUAL_ENV="$(CURDIR)/.venv" $(POETRY) install --no-interaction
	.venv/bin/python -m compileall -q -j 0 -x static_dependencies .venv/lib
	touch $@
