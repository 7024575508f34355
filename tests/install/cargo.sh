#!/usr/bin/env bash
# Installs medspan from source: with Cargo from a packaged crate and from a Git URL, and with pip from that URL.
# Each copy trains the sample outside the checkout. Run `make` first: its compiled dependencies are reused.
set -euo pipefail
cd "$(dirname "$0")/../.."

python=$PWD/.venv/bin/python
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch"/{target,crate,repository}
# A copy, or Cargo could take the checkout's medspan for the crate's, and the reverse.
cp -a --reflink=auto "${CARGO_TARGET_DIR:-target}/release" "$scratch/target"
export CARGO_TARGET_DIR=$scratch/target LIBTORCH=${LIBTORCH:-$PWD/.libtorch}
cargo clean --quiet --release --package medspan

cargo package --quiet --locked --no-verify --allow-dirty
tar -xf "$CARGO_TARGET_DIR"/package/medspan-*.crate -C "$scratch/crate" --strip-components 1
git ls-files -z | tar -c --null -T - | tar -x -C "$scratch/repository"
cd "$scratch"
git -C repository init --quiet
git -C repository add --force .
git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit --quiet -m Test

# This checks what is packaged and how it links, which optimising would only slow down.
unoptimised=--config=profile.release.package.medspan.opt-level=0

# trains NAME COMMAND...
trains() {
  # The installed program must need neither its source nor the build's variables.
  local medspan=(env -u LIBTORCH -u LD_LIBRARY_PATH "${@:2}")
  "${medspan[@]}" init "$1-project" >/dev/null
  "${medspan[@]}" run "$1-project/experiment.toml" --set epochs=1 >"$1-table"
  grep -q '^searched  *dev ' "$1-table" || { cat "$1-table" && exit 1; }
}

# route NAME SOURCE...
route() {
  cargo install --quiet --locked --keep-going --root "$1-root" "${@:2}" "$unoptimised"
  rm -rf "$1"
  trains "$1" "$1-root/bin/medspan"
  echo "ok: cargo install $2"
}

# The package goes in one folder, and finds PyTorch in another.
MATURIN_PEP517_ARGS=$unoptimised "$python" -m pip install --quiet --no-cache-dir --no-deps --target pip-root "git+file://$scratch/repository"
trains pip PYTHONPATH="$scratch/pip-root" pip-root/bin/medspan
echo "ok: pip install git+file"

route crate --path crate
route repository --git "file://$scratch/repository"
