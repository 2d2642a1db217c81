// SPDX-License-Identifier: GPL-2.0
/*
 * Run one thread of a tenant whose threads keep pausing each other. This file
 * is part of core.c.
 *
 * A task that is paused for its sibling holds a CPU and gets nowhere. One task
 * on the core is always allowed and needs no pauses, so the core can fall back
 * on that: it goes solo. The core-wide pick then runs only its winner, which it
 * finds by the usual priorities and claims, and forces the siblings idle.
 *
 * Each pause adds to a debt, which shrinks while the tenant runs. A debt of one
 * base slice makes the core solo for a period, after which it tries all threads
 * again. The period doubles with each failed try. All of these times are those
 * for which the tenant has the core, so tenants do not affect each other.
 *
 * The state lies with the core's leader, under the core-wide lock. It need not
 * follow a change of the leader: the hotplug thread has the core then, so no
 * tenant is solo, and the rest is only an estimate.
 */

/* Pauses may take one part in so many of a tenant's time on the core. */
#define CORE_SOLO_TOLERANCE	4

/* How many times the pause of a real-time task counts, beside a task below it. */
#define CORE_SOLO_MAX_FACTOR	64

/* A failed try wastes a few slices. A load that changes waits for a period. */
#define CORE_SOLO_MIN_PERIOD	(8 * NSEC_PER_MSEC)
#define CORE_SOLO_MAX_PERIOD	(128 * NSEC_PER_MSEC)

/* A core forgets the tenant that has been away from it the longest. */
#define CORE_SOLO_TENANTS	16

struct core_solo_tenant {
	struct core_key		key;
	u64			last_run;
	u64			debt;
	u64			period;
	u64			left;		/* of the period; 0 unless it is solo */
	enum core_solo_reason	reason;
};

struct core_solo {
	u64			stamp;
	u64			turn_start;
	u64			turn_end;	/* until then, the tick leaves the runner alone */
	struct rq		*runner;	/* the one CPU that runs, if the core is solo */
	struct rq		*last_runner;
	struct rq		*yielder;
	struct core_solo_tenant	tenants[CORE_SOLO_TENANTS];
};

static DEFINE_PER_CPU(struct core_solo, core_solos);
static DEFINE_PER_CPU(u64, core_solo_ns[NR_CORE_SOLO_REASONS]);

unsigned int sysctl_sched_core_solo __read_mostly = 1;

const char * const core_solo_reasons[NR_CORE_SOLO_REASONS] = {
	[CORE_SOLO_COST]	= "cost",
	[CORE_SOLO_STALL]	= "stall",
	[CORE_SOLO_PRIORITY]	= "priority",
};

static struct core_solo *core_solo_of(struct rq *rq)
{
	return per_cpu_ptr(&core_solos, cpu_of(READ_ONCE(rq->core)));
}

static struct core_solo_tenant *core_solo_find(struct core_solo *solo, struct core_key key)
{
	if (core_key_empty(key))
		return NULL;

	for (int i = 0; i < CORE_SOLO_TENANTS; i++) {
		if (!core_key_cmp(solo->tenants[i].key, key))
			return &solo->tenants[i];
	}

	return NULL;
}

static struct core_solo_tenant *core_solo_add(struct core_solo *solo, struct core_key key)
{
	struct core_solo_tenant *oldest = solo->tenants;

	for (int i = 1; i < CORE_SOLO_TENANTS; i++) {
		if (solo->tenants[i].last_run < oldest->last_run)
			oldest = &solo->tenants[i];
	}

	*oldest = (struct core_solo_tenant){ .key = key, .last_run = solo->stamp };

	return oldest;
}

/* For how long @cpu has run its core's only task. */
u64 core_solo_time(int cpu, enum core_solo_reason reason)
{
	return READ_ONCE(per_cpu(core_solo_ns[reason], cpu));
}

