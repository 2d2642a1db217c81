#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# test.sh NAME: in a guest, put a loaded module on trial under load, and roll it back.
set -eu

files=/sys/module/$1/plugsched

trap '[ $? = 0 ] || dmesg | tail -n 20 >&2' EXIT

fail() {
	echo "The module $1." >&2
	exit 1
}

# The forks, the pipes and the sleeps all have to go on.
make_progress() {
	for _ in $(seq "$1"); do
		seq 2000 | cat | wc -l >/dev/null
		sleep 0.2
	done
}

for _ in 1 2 3; do
	while :; do :; done >/dev/null 2>&1 &
	while :; do seq 100000 | cat; done >/dev/null 2>&1 &
done

echo 3000 >"$files/../parameters/starve_ms"
for rounds in 20 3; do
	echo 300 >"$files/trial" || fail "does not switch: $(tail -n 1 "$files/report")"
	make_progress $rounds
	echo confirm >"$files/trial" 2>/dev/null || fail "fails its trial: $(xargs -d'\n' <"$files/trial")"
	echo 0 >"$files/enabled" || fail "does not roll back: $(tail -n 1 "$files/report")"
	make_progress 3
done
rmmod "$1"
make_progress 3
