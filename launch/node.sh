#!/usr/bin/env bash
# One node, with one rank for each GPU. The arguments are those of `medspan run`:
#
#   launch/node.sh experiments/nvidia.toml --data-dir DIR --ranks-per-run 8
#
# RANKS sets another number of ranks, and MEDSPAN the program. With no GPU, the default is one rank.
set -euo pipefail

gpus=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU ' || true)
if [ -n "${CUDA_VISIBLE_DEVICES+set}" ]; then
  IFS=, read -ra visible <<<"$CUDA_VISIBLE_DEVICES"
  gpus=$((gpus > 0 ? ${#visible[@]} : 0))
fi

# Open MPI would bind each rank to one core or socket. medspan shares out the cores itself.
exec mpirun -np "${RANKS:-$((gpus > 0 ? gpus : 1))}" --bind-to none "${MEDSPAN:-$(dirname "$0")/../target/release/medspan}" run "$@"
