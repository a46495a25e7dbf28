#!/bin/sh
# Installs Open MPI 5, which AMD's instructions build, beside Debian's Open MPI 4. Needs micromamba.
set -eu
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/instinct-acceptance/openmpi-5

if [ ! -e "$prefix/.installed" ]; then
    rm -rf "$prefix"
    micromamba create -q -y -p "$prefix" --override-channels -c conda-forge 'openmpi=5.0'
    "$prefix/bin/mpirun" --version
    touch "$prefix/.installed"
fi
