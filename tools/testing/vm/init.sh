#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The guest's init: a shell on the console, or the far end of Guest.run().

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

# One base64 line in for each script; its output in base64 and "exit N" back.
# Not in this process: the SIGCHLD of an orphan would make read drop half a line.
exec <>/dev/ttyS1 >&0
stty raw -echo
echo "exit 0"
(while read -r script; do
	echo "$script" | base64 -d >/tmp/.script
	sh -e /tmp/.script </dev/null >/tmp/.output 2>&1
	status=$?
	base64 /tmp/.output
	# Background jobs may still hold the file open.
	rm /tmp/.output
	echo "exit $status"
done)
exit
