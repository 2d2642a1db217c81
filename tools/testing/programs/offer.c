// SPDX-License-Identifier: GPL-2.0
/* offer PID...: allow these tasks on this CPU, let it go idle a few times, and take them back. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	cpu_set_t homes[argc], wider;

	for (int i = 1; i < argc; i++) {
		if (sched_getaffinity(atoi(argv[i]), sizeof(wider), &homes[i]))
			err(1, "%s", argv[i]);

		wider = homes[i];
		CPU_SET(sched_getcpu(), &wider);
		sched_setaffinity(atoi(argv[i]), sizeof(wider), &wider);
	}

	/* A task cannot be stolen while it runs, so go idle across several of its slices. */
	for (int i = 0; i < 20; i++)
		usleep(2000);

	for (int i = 1; i < argc; i++)
		sched_setaffinity(atoi(argv[i]), sizeof(wider), &homes[i]);

	return 0;
}
