// SPDX-License-Identifier: GPL-2.0
/*
 * latency SECONDS: serve a request of 0.5 ms after each sleep of 1 to 5 ms, and
 * print the delay of each wakeup in microseconds, one a line.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

static long long now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(int argc, char **argv)
{
	unsigned int seed = 1;
	long long end;

	if (argc != 2)
		errx(2, "usage: latency SECONDS");

	prctl(PR_SET_TIMERSLACK, 1);
	end = now_ns(CLOCK_MONOTONIC) + atoi(argv[1]) * 1000000000LL;

	while (now_ns(CLOCK_MONOTONIC) < end) {
		long long due = now_ns(CLOCK_MONOTONIC) + 1000000 + rand_r(&seed) % 4000000, done;
		struct timespec wake = { due / 1000000000, due % 1000000000 };

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
		printf("%lld\n", (now_ns(CLOCK_MONOTONIC) - due) / 1000);

		done = now_ns(CLOCK_THREAD_CPUTIME_ID) + 500000;
		while (now_ns(CLOCK_THREAD_CPUTIME_ID) < done)
			;
	}

	return 0;
}
