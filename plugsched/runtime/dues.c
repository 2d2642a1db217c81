// SPDX-License-Identifier: GPL-2.0
/*
 * How long the built-in scheduler, too, might leave a runnable task waiting.
 *
 * A real-time or deadline task waits for as long as another one outranks it,
 * which a look at the queues tells. A fair task waits for its turn, by weight,
 * within the time that those classes and its quotas leave. That time is
 * measured, with a probe on sched_switch: samples could fall into step with a
 * periodic task, and find a CPU free that hardly ever is.
 *
 * Under core scheduling, two tasks on siblings are taken to exclude each other
 * if either has a cookie or a tag, which is called a key here.
 *
 * Every doubt makes the wait longer, since a false alarm undoes a good scheduler.
 */
#include <linux/mm.h>
#include <linux/percpu.h>
#include <linux/sched/clock.h>
#include <trace/events/sched.h>

#include "internals.h"
#include "runtime.h"

/* Shares of a CPU are fractions of this. */
#define WHOLE		65536U

/* The most that sched_setattr() grants. */
#define MAX_SLICE_NS	(100 * NSEC_PER_MSEC)
#define MAX_DUE_NS	((u64)PLUGSCHED_MAX_TRIAL * NSEC_PER_SEC)

/* The kinds of time that are measured. One task's time may be of several. */
enum kind {
	URGENT,		/* of the classes above the fair one */
	PREFERRED,	/* that, or the fair server's: it wins over a sibling's fair tasks */
	KEYED,		/* preferred, and of a task with a key */
	NR_KINDS
};

struct usage {
	/* Since the latest survey. Protected by the rq lock. */
	u64		stamp;
	u64		total_ns;
	u64		ns[NR_KINDS];
	bool		running[NR_KINDS];

	/* What that survey found. Only the scanning thread uses these. */
	unsigned int	share[NR_KINDS];
	const void	*first;		/* the urgent task whose turn it is; only to compare */
	int		first_prio;
	bool		first_keyed;
};

static struct usage __percpu *usages;

#ifdef CONFIG_SCHED_CORE
/* Only for a task that is queued. */
static bool has_key(struct task_struct *p)
{
	return sched_core_enqueued(p);
}

/* The CPUs that are scheduled together with @cpu, and itself. */
static const struct cpumask *core_of(int cpu)
{
	return READ_ONCE(cpu_rq(cpu)->core_enabled) ? cpu_smt_mask(cpu) : cpumask_of(cpu);
}
#else
static bool has_key(struct task_struct *p) { return false; }
static const struct cpumask *core_of(int cpu) { return cpumask_of(cpu); }
#endif

static unsigned int fraction(u64 part, u64 whole)
{
	return part < whole ? mul_u64_u64_div_u64(part, WHOLE, whole) : WHOLE;
}

static bool is_preferred(struct task_struct *p)
{
	return rt_or_dl_task(p) || compat_is_served(p);
}

/* Account for the time up to now, from which on @cpu runs @next. */
static void charge(int cpu, struct task_struct *next)
{
	struct usage *usage = per_cpu_ptr(usages, cpu);
	u64 now = cpu_clock(cpu);
	u64 time = max_t(s64, now - usage->stamp, 0);
	enum kind kind;

	usage->total_ns += time;
	for (kind = 0; kind < NR_KINDS; kind++)
		usage->ns[kind] += usage->running[kind] ? time : 0;

	usage->stamp = now;
	usage->running[URGENT] = rt_or_dl_task(next);
	usage->running[PREFERRED] = is_preferred(next);
	usage->running[KEYED] = is_preferred(next) && has_key(next);
}

/* A switch between two ordinary tasks changes nothing, and reads no clock. */
static void on_dues_switch(void *data, bool preempt, struct task_struct *prev,
			   struct task_struct *next, unsigned int prev_state)
{
	if (this_cpu_ptr(usages)->running[PREFERRED] || is_preferred(next))
		charge(smp_processor_id(), next);
}

/* The scanning thread is a real-time task too, but is in nobody's way for long. */
static struct task_struct *first_rt_task(struct rq *rq)
{
	struct task_struct *p;
	unsigned int prio;

	for_each_set_bit(prio, rq->rt.active.bitmap, MAX_RT_PRIO) {
		list_for_each_entry(p, &rq->rt.active.queue[prio], rt.run_list) {
			if (p != current)
				return p;
		}
	}

	return NULL;
}

static void find_first(struct rq *rq, struct usage *usage)
{
	struct rb_node *node = rb_first_cached(&rq->dl.root);
	struct task_struct *p;

	/* The fair server ranks as a deadline task, and may pick a task with a key. */
	if (node && compat_is_server(rb_entry(node, struct sched_dl_entity, rb_node))) {
		usage->first = NULL;
		usage->first_prio = MAX_DL_PRIO - 1;
		usage->first_keyed = true;
		return;
	}

	p = node ? rb_entry(node, struct task_struct, dl.rb_node) : first_rt_task(rq);
	usage->first = p;
	usage->first_prio = p ? p->prio : MAX_PRIO;
	usage->first_keyed = p && has_key(p);
}

static void survey(int cpu)
{
	struct usage *usage = per_cpu_ptr(usages, cpu);
	struct rq *rq = cpu_rq(cpu);
	enum kind kind;

	guard(rq_lock_irqsave)(rq);

	charge(cpu, rcu_dereference(rq->curr));
	for (kind = 0; kind < NR_KINDS; kind++) {
		usage->share[kind] = fraction(usage->ns[kind], usage->total_ns);
		usage->ns[kind] = 0;
	}
	usage->total_ns = 0;

	find_first(rq, usage);
}

