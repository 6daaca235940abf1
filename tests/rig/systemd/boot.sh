#!/bin/sh
# Boots systemd. This script is the first process of new mount, PID, UTS, IPC and cgroup namespaces.
#
# Usage: boot.sh NAME LAYERS SCRATCH [COMMAND...]
#   NAME     the host name
#   LAYERS   the folders that make up the root, from the top down and separated by colons
#   SCRATCH  a ramdisk for the machine's changes, or an empty folder on which one is mounted
#   COMMAND  runs in the new root's folder before the boot, and finds that ramdisk in $SCRATCH
set -eu
name=$1 layers=$2
export SCRATCH="$3"
shift 3

mountpoint -q "$SCRATCH" || mount -t tmpfs tmpfs "$SCRATCH"
cd "$SCRATCH"
[ -d upper ] || mkdir -m 755 upper work root
mount -t overlay -o "lowerdir=$layers,upperdir=upper,workdir=work" overlay root
cd root
echo "$name" >etc/hostname
[ -e ../upper/etc/machine-id ] || tr -d - </proc/sys/kernel/random/uuid >etc/machine-id
: >etc/resolv.conf

mount -t tmpfs -o mode=755 tmpfs dev
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty dev
ln -s pts/ptmx dev/ptmx
mount -t sysfs -o ro sysfs sys
# Recent versions of systemd boot only on cgroup v2, so they get it even if the host uses v1.
mount -t cgroup2 cgroup2 sys/fs/cgroup
# Most sysctls are shared with the host, so the machine may write none.
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
"$@"

pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec setpriv --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio \
  env -i container=apilb-test /lib/systemd/systemd
