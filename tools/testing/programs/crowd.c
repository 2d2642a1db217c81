// SPDX-License-Identifier: GPL-2.0
/*
 * crowd COUNT: leave a spinner in each of the cgroups 1 to COUNT of this directory.
 *
 * They start only once all exist, or each would slow down the making of the next.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int count = argc == 2 ? atoi(argv[1]) : 0, gate[2];
	char name[16];

	if (count < 1 || pipe(gate))
		errx(2, "usage: crowd COUNT");

	for (int i = 1; i <= count; i++) {
		struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD };
		long child;

		snprintf(name, sizeof(name), "%d", i);
		args.cgroup = open(name, O_DIRECTORY);
		child = syscall(SYS_clone3, &args, sizeof(args));
		if (child < 0)
			err(1, "cgroup %s", name);

		close(args.cgroup);
		if (!child && !close(gate[1]) && !read(gate[0], name, 1)) {
			for (;;)
				;
		}
	}

	return 0;
}
