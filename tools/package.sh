#!/usr/bin/env bash
# package.sh VENV FOLDER: leaves the Debian package of build/ and a self-contained wheel in FOLDER.
# TAEL_WHEEL_PYTHON may name another Python to build the wheel with.
set -euo pipefail
venv=$1 folder=$(realpath -m "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder"

cpack --config build/CPackConfig.cmake -B "$scratch" >&2
mv "$scratch"/*.deb "$folder"

"${TAEL_WHEEL_PYTHON:-$venv/bin/python}" -m pip wheel --quiet --disable-pip-version-check --no-deps \
  --wheel-dir "$scratch" . >&2
PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "$folder" "$scratch"/*.whl >&2
ls "$folder"/*.{deb,whl}
