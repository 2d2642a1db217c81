// SPDX-License-Identifier: GPL-2.0
/* Sleep for ever on a priority-inheriting mutex, which a second thread holds. */
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex;
static pthread_barrier_t taken;

static void *hold(void *unused)
{
	pthread_mutex_lock(&mutex);
	pthread_barrier_wait(&taken);
	pause();

	return NULL;
}

int main(void)
{
	pthread_mutexattr_t attributes;
	pthread_t holder;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
	pthread_mutex_init(&mutex, &attributes);
	pthread_barrier_init(&taken, NULL, 2);
	pthread_create(&holder, NULL, hold, NULL);
	pthread_barrier_wait(&taken);

	return pthread_mutex_lock(&mutex);
}
