#!/usr/bin/env bash
# Test the C code and fuzz the decoder, under AddressSanitizer and UBSan.
# Usage: sanitized.sh SECONDS [SEED]
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$(command -v "${PYTHON:-python3}")
[[ $python = /* ]] || python=$PWD/$python
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r examples exporter protos queries schemas tests README.md pyproject.toml setup.py "$copy"
cd "$copy"
find exporter -name '*.so' -delete
sanitizers="-fsanitize=address,undefined -fno-sanitize-recover=all"
CFLAGS=$sanitizers LDFLAGS=$sanitizers "$python" setup.py --quiet build_ext --inplace
# A module that failed to build would be left out in silence.
(($(find exporter -name '*.so' | wc -l) == $(find exporter -name '*.c' | wc -l) + 1))
# The interpreter never frees much of what it holds, so leak reports would be its own.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)"
export LD_PRELOAD ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc ARROW_DEFAULT_MEMORY_POOL=system
"$python" -m pytest -q -s tests/tables tests/protobuf/test_field_types.py tests/families \
  tests/lake/test_partition.py tests/sources/test_riegeli.py
"$python" -m tests.fuzz.readers "$(($1 / 4))" "${@:2}"
"$python" -m tests.fuzz.decoder "$@"
