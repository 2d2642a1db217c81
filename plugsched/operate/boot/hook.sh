#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Warn when a kernel is installed that has no scheduler module. This never fails.

# kernel-install gives a verb first, and Debian's kernel packages do not.
case ${1:-} in
add) release=${2:-} image=${4:-} ;;
[0-9]*) release=$1 image=${2:-} ;;
*) exit 0 ;;
esac

# Each package brings a copy of this script, and one warning is enough.
for first in "$(dirname "$0")"/*plugsched*; do
	[ -x "$first" ] && break
done
[ "${first##*/}" = "${0##*/}" ] || exit 0

for store in /var/lib/plugsched /usr/lib/plugsched; do
	module=$(readlink -e "$store/$release/default") || continue
	# A kernel that is younger than the module is another build, which will refuse it.
	[ -n "$(find "$image" -newer "$module" 2>/dev/null)" ] || exit 0
	break
done
printf 'plugsched: warning: Linux %s has no scheduler module, and will boot with the built-in
scheduler. Build one with "plugsched init --kernel", and install it.\n' "$release" >&2
exit 0
