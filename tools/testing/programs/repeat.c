// SPDX-License-Identifier: GPL-2.0
/*
 * repeat KIND ROUNDS: print the nanoseconds that one operation takes.
 *
 * pingpong  pass a byte to another process: a write, a read and a context switch
 * pipe      the same write and read, within one process
 * fork      start a child that exits, and reap it
 * syscall   a system call that does next to nothing
 * priority  one of the scheduler's, sched_get_priority_min()
 * write     write 1 to file descriptor 3
 * tenant    make a cgroup in the directory that is descriptor 3, run a child there, remove it
 */
#include <err.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int ping[2], pong[2];

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e9 + time.tv_nsec;
}

static void pass(int to, int from)
{
	char byte = 0;

	if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
		err(1, "pipe");
}

static void step_pingpong(void)
{
	pass(ping[1], pong[0]);
}

static void step_pipe(void)
{
	pass(pong[1], pong[0]);
}

static void step_fork(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	waitpid(child, NULL, 0);
}

static void step_syscall(void)
{
	syscall(SYS_getppid);
}

static void step_priority(void)
{
	syscall(SYS_sched_get_priority_min, SCHED_FIFO);
}

static void step_write(void)
{
	if (write(3, "1", 1) != 1)
		err(1, "descriptor 3");
}

static void step_tenant(void)
{
	struct clone_args args = { .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD };
	long child;

	if (mkdirat(3, "passing", 0755))
		err(1, "mkdir");

	args.cgroup = openat(3, "passing", O_DIRECTORY);
	child = syscall(SYS_clone3, &args, sizeof(args));
	if (!child)
		_exit(0);
	if (child < 0 || waitpid(child, NULL, 0) < 0 || close(args.cgroup) ||
	    unlinkat(3, "passing", AT_REMOVEDIR))
		err(1, "tenant");
}

static const struct kind {
	const char	*name;
	void		(*step)(void);
	int		operations;
} kinds[] = {
	{ "pingpong", step_pingpong, 2 },
	{ "pipe", step_pipe, 1 },
	{ "fork", step_fork, 1 },
	{ "syscall", step_syscall, 1 },
	{ "priority", step_priority, 1 },
	{ "write", step_write, 1 },
	{ "tenant", step_tenant, 1 },
	{ }
};

int main(int argc, char **argv)
{
	long rounds = argc == 3 ? atol(argv[2]) : 0;
	const struct kind *kind = kinds;
	double start;
	char byte;

	while (rounds > 0 && kind->name && strcmp(kind->name, argv[1]))
		kind++;
	if (rounds < 1 || !kind->name)
		errx(2, "usage: repeat pingpong|pipe|fork|syscall|priority|write|tenant ROUNDS");
	if (pipe(ping) || pipe(pong))
		err(1, "pipe");

	if (!fork()) {
		close(ping[1]);
		while (read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1)
			;
		return 0;
	}

	start = now();
	for (long i = 0; i < rounds; i++)
		kind->step();
	printf("%.2f\n", (now() - start) / rounds / kind->operations);

	return 0;
}
