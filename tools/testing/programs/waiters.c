// SPDX-License-Identifier: GPL-2.0
/*
 * waiters THREADS: wait on a futex in that many threads, and in accept() and waitpid() in one each.
 *
 * At SIGTERM it ends all those waits. It fails if one has ended before, or in any other way.
 */
#include <err.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_THREADS	10000
#define STACK_SIZE	(64 * 1024)

static atomic_int is_over;
static int listener;
static pid_t child;

static void *check(const char *call, long result)
{
	if (result < 0 || !is_over)
		err(1, "%s has returned %ld", call, result);

	return NULL;
}

/* A wait with a timeout starts again in another way than one without. */
static void *in_futex(void *has_timeout)
{
	struct timespec day = { 24 * 60 * 60 };

	return check("futex", syscall(SYS_futex, &is_over, FUTEX_WAIT_PRIVATE, 0,
				      has_timeout ? &day : NULL));
}

static void *in_accept(void *unused)
{
	return check("accept", accept(listener, NULL, NULL));
}

static void *in_waitpid(void *unused)
{
	return check("waitpid", waitpid(child, NULL, 0));
}

int main(int argc, char **argv)
{
	struct sockaddr_in self = { AF_INET, 0, { htonl(INADDR_LOOPBACK) } };
	long count = argc == 2 ? atol(argv[1]) + 2 : 0;
	static pthread_t threads[MAX_THREADS + 2];
	socklen_t size = sizeof(self);
	pthread_attr_t attr;
	sigset_t ending;

	if (count < 3 || count > MAX_THREADS + 2)
		errx(2, "usage: waiters THREADS, with at most %d", MAX_THREADS);

	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, &self, size) || getsockname(listener, &self, &size) ||
	    listen(listener, 1))
		err(1, "listen");

	child = fork();
	if (!child)
		return pause();

	sigemptyset(&ending);
	sigaddset(&ending, SIGTERM);
	sigprocmask(SIG_BLOCK, &ending, NULL);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, STACK_SIZE);

	for (long i = 0; i < count; i++) {
		void *(*waiter)(void *) = i == 0 ? in_accept : i == 1 ? in_waitpid : in_futex;

		if (pthread_create(&threads[i], &attr, waiter, (void *)(i % 2)))
			errx(1, "cannot start thread %ld", i);
	}

	while (sigwaitinfo(&ending, NULL) < 0)
		;

	is_over = 1;
	syscall(SYS_futex, &is_over, FUTEX_WAKE_PRIVATE, count);
	kill(child, SIGKILL);
	if (connect(socket(AF_INET, SOCK_STREAM, 0), &self, size))
		err(1, "connect");

	while (count--)
		pthread_join(threads[count], NULL);

	return 0;
}
