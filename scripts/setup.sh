#!/usr/bin/env bash
# Installs what is missing for the given purposes, or says what is, before anything long is compiled.
#
#   build   a C++ compiler, MPI, libclang and libtorch; links .libtorch to the last
#   no-mpi  the same without MPI and libclang
#   mpirun  MPI's launcher
#   peers   Transformers and the other Python packages behind references and benchmarks
#   onnx    ONNX Runtime and OpenVINO, the peers of `predict`, and their exporter
#   pages   Chromium, Playwright to drive it, pdftotext and TensorBoard
#   test    kill, pgrep and LaTeX
#   cluster Slurm and the network tools, for `make test-cluster`
#   git     Git, for `make test-install`
#   wheel   maturin, for `make wheel`
#   uv      uv, for `make test-wheel`
#   bare    Git and debootstrap, for `make test-bare`
#   lint    rustfmt, clippy, shellcheck, ruff and mypy
#
# Each check tries what the build will do, since a file of the right name may belong to another package.
# Python packages go to one virtual environment, MEDSPAN_VENV, which all checkouts share.
# After changing this file, run `make test-bare`.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=$(realpath -ms "${MEDSPAN_VENV:-${XDG_CACHE_HOME:-$HOME/.cache}/medspan/venv}")
torch_version=2.11.0
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# fail PROBLEM HELP
fail() {
  printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
  exit 1
}

has() {
  for program; do
    command -v "$program" >/dev/null || { echo "$program is not on the path" && return 1; }
  done
}

# need WHAT PACKAGES CHECK...: installs the Debian packages unless the check passes, and then checks again.
need() {
  local what=$1 packages=$2 help as_root=()
  shift 2
  "$@" &>"$scratch/log" && return
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  if ! has apt-get >/dev/null; then
    help="install your system's equivalent of these Debian packages: $packages"
  elif ! "${as_root[@]}" true 2>/dev/null; then
    help="have an administrator run \`apt-get install $packages\`"
  else
    echo "installing $packages" >&2
    # A repository that is down need not be the one that has these packages.
    [ -e "$scratch/updated" ] || "${as_root[@]}" apt-get update -qq >&2 || true
    touch "$scratch/updated"
    # shellcheck disable=SC2086
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      -o DPkg::Lock::Timeout=300 $packages >&2 || fail "apt-get cannot install $packages" "its message is above"
    "$@" &>"$scratch/log" && return
    help="$packages is installed, so look for the cause above"
  fi
  tail -n 20 "$scratch/log" >&2
  fail "medspan needs $what" "$help. docs/installing.md has other ways"
}

rust() {
  local least found
  least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || found=
  if [ -z "$found" ] || ! printf '%s\n' "$least" "$found" | sort -CV; then
    fail "medspan needs Rust $least or later, and found ${found:-none}" "install rustup and run \`rustup update stable\`"
  fi
}

# Rust links with cc, and libtorch's bindings are C++17 with OpenMP.
# shellcheck disable=SC2086 # CXX may hold flags.
compiles() {
  echo 'int main(void) { return 0; }' | cc -x c - -o "$scratch/out" &&
    printf '#include <omp.h>\n#include <optional>\nint main() { return omp_get_max_threads(); }\n' |
    ${CXX:-c++} -std=c++17 -fopenmp -x c++ - -o "$scratch/out"
}

# A site's own MPI is used if it is there. The order is that of the mpi-sys crate.
links_mpi() {
  local description=${MPI_PKG_CONFIG:-${CRAY_MPICH_DIR:+$CRAY_MPICH_DIR/lib/pkgconfig/mpich.pc}} flags
  printf '#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n' >"$scratch/mpi.c"
  if [ -z "$description" ] && has "${MPICC:-mpicc}"; then
    "${MPICC:-mpicc}" "$scratch/mpi.c" -o "$scratch/out"
    return
  fi
  flags=$(pkg-config --cflags --libs "${description:-mpich}" || pkg-config --cflags --libs "${description:-ompi}") || return
  # shellcheck disable=SC2086
  cc "$scratch/mpi.c" $flags -o "$scratch/out"
}

mpi() {
  need "MPI's headers and library (\`make MPI=no\` does not)" "libopenmpi-dev openmpi-bin" links_mpi
  cargo fetch --locked --quiet --target "$(rustc --print host-tuple)"
  # bindgen takes the newest libclang, which another program may have installed without its headers.
  local headers
  headers=$(dpkg-query -Wf '${db:Status-Status} ${Package}\n' 'libclang1-*' 2>/dev/null |
    sed -n 's/^installed libclang1-\([0-9]*\).*/ libclang-common-\1-dev/p' | sort -u | tr -d '\n') || true
  # Only bindgen can tell whether it finds a libclang that works. The build reuses what this compiles.
  [ -d "${CARGO_TARGET_DIR:-target}/release" ] || echo "compiling MPI's bindings" >&2
  need "libclang, to read MPI's header (\`make MPI=no\` does not)" "libclang-dev$headers" \
    cargo build --release --locked --quiet --package mpi-sys
}

