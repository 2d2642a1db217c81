/* SPDX-License-Identifier: GPL-2.0 */
#include <toy.h>

#define ENQUEUE_WAKEUP		0x01
#define ENQUEUE_RESTORE		0x02
#define ENQUEUE_ANY		(ENQUEUE_WAKEUP | ENQUEUE_RESTORE)
#define MAX_SLICE		100
#define UNUSED_LIMIT		7

enum queue_state { QUEUE_IDLE, QUEUE_BUSY };

struct rq {
	int			nr_running;
	struct task		*curr;
	struct task		*next;
	enum queue_state	state;
	struct {
		int		first;
		int		second;
	} removed;
};

struct sched_class {
	void (*enqueue_task)(struct rq *rq, struct task *p, int flags);
	void (*task_tick)(struct rq *rq);
};

extern const struct sched_class fair_sched_class;
extern struct rq runqueue;
extern int sysctl_slice;

void init_rt_rq(struct rq *rq);
int nobody_calls_this(int n);

static inline int unused_helper(int n)
{
	return n + 1;
}
