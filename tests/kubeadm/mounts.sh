#!/bin/sh
# Adds the mounts that a Kubernetes node needs. rig/systemd/boot.sh runs this in the node's root.
#
# Usage: mounts.sh KUBERNETES_BIN
set -eu
kubernetes=$1

# containerd's own overlays cannot be on an overlay.
for folder in containerd kubelet; do
  mkdir -p "$SCRATCH/$folder" var/lib/$folder
  mount --bind "$SCRATCH/$folder" var/lib/$folder
done
for program in kubeadm kubectl kubelet; do
  touch usr/bin/$program
  mount --bind -o ro "$kubernetes/$program" usr/bin/$program
done
ln -s null dev/kmsg # The kubelet opens it.

# The kubelet needs the cgroup controllers, so the node gets the same hierarchies as the host.
umount sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs sys/fs/cgroup
grep -E '^[^ ]+ /sys/fs/cgroup[^ ]* cgroup2? ' /proc/mounts | while read -r _ path type options _; do
  mkdir -p ".$path"
  mount -t "$type" -o "$options" "$type" ".$path"
done

# The kubelet insists on these sysctls. It cannot write them, so it is shown files that hold them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p "$SCRATCH")
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "proc/sys/${setting%=*}"
done
