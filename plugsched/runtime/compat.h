/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All that the runtime has to know about how one series of Linux differs from
 * another. The other files are written for 6.12, and test no version.
 *
 * The second half needs the scheduler's private headers, and so exists only for
 * the files that have included internals.h.
 */
#ifndef _PLUGSCHED_COMPAT_H
#define _PLUGSCHED_COMPAT_H

#include <linux/cpu.h>
#include <linux/debugfs.h>
#include <linux/ftrace.h>
#include <linux/kthread.h>
#include <linux/sched/rt.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/version.h>
#include <asm/unwind.h>

#define LINUX_SINCE(major, minor)	(KERNEL_VERSION(major, minor, 0) <= LINUX_VERSION_CODE)

#if LINUX_SINCE(7, 3)
#include <linux/hrtimer_bases.h>
#endif

/* As scans_symbols in the profile. */
#define COMPAT_SCANS_SYMBOLS		(!LINUX_SINCE(6, 6))

/* The kernel's own guard for this came in the middle of some stable series. */
DEFINE_LOCK_GUARD_0(online_cpus, cpus_read_lock(), cpus_read_unlock())

#if !LINUX_SINCE(6, 6)
#define compat_sysrq_key			int
#define ftrace_regs_get_argument(fregs, n)	regs_get_kernel_argument(&(fregs)->regs, n)

/* A table ends with an empty entry. */
#define register_sysctl_sz(path, table, ...)	register_sysctl(path, table)
#else
#define compat_sysrq_key			u8
#endif

#if !LINUX_SINCE(6, 12)
#define rt_or_dl_task(p)			rt_task(p)

/* Later stable releases have gained some of these, so the names are macros. */
#define list_count_nodes			compat_list_count_nodes
#define kthread_stop_put			compat_kthread_stop_put

static inline size_t compat_list_count_nodes(struct list_head *head)
{
	struct list_head *node;
	size_t count = 0;

	list_for_each(node, head)
		count++;

	return count;
}

static inline void compat_kthread_stop_put(struct task_struct *p)
{
	kthread_stop(p);
	put_task_struct(p);
}

static inline bool compat_is_delayed(struct task_struct *p) { return false; }
static inline u64 compat_custom_slice(struct task_struct *p) { return 0; }

/*
 * The unwinder warns when it looks up a rethook of a runnable task other than the
 * current one. The caller does that lookup itself, and ORC needs the task for nothing
 * else while it stays on one stack. Returns false if the walk cannot go on.
 */
static inline bool compat_unwind_next_frame(struct unwind_state *state)
{
	struct task_struct *p = state->task;

#ifdef CONFIG_RETHOOK
	if (task_is_running(p) && p->rethooks.first) {
		if (!IS_ENABLED(CONFIG_UNWINDER_ORC))
			return false;

		state->task = current;
	}
#endif
	unwind_next_frame(state);
	state->task = p;

	return true;
}
#else
static inline bool compat_unwind_next_frame(struct unwind_state *state)
{
	unwind_next_frame(state);

	return true;
}

/* Whether @p sleeps, but is still queued. */
static inline bool compat_is_delayed(struct task_struct *p)
{
	return READ_ONCE(p->se.sched_delayed);
}

/* What sched_setattr() has given it, or 0. */
static inline u64 compat_custom_slice(struct task_struct *p)
{
	return p->se.custom_slice ? p->se.slice : 0;
}
#endif

/* The mode in which a waker is not preempted by the task that it wakes. */
#if !LINUX_SINCE(7, 0)
#define COMPAT_CALM_PREEMPTION		"voluntary"
#define compat_preemption_is_calm()	preempt_model_voluntary()
#else
#define COMPAT_CALM_PREEMPTION		"lazy"
#define compat_preemption_is_calm()	preempt_model_lazy()
#endif

#if !LINUX_SINCE(6, 18)
#define compat_bin_attribute		struct bin_attribute
#define compat_clone_flags		unsigned long
#define COMPAT_HAS_FEATURE_KEYS		IS_ENABLED(CONFIG_SCHED_DEBUG)

static inline void compat_hrtimer_setup(struct hrtimer *timer, void *callback, clockid_t clock,
					enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = callback;
}

#define scx_enable_mutex		scx_ops_enable_mutex
#define scx_enable_state_var		scx_ops_enable_state_var

static inline struct dentry *debugfs_create_file_full(const char *name, umode_t mode,
						      struct dentry *parent, void *data,
						      const void *aux,
						      const struct file_operations *fops)
{
	return debugfs_create_file(name, mode, parent, data, fops);
}

static inline void compat_trace_sched_exit(void *data) { }
#else
#include <trace/events/sched.h>

#define compat_bin_attribute		const struct bin_attribute
#define compat_clone_flags		u64
#define COMPAT_HAS_FEATURE_KEYS		1
#define compat_hrtimer_setup		hrtimer_setup

/* Call the probes of the event that __schedule() ends with, for when it has not switched. */
static inline void compat_trace_sched_exit(void *data)
{
	static_call(tp_func_sched_exit_tp)(data, false);
}
#endif

#ifdef _PLUGSCHED_INTERNALS_H

#if !LINUX_SINCE(6, 6)
DEFINE_LOCK_GUARD_1(rq_lock, struct rq, rq_lock(_T->lock, &_T->rf),
		    rq_unlock(_T->lock, &_T->rf), struct rq_flags rf)
