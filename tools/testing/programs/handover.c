// SPDX-License-Identifier: GPL-2.0
/*
 * handover ROUNDS CGROUP CGROUP: does a task still run when its core has passed to another?
 *
 * A spinner in the first cgroup counts upwards on CPU 1. A real-time task in the
 * second wakes on CPU 0 and takes the core. This prints in how many rounds that
 * task then sees the counter move.
 */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define WATCH_STEPS	2000

static void place(int cpu, const char *cgroup)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);
	if (chdir(cgroup) || write(open("cgroup.procs", O_WRONLY), "0", 1) < 0)
		err(1, "%s", cgroup);
}

int main(int argc, char **argv)
{
	volatile unsigned long *counter;
	int moved = 0;

	if (argc != 4)
		errx(2, "usage: handover ROUNDS CGROUP CGROUP");

	counter = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		place(1, argv[2]);
		for (;;)
			++*counter;
	}

	place(0, argv[3]);
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		err(1, "SCHED_FIFO");

	/* A round counts only if the spinner has had the core meanwhile. */
	alarm(30);
	for (int rounds = atoi(argv[1]); rounds > 0;) {
		unsigned long asleep = *counter, awake;
		int steps = WATCH_STEPS;

		usleep(2000);
		for (awake = *counter; steps && *counter == awake;)
			steps--;

		if (awake != asleep) {
			moved += steps > 0;
			rounds--;
		}
	}

	printf("%d\n", moved);

	return 0;
}