static void core_solo_account(struct rq *rq, struct core_solo_tenant *tenant, u64 time)
{
	enum core_solo_reason reason = tenant->reason;

	/* After a sibling's pick, @rq runs its old task until the IPI arrives. */
	if (!task_has_core_key(rq->curr, tenant->key))
		return;

	per_cpu(core_solo_ns[reason], cpu_of(rq)) += time;
	cgroup_core_stat_add(rq->curr, cpu_of(rq), CORE_STAT_SOLO_COST + reason, time);
}

/* Count the time since the last call for the tenant that has the core, and return that one. */
static struct core_solo_tenant *core_solo_advance(struct rq *rq)
{
	struct core_solo *solo = core_solo_of(rq);
	struct core_solo_tenant *tenant = core_solo_find(solo, rq->core->core_key);
	u64 time = max_t(s64, rq_clock(rq) - solo->stamp, 0);

	lockdep_assert_rq_held(rq);

	solo->stamp = rq_clock(rq);
	if (!tenant)
		return NULL;

	tenant->last_run = solo->stamp;

	if (solo->runner) {
		core_solo_account(solo->runner, tenant, time);
		tenant->left -= min(tenant->left, time);
	} else {
		tenant->debt -= min(tenant->debt, time / CORE_SOLO_TOLERANCE);
		tenant->period -= min(tenant->period, time / CORE_SOLO_TOLERANCE);
	}

	return tenant;
}

/* Is the core solo, with @rq running? Without the lock, this is a hint. */
bool core_solo_runs(struct rq *rq)
{
	return READ_ONCE(core_solo_of(rq)->runner) == rq;
}

/* The same, but with another CPU running. */
bool core_solo_excludes(struct rq *rq)
{
	struct rq *runner = READ_ONCE(core_solo_of(rq)->runner);

	return runner && runner != rq;
}

/*
 * @p has found no idle CPU, and is about to wait on @cpu. On a solo core it
 * should rather wait on the CPU that runs, where its turn takes no interrupts.
 */
int core_solo_place(struct task_struct *p, int cpu)
{
	struct rq *runner = READ_ONCE(core_solo_of(cpu_rq(cpu))->runner);

	/* Without the core's lock, a stale key only makes for a worse choice of CPU. */
	if (runner && task_has_core_key(p, data_race(runner->core->core_key)) &&
	    cpumask_test_cpu(cpu_of(runner), p->cpus_ptr) && cpus_share_cache(cpu, cpu_of(runner)))
		return cpu_of(runner);

	return cpu;
}

/* A core-wide pick begins. Returns whether the core was solo until now. */
bool core_solo_update(struct rq *rq)
{
	struct core_solo *solo = core_solo_of(rq);
	bool was_solo = solo->runner;

	core_solo_advance(rq);
	WRITE_ONCE(solo->runner, NULL);

	return was_solo;
}

/* Would @max have yielded to @p, if they were on one CPU? */
static bool core_solo_peers(struct task_struct *max, struct task_struct *p)
{
	if (p == max || p->sched_class != max->sched_class || dl_task(p))
		return false;

	return task_has_core_key(p, task_core_key(max)) && (!rt_task(p) || p->prio == max->prio);
}

/* @max has won the core, and has yielded. Returns the task that runs instead. */
static struct task_struct *core_solo_pass_on(struct task_struct *max)
{
	struct rq *rq = task_rq(max);
	struct core_claim *own = core_claim_of(rq);
	int cpu;

	/*
	 * A fair task's yield moves it only within its own queue. Whoever waits outside
	 * of that, in another cgroup or for the fair server to finish, gets the CPU only
	 * by the time that @max uses. So @max has to use it.
	 */
	if (max->sched_class == &fair_sched_class && task_cfs_rq(max)->nr_running != rq->nr_running)
		return max;

