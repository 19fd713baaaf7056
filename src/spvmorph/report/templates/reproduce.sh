#!/bin/sh
# Runs this finding again: exits 1 if it still fails, 0 if it does not, and 125 if that cannot be told.
# To try another build, add `--target TARGET`.
folder=$(dirname -- "$0")
python={{ python | quoted }}
if command -v spvmorph >/dev/null; then
  exec spvmorph recheck "$@" -- "$folder"
elif "$python" -c 'import spvmorph.cli' 2>/dev/null; then
  exec "$python" -m spvmorph recheck "$@" -- "$folder"
fi
echo "spvmorph is not installed; README.md shows the failure without it" >&2
exit 125
