// SPDX-License-Identifier: GPL-2.0
/*
 * requests PAIRS SECONDS: a server with a thread for each of its clients.
 *
 * A client sends a request over a socket, waits for the answer, and rests for up to
 * 0.4 ms. An answer takes 0.2 to 1 ms of CPU time. Prints the answers in a second,
 * and the 50th and 99th percentiles of the time for one, in microseconds.
 */
#include <err.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define MAX_PAIRS	4096
#define MAX_US		100000

static int sockets[MAX_PAIRS][2];
static atomic_uint answers[MAX_US + 1];	/* by the time that they took */

static long long now_us(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

static void *serve(void *arg)
{
	int socket = *(int *)arg, work;

	while (read(socket, &work, sizeof(work)) == sizeof(work)) {
		long long end = now_us(CLOCK_THREAD_CPUTIME_ID) + work;

		while (now_us(CLOCK_THREAD_CPUTIME_ID) < end)
			;
		if (write(socket, &work, sizeof(work)) < 0)
			break;
	}
	err(1, "server");
}

static void *ask(void *arg)
{
	int socket = *(int *)arg;
	unsigned int seed = socket;

	for (;;) {
		long long time = now_us(CLOCK_MONOTONIC);
		int work = 200 + rand_r(&seed) % 800;

		if (write(socket, &work, sizeof(work)) < 0 || read(socket, &work, sizeof(work)) < 0)
			err(1, "client");

		time = now_us(CLOCK_MONOTONIC) - time;
		answers[time < MAX_US ? time : MAX_US]++;
		usleep(rand_r(&seed) % 400);
	}
}

static int percentile(unsigned long total, int percent)
{
	unsigned long seen = 0;
	int time = 0;

	while (time < MAX_US && (seen += answers[time]) * 100 < total * percent)
		time++;

	return time;
}

int main(int argc, char **argv)
{
	int pairs = argc == 3 ? atoi(argv[1]) : 0;
	unsigned long total = 0;
	pthread_t thread;
	long long start;

	if (pairs < 1 || pairs > MAX_PAIRS)
		errx(2, "usage: requests PAIRS SECONDS, with at most %d pairs", MAX_PAIRS);

	start = now_us(CLOCK_MONOTONIC);
	for (int i = 0; i < pairs; i++) {
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[i]) ||
		    pthread_create(&thread, NULL, serve, &sockets[i][0]) ||
		    pthread_create(&thread, NULL, ask, &sockets[i][1]))
			err(1, "pair %d", i);
	}
	sleep(atoi(argv[2]));

	for (int time = 0; time <= MAX_US; time++)
		total += answers[time];
	printf("%.1f ", total * 1e6 / (now_us(CLOCK_MONOTONIC) - start));
	printf("%d %d\n", percentile(total, 50), percentile(total, 99));

	return 0;
}