	for_each_core_cpu_wrap(cpu, rq) {
		struct task_struct *p = cpu_rq(cpu)->core_pick;
		u64 vruntime = core_claim_of(cpu_rq(cpu))->vruntime;

		if (!core_solo_peers(max, p))
			continue;

		/* Or it would keep winning for @p against a third sibling, and never pay. */
		if ((s64)(vruntime - own->vruntime) > 0)
			own->vruntime = vruntime;

		return p;
	}

	return max;
}

/* The part of its CPU's weight that comes from the fair task @p. Never 0. */
static u64 core_solo_weight(struct task_struct *p)
{
	u64 weight = p->se.load.weight;

#ifdef CONFIG_FAIR_GROUP_SCHED
	for (struct sched_entity *se = p->se.parent; se; se = se->parent)
		weight = div64_ul(weight * se->load.weight, max(se->my_q->load.weight, 1UL));
#endif

	return weight ?: 1;
}

/*
 * For how long @max may keep the core from its siblings. Passing it on costs more
 * than a switch on one CPU, so equals do that as seldom as the claims allow. A
 * sibling whose next task is stalled by @max, or is not its equal, is owed its
 * turn on time.
 */
static u64 core_solo_turn(struct core_solo_tenant *tenant, struct task_struct *max)
{
	int cpu;

	if (tenant->reason != CORE_SOLO_COST || max->sched_class != &fair_sched_class)
		return 0;

	for_each_core_cpu(cpu, task_rq(max)) {
		struct task_struct *p = cpu_rq(cpu)->core_pick;

		if (p == max || p == cpu_rq(cpu)->idle)
			continue;

		if (!core_solo_peers(max, p) || core_solo_weight(p) > 2 * core_solo_weight(max))
			return 0;
	}

	/* It ends at a tick, and a claim is charged no more than the lead at a time. */
	return core_claim_max_lead() - TICK_NSEC;
}

/* Should the tick let @rq go on, although it forces a sibling idle? */
bool core_solo_keeps_turn(struct rq *rq)
{
	return core_solo_runs(rq) && (s64)(core_solo_of(rq)->turn_end - rq_clock(rq)) > 0;
}

/**
 * core_solo_pick - decide whether the core runs one thread
 * @rq: the CPU that makes the core-wide pick
 * @max: the best of the tasks that the siblings have picked for themselves
 *
 * Return: the task that gets the core. It has the key of @max.
 */
struct task_struct *core_solo_pick(struct rq *rq, struct task_struct *max)
{
	struct core_solo *solo = core_solo_of(rq);
	struct core_solo_tenant *tenant = core_solo_find(solo, task_core_key(max));
	struct rq *yielder = solo->yielder;

	solo->yielder = NULL;

	if (!tenant || !tenant->left || !READ_ONCE(sysctl_sched_core_solo))
		return max;

	if (task_rq(max) == yielder)
		max = core_solo_pass_on(max);

	/* A pick that changes nothing does not prolong the turn. */
	if (task_rq(max) != solo->last_runner)
		solo->turn_start = solo->stamp;
	solo->turn_end = solo->turn_start + core_solo_turn(tenant, max);
	solo->last_runner = task_rq(max);

	WRITE_ONCE(solo->runner, task_rq(max));

	return max;
}

/* The next pick is made afresh, even if a sibling has left one for @rq. */
static void core_solo_repick(struct rq *rq)
{
	rq->core->core_task_seq++;
	resched_curr(rq);
}

void core_solo_tick(struct rq *rq)
{
	struct core_solo_tenant *tenant;

	if (!core_solo_runs(rq))
		return;

	tenant = core_solo_advance(rq);
	if (!tenant || !tenant->left || !READ_ONCE(sysctl_sched_core_solo))
		core_solo_repick(rq);
}

/* The task that the caller is waiting for may be forced idle on a sibling. */
void core_solo_yield(struct rq *rq)
{
	if (core_solo_runs(rq))
		core_solo_of(rq)->yielder = rq;
}

/*
 * How many times a pause on @rq counts, so that its task loses no more than it
 * would by sharing one CPU with the task on @sibling.
 */
