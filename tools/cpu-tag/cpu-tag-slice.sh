#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Usage: cpu-tag-slice FILE NAME
# Write 1 to FILE in the cgroup of NAME.slice. That slice waits for this, so the
# cgroup is made here, and systemd takes it over.
set -eu

die() {
	printf 'error: %s\n' "$1" >&2
	exit 1
}

file=$1 name=$2

case $name in
'' | -* | *- | *--* | */* | *.slice)
	die "'$name' is no slice below the root. Give a slice's name without '.slice', as in cpu-tag@machine."
	;;
# systemd would put a '_' before the names of these cgroups.
[._]* | cgroup | cgroup[.-]* | bpf-* | cpu | cpu-* | cpuacct | cpuacct-* | cpuset | cpuset-* | \
	io | io-* | blkio | blkio-* | memory | memory-* | devices | devices-* | pids | pids-*)
	die "The cgroup of '$name.slice' could be taken for a controller's file. Rename the slice."
	;;
esac

path=$(findmnt --first-only --noheadings --types cgroup2 --output TARGET) ||
	die "cgroup v2 is not mounted. Boot with systemd.unified_cgroup_hierarchy=1."

# a-b.slice lies in a.slice.
rest=$name- prefix=
while [ -n "$rest" ]; do
	prefix=${prefix:+$prefix-}${rest%%-*}
	rest=${rest#*-}
	path=$path/$prefix.slice
done

# Not the parent too: if that has yet to start, it may have yet to stop, and remove this.
[ -d "$path" ] || mkdir -- "$path" || [ -d "$path" ] ||
	die "Cannot make $path. Start the slice above it first."
[ -e "$path/$file" ] ||
	die "This kernel has no $file. Boot one with Schedkit's series, or disable this unit."
echo 1 >"$path/$file"
