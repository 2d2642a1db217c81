// SPDX-License-Identifier: GPL-2.0
/* spawn CGROUP COMMAND...: run a command that is born in a cgroup, never moved there. */
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD };
	int cgroup, status;
	long child;

	if (argc < 3)
		errx(2, "usage: spawn CGROUP COMMAND...");

	cgroup = open(argv[1], O_DIRECTORY | O_CLOEXEC);
	if (cgroup < 0)
		err(1, "%s", argv[1]);

	args.cgroup = cgroup;
	child = syscall(SYS_clone3, &args, sizeof(args));
	if (child < 0)
		err(1, "clone3");

	if (!child) {
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}

	waitpid(child, &status, 0);

	return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
