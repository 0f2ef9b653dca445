# Installs what ./run lacks. Sourced, not run.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/tael
venv=$cache/venv

# need_packages LIST: installs the missing Debian packages. Of "a | b", the first that apt has.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu: assuming that the equivalents of $1 are installed." >&2
    return
  fi
  local installed line choice missing=() chosen=() as_root=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
  while read -r line; do
    grep -qxF "${line// | /$'\n'}" <<<"$installed" || missing+=("$line")
  done < <(grep -v '^\(#\|$\)' "$1")
  [[ ${#missing[@]} -gt 0 ]] || return 0

  echo "Installing: ${missing[*]}" >&2
  [[ $EUID == 0 ]] || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq >&2
  for line in "${missing[@]}"; do
    for choice in ${line//|/}; do
      if apt-cache show "$choice" 2>/dev/null | grep '^Package:' >/dev/null; then break; fi
    done
    chosen+=("$choice")
  done
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${chosen[@]}" >&2
}

# need_python LIST...: installs each list into Tael's virtual environment, once for each content.
need_python() {
  [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
  local list stamp
  for list in "$@"; do
    stamp=$venv/.installed-$(sha256sum <"$list" | cut -c1-16)
    [[ -f $stamp ]] && continue
    echo "Installing the Python packages of $list" >&2
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$list" >&2
    touch "$stamp"
  done
}

# need_onnxruntime: installs ONNX Runtime's C library, which Debian 12 lacks, where micromamba is at
# hand. The build finds it in the cache; without it, the tests of that backend skip.
need_onnxruntime() {
  [[ ! -d $cache/onnxruntime ]] && command -v micromamba >/dev/null || return 0
  echo "Installing ONNX Runtime from conda-forge" >&2
  micromamba create --quiet --yes -p "$cache/onnxruntime" -c conda-forge 'onnxruntime-cpp=1.24.2=*cpu' >&2
  [[ ! -f build/build.ninja ]] || cmake -S . -B build >&2
}
