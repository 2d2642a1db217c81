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

/* As scans_symbols in the profile. */
#define COMPAT_SCANS_SYMBOLS		(!LINUX_SINCE(6, 12))

#if !LINUX_SINCE(6, 12)
#define compat_sysrq_key			int

DEFINE_LOCK_GUARD_0(cpus_read_lock, cpus_read_lock(), cpus_read_unlock())

#define rt_or_dl_task(p)			rt_task(p)
#define ftrace_regs_get_argument(fregs, n)	regs_get_kernel_argument(&(fregs)->regs, n)

/* A table ends with an empty entry. */
#define register_sysctl_sz(path, table, ...)	register_sysctl(path, table)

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
#define compat_sysrq_key			u8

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

#if !LINUX_SINCE(7, 0)
#define compat_bin_attribute		struct bin_attribute
#define compat_clone_flags		unsigned long
#define COMPAT_HAS_FEATURE_KEYS		IS_ENABLED(CONFIG_SCHED_DEBUG)

/* The mode in which a waker is not preempted by the task that it wakes. */
#define COMPAT_CALM_PREEMPTION		"voluntary"
#define compat_preemption_is_calm()	preempt_model_voluntary()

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
#define COMPAT_CALM_PREEMPTION		"lazy"
#define compat_preemption_is_calm()	preempt_model_lazy()

/* Call the probes of the event that __schedule() ends with, for when it has not switched. */
static inline void compat_trace_sched_exit(void *data)
{
	static_call(tp_func_sched_exit_tp)(data, false);
}
#endif

#ifdef _PLUGSCHED_INTERNALS_H

#if !LINUX_SINCE(6, 12)
DEFINE_LOCK_GUARD_1(rq_lock, struct rq, rq_lock(_T->lock, &_T->rf),
		    rq_unlock(_T->lock, &_T->rf), struct rq_flags rf)
DEFINE_LOCK_GUARD_1(rq_lock_irqsave, struct rq, rq_lock_irqsave(_T->lock, &_T->rf),
		    rq_unlock_irqrestore(_T->lock, &_T->rf), struct rq_flags rf)

void set_load_weight(struct task_struct *p, bool update_load);

/* The tunables that are derived from the number of CPUs. The first is the longest slice. */
#define COMPAT_SLICES	{ &sysctl_sched_latency, &sysctl_sched_min_granularity, \
			  &sysctl_sched_wakeup_granularity }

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
#define COMPAT_SLICES		{ &sysctl_sched_base_slice }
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
/* Children before their parents. Only while all CPUs are stopped. */
#define compat_for_each_group_upwards(tg)	list_for_each_entry(tg, &task_groups, list)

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
#define compat_for_each_group_upwards(tg)	list_for_each_entry_reverse(tg, &task_groups, list)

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

#if LINUX_SINCE(6, 12) && !LINUX_SINCE(7, 3)
int dequeue_entities(struct rq *rq, struct sched_entity *se, int flags);

/* Finish the delayed dequeue of a group in @cfs_rq. Returns false if it holds none. */
static inline bool compat_dequeue_delayed_group(struct rq *rq, struct cfs_rq *cfs_rq)
{
	struct sched_entity *se = cfs_rq->load.weight ? __pick_first_entity(cfs_rq) : NULL;

	if (!cfs_rq->load.weight || WARN_ON_ONCE(!se || !se->sched_delayed))
		return false;

	dequeue_entities(rq, se, DEQUEUE_SLEEP | DEQUEUE_DELAYED);

	return true;
}
#else
/* Only tasks are ever delayed. */
static inline bool compat_dequeue_delayed_group(struct rq *rq, struct cfs_rq *cfs_rq)
{
	return false;
}
#endif
#endif /* CONFIG_FAIR_GROUP_SCHED */

#endif /* _PLUGSCHED_INTERNALS_H */
#endif /* _PLUGSCHED_COMPAT_H */
