# shellcheck shell=bash
# What ./run, ./test and scripts/lint share. docs/building.md lists the variables that steer it.
set -euo pipefail
shopt -s inherit_errexit

root=$(readlink -f -- "$(dirname -- "${BASH_SOURCE[0]}")/..")
environments=$root/.env

say() { printf 'weft: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { type -P "$1" >/dev/null; }

# download URL FILE
download() {
  if have curl; then
    curl --fail --silent --show-error --location --retry 2 --connect-timeout 20 --output "$2" "$1"
  elif have wget; then
    wget --no-verbose --tries=3 --timeout=20 --output-document="$2" "$1"
  else
    die "downloading $1 needs curl or wget"
  fi || die "cannot download $1"
}

sha256_of_input() { sha256sum | cut -d ' ' -f 1; }

# A stamp holds all that a finished step depended on. A step removes its stamp first and writes it last, so one that
# was interrupted is done again.
stamp_matches() { [[ -f $1 && $(<"$1") == "$2" ]]; }

# Runs a step while no other does in this checkout, leaving standard input and output to the command that follows.
set_up() (
  mkdir -p "$environments"
  exec 9>"$environments/lock"
  if ! flock --nonblock 9; then
    say "waiting for another set-up of this checkout"
    flock 9
  fi
  "$@"
) </dev/null >&2

# shellcheck source=scripts/environment.sh
source "$root/scripts/environment.sh"
# shellcheck source=scripts/build.sh
source "$root/scripts/build.sh"
# shellcheck source=scripts/data.sh
source "$root/scripts/data.sh"
