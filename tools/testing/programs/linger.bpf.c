// SPDX-License-Identifier: GPL-2.0
/* Linger in a kernel function, and note whether the spinner gets on meanwhile. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#include "linger.h"

#define HALF_NS	500000

char LICENSE[] SEC("license") = "GPL";

struct watch watch;

static long waited(__u32 turn, __u64 *until)
{
	return bpf_ktime_get_ns() >= *until;
}

static __u64 counter_after(__u64 time)
{
	__u64 until = bpf_ktime_get_ns() + time;

	bpf_loop(1 << 23, waited, &until, 0);
	return *(volatile __u64 *)&watch.counter;
}

SEC("kprobe")
int linger(void *context)
{
	__u64 first = *(volatile __u64 *)&watch.counter;

	if (!watch.armed || bpf_get_smp_processor_id() ||
	    (watch.only_in_idle && bpf_get_current_pid_tgid()))
		return 0;

	watch.seen[0] = first;
	watch.seen[1] = counter_after(HALF_NS);
	watch.seen[2] = counter_after(HALF_NS);
	watch.armed = 0;

	return 0;
}
