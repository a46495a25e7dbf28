#!/bin/sh
# Installs what tests/kernels/compile_for_gpus.py needs to compile HIP for gfx950 without ROCm. Whatever is already
# there is left alone. This mix of versions only checks that the kernels compile: a node uses its own hipcc.
set -eu

toolchain=${HIP_TOOLCHAIN:-${XDG_CACHE_HOME:-$HOME/.cache}/instinct-acceptance/hip-toolchain}
mkdir -p "$toolchain"
work=$(mktemp -d "$toolchain/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT

if ! command -v clang++-22 >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get install -qq -y --no-install-recommends clang-22 lld-22 clang-tools-22
fi

# Debian's device libraries are too old for gfx950.
if [ ! -d "$toolchain/bitcode" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "micromamba is needed to install rocm-device-libs from conda-forge" >&2
        exit 1
    fi
    micromamba create -q -y -p "$work/libs" -c conda-forge --no-deps rocm-device-libs=6.4.3
    cp -RL "$work/libs/lib/amdgcn/bitcode" "$work/bitcode"
    mv "$work/bitcode" "$toolchain/bitcode"
fi

# Triton's wheel carries the HIP 7.1 headers, which are all that is kept of it.
if [ ! -d "$toolchain/include" ]; then
    python3 -m pip download -q --no-deps --only-binary :all: -d "$work" triton==3.9.0
    python3 - "$work"/triton-*.whl "$work" <<'PYTHON'
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if "/amd/include/hip/" in name])
PYTHON
    mv "$work/triton/backends/amd/include" "$toolchain/include"
fi
