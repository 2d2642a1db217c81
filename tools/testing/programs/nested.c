// SPDX-License-Identifier: GPL-2.0
/*
 * nested spin|exits: run a KVM guest until it is killed.
 * nested contended: run one on CPU 1, and fail if CPU 0 spins for long on its mutex.
 */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "nested.h"

static void *data;

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	sched_setaffinity(0, sizeof(set), &set);
}

static unsigned int count(void)
{
	return __atomic_load_n((unsigned int *)data, __ATOMIC_RELAXED);
}

static void *spin(void *unused)
{
	pin(1);
	nested_run(NESTED_SPIN, data);

	return NULL;
}

static void *contend(void *unused)
{
	struct kvm_regs regs;

	kvm_call(vcpu, KVM_GET_REGS, &regs);

	return NULL;
}

static int contended(void)
{
	struct timespec ran;
	pthread_t thread;
	clockid_t clock;

	pin(0);
	pthread_create(&thread, NULL, spin, NULL);
	while (!count())
		usleep(10000);

	pthread_create(&thread, NULL, contend, NULL);
	sleep(1);
	pthread_getcpuclockid(thread, &clock);
	clock_gettime(clock, &ran);

	return ran.tv_sec || ran.tv_nsec > 100000000;
}

int main(int argc, char **argv)
{
	const char *mode = argc == 2 ? argv[1] : "";

	data = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (!strcmp(mode, "spin"))
		nested_run(NESTED_SPIN, data);
	if (!strcmp(mode, "exits"))
		nested_run(NESTED_EXITS, data);
	if (!strcmp(mode, "contended"))
		return contended();

	errx(2, "usage: nested spin|exits|contended");
}
