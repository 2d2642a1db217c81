// SPDX-License-Identifier: GPL-2.0
/*
 * overlap SECONDS CPU CGROUP CPU CGROUP: do two tasks ever run at once?
 *
 * Two spinners, each on its CPU and in its cgroup, count upwards in shared
 * memory. Each cuts its own time into short windows and discards those in which
 * it was switched out. A window is shared if the other's counter moved in both
 * of its halves; movement in one half alone is the hand-over of the core.
 *
 * Prints the windows and the shared windows of each spinner, one line each.
 * A CGROUP that ends in '+' also gives its spinner a prctl() cookie.
 */
#include <err.h>
#include <linux/prctl.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define HALF_WINDOW_STEPS	20000

struct spinner {
	alignas(128) atomic_ulong counter;
	atomic_bool	ready;
	atomic_bool	stop;
	unsigned long	windows;
	unsigned long	shared;
};

static void place(int cpu, char *cgroup)
{
	char *plus = strchr(cgroup, '+');
	char path[4096];
	cpu_set_t set;
	FILE *procs;

	if (plus)
		*plus = '\0';

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);

	snprintf(path, sizeof(path), "%s/cgroup.procs", cgroup);
	procs = fopen(path, "w");
	if (!procs || fputs("0", procs) < 0 || fclose(procs))
		err(1, "%s", path);

	if (plus && prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, 0, PR_SCHED_CORE_SCOPE_THREAD, 0))
		err(1, "PR_SCHED_CORE");
}

static long switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

static bool other_moves(struct spinner *self, struct spinner *other)
{
	unsigned long before = other->counter, own = self->counter;

	for (int i = 0; i < HALF_WINDOW_STEPS; i++)
		atomic_store_explicit(&self->counter, ++own, memory_order_relaxed);

	return other->counter != before;
}

static void watch(struct spinner *self, struct spinner *other)
{
	self->ready = true;
	while (!other->ready && !self->stop)
		usleep(1000);

	while (!self->stop) {
		long before = switches();
		bool first = other_moves(self, other);
		bool second = other_moves(self, other);

		if (switches() == before) {
			self->windows++;
			self->shared += first && second;
		}
	}
}

int main(int argc, char **argv)
{
	struct spinner *pair;
	int status, failed = 0;

	if (argc != 6)
		errx(2, "usage: overlap SECONDS CPU CGROUP CPU CGROUP");

	pair = mmap(NULL, 2 * sizeof(*pair), PROT_READ | PROT_WRITE,
		    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (pair == MAP_FAILED)
		err(1, "mmap");

	for (int i = 0; i < 2; i++) {
		if (!fork()) {
			place(atoi(argv[2 + 2 * i]), argv[3 + 2 * i]);
			watch(&pair[i], &pair[!i]);
			return 0;
		}
	}

	sleep(atoi(argv[1]));
	pair[0].stop = true;
	pair[1].stop = true;
	while (wait(&status) > 0)
		failed |= status;

	for (int i = 0; i < 2; i++)
		printf("%lu %lu\n", pair[i].windows, pair[i].shared);

	return !!failed;
}
