#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The far end of Guest.run(): one base64 line in for each script; its output in
# base64 and "exit N" back. Not for PID 1, where the SIGCHLD of an orphan would
# make read drop half a line.

echo "exit 0"
while read -r script; do
	echo "$script" | base64 -d >/tmp/.script
	sh -e /tmp/.script </dev/null >/tmp/.output 2>&1
	status=$?
	base64 /tmp/.output
	# Background jobs may still hold the file open.
	rm /tmp/.output
	echo "exit $status"
done
