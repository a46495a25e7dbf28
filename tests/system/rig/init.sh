#!/bin/bash
# A node's pid 1. When it ends, so does every process of the node.
set -eu
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t devpts -o newinstance,ptmxmode=666,gid=5,mode=620 devpts /dev/pts
find /tmp -mindepth 1 -delete
mkdir /run/sshd /run/sim-proc /run/lock

# Processes are real. The node's own files cover whatever describes or controls the shared kernel.
mount --bind /proc /run/sim-proc
mount -t proc proc /proc
for entry in /run/sim-proc/*; do
    if [ -e "/proc/${entry##*/}" ]; then mount --bind "$entry" "/proc/${entry##*/}"; fi
done

mkfifo -m 600 /run/sim-power
setpriv --bounding-set -sys_admin,-sys_boot,-sys_module,-sys_rawio,-sys_time,-syslog,-mknod \
    /usr/sbin/sshd -D -e -f /sim/sshd_config &
until [ -e /run/sshd.pid ]; do
    kill -0 $!
    sleep 0.02
done
cat /proc/sys/kernel/random/boot_id >/sim/booted

cat /run/sim-power >/dev/null
sleep 0.2 # Lets the command that asked for the reboot return.
