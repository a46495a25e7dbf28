#!/bin/bash
# Holds one node's mount and network namespaces, and boots the node again each time that its pid 1 ends.
# The node's folder becomes the root. Of this machine's files only /usr and /etc show, beneath overlays.
set -eu
root=$1 scratch=$2 name=$3
read -r pid_outside _ <"$scratch/../../outer-proc/self/stat"

cd "$root"
for folder in usr etc; do
    mkdir "$scratch/$folder"
    # Without `volatile`, unmounting would flush this machine's whole disk.
    mount -t overlay overlay -o "volatile,lowerdir=/$folder,upperdir=$root/$folder,workdir=$scratch/$folder" "$folder"
done
for device in null zero full random urandom tty; do
    : >"dev/$device"
    mount --bind "/dev/$device" "dev/$device"
done
hostname "$name"
mount --rbind "$root" "$root"
cd "$root"
pivot_root . mnt
cd /
mount -t proc proc /proc # umount cannot work without it.
umount --lazy /mnt /proc
mount --make-rshared /
echo "$pid_outside"
exec >&2

while true; do
    unshare --pid --fork --kill-child --mount --ipc --propagation slave bash /sim/init.sh || true
    [ -e /sim/booted ] || exit 1
    rm /sim/booted
    /sim/power-on
done
