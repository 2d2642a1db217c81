// SPDX-License-Identifier: GPL-2.0
/* pingpong ROUNDS: print the nanoseconds that passing a byte to and fro takes, each way. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	long rounds = argc == 2 ? atol(argv[1]) : 0;
	int ping[2], pong[2];
	char byte = 0;
	double start;

	if (rounds < 1)
		errx(2, "usage: pingpong ROUNDS");
	if (pipe(ping) || pipe(pong))
		err(1, "pipe");

	if (!fork()) {
		close(ping[1]);
		while (read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1)
			;
		return 0;
	}

	start = now();
	for (long i = 0; i < rounds; i++) {
		if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1)
			err(1, "pipe");
	}
	printf("%.2f\n", (now() - start) / rounds / 2);

	return 0;
}
