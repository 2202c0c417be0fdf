# shellcheck shell=bash disable=SC2154 # setup.sh sets the variables.
# The data sets of the configs in models/, fetched into data/.

# unpack_debian_package NAME, into the working folder. Where the system's package lists are empty or stale, it uses
# lists of its own, since updating the system's needs root.
unpack_debian_package() {
  have apt-get && have dpkg || return
  if ! apt-get -qq download "$1" 2>/dev/null; then
    mkdir -p lists/partial cache
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >apt.conf
    local private=(-qq -c apt.conf -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
    # One source that is down fails the update, though another may have the package.
    apt-get "${private[@]}" update || true
    apt-get "${private[@]}" download "$1" || return
  fi
  dpkg -x "$1"_*.deb .
}

# The checksums are of the unpacked contents, because Debian compresses the publisher's files anew.
fetch_fashion_mnist() (
  target=$root/data/fashion-mnist
  url=${WEFT_FASHION_MNIST_URL:-https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion}
  declare -A missing=()
  while read -r checksum name; do
    [[ -f $target/$name.gz ]] || missing[$name.gz]=$checksum
  done <"$root/scripts/fashion-mnist.sha256"
  ((${#missing[@]} > 0)) || return 0

  say "fetching Fashion-MNIST (30 MB) into $target"
  staging=$target.partial
  trap 'rm -rf "$staging"' EXIT
  rm -rf "$staging"
  mkdir -p "$staging" "$target"
  cd "$staging" || exit
  unpack_debian_package dataset-fashion-mnist || say "Debian's package is not available; trying $url"
  for name in "${!missing[@]}"; do
    file=usr/share/datasets/fashion-mnist/$name
    if [[ ! -f $file ]]; then
      file=$name
      download "$url/$name" "$file"
    fi
    [[ $(gzip -dc "$file" | sha256_of_input) == "${missing[$name]}" ]] || die "the fetched $name has the wrong checksum"
    sync "$file"
    mv "$file" "$target/$name"
  done
)

# keys_mentioning TEXT CONFIG: prints the dotted keys whose values hold TEXT, for configs with a line for each key.
keys_mentioning() {
  local line table=""
  while IFS= read -r line || [[ -n $line ]]; do
    if [[ $line =~ ^[[:space:]]*\[+([^]]+)\] ]]; then
      table=${BASH_REMATCH[1]}.
    elif [[ $line =~ ^[[:space:]]*([[:alnum:]_.]+)[[:space:]]*=[^#]*"$1" ]]; then
      printf '%s\n' "$table${BASH_REMATCH[1]}"
    fi
  done <"$2"
}

# is_overridden KEY ARGUMENT...: whether a --set among the arguments replaces KEY or a table that holds it.
is_overridden() {
  local key=$1 argument previous="" setting
  for argument in "${@:2}"; do
    if [[ $previous == --set || $argument == --set=* ]]; then
      setting=${argument#--set=}
      if [[ $key. == "${setting%%=*}".* ]]; then return 0; fi
    fi
    previous=$argument
  done
  return 1
}

# fetch_data_for ARGUMENT...: fetches what a ready config among the command's arguments will read.
fetch_data_for() {
  local argument key
  for argument in "$@"; do
    if [[ $argument == --help || $argument == -h ]]; then return; fi
  done
  for argument in "$@"; do
    [[ $argument == *.toml && -f $argument && $(dirname -- "$argument") -ef $root/models ]] || continue
    for key in $(keys_mentioning ../data/fashion-mnist/ "$argument"); do
      is_overridden "$key" "$@" || fetch_fashion_mnist
    done
  done
}
