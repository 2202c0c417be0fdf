# shellcheck shell=bash disable=SC2154 # setup.sh sets the variables.
# The conda-forge environments in .env/.

fetch_micromamba() {
  local target=$1
  local url=${WEFT_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/latest/download}
  say "fetching micromamba from $url"
  download "$url/micromamba-linux-64" "$target.partial"
  download "$url/micromamba-linux-64.sha256" "$target.sha256"
  if [[ $(sha256_of_input <"$target.partial") != "$(head -c 64 "$target.sha256")" ]]; then
    rm -f "$target.partial"
    die "the micromamba from $url does not match its published checksum"
  fi
  chmod +x "$target.partial"
  mv "$target.partial" "$target"
}

# Prints the path of a program that installs conda packages.
find_installer() {
  type -P micromamba || type -P mamba || type -P conda || {
    [[ -x $environments/micromamba ]] || fetch_micromamba "$environments/micromamba"
    printf '%s\n' "$environments/micromamba"
  }
}

# The installer writes the environment's path into GCC's and Clang's options, where a bare space would split it.
escape_path_in_options() {
  local prefix=$1 specs text
  for specs in "$prefix"/lib/gcc/*/*/specs "$prefix"/bin/*.cfg; do
    [[ -f $specs && $prefix == *" "* ]] || continue
    text=$(<"$specs")
    printf '%s\n\n' "${text//"$prefix"/"${prefix// /\\ }"}" >"$specs.escaped"
    mv "$specs.escaped" "$specs"
  done
}

# ensure_environment NAME FILE: makes .env/NAME from FILE, anew if the file has changed or the checkout has moved.
ensure_environment() {
  local prefix=$environments/$1 file=$2 wanted installer
  wanted=$prefix$'\n'$(<"$file")
  if stamp_matches "$prefix/stamp" "$wanted"; then return; fi

  [[ $(uname -sm) == "Linux x86_64" ]] || die "this set-up is for Linux on x86-64; see docs/building.md for plain CMake"
  installer=$(find_installer) || exit
  say "installing ${file#"$root"/} in $prefix"
  rm -f "$prefix/stamp"
  rm -rf "$prefix"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$installer" env create --quiet --prefix "$prefix" --file "$file" ||
    die "$installer could not install $file"
  escape_path_in_options "$prefix"
  printf '%s\n' "$wanted" >"$prefix/stamp"
}

has_cuda_13_and_cudnn_9() {
  local toolkit=$1
  grep -qsE '^#define CUDA_VERSION 13[0-9]{3}' "$toolkit/include/cuda.h" &&
    grep -qsE '^#define CUDNN_MAJOR 9' {"$toolkit"/include,/usr/include,/usr/include/x86_64-linux-gnu}/cudnn_version.h
}

has_gpu_for_cuda_13() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return
  [[ $driver =~ ^[0-9]+ ]] && ((BASH_REMATCH[0] >= 580))
}

# Prints the CUDA toolkit to build with, if any: the machine's own, or one installed here because there is a GPU.
find_cuda() {
  local toolkit=${CUDAToolkit_ROOT:-${CUDA_PATH:-/usr/local/cuda}}
  if has_cuda_13_and_cudnn_9 "$toolkit"; then
    printf '%s\n' "$toolkit"
  elif [[ -f $environments/cuda/stamp ]] || has_gpu_for_cuda_13; then
    if (ensure_environment cuda "$root/scripts/environments/cuda.yml" >&2); then
      printf '%s\n' "$environments/cuda"
    else
      say "building without CUDA; WEFT_CUDA=OFF skips this attempt"
    fi
  fi
}
