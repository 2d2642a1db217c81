// SPDX-License-Identifier: GPL-2.0
/*
 * load KIND THREADS [SECONDS]: keep the scheduler busy in one particular way.
 *
 * Without SECONDS it runs until it is killed.
 */
#include <err.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/perf_event.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_THREADS	20000
#define STACK_SIZE	(64 * 1024)

static void (*step)(unsigned int id, unsigned int *seed);

static long long thread_time_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void step_spin(unsigned int id, unsigned int *seed)
{
	rand_r(seed);
}

/* Run for about a millisecond, then sleep for about as long. */
static void step_burst(unsigned int id, unsigned int *seed)
{
	long long end = thread_time_us() + 500 + rand_r(seed) % 1000;

	while (thread_time_us() < end)
		;
	usleep(500 + rand_r(seed) % 1000);
}

static void step_sleep(unsigned int id, unsigned int *seed)
{
	pause();
}

static void step_yield(unsigned int id, unsigned int *seed)
{
	sched_yield();
}

static void step_fork(unsigned int id, unsigned int *seed)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	waitpid(child, NULL, 0);
}

/* Threads 2n and 2n + 1 hand a turn back and forth. */
static void step_futex(unsigned int id, unsigned int *seed)
{
	static atomic_uint turns[MAX_THREADS / 2];
	atomic_uint *turn = &turns[id / 2];
	unsigned int mine = id % 2;

	while (*turn != mine)
		syscall(SYS_futex, turn, FUTEX_WAIT_PRIVATE, !mine, NULL);
	*turn = !mine;
	syscall(SYS_futex, turn, FUTEX_WAKE_PRIVATE, 1);
}

static void step_affinity(unsigned int id, unsigned int *seed)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(rand_r(seed) % sysconf(_SC_NPROCESSORS_CONF), &set);
	sched_setaffinity(0, sizeof(set), &set);
}

/* A deadline task that always overruns its 10%, and so is mostly throttled. */
static void step_deadline(unsigned int id, unsigned int *seed)
{
	struct {
		unsigned int size, policy;
		unsigned long long flags, priorities, runtime, deadline, period;
	} attr = { sizeof(attr), SCHED_DEADLINE, 0, 0, 10000000, 100000000, 100000000 };

	if (syscall(SYS_sched_setattr, 0, &attr, 0))
		err(1, "sched_setattr");
	for (;;)
		rand_r(seed);
}

static void step_syscall(unsigned int id, unsigned int *seed)
{
	syscall(SYS_getppid);
}

/* Send a datagram to oneself, over the loopback device. */
static void step_loopback(unsigned int id, unsigned int *seed)
{
	struct sockaddr_in self = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	int udp = socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t size = sizeof(self);

	if (bind(udp, &self, size) || getsockname(udp, &self, &size) || connect(udp, &self, size))
		err(1, "loopback");
	while (write(udp, seed, 1) == 1 && read(udp, seed, 1) == 1)
		;
	err(1, "loopback");
}

/* Have an io_uring thread poll on CPU 0, which never leaves the kernel. */
static void step_poll(unsigned int id, unsigned int *seed)
{
	struct io_uring_params params = {
		.flags = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF, .sq_thread_idle = 600000,
	};
	int ring = syscall(SYS_io_uring_setup, 1, &params);

	/* It polls only after it has been woken from its first sleep. */
	usleep(100000);
	if (syscall(SYS_io_uring_enter, ring, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0) < 0)
		err(1, "io_uring");
	pause();
}

/* Have CPU 0 take a timer interrupt every 25 microseconds, also while it is idle. */
static void step_interrupts(unsigned int id, unsigned int *seed)
{
	struct perf_event_attr clock = {
		.type = PERF_TYPE_SOFTWARE, .size = sizeof(clock),
		.config = PERF_COUNT_SW_CPU_CLOCK, .sample_period = 25000,
	};

	if (syscall(SYS_perf_event_open, &clock, -1, 0, -1, 0) < 0)
		err(1, "perf_event_open");
	pause();
}

static const struct {
	const char *name;
	void (*step)(unsigned int id, unsigned int *seed);
} kinds[] = {
	{ "spin", step_spin },
	{ "burst", step_burst },
	{ "sleep", step_sleep },
	{ "yield", step_yield },
	{ "fork", step_fork },
	{ "futex", step_futex },
	{ "affinity", step_affinity },
	{ "deadline", step_deadline },
	{ "syscall", step_syscall },
	{ "loopback", step_loopback },
	{ "poll", step_poll },
	{ "interrupts", step_interrupts },
	{ }
};

static void *work(void *arg)
{
	unsigned int id = (unsigned long)arg, seed = id;

	for (;;)
		step(id, &seed);

	return NULL;
}

int main(int argc, char **argv)
{
	long threads = argc > 2 ? atol(argv[2]) : 0;
	pthread_attr_t attr;
	pthread_t thread;

	for (int i = 0; argc > 2 && kinds[i].name; i++) {
		if (!strcmp(argv[1], kinds[i].name))
			step = kinds[i].step;
	}
	if (!step || threads < 1 || threads > MAX_THREADS)
		errx(2, "usage: load KIND THREADS [SECONDS], with at most %d threads", MAX_THREADS);

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	pthread_attr_setguardsize(&attr, 0);

	/* With no time to keep, this thread is a worker too, so its PID names one. */
	for (long id = argc > 3 ? 0 : 1; id < threads; id++) {
		if (pthread_create(&thread, &attr, work, (void *)id))
			errx(1, "cannot start thread %ld", id);
	}

	if (argc <= 3)
		work(NULL);
	sleep(atoi(argv[3]));

	return 0;
}
