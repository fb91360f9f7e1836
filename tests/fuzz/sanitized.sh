#!/usr/bin/env bash
# Fuzz a copy of the kernel under AddressSanitizer and UBSan. Usage: sanitized.sh SECONDS [SEED]
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$(command -v "${PYTHON:-python3}")
[[ $python = /* ]] || python=$PWD/$python
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r exporter protos queries schemas tests "$copy"
cd "$copy"
rm -f exporter/decode/*.so
gcc -O2 -g -shared -fPIC -fsanitize=address,undefined -fno-sanitize-recover=all \
  -I"$("$python" -c 'import sysconfig; print(sysconfig.get_paths()["include"])')" \
  exporter/decode/kernel.c -o exporter/decode/_kernel.abi3.so
# The interpreter never frees much of what it holds, so leak reports would be its own.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc "$python" -m tests.fuzz.kernel "$@"
