// SPDX-License-Identifier: GPL-2.0
/* cookie COMMAND...: run a command with a core scheduling cookie of its own. */
#include <err.h>
#include <linux/prctl.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 2)
		errx(2, "usage: cookie COMMAND...");
	if (prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, 0, PR_SCHED_CORE_SCOPE_THREAD, 0))
		err(1, "PR_SCHED_CORE");

	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}
