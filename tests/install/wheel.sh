#!/usr/bin/env bash
# Installs a wheel in a new environment outside the checkout, and runs tests/python there.
#
#   tests/install/wheel.sh WHEEL [PYTEST_ARGUMENT...]      MPIRUN names another launcher than `mpirun`
set -euo pipefail

wheel=$(realpath "${1:?name the wheel}")
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# uv links PyTorch's gigabytes from its cache, where pip would unpack them again.
uv=("$checkout/.venv/bin/uv" --quiet --system-certs)
"${uv[@]}" venv --python "$checkout/.venv/bin/python" environment
"${uv[@]}" pip install --python environment "$wheel" transformers==5.17.0 pandas ipykernel nbclient pytest mypy==2.5.0

env -u LIBTORCH -u LD_LIBRARY_PATH -u PYTHONPATH PATH="$scratch/environment/bin:$PATH" \
  pytest -p no:cacheprovider --basetemp "$scratch/tests" "$checkout/tests/python" "${@:2}"
