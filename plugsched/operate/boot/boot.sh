#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# boot.sh         Load the scheduler module that 'default', beside this script, leads to.
# boot.sh guard   Only arrange that a crash within the next minutes skips it once.
set -eu

guard_seconds=300
marks=/var/lib/plugsched/loading
release=$(uname -r)
read -r boot </proc/sys/kernel/random/boot_id

# The mark goes when the time is up, or at an orderly shutdown. A crash leaves it.
guard() {
	mark=$marks/$release.$boot.$$
	mkdir -p $marks
	systemd-run --quiet --collect --no-block --unit="plugsched-guard-$$" \
		--description='Watch for a crash after a scheduler load' \
		--property="RequiresMountsFor=$marks" \
		--property="ExecStopPost=rm -f $mark" sleep $guard_seconds
	: >"$mark"
	sync "$mark" $marks $marks/..
}

# SELinux lets insmod load only a file of this type. A package cannot bring the label,
# a relabelling takes it away, and /usr may be read-only. So a copy gets it.
use_labelled_copy() {
	file=/run/plugsched.$$.ko
	trap 'rm -f "$file"' EXIT
	cp "$module" "$file"
	chcon -t modules_object_t "$file" || echo "Loading $module without its SELinux label." >&2
}

if [ "${1:-}" = guard ]; then
	guard
	exit
fi

read -r command_line </proc/cmdline
case " $command_line " in *" plugsched.enable=0 "*)
	echo "Keeping the built-in scheduler: the kernel command line has plugsched.enable=0."
	exit
	;;
esac

crashed=
for mark in "$marks/$release".*-*; do
	case $mark in *".$boot."*) continue ;; esac
	[ -e "$mark" ] && rm "$mark" && crashed=yes
done
if [ -n "$crashed" ]; then
	echo "Keeping the built-in scheduler: the machine went down within $guard_seconds s of" \
		"the last load. Restart this unit to load the module all the same." >&2
	exit 1
fi

module=$(readlink -f "$(dirname "$0")/default")
name=$(basename "$module" .ko)

# The mark has the ID of the boot in which the operator was last told.
mark=/var/lib/plugsched/rolled-back/$release.$name
if [ -e "$mark" ] && [ "$(cat "$mark")" != "$boot" ]; then
	echo "$boot" >"$mark"
	echo "Keeping the built-in scheduler: the watchdog or SysRq has rolled $name back." \
		"Restart this unit to load it all the same." >&2
	exit 1
fi
rm -f "$mark"

options=
[ ! -e "${module%.ko}.options" ] || read -r options <"${module%.ko}.options"

guard
if [ -e "/sys/module/$name/plugsched/enabled" ]; then
	for option in $options; do
		echo "${option#*=}" >"/sys/module/$name/parameters/${option%%=*}"
	done
	echo 1 >"/sys/module/$name/plugsched/enabled"
else
	file=$module
	[ ! -e /sys/fs/selinux/enforce ] || use_labelled_copy
	# shellcheck disable=SC2086 # one word for each
	insmod "$file" timeout_ms=60000 $options
fi
echo "Running the scheduler in $module."
