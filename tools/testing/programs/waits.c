// SPDX-License-Identifier: GPL-2.0
/*
 * waits SECONDS SETTING...: do CPUs go idle while a task of 'load' waits on another?
 *
 * For each SETTING, a shell command, this prints one line: the idle entries, the
 * missed ones among them, those of these that a run queue confirms, and the 50th,
 * 90th, 99th and 99.9th percentile of wakeup delay in microseconds.
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "waits.h"

static struct waits *attach(void)
{
	struct bpf_object *object = bpf_object__open("/bin/waits.bpf.o");
	struct bpf_program *program = NULL;
	struct waits *waits;

	if (!object || bpf_object__load(object))
		err(1, "waits.bpf.o");

	while ((program = bpf_object__next_program(object, program))) {
		if (!bpf_program__attach(program))
			err(1, "%s", bpf_program__name(program));
	}

	waits = mmap(NULL, sizeof(*waits), PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_object__find_map_fd_by_name(object, ".data.waits"), 0);
	if (waits == MAP_FAILED)
		err(1, "mmap");

	return waits;
}

static unsigned int delay_us(const struct waits *waits, unsigned int per_mille)
{
	unsigned long long total = 0, below = 0;
	unsigned int bin;

	for (bin = 0; bin < BINS; bin++)
		total += waits->delays[bin];
	for (bin = 0; below * 1000 < total * per_mille; bin++)
		below += waits->delays[bin];

	return bin * BIN_NS / 1000;
}

int main(int argc, char **argv)
{
	static struct waits seen;
	struct waits *waits;

	if (argc < 3)
		errx(2, "usage: waits SECONDS SETTING...");

	waits = attach();
	for (int i = 2; i < argc; i++) {
		if (system(argv[i]))
			errx(1, "failed: %s", argv[i]);

		usleep(200000);
		memset(waits, 0, sizeof(*waits));
		sleep(atoi(argv[1]));
		seen = *waits;
		printf("%llu %llu %llu %u %u %u %u\n", seen.idle_entries, seen.missed,
		       seen.confirmed, delay_us(&seen, 500), delay_us(&seen, 900),
		       delay_us(&seen, 990), delay_us(&seen, 999));
	}

	return 0;
}
