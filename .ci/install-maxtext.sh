#!/bin/sh
# Installs MaxText and JAX for the CPU, for `make test-training`. Needs micromamba.
set -eu
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/instinct-acceptance/maxtext-0.2.7
listed=$prefix/lib/python3.12/site-packages/dependencies/requirements/generated_requirements/decoupled-requirements.txt
unused='cuda|nvidia|nvml|tvm|pytype|pylint|libclang|pre-commit|stubs|pytest|auditwheel|duckdb|keras|diffusers|libcst|ninja'

if [ ! -e "$prefix/.installed" ]; then
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge python=3.12 pip
    "$prefix/bin/pip" install --quiet --no-deps maxtext==0.2.7
    # Its list has no cloud client. The packages work together only at the versions that it names.
    grep -viE "^#|$unused" "$listed" | sed -E 's/>=([0-9.]+)/==\1.*/' >"$prefix/requirements.txt"
    "$prefix/bin/pip" install --quiet --no-deps -r "$prefix/requirements.txt"
    touch "$prefix/.installed"
fi
