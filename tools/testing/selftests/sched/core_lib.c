// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/prctl.h>
#include <mntent.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "core_lib.h"

static char root[PATH_MAX];

static long long read_clock(clockid_t clock)
{
	struct timespec time;

	if (clock_gettime(clock, &time))
		err(1, "clock_gettime");

	return time.tv_sec * SEC + time.tv_nsec;
}

long long now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

void spin_for(long long time)
{
	for (time += now(); now() < time;)
		;
}

void sleep_for(long long time)
{
	nanosleep(&(struct timespec){ time / SEC, time % SEC }, NULL);
}

/* Returns 0 or an errno. */
int write_file(const char *value, const char *format, ...)
{
	char path[PATH_MAX];
	int fd, error;
	va_list args;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	fd = open(path, O_WRONLY);
	error = fd < 0 || write(fd, value, strlen(value)) < 0 ? errno : 0;
	close(fd);

	return error;
}

/* The number on the line that starts with @key, or -1. */
double read_key(const char *key, const char *format, ...)
{
	char path[PATH_MAX], line[256];
	double value = -1;
	va_list args;
	FILE *file;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	file = fopen(path, "r");
	if (!file)
		return -1;

	while (value < 0 && fgets(line, sizeof(line), file)) {
		if (!strncmp(line, key, strlen(key)))
			value = atof(line + strlen(key) + strspn(line + strlen(key), " :"));
	}
	fclose(file);

	return value;
}

static void find_cores(struct cores *cores)
{
	cores->count = 0;

	for (int cpu = 0; cpu < 64; cpu++) {
		char path[PATH_MAX];
		int pair[2];
		FILE *file;

		sprintf(path, "/sys/devices/system/cpu/cpu%d/topology/core_cpus_list", cpu);
		file = fopen(path, "r");
		if (!file)
			continue;

		if (fscanf(file, "%d%*c%d", &pair[0], &pair[1]) == 2 && pair[0] == cpu &&
		    pair[1] < 64) {
			memcpy(cores->last, pair, sizeof(pair));
			if (!cores->count++)
				memcpy(cores->first, pair, sizeof(pair));
		}
		fclose(file);
	}
}

const char *setup(struct cores *cores)
{
	FILE *mounts = setmntent("/proc/self/mounts", "r");
	unsigned long long cookie;
	struct mntent *mount;

	if (geteuid())
		return "needs root";

	find_cores(cores);
	if (!cores->count || prctl(PR_SCHED_CORE, PR_SCHED_CORE_GET, 0, 0, &cookie))
		return "needs SMT and CONFIG_SCHED_CORE";

	while (mounts && (mount = getmntent(mounts))) {
		if (strcmp(mount->mnt_type, "cgroup2") ||
		    write_file("+cpu", "%s/cgroup.subtree_control", mount->mnt_dir))
			continue;

		snprintf(root, sizeof(root), "%s/core_test.%d", mount->mnt_dir, getpid());
		return mkdir(root, 0755) ? "cannot make a cgroup" : NULL;
	}

	return "needs the cpu controller of cgroup v2";
}

static int remove_cgroup(const char *path, const struct stat *status, int type, struct FTW *at)
{
	for (int tries = 0; type == FTW_DP && tries < 500 && rmdir(path); tries++)
		sleep_for(10 * MSEC);

	return 0;
}

void cleanup(void)
{
	write_file("1", "%s/cgroup.kill", root);
	nftw(root, remove_cgroup, 8, FTW_DEPTH);
}

const char *cgroup(const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", root, name) < 0)
		err(1, "asprintf");

	return path;
}

void make_cgroup(const char *name)
{
	if (mkdir(cgroup(name), 0755) && errno == EEXIST)
		return;

	errno = write_file("+cpu", "%s/../cgroup.subtree_control", cgroup(name));
	if (errno)
		err(1, "cgroup %s", name);
}

void set_cgroup(const char *name, const char *file, long long value)
{
	char text[32];

	sprintf(text, "%lld", value);
	errno = write_file(text, "%s/%s", cgroup(name), file);
	if (errno)
		err(1, "%s/%s", name, file);
}

void set_cpus(pid_t pid, unsigned long long cpus)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	for (int cpu = 0; cpu < 64; cpu++) {
		if (cpus & BIT(cpu))
			CPU_SET(cpu, &set);
	}

	if (sched_setaffinity(pid, sizeof(set), &set))
		err(1, "sched_setaffinity");
}

static void set_policy(pid_t pid, int policy, int priority, long long runtime, long long period)
{
	struct {
		unsigned int size, policy;
		unsigned long long flags;
		int nice, priority;
		unsigned long long runtime, deadline, period;
	} attr = { sizeof(attr), policy, 0, 0, priority, runtime, period, period };

	if (syscall(SYS_sched_setattr, pid, &attr, 0))
		err(1, "sched_setattr");
}

void set_fifo(pid_t pid, int priority)
{
	set_policy(pid, SCHED_FIFO, priority, 0, 0);
}

void set_deadline(pid_t pid, long long runtime, long long period)
{
	set_policy(pid, SCHED_DEADLINE, 0, runtime, period);
}

void spin(struct worker *self)
{
	for (int i = 0; i < 1000; i++)
		atomic_signal_fence(memory_order_seq_cst);
}

static void work(struct worker *self)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	self->pid = getpid();
	set_policy(0, SCHED_OTHER, 0, self->slice, 0);
	set_cgroup(self->cgroup, "cgroup.procs", 0);
	set_cpus(0, self->cpus);

	if (self->cookie && prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, 0, 0, 0))
		err(1, "PR_SCHED_CORE_CREATE");
	if (self->cookie_of &&
	    prctl(PR_SCHED_CORE, PR_SCHED_CORE_SHARE_FROM, self->cookie_of->pid, 0, 0))
		err(1, "PR_SCHED_CORE_SHARE_FROM");

	for (long long after, before = now();; before = after) {
		self->step(self);
		after = now();
		if (after - before > self->longest_step)
			self->longest_step = after - before;
		self->steps_on[sched_getcpu() % 64]++;
		self->steps++;
	}
}

/* Returns once the worker is at work. By default it spins, in a cgroup "workers". */
struct worker *start(struct worker settings)
{
	struct worker *worker = mmap(NULL, sizeof(*worker), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid;

	if (worker == MAP_FAILED)
		err(1, "mmap");

	*worker = settings;
	worker->step = worker->step ?: spin;
	worker->cgroup = worker->cgroup ?: "workers";
	make_cgroup(worker->cgroup);

	pid = fork();
	if (!pid)
		work(worker);

	for (worker->pid = pid; !worker->steps; sleep_for(MSEC)) {
		if (pid < 0 || waitpid(pid, NULL, WNOHANG))
			errx(1, "a worker has died");
	}
	if (worker->fifo)
		set_fifo(pid, worker->fifo);

	return worker;
}

long long run_time(const struct worker *worker)
{
	clockid_t clock;

	if (clock_getcpuclockid(worker->pid, &clock))
		errx(1, "a worker has died");

	return read_clock(clock);
}

bool run_together(const struct worker *a, const struct worker *b)
{
	long long wall = now(), ran = run_time(a) + run_time(b);

	sleep_for(400 * MSEC);
	ran = run_time(a) + run_time(b) - ran;

	return ran > (now() - wall) * 3 / 2;
}
