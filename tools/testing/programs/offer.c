// SPDX-License-Identifier: GPL-2.0
/* offer PID...: allow these tasks on this CPU, leave it idle for a moment, and take them back. */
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

	usleep(20000);

	for (int i = 1; i < argc; i++)
		sched_setaffinity(atoi(argv[i]), sizeof(wider), &homes[i]);

	return 0;
}
