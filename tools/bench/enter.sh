#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Usage: enter.sh ROOT CGROUP
# What a guest's init does, on the host. This is PID 1 of new namespaces, so
# its mounts are private.
set -e

cd "$1"
mkdir -p dev proc sys tmp usr
mount --rbind /dev dev
mount --rbind /sys sys
mount --bind "$2" sys/fs/cgroup
mount --bind -o ro /usr usr
mount -t proc proc proc
mount -t tmpfs tmp tmp
exec chroot . /bin/busybox env -i PATH=/bin /bin/busybox sh -ec '
	/bin/busybox --install -s /bin
	ip link set lo up
	/serve
	exit'
