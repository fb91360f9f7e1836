#!/usr/bin/env bash
# Test the C code and fuzz the decoder, under AddressSanitizer and UBSan.
# Usage: sanitized.sh SECONDS [SEED]
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$(command -v "${PYTHON:-python3}")
[[ $python = /* ]] || python=$PWD/$python
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r examples exporter protos queries schemas tests pyproject.toml "$copy"
cd "$copy"
for source in protobuf/decode/decoder tables/parquet/pages families/xspace/{nesting,joining/renumber} sources/riegeli/highway; do
  rm -f "exporter/${source%/*}"/*.so
  gcc -O2 -g -shared -fPIC -fsanitize=address,undefined -fno-sanitize-recover=all \
    -I"$("$python" -c 'import sysconfig; print(sysconfig.get_paths()["include"])')" \
    "exporter/$source.c" -o "exporter/${source%/*}/_${source##*/}.abi3.so"
done
# The interpreter never frees much of what it holds, so leak reports would be its own.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system
"$python" -m pytest -q -s tests/tables tests/protobuf/test_field_types.py tests/families/test_nesting.py \
  tests/families/test_large.py tests/lake/test_partition.py tests/sources/test_riegeli.py
"$python" -m tests.fuzz.readers "$(($1 / 4))" "${@:2}"
"$python" -m tests.fuzz.decoder "$@"
