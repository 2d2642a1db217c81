// SPDX-License-Identifier: GPL-2.0
/*
 * progress KIND CPU MILLISECONDS: how well does a thread get on beside one that
 * keeps entering the kernel? The first runs on CPU, and the second on CPU 0.
 * With a CPU of -1, both run anywhere. This prints the rounds that they make,
 * and the longest one in milliseconds.
 *
 * pi        both take turns on a priority-inheriting mutex
 * invert    a FIFO thread computes, and a SCHED_IDLE one reads /dev/zero
 * weight    the same at nice -20 and 19
 * sqpoll    one submits requests to the other, which is io_uring's polling thread
 * haltpoll  one computes and signals, and the other is a vCPU that halts
 * busypoll  one computes and sends, and the other polls a socket with SO_BUSY_POLL
 * vhost     one computes and sends, and the other is vhost-net's polling worker
 * yield     both wait for their turn with sched_yield()
 * pipe      both make nothing but system calls
 * mixed     both compute, with a system call in between
 * phases    both change between system calls and computing, twice a second
 */
#include <linux/io_uring.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <x86intrin.h>

#include "nested.h"
#include "vhost.h"

#define CHUNK	20000	/* steps of compute() */
#define POLL_US	20000

/* Time is the TSC's, since reading any other clock may enter the kernel. */
static unsigned long millisecond, begin, end;
static atomic_ulong rounds, longest;
static pthread_t second;
static int first_cpu;

static pthread_mutex_t mutex;
static int sockets[2];
static atomic_bool turn;

static void compute(int steps)
{
	for (volatile int i = 0; i < steps; i++)
		;
}

static void pin(int cpu)
{
	cpu_set_t set;

	if (first_cpu < 0)
		return;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);
}

static void set_policy(int policy, int priority)
{
	if (sched_setscheduler(0, policy, &(struct sched_param){ priority }))
		err(1, "policy %d", policy);
}

/* Repeat @round until the time is up. */
static void measure(void (*round)(void))
{
	unsigned long last = __rdtsc(), now, count = 0, worst = 0;

	for (; last < end; last = now) {
		round();
		now = __rdtsc();
		if (now < begin)
			continue;

		count++;
		worst = now - last > worst ? now - last : worst;
	}

	rounds += count;
	if (worst > longest)
		longest = worst;
}

static void round_compute(void)
{
	compute(CHUNK);
}

static void round_lock(void)
{
	pthread_mutex_lock(&mutex);
	compute(CHUNK);
	pthread_mutex_unlock(&mutex);
	compute(CHUNK);
}

static void round_pipe(void)
{
	static __thread int ends[2];
	char byte = 0;

	if ((!ends[1] && pipe(ends)) || write(ends[1], &byte, 1) < 1 || read(ends[0], &byte, 1) < 1)
		err(1, "pipe");
}

static void round_mixed(void)
{
	compute(CHUNK);
	round_pipe();
}

/* The two kinds of round take about as long, so that each counts. */
static void round_phases(void)
{
	if (__rdtsc() / (500 * millisecond) % 2) {
		compute(CHUNK);
		return;
	}

	for (int i = 0; i < CHUNK / 1000; i++)
		round_pipe();
}

static void round_yield(void)
{
	bool mine = pthread_equal(pthread_self(), second);

	while (turn != mine && __rdtsc() < end)
		sched_yield();
	compute(CHUNK);
	turn = !mine;
}

static void round_signal(void)
{
	compute(CHUNK);
	pthread_kill(second, SIGUSR1);
}

static void round_send(void)
{
	compute(CHUNK);
	send(sockets[0], "", 1, MSG_DONTWAIT);
}

static void round_transmit(void)
{
	compute(CHUNK);
	vhost_send();
}