DEFINE_LOCK_GUARD_1(rq_lock_irqsave, struct rq, rq_lock_irqsave(_T->lock, &_T->rf),
		    rq_unlock_irqrestore(_T->lock, &_T->rf), struct rq_flags rf)

/* The tunables that are derived from the number of CPUs. The first is the longest slice. */
#define COMPAT_SLICES	{ &sysctl_sched_latency, &sysctl_sched_min_granularity, \
			  &sysctl_sched_wakeup_granularity }
#else
#define COMPAT_SLICES	{ &sysctl_sched_base_slice }
#endif

#if !LINUX_SINCE(6, 12)
void set_load_weight(struct task_struct *p, bool update_load);

/*
 * dequeue_task() and enqueue_task() are inlined away, so the task migrates, to the
 * CPU that it is on. That detaches its load, which the enqueue attaches again if it
 * finds no time stamp. With DEQUEUE_MOVE, min_vruntime would follow each fair task
 * that leaves, and the next would lose its distance to it.
 */
static inline void compat_dequeue_task(struct rq *rq, struct task_struct *p, int flags)
{
	bool is_fair = p->sched_class == &fair_sched_class;

	deactivate_task(rq, p, is_fair ? flags & ~DEQUEUE_MOVE : flags);
	if (is_fair)
		p->se.avg.last_update_time = 0;
}

#define compat_enqueue_task	activate_task

static inline bool compat_is_server(struct sched_dl_entity *dl_se) { return false; }
static inline bool compat_is_served(struct task_struct *p) { return false; }
static inline void compat_stop_servers(struct rq *rq) { }

static inline bool compat_rt_is_throttled(struct rq *rq)
{
	return READ_ONCE(rq->rt.rt_throttled);
}

/* Fair tasks get what the limit on real-time tasks leaves. */
static inline u64 compat_fair_period(struct rq *rq)
{
	return global_rt_period();
}

static inline u64 compat_fair_runtime(struct rq *rq)
{
	u64 period = global_rt_period();

	return period - min(global_rt_runtime(), period);
}
#else
#define compat_dequeue_task	dequeue_task
#define compat_enqueue_task	enqueue_task

static inline bool compat_is_server(struct sched_dl_entity *dl_se)
{
	return dl_se->dl_server;
}

/* Whether a server has picked @p. */
static inline bool compat_is_served(struct task_struct *p)
{
	return p->dl_server;
}

/* The first task of its class to come back starts a server again. */
static inline void compat_stop_servers(struct rq *rq)
{
	if (!RB_EMPTY_NODE(&rq->fair_server.rb_node))
		dl_server_stop(&rq->fair_server);
#if LINUX_SINCE(7, 0) && defined(CONFIG_SCHED_CLASS_EXT)
	if (!RB_EMPTY_NODE(&rq->ext_server.rb_node))
		dl_server_stop(&rq->ext_server);
#endif
}

static inline bool compat_rt_is_throttled(struct rq *rq) { return false; }

/* In each period, fair tasks are promised this runtime, whatever else runs. */
static inline u64 compat_fair_period(struct rq *rq)
{
	return READ_ONCE(rq->fair_server.dl_period);
}

static inline u64 compat_fair_runtime(struct rq *rq)
{
	return READ_ONCE(rq->fair_server.dl_runtime);
}
#endif

/*
 * In the flat queue, a task's weight is its part of its group's. Each has come back
 * as if those after it were not there, and would keep that weight until it runs.
 */
static inline void compat_settle_weights(struct rq *rq)
{
#if LINUX_SINCE(7, 3)
	struct task_struct *p;

	list_for_each_entry(p, &rq->cfs_tasks, se.group_node) {
		struct load_weight weight = p->se.load;

		p->sched_class->reweight_task(rq, p, &weight);
	}
#endif
}

#ifdef CONFIG_FAIR_GROUP_SCHED
#if !LINUX_SINCE(7, 2)
/* What holds a group's queue on a CPU, and its entity. NULL if there is none, or none yet. */
static inline struct cfs_rq *compat_group_queue(struct task_group *tg, int cpu)
{
	return tg->cfs_rq ? tg->cfs_rq[cpu] : NULL;
}

static inline void *compat_group_entity(struct task_group *tg, int cpu)
{
	return tg->se ? tg->se[cpu] : NULL;
}
#else
static inline struct cfs_rq *compat_group_queue(struct task_group *tg, int cpu)
{
	return tg->cfs_rq ? tg_cfs_rq(tg, cpu) : NULL;
}

/* One struct cfs_tg_state has both. */
static inline void *compat_group_entity(struct task_group *tg, int cpu)
{
	return tg == &root_task_group ? NULL : compat_group_queue(tg, cpu);
}
#endif
#endif /* CONFIG_FAIR_GROUP_SCHED */

/* Whether a group's dequeue can be delayed. Elsewhere only a task's can, or none. */
#define COMPAT_DELAYS_GROUPS		(LINUX_SINCE(6, 12) && !LINUX_SINCE(7, 3))

/* Whether a throttled group leaves its parent's queue, with all that is below it. */
#define COMPAT_THROTTLES_QUEUES		(!LINUX_SINCE(6, 18))

#endif /* _PLUGSCHED_INTERNALS_H */
#endif /* _PLUGSCHED_COMPAT_H */
