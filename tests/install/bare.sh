#!/usr/bin/env bash
# Runs the README's commands, as committed at HEAD, in a new Debian root that has only Rust, Python and make.
# A second root also has the LLVM and MPI runtime libraries that other programs leave on a machine.
#
#   tests/install/bare.sh [FOLDER]      as root; the roots stay in FOLDER if one is given
#
# The second root keeps the first's downloads, and those compiled crates that do not look for LLVM or MPI.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Everything is mounted in a private namespace, which has ended by the time the roots are removed.
if [ "$$" != 1 ]; then
  [ "$(id -u)" = 0 ] || { echo "error: debootstrap and chroot need root" >&2 && exit 1; }
  if [ $# = 0 ]; then
    set -- "$(mktemp -d -p "${TMPDIR:-/var/tmp}")"
    trap 'rm -rf --one-file-system "$1"' EXIT
  fi
  unshare --mount --propagation private --pid --fork --kill-child --mount-proc tests/install/bare.sh "$(realpath -m "$1")"
  exit
fi

folder=$1
home=$folder/home
# shellcheck source=/dev/null
suite=$(. /etc/os-release && [ "$ID" = debian ] && echo "$VERSION_CODENAME" || echo stable)
mkdir -p "$folder"
mkdir "$folder/packages" "$home" "$home/medspan"
git archive HEAD | tar -x -C "$home/medspan"
# shellcheck disable=SC2016 # The backquotes are Markdown's.
commands=$(awk '/^```sh/ { inside = 1; next } inside && /^```/ { exit } inside' "$home/medspan/README.md")
[[ $commands == "make demo"*"make test"* ]] || { echo "error: the README starts with other commands" >&2 && exit 1; }

debootstrap --variant=minbase --include=python3,make,ca-certificates --cache-dir="$folder/packages" \
  "$suite" "$folder/plain" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >"$folder/debootstrap.log" ||
  { tail "$folder/debootstrap.log" >&2 && exit 1; }

# The roots reach the network as this machine does: by its resolver, certificates, proxies and mirrors.
bundle=/etc/ssl/certs/ca-certificates.crt
cp -L --remove-destination /etc/resolv.conf /etc/hosts "$folder/plain/etc"
for copy in $bundle /usr/local/share/ca-certificates/host.crt; do
  install -D -m 644 "${SSL_CERT_FILE:-$bundle}" "$folder/plain$copy"
done
apt-config dump 2>/dev/null | grep -i '^Acquire::https\?::Proxy' >"$folder/plain/etc/apt/apt.conf.d/proxy" || true
[ ! -e /etc/pip.conf ] || cp /etc/pip.conf "$folder/plain/etc"
for file in .config/pip/pip.conf .pip/pip.conf .cargo/config.toml; do
  [ ! -e "$HOME/$file" ] || install -D "$HOME/$file" "$home/$file"
done
settings=(HOME=/root LANG=C.UTF-8 PATH=/opt/rust/bin:/usr/sbin:/usr/bin "PIP_CERT=$bundle")
for name in $(compgen -e); do
  case ${name^^} in
    PIP_*INDEX_URL | PIP_*TIMEOUT | CARGO_HTTP_PROXY | CARGO_NET_* | CARGO_BUILD_JOBS | HF_ENDPOINT | HF_HUB_*TIMEOUT | HF_HUB_DISABLE_* | *_PROXY)
      settings+=("$name=${!name}")
      ;;
  esac
done
cp -a "$folder/plain" "$folder/stray"

# inside ROOT COMMANDS
inside() {
  chroot "$folder/$1" /usr/bin/env -i -C /root/medspan "${settings[@]}" bash -exc "$2"
}

for root in plain stray; do
  echo "== the $root root"
  mkdir "$folder/$root/opt/rust"
  mount --bind -o ro "$(rustc --print sysroot)" "$folder/$root/opt/rust"
  mount --bind "$home" "$folder/$root/root"
  mount --bind "$folder/packages" "$folder/$root/var/cache/apt/archives"
  mount -t proc proc "$folder/$root/proc"
  mount --rbind /sys "$folder/$root/sys"
  mount --rbind /dev "$folder/$root/dev"
  if [ $root = stray ]; then
    # Every libclang and libclang-cpp without headers, and an mpicc with nothing to compile against.
    inside stray "apt-get update -qq
      DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends openmpi-bin \
        '?name(^libclang1-[0-9]+\$)' '?name(^libclang-cpp[0-9]+\$)' >/dev/null
      rm -r demo
      cargo clean --release --package clang-sys --package mpi-sys --package medspan"
  fi
  inside $root "$commands"
  echo "ok: the README's commands work in the $root root"
done
