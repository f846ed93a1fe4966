# shellcheck shell=bash
# What the scripts here and in .ci share. It moves to the top of the repository.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Cross builds, and the tools fetched for them, stay in here.
# shellcheck disable=SC2034
cross_dir=$(realpath -m "${CARGO_TARGET_DIR:-target}/cross")

fail() {
  echo "error: $*" >&2
  exit 1
}

# setting FILE KEY prints a string, or each string of a one-line list, from a TOML file.
setting() {
  sed -n "s/^$2 = //p" "$1" | grep -o '"[^"]*"' | tr -d '"'
}

# choose NAME takes a board or an architecture. It sets arch, triple, gnu, qemu and cpu, and
# is_native if this machine is of that architecture.
# shellcheck disable=SC2034
choose() {
  arch=$1 cpu='' is_native=''
  if [[ -f boards/$1.toml ]]; then
    arch=$(setting "boards/$1.toml" architectures | sed -n 1p)
    cpu=$(setting "boards/$1.toml" cpu || true)
  fi
  local target=boards/targets/$arch.toml
  [[ -f $target ]] ||
    fail "'$1' is not among: $(basename -s .toml boards/*.toml boards/targets/*.toml | xargs)"
  triple=$(setting "$target" rust) gnu=$(setting "$target" gnu) qemu=$(setting "$target" qemu)
  [[ $arch != "$(dpkg --print-architecture)" ]] || is_native=yes
}

# from_conda DIRECTORY PACKAGE... installs from conda-forge, unless just these are there already.
from_conda() {
  local prefix=$1
  shift
  [[ -f $prefix/installed && $(<"$prefix/installed") == "$*" ]] && return
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@" >&2
  echo "$*" >"$prefix/installed"
}