python_packages() {
  local pip=("$venv/bin/python" -m pip --disable-pip-version-check install --quiet)
  if ! "${pip[@]}" --no-index "$@" &>/dev/null; then
    need "Python's venv module" python3-venv python3 -c 'import ensurepip, venv'
    "${pip[@]}" --help &>/dev/null || python3 -m venv "$venv"
    echo "installing $* in $venv" >&2
    "${pip[@]}" "$@" >&2 ||
      fail "pip cannot install $* for $("$venv/bin/python" --version)" "its message is above; MEDSPAN_VENV names another environment"
  fi
  ln -sfn "$venv" .venv
}

pytorch() { python_packages "torch==$torch_version" 'nvidia-cuda-crt==13.0.*'; }

torch_of() { "$1" -c 'import importlib.util as u, os; print(os.path.dirname(u.find_spec("torch").origin))' 2>/dev/null; }

# build.rs makes the same checks for `cargo install`, but only once the compile is under way.
libtorch() {
  local root=${LIBTORCH:-} help="unset LIBTORCH and LIBTORCH_USE_PYTORCH, and \`make\` installs its own"
  if [ -n "${LIBTORCH_USE_PYTORCH+set}" ]; then
    root=$(torch_of python3) || fail "python3 cannot import torch" "$help"
  elif [ -z "$root" ]; then
    pytorch
    root=$(torch_of "$venv/bin/python")
    ln -sfn "$root" .libtorch
    help="remove $venv, and \`make\` installs it again"
  fi
  [ -e "$root/lib/libtorch.so" ] || fail "$root has no lib/libtorch.so" "$help"
  [ -n "${LIBTORCH_BYPASS_VERSION_CHECK+set}" ] || grep -qsF "\"$torch_version\"" "$root/include/torch/headeronly/version.h" ||
    fail "$root is not libtorch $torch_version with its headers" "$help"
  [ ! -e "$root/lib/libtorch_cuda.so" ] || [ -e "${CUDA_HOME:-/usr/local/cuda}/include/crt/host_defines.h" ] ||
    compgen -G "$root/../nvidia/*/include/crt/host_defines.h" >/dev/null ||
    fail "$root has CUDA, but CUDA's headers are missing" "set CUDA_HOME to a CUDA toolkit, or $help"
}

for purpose in "$@"; do
  case $purpose in
    build | no-mpi)
      rust
      need "C and C++17 compilers with OpenMP" g++ compiles
      # Cargo and medspan check servers against the system's certificates, wherever other systems keep them.
      if has apt-get >/dev/null; then
        need "root certificates" ca-certificates test -s "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}"
      fi
      [ "$purpose" = no-mpi ] || mpi
      libtorch
      ;;
    mpirun) need mpirun openmpi-bin mpirun --version ;;
    peers) pytorch; python_packages transformers==5.17.0 accelerate spacy scipy sentencepiece protobuf ;;
    onnx) python_packages onnxruntime onnx onnxscript openvino ;;
    pages)
      need Chromium chromium "${CHROMIUM:-chromium}" --version
      need pdftotext poppler-utils has pdftotext
      python_packages playwright tensorboard
      ;;
    test)
      need kill procps env kill -l
      need pgrep procps has pgrep
      need "LaTeX with booktabs" texlive-latex-recommended kpsewhich booktabs.sty
      ;;
    cluster)
      need ip iproute2 has ip
      need Slurm "slurmctld slurmd slurm-client munge" has slurmctld slurmd sbatch munged
      ;;
    git) need Git git has git ;;
    wheel) python_packages 'maturin>=1.9.4,<2' ;;
    uv) python_packages 'uv>=0.11' ;;
    bare) rust; need "Git and debootstrap" "git debootstrap" has git debootstrap ;;
    lint)
      { cargo fmt --version && cargo clippy --version; } &>/dev/null ||
        fail "rustfmt or clippy is missing" "run \`rustup component add rustfmt clippy\`"
      need "Git and ShellCheck" "git shellcheck" has git shellcheck
      python_packages ruff==0.17.8 mypy==2.5.0
      ;;
    *) fail "unknown purpose $purpose" "the head of $0 lists them" ;;
  esac
done
