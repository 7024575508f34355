#!/usr/bin/env bash
# Several nodes, with one rank for each slot of an Open MPI hostfile (lines such as `gpu1 slots=8`):
#
#   launch/hosts.sh HOSTFILE experiments/nvidia.toml --data-dir DIR --ranks-per-run 8
#
# Every host must see the program, the working folder, the inputs and the store at the same paths.
# MEDSPAN sets the program.
set -euo pipefail

hostfile=${1:?usage: hosts.sh HOSTFILE MANIFEST [OPTION]...}
shift
medspan=$(realpath "${MEDSPAN:-$(dirname "$0")/../target/release/medspan}")

# Ranks on other hosts get only the variables that are named.
passed=()
for name in ${!HF_@} ${!NCCL_@} ${!MEDSPAN_@} ${!OMP_@} ${XDG_CACHE_HOME:+XDG_CACHE_HOME} \
  ${LD_LIBRARY_PATH:+LD_LIBRARY_PATH}; do
  passed+=(-x "$name")
done

# Open MPI would bind each rank to one core or socket. medspan shares out the cores itself.
exec mpirun --hostfile "$hostfile" --bind-to none "${passed[@]}" "$medspan" run "$@"
