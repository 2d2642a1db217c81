/* SPDX-License-Identifier: GPL-2.0 */
/* The page that the spinner, the probe and their parent share. */
struct watch {
	__u64	counter;	/* first, where the nested guest expects it */
	__u64	armed;
	__u64	only_in_idle;
	__u64	seen[3];	/* the counter at the probe's start, middle and end */
};
