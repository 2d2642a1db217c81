/* SPDX-License-Identifier: GPL-2.0 */
/* Verbs for tests of core scheduling. One that fails ends the test. */
#ifndef CORE_LIB_H
#define CORE_LIB_H

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#define USEC	1000LL
#define MSEC	1000000LL
#define SEC	1000000000LL

#define BIT(cpu)	(1ULL << (cpu))

/* Two siblings each, among the first 64 CPUs. The last core is the one under test. */
struct cores {
	int	count;
	int	first[2];
	int	last[2];
};

/* A child process that calls @step over and over. This lies in shared memory. */
struct worker {
	void			(*step)(struct worker *self);
	const char		*cgroup;
	unsigned long long	cpus;
	bool			cookie;		/* a new one */
	struct worker		*cookie_of;
	int			fifo;		/* a priority, or 0 */
	long long		slice;

	pid_t			pid;
	atomic_ullong		steps;
	atomic_llong		longest_step;
	atomic_ullong		steps_on[64];
};

/* Returns why the tests cannot run, or NULL. */
const char *setup(struct cores *cores);
void cleanup(void);

long long now(void);
void spin_for(long long time);
void sleep_for(long long time);

int write_file(const char *value, const char *format, ...);
double read_key(const char *key, const char *format, ...);

/* The path of a cgroup under the test's own, or of a file there. */
const char *cgroup(const char *name);
void make_cgroup(const char *name);
void set_cgroup(const char *name, const char *file, long long value);

void set_cpus(pid_t pid, unsigned long long cpus);
void set_fifo(pid_t pid, int priority);
void set_deadline(pid_t pid, long long runtime, long long period);

void spin(struct worker *self);
struct worker *start(struct worker settings);
long long run_time(const struct worker *worker);

/* Do two spinners, each bound to a sibling, get more than one CPU's time? */
bool run_together(const struct worker *a, const struct worker *b);

#endif /* CORE_LIB_H */
