#!/busybox sh
# The first process of the virtual machine. It mounts the host's files, read-only, and runs the
# script `command` from the folder that the two share. When it ends, the machine stops.
# shellcheck shell=dash
set -e

for module in /modules/*; do /busybox insmod "$module"; done
/busybox mkdir /host
options=trans=virtio,version=9p2000.L,msize=512000
/busybox mount -t 9p -o "$options,ro,cache=loose" host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t devtmpfs devtmpfs /host/dev
/busybox ln -s /proc/self/fd /host/dev/fd
/busybox mount -t tmpfs tmpfs /host/run
/busybox mkdir /host/run/shared /host/run/tmp
/busybox mount -t 9p -o "$options" shared /host/run/shared
/busybox ip link set lo up
exec /busybox switch_root /host /bin/sh -c '/bin/sh -e /run/shared/command; busybox poweroff -f'
