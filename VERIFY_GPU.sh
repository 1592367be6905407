#!/usr/bin/env bash
# Runs `check-device` with the options given. With --full it insists on a card, then runs the GPU tests and the benchmark.
set -euo pipefail
cd "$(dirname "$0")"

if [ -x .venv/bin/python ]; then
    python=(.venv/bin/python)
elif command -v poetry >/dev/null; then
    python=(poetry run python)
else
    python=(python3)
fi

if [ "${1:-}" != --full ]; then
    exec "${python[@]}" cli.py check-device "$@"
fi
"${python[@]}" cli.py check-device --require-gpu
"${python[@]}" -m pytest -m gpu tests/gpu
"${python[@]}" -m benchmarks.gpu
