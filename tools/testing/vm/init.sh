#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The guest's init: a shell on the console, or serve.sh on the second serial port.

/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /dev /proc /sys /tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t debugfs debug /sys/kernel/debug
mount -t tracefs trace /sys/kernel/tracing
mount -t cgroup2 cgroup /sys/fs/cgroup
ip link set lo up

# The kernel passes parameters that it does not know in the environment.
if [ -n "${interactive:-}" ]; then
	echo "Linux $(uname -r) on $(nproc) CPUs. 'exit' powers it off."
	setsid sh -c 'exec sh </dev/ttyS0 >/dev/ttyS0 2>&1'
	poweroff -f
fi

exec <>/dev/ttyS1 >&0
stty raw -echo
/serve

# A test that has mounted a disk ends that server to boot from it.
[ ! -d /disk/usr ] || exec switch_root -c /dev/console /disk /sbin/init
exit
