#!/bin/sh
# Unpacks AMD's amd-smi from Debian's development suites, for tests/real_amd_smi. Nothing is installed, and the
# machine's own apt state is left alone. Only the Python parts are used, so the packages' dependencies do not matter.
set -eu

target=${XDG_CACHE_HOME:-$HOME/.cache}/instinct-acceptance/amd-smi
[ ! -d "$target/amdsmi_cli" ] || exit 0
mkdir -p "$target"
work=$(mktemp -d "$target/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

# The tests skip with the reason that is left here.
give_up() {
    echo "$1" | tee "$target/unavailable" >&2
    exit 0
}

# shellcheck disable=SC2016 # These are apt's variables.
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
[ -n "$mirror" ] || give_up "apt knows no Debian mirror on this machine; run apt-get update"

private_apt() {
    program=$1
    shift
    "$program" -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts=- -o Dir::State="$work" \
        -o Dir::State::Status=/dev/null -o Dir::Cache="$work" -o Acquire::Languages=none \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

mkdir -p lists/partial archives/partial
for suite in testing unstable; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
    private_apt apt-get update -qq --error-on=any
    if private_apt apt-cache show amd-smi 2>/dev/null | grep -q '^Version:'; then
        private_apt apt-get download -qq amd-smi
        dpkg-deb -x amd-smi_*.deb unpacked
        if [ -d unpacked/usr/libexec/amdsmi_cli ] && [ -d unpacked/usr/share/amd_smi/amdsmi ]; then
            rm -rf "$target/amdsmi" "$target/unavailable"
            dpkg-deb -f amd-smi_*.deb Version >"$target/version"
            python3 -m compileall -q unpacked/usr/share/amd_smi unpacked/usr/libexec/amdsmi_cli
            mv unpacked/usr/share/amd_smi/amdsmi unpacked/usr/libexec/amdsmi_cli "$target/"
            exit 0
        fi
        rm -rf unpacked amd-smi_*.deb
    fi
done
give_up "Debian's testing and unstable no longer offer amd-smi with its Python CLI and binding"
