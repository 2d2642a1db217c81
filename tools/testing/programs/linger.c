// SPDX-License-Identifier: GPL-2.0
/*
 * linger ENTRY SPINNER ROUNDS: does a spinner on CPU 1 run while CPU 0 is in the kernel?
 *
 * Each round waits until the spinner is seen running, and enters the kernel in
 * the way that ENTRY names. A probe there reads the spinner's counter at once,
 * and twice more half a millisecond apart. This prints in how many rounds the
 * counter moved in the first half, and in how many in the second.
 *
 * SPINNER is "user", "guest", "exits" for a guest that keeps writing an MSR, or
 * "napper" for one that often sleeps for half a millisecond.
 */
#include <bpf/libbpf.h>
#include <linux/io_uring.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "nested.h"
#include "linger.h"

#define BETWEEN_NAPS	(1 << 20)

static volatile struct watch *watch;

static void pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(1, "CPU %d", cpu);
}

static pid_t start(int cpu, const char *kind, void *counter)
{
	pid_t child = fork();

	if (child)
		return child;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	pin(cpu);
	if (!strcmp(kind, "guest"))
		nested_run(NESTED_SPIN, counter);
	if (!strcmp(kind, "exits"))
		nested_run(NESTED_EXITS, counter);
	for (bool naps = !strcmp(kind, "napper");;) {
		if (++*(volatile __u64 *)counter % BETWEEN_NAPS == 0 && naps)
			usleep(500);
	}
}

static void *new_page(void)
{
	return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void enter_syscall(void)
{
	watch->armed = 1;
	syscall(SYS_getppid);
}

/* The napper's CPU is idle at the entry, and wakes up during the probe. */
static void enter_syscall_alone(void)
{
	for (int still = 0; still < BETWEEN_NAPS / 32;)
		still = watch->counter % BETWEEN_NAPS ? 0 : still + 1;
	enter_syscall();
}

static void enter_exception(void)
{
	volatile char *page = new_page();

	watch->armed = 1;
	*page = 1;
}

static int arm_timer(void)
{
	static int timer;

	timer = timer ?: timerfd_create(CLOCK_MONOTONIC, 0);
	watch->armed = 1;
	timerfd_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1500000 }, NULL);

	return timer;
}

static void enter_irq(void)
{
	arm_timer();
}

static void enter_irq_in_idle(void)
{
	__u64 expired;

	if (read(arm_timer(), &expired, sizeof(expired)) < 0)
		err(1, "timerfd");
}

/* The tick raises one now and then, and short sleeps keep the tick going. */
static void enter_softirq_in_idle(void)
{
	watch->only_in_idle = 1;
	for (watch->armed = 1; watch->armed;)
		usleep(300);
}

/* A polling thread, in this cgroup and on this CPU, is given a request that does nothing. */
static void enter_worker(void)
{
	static struct io_uring_params params = {
		.flags = IORING_SETUP_SQPOLL | IORING_SETUP_SQ_AFF, .sq_thread_idle = 1,
	};
	static char *rings;
	static int ring;

	if (!ring) {
		ring = syscall(SYS_io_uring_setup, 1, &params);
		rings = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
		if (rings == MAP_FAILED)
			err(1, "io_uring");
	}

	watch->armed = 1;
	++*(atomic_uint *)(rings + params.sq_off.tail);
	syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_SQ_WAKEUP | IORING_ENTER_GETEVENTS);
	++*(atomic_uint *)(rings + params.cq_off.head);
	usleep(10000);
}

/* Another guest exits on this CPU. The probe is ahead of KVM's fast path. */
static void enter_vm_exit(void)
{
	static pid_t guest;

	guest = guest ?: start(0, "exits", new_page());
	watch->armed = 1;
	kill(guest, SIGCONT);
	while (watch->armed)
		usleep(3000);
	kill(guest, SIGSTOP);
}

static const struct entry {
	const char *name, *function;
	void (*enter)(void);
} entries[] = {
	{ "syscall", "__x64_sys_getppid", enter_syscall },
	{ "lone-syscall", "__x64_sys_getppid", enter_syscall_alone },
	{ "exception", "shmem_fault", enter_exception },
	{ "irq", "timerfd_tmrproc", enter_irq },
	{ "idle-irq", "timerfd_tmrproc", enter_irq_in_idle },
	{ "idle-softirq", "handle_softirqs", enter_softirq_in_idle },
	{ "worker", "io_nop", enter_worker },
	{ "vm-exit", "svm_complete_interrupts", enter_vm_exit },
	{ }
};

static void attach(const char *function)
{
	struct bpf_object *object = bpf_object__open("/bin/linger.bpf.o");

	if (!object || bpf_object__load(object) ||
	    !bpf_program__attach_kprobe(bpf_object__next_program(object, NULL), false, function))
		err(1, "cannot probe %s", function);

	watch = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED,
		     bpf_object__find_map_fd_by_name(object, ".bss"), 0);
	if (watch == MAP_FAILED)
		err(1, "mmap");
}

int main(int argc, char **argv)
{
	const struct entry *entry = entries;
	int early = 0, late = 0;

	while (argc == 4 && entry->name && strcmp(entry->name, argv[1]))
		entry++;
	if (argc != 4 || !entry->name)
		errx(2, "usage: linger ENTRY SPINNER ROUNDS");

	/* A spinner that never gets on again is a failure too. */
	alarm(20);
	pin(0);
	attach(entry->function);
	start(1, argv[2], (void *)watch);

	for (int round = atoi(argv[3]); round > 0; round--) {
		for (__u64 before = watch->counter; watch->counter - before < 20;)
			;
		entry->enter();
		while (watch->armed)
			;
		early += watch->seen[1] != watch->seen[0];
		late += watch->seen[2] != watch->seen[1];
	}

	printf("%d %d\n", early, late);

	return 0;
}
