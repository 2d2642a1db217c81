#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A systemd generator that orders the tagging of a-b.slice after the start of a.slice,
# for which a template has no specifier. A restart of a.slice removes all cgroups below
# it, and would otherwise take one along that had just been tagged.
set -eu

for link in /etc/systemd/system/*.slice.requires/cpu-tag*@*-*.service \
	/run/systemd/system/*.slice.requires/cpu-tag*@*-*.service \
	/usr/local/lib/systemd/system/*.slice.requires/cpu-tag*@*-*.service \
	/usr/lib/systemd/system/*.slice.requires/cpu-tag*@*-*.service; do
	[ -L "$link" ] || continue
	unit=${link##*/}
	name=${unit#*@}
	case $name in *-*) ;; *) continue ;; esac
	mkdir -p "$1/$unit.d"
	printf '[Unit]\nRequires=%s\nAfter=%s\n' "${name%-*}.slice" "${name%-*}.slice" \
		>"$1/$unit.d/parent.conf"
done