/* All slots of the ring name its first request, which is zeroed, and so does nothing. */
static void round_submit(void)
{
	static atomic_uint *words;
	static struct io_uring_params p = { .flags = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF };
	static int ring;

	if (!ring) {
		ring = syscall(SYS_io_uring_setup, 4, &p);
		words = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
		if (words == MAP_FAILED)
			err(1, "io_uring");
	}

	words[p.sq_off.tail / 4]++;
	if (words[p.sq_off.flags / 4] & IORING_SQ_NEED_WAKEUP)
		syscall(SYS_io_uring_enter, ring, 0, 0, IORING_ENTER_SQ_WAKEUP, NULL, 0);
	if (words[p.cq_off.head / 4] == words[p.cq_off.tail / 4])
		syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
	words[p.cq_off.head / 4]++;
	compute(CHUNK);
}

static void read_zeros(void)
{
	static char buffer[16 << 20];
	int zeros = open("/dev/zero", O_RDONLY);

	while (read(zeros, buffer, sizeof(buffer)) > 0)
		;
	err(1, "/dev/zero");
}

static void read_when_idle(void)
{
	set_policy(SCHED_IDLE, 0);
	read_zeros();
}

static void read_nicely(void)
{
	setpriority(PRIO_PROCESS, gettid(), 19);
	read_zeros();
}

static void be_real_time(void)
{
	set_policy(SCHED_FIFO, 90);
}

static void be_heavy(void)
{
	setpriority(PRIO_PROCESS, gettid(), -20);
}

static void ignore(int signal)
{
}

static void halt(void)
{
	nested_run(NESTED_HALT, mmap(NULL, 4096, PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

/* How long poll() spins is up to net.core.busy_poll. */
static void poll_socket(void)
{
	char byte;

	if (setsockopt(sockets[1], SOL_SOCKET, SO_BUSY_POLL, &(int){ POLL_US }, sizeof(int)))
		err(1, "SO_BUSY_POLL");

	while (poll(&(struct pollfd){ sockets[1], POLLIN }, 1, -1) > 0)
		recv(sockets[1], &byte, 1, 0);
	err(1, "poll");
}

static void start_worker(void)
{
	pin(0);
	vhost_start(POLL_US);
	pin(first_cpu);
}

static const struct kind {
	const char	*name;
	void		(*round)(void);
	void		(*disturb)(void);	/* if the second thread makes no rounds */
	void		(*prepare)(void);
} kinds[] = {
	{ "pi", round_lock },
	{ "invert", round_compute, read_when_idle, be_real_time },
	{ "weight", round_compute, read_nicely, be_heavy },
	{ "sqpoll", round_submit, (void (*)(void))pause },
	{ "haltpoll", round_signal, halt },
	{ "busypoll", round_send, poll_socket },
	{ "vhost", round_transmit, (void (*)(void))pause, start_worker },
	{ "yield", round_yield },
	{ "pipe", round_pipe },
	{ "mixed", round_mixed },
	{ "phases", round_phases },
	{ }
}, *kind = kinds;

static void *run_second(void *unused)
{
	pin(0);
	if (kind->disturb)
		kind->disturb();
	else
		measure(kind->round);

	return NULL;
}

int main(int argc, char **argv)
{
	pthread_mutexattr_t inherit;

	while (argc == 4 && kind->name && strcmp(kind->name, argv[1]))
		kind++;
	if (argc != 4 || !kind->name)
		errx(2, "usage: progress KIND CPU MILLISECONDS");

	pthread_mutexattr_init(&inherit);
	pthread_mutexattr_setprotocol(&inherit, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&mutex, &inherit);
	signal(SIGUSR1, ignore);
	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets))
		err(1, "socketpair");

	first_cpu = atoi(argv[2]);
	pin(first_cpu);
	begin = __rdtsc();
	usleep(100000);
	millisecond = (__rdtsc() - begin) / 100;

	/* The second thread has 100 ms to start, and then both have as long to settle. */
	begin = __rdtsc() + 200 * millisecond;
	end = begin + atoi(argv[3]) * millisecond;
	pthread_create(&second, NULL, run_second, NULL);
	usleep(100000);

	if (kind->prepare)
		kind->prepare();
	measure(kind->round);
	if (!kind->disturb)
		pthread_join(second, NULL);

	printf("%lu %lu\n", rounds, longest / millisecond);

	return 0;
}