static unsigned int core_solo_factor(struct rq *rq, struct rq *sibling)
{
	struct task_struct *own = rq->curr, *other = sibling->curr;
	u64 ratio;

	if (own->sched_class != other->sched_class)
		return sched_class_above(own->sched_class, other->sched_class) ?
		       CORE_SOLO_MAX_FACTOR : 1;

	if (own->sched_class != &fair_sched_class)
		return rt_task(own) && own->prio < other->prio ? CORE_SOLO_MAX_FACTOR : 1;

	ratio = div64_u64(core_solo_weight(own), core_solo_weight(other));

	return clamp((ratio + 1) / CORE_SOLO_TOLERANCE, 1, CORE_SOLO_MAX_FACTOR);
}

static void core_solo_begin(struct rq *rq, struct core_solo_tenant *tenant,
			    enum core_solo_reason reason)
{
	tenant->period = clamp(2 * tenant->period, CORE_SOLO_MIN_PERIOD, CORE_SOLO_MAX_PERIOD);
	tenant->left = tenant->period;
	tenant->debt = 0;
	tenant->reason = reason;

	trace_sched_core_solo(core_solo_reasons[reason], tenant->period);
	core_solo_repick(rq);
}

static void core_solo_charge(struct rq *rq, u64 time, u64 length)
{
	struct core_solo_tenant *tenant = core_solo_advance(rq);
	u64 limit = READ_ONCE(sysctl_sched_base_slice);
	struct core_key key = task_core_key(rq->curr);
	unsigned int factor = 0;
	int cpu;

	/* In these cases a CPU is on its way to what the last pick gave it. */
	if (core_solo_of(rq)->runner || core_key_empty(key) ||
	    core_key_cmp(key, rq->core->core_key))
		return;

	/* An idle sibling has an interrupt, which it would have on a solo core too. */
	for_each_core_cpu(cpu, rq) {
		if (cpu != cpu_of(rq) && task_has_core_key(cpu_curr(cpu), key))
			factor = max(factor, core_solo_factor(rq, cpu_rq(cpu)));
	}
	if (!factor)
		return;

	tenant = tenant ?: core_solo_add(core_solo_of(rq), key);
	tenant->debt += factor * time;
	if (tenant->debt < limit)
		return;

	if (factor > 1)
		core_solo_begin(rq, tenant, CORE_SOLO_PRIORITY);
	else
		core_solo_begin(rq, tenant, length > limit / 2 ? CORE_SOLO_STALL : CORE_SOLO_COST);
}

/*
 * Let @time pass on rq->clock but not on rq->clock_task, like the time that an
 * interrupt or a hypervisor takes. It then counts against no quota and no share.
 * Doing that here keeps it out of update_rq_clock().
 */
static void core_solo_steal(struct rq *rq, u64 time)
{
	s64 unseen = sched_clock_cpu(cpu_of(rq)) - rq->clock;

#ifdef CONFIG_IRQ_TIME_ACCOUNTING
	/* update_rq_clock_task() is going to take this part off itself. */
	unseen -= irq_time_read(cpu_of(rq)) - rq->prev_irq_time;
#endif

	time = min_t(s64, time, max(unseen, 0LL));
	rq->clock += time;
	core_claim_of(rq)->stamp += time;
}

/**
 * core_solo_paused - the current task has been waiting for a sibling
 * @time: for so many nanoseconds since the last call
 * @length: for so many in this pause
 *
 * Call this with interrupts off, and often: a long pause ends by the
 * rescheduling that this asks for.
 */
void core_solo_paused(u64 time, u64 length)
{
	struct rq *rq = this_rq();

	/* Nothing else bounds a pause then, so it has to use the task's slice up. */
	if (!READ_ONCE(sysctl_sched_core_solo))
		return;

	guard(rq_lock)(rq);

	if (!sched_core_enabled(rq))
		return;

	core_solo_steal(rq, time);
	update_rq_clock(rq);
	core_solo_charge(rq, time, length);
}