/* Look at all CPUs, for the answers of plugsched_due_ns(). Called under RCU. */
void plugsched_dues_survey(void)
{
	int cpu;

	for_each_online_cpu(cpu)
		survey(cpu);
}

static bool is_outranked(struct task_struct *p, int cpu)
{
	int sibling;

	for_each_cpu(sibling, core_of(cpu)) {
		struct usage *usage = per_cpu_ptr(usages, sibling);
		bool excludes = sibling == cpu || usage->first_keyed || has_key(p);

		if (excludes && usage->first != p && usage->first_prio <= p->prio)
			return true;
	}

	return false;
}

/*
 * What the urgent classes leave of @cpu for the fair task @p.
 *
 * The time that they did leave would excuse a scheduler that has broken the fair
 * server, so the server's promise counts as well. The server runs in bursts,
 * and the mean of the two is what stays below the true share over any period.
 *
 * It promises nothing while a sibling forces the CPU idle, because Linux
 * takes that idle time for service.
 */
static unsigned int class_share(struct task_struct *p, int cpu)
{
	unsigned int open = WHOLE, left, promised = 0;
	enum kind excluding = has_key(p) ? PREFERRED : KEYED;
	u64 runtime = compat_fair_runtime(cpu_rq(cpu));
	int sibling;

	for_each_cpu(sibling, core_of(cpu)) {
		if (sibling != cpu)
			open -= min(open, per_cpu_ptr(usages, sibling)->share[excluding]);
	}

	left = open - min(open, per_cpu_ptr(usages, cpu)->share[URGENT]);
	if (runtime)
		promised = (u64)open * fraction(runtime, compat_fair_period(cpu_rq(cpu))) / WHOLE;

	return (left + promised) / 2;
}

/* The most that the quotas of its groups allow @p, and nothing while it is throttled. */
static unsigned int quota_share(struct task_struct *p)
{
	unsigned int share = WHOLE;
#ifdef CONFIG_CFS_BANDWIDTH
	struct cfs_rq *cfs_rq = task_cfs_rq(p);
	struct task_group *tg;

	if (READ_ONCE(cfs_rq->throttle_count))
		return 0;

	for (tg = cfs_rq->tg; tg; tg = tg->parent)
		share = min(share, fraction(READ_ONCE(tg->cfs_bandwidth.quota),
					    READ_ONCE(tg->cfs_bandwidth.period)));
#endif
	return share;
}

static struct sched_entity *parent_of(struct sched_entity *se)
{
#ifdef CONFIG_FAIR_GROUP_SCHED
	return READ_ONCE(se->parent);
#else
	return NULL;
#endif
}

/* Fair tasks on siblings may take turns, as if they were in one queue. */
static unsigned long siblings_load(int cpu)
{
	unsigned long load = 0;
	int sibling;

	for_each_cpu(sibling, core_of(cpu)) {
		if (sibling != cpu)
			load += READ_ONCE(cpu_rq(sibling)->cfs.load.weight);
	}

	return load;
}

/* How long the other fair tasks may run for between two turns of @p. */
static u64 round_ns(struct task_struct *p, int cpu)
{
	u64 slice = min_t(u64, compat_custom_slice(p), MAX_SLICE_NS);
	u64 round = max_t(u64, slice, plugsched_slices_get().ns[0]) + TICK_NSEC;
	struct sched_entity *se;

	for (se = &p->se; se; se = parent_of(se)) {
		unsigned long weight = max(READ_ONCE(se->load.weight), 1UL);
		unsigned long load = max(READ_ONCE(cfs_rq_of(se)->load.weight), weight);

		if (!parent_of(se))
			load += siblings_load(cpu);

		/* Bounding the ratio first keeps the quotient within 64 bits. */
		if (load / weight > MAX_DUE_NS / round)
			return MAX_DUE_NS;

		round = mul_u64_u64_div_u64(round, load, weight);
	}

	/* Its turn may come just as another task's slice begins, or as the server's budget ends. */
	return round + MAX_SLICE_NS + compat_fair_runtime(cpu_rq(cpu));
}

/*
 * How long @p may have to wait, if all stays as at the latest survey. That may be
 * PLUGSCHED_FOR_EVER, and is never 0. Called under RCU, without the rq lock.
 */
u64 plugsched_due_ns(struct task_struct *p)
{
	int cpu = task_cpu(p);
	unsigned int share;

	if (dl_task(p) ? p->dl.dl_throttled : rt_task(p) && compat_rt_is_throttled(cpu_rq(cpu)))
		return PLUGSCHED_FOR_EVER;
	if (rt_or_dl_task(p))
		return is_outranked(p, cpu) ? PLUGSCHED_FOR_EVER : TICK_NSEC;

	share = min(class_share(p, cpu), quota_share(p));

	return share ? mul_u64_u64_div_u64(round_ns(p, cpu), WHOLE, share) : PLUGSCHED_FOR_EVER;
}

/* Does nothing if it is started already. */
int plugsched_dues_start(void)
{
	int err;

	if (usages)
		return 0;

	usages = alloc_percpu(struct usage);
	if (!usages)
		return -ENOMEM;

	err = register_trace_sched_switch(on_dues_switch, NULL);
	if (err) {
		free_percpu(usages);
		usages = NULL;
	}

	return err;
}

/* Waits for a grace period, unless there is nothing to stop. */
void plugsched_dues_stop(void)
{
	if (!usages)
		return;

	unregister_trace_sched_switch(on_dues_switch, NULL);
	tracepoint_synchronize_unregister();
	free_percpu(usages);
	usages = NULL;
}
