#!/bin/sh
# Unpacks Debian's promtool and node_exporter. Installing the packages would start their servers.
set -eu
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/instinct-acceptance/prometheus

if [ ! -e "$prefix/.installed" ]; then
    rm -rf "$prefix"
    mkdir -p "$prefix"
    cd "$prefix"
    apt-get download -qq prometheus prometheus-node-exporter
    for package in *.deb; do dpkg -x "$package" .; done
    rm ./*.deb
    touch .installed
fi
