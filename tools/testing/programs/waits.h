/* SPDX-License-Identifier: GPL-2.0 */
#define MAX_CPUS	1024
#define BIN_NS		5000
#define BINS		20000

struct waits {
	__u64	idle_entries;
	__u64	missed;
	__u64	confirmed;
	__u32	delays[BINS];
};
