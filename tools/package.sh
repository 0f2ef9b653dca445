#!/usr/bin/env bash
# package.sh VENV FOLDER: leaves the Debian package of build/ and a self-contained wheel in FOLDER.
set -euo pipefail
venv=$1 folder=$(realpath -m "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "$folder"

cpack --config build/CPackConfig.cmake -B "$scratch" >&2
mv "$scratch"/*.deb "$folder"

"$venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir "$scratch" . >&2
PATH=$venv/bin:$PATH auditwheel repair --wheel-dir "$folder" "$scratch"/*.whl >&2
ls "$folder"/*.{deb,whl}
