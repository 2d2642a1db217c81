// SPDX-License-Identifier: GPL-2.0
/*
 * Kernel protection: while a CPU is in the kernel, its SMT siblings run no
 * untrusted user or guest code. A task is untrusted if it has a tag or a cookie.
 *
 * Each CPU publishes where it is, with interrupts off. There are no locks, and
 * no nesting counts: a new task leaves the kernel without having entered it.
 *
 * Ordering
 *
 *	entering			leaving, untrusted
 *
 *	store INSIDE			store UNTRUSTED
 *	smp_mb()			smp_mb()
 *	load the siblings		load the siblings
 *	kick those UNTRUSTED		if one is INSIDE, store OUTSIDE and wait
 *
 * One of the two sees the other. A kick is an interrupt that does nothing, but
 * makes its target leave the kernel once more.
 *
 * Hand-overs
 *
 * The core-wide pick changes the core's key before the siblings have switched.
 * It only marks their tasks for rescheduling. So an untrusted task also waits
 * while a sibling is TRUSTED, which lasts until that one takes its interrupt.
 * And it looks at its own mark after it has looked at the siblings, since one
 * of them may have made a pick and left.
 *
 * Alone on the core
 *
 * While all its siblings are IDLE, a CPU stays UNTRUSTED through its system
 * calls, and does nothing on entry or exit. No sibling gets to untrusted code
 * without first going INSIDE and kicking it. The kick, like any interrupt and
 * any pick, makes it publish its true place, and nobody leaves before that.
 * Strict mode cannot have this, as it would wait for a CPU that is in the kernel.
 *
 * Progress
 *
 * A CPU that waits to leave is OUTSIDE, so two of them do not wait for each
 * other. It has interrupts on and gives way to any pending work. It holds no
 * lock, but for a vCPU's mutex and the rt_mutex of a PI futex, and nobody spins
 * on those: see core_protect_paused(). core_solo.c ends all other long waits.
 *
 * A kick is a kernel entry itself, and would kick back if its sender were in
 * user mode again, without end. So nobody leaves while a kick is on its way.
 *
 * In strict mode the entering CPU also waits, with interrupts off, until no
 * sibling is UNTRUSTED. It has published INSIDE by then, so it is not waited
 * for in turn, and an UNTRUSTED CPU waits for nothing.
 */

#include <asm/core_protect.h>

/* How often a paused task reports to core_solo.c. */
#define CORE_PROTECT_STEP	(25 * NSEC_PER_USEC)

/* An NMI, an SMI or a hypervisor can hold a sibling up for any length of time. */
#define CORE_PROTECT_TIMEOUT	(100 * NSEC_PER_MSEC)

enum core_place {
	CORE_OUTSIDE,		/* paused, or in a place that the mode leaves out */
	CORE_IDLE,		/* outside too, and running the idle task */
	CORE_INSIDE,		/* in the kernel */
	CORE_TRUSTED,		/* in the user or guest code of a trusted task */
	CORE_UNTRUSTED,		/* in that of an untrusted one */
};

/* What the siblings poll. */
struct core_protect_shared {
	enum core_place		place;
	unsigned int		exits;		/* how often it has ceased to be INSIDE */
	bool			paused;
	struct irq_work		kick;
};

struct core_protect_local {
	unsigned int		way;		/* how the task context got in */
	unsigned int		sibling_exits;
	bool			alone;		/* see "Alone on the core" above */
	u64			paused_ns;
	u64			nr_pauses;
	u64			nr_kicks;
	u64			nr_timeouts;
	u64			nr_clears;
};

static void core_protect_kicked(struct irq_work *work)
{
}

static DEFINE_PER_CPU_ALIGNED(struct core_protect_shared, core_protect_shared) = {
	.kick = IRQ_WORK_INIT_HARD(core_protect_kicked),
};

static DEFINE_PER_CPU(struct core_protect_local, core_protect_local) = {
	.way = CORE_PROTECT_SYSCALL,
};

DEFINE_STATIC_KEY_FALSE(core_protect_key);
EXPORT_SYMBOL_GPL(core_protect_key);

/* The mode in force. It is 0, and every CPU outside, while the key changes. */
static unsigned int core_protect_mode __read_mostly;

static enum core_place core_place_of(int cpu)
{
	return READ_ONCE(per_cpu(core_protect_shared, cpu).place);
}

static void core_protect_publish(enum core_place place)
{
	struct core_protect_shared *own = this_cpu_ptr(&core_protect_shared);

	/* A CPU that was alone has been in the kernel without saying so. */
	if (own->place == CORE_INSIDE || __this_cpu_read(core_protect_local.alone))
		WRITE_ONCE(own->exits, own->exits + 1);
	__this_cpu_write(core_protect_local.alone, false);

	/* The kernel's work comes first. Pairs with the barrier in core_protect_try_leave(). */
	smp_store_release(&own->place, place);
}

static void core_protect_go_outside(void)
{
	enum core_place from = __this_cpu_read(core_protect_shared.place);
	enum core_place to = is_idle_task(current) ? CORE_IDLE : CORE_OUTSIDE;

	if (from == to)
		return;

	/* This CPU does not pass the exit code, which would do that. */
	if (from != CORE_OUTSIDE && from != CORE_IDLE && arch_core_clear_buffers())
		__this_cpu_inc(core_protect_local.nr_clears);

	core_protect_publish(to);
}

static void core_protect_await(int cpu)
{
	u64 start = local_clock();

	while (core_place_of(cpu) == CORE_UNTRUSTED) {
		if (local_clock() - start > CORE_PROTECT_TIMEOUT) {
			__this_cpu_inc(core_protect_local.nr_timeouts);
			trace_sched_core_timeout(cpu);
			/* The core-wide pick gets here with the rq lock held. */
			printk_deferred_enter();
			pr_warn_ratelimited("sched: CPU %d did not pause for its sibling\n", cpu);
			printk_deferred_exit();
			break;
		}
		cpu_relax();
	}

	/* What the kernel loads next comes after the sibling has stopped. */
	smp_acquire__after_ctrl_dep();
	barrier_nospec();
}

static void core_protect_go_inside(unsigned int mode)
{
	struct core_protect_shared *own = this_cpu_ptr(&core_protect_shared);
	const struct cpumask *siblings = cpu_smt_mask(smp_processor_id());
	int cpu;

	lockdep_assert_irqs_disabled();

	if (own->place == CORE_INSIDE)
		return;

	__this_cpu_write(core_protect_local.alone, false);

	/* See "Ordering" above. */
	smp_store_mb(own->place, CORE_INSIDE);

	for_each_cpu(cpu, siblings) {
		if (core_place_of(cpu) == CORE_UNTRUSTED &&
		    irq_work_queue_on(&per_cpu(core_protect_shared, cpu).kick, cpu)) {
			__this_cpu_inc(core_protect_local.nr_kicks);
			trace_sched_core_kick(cpu);
		}
	}

	if (mode & CORE_PROTECT_STRICT) {
		for_each_cpu(cpu, siblings)
			core_protect_await(cpu);
	}
}

/* This CPU is in the kernel for any of the reasons in @ways. */
static void core_protect_move(unsigned int ways)
{
	unsigned int mode = READ_ONCE(core_protect_mode);

	if (mode & ways)
		core_protect_go_inside(mode);
	else
		core_protect_go_outside();
}

void __core_protect_enter(unsigned int way)
{
	__this_cpu_write(core_protect_local.way, way);

	if (way != CORE_PROTECT_SYSCALL || !__this_cpu_read(core_protect_local.alone))
		core_protect_move(way);
}
EXPORT_SYMBOL_GPL(__core_protect_enter);

void __core_protect_idle(bool idle)
{
	guard(irqsave)();

	if (idle)
		core_protect_go_outside();
	else
		__core_protect_enter(CORE_PROTECT_SYSCALL);
}

/* Why the code that an interrupt has hit is in the kernel, if it counts as that. */
static unsigned int core_protect_interrupted(void)
{
	unsigned int ways = in_task() ? 0 : CORE_PROTECT_IRQ;

	if (__this_cpu_read(core_protect_shared.paused))
		return ways;

	/* With need_resched() set, the idle task may be past its exit hook. */
	if (is_idle_task(current) && !need_resched())
		return ways;

	return ways | __this_cpu_read(core_protect_local.way);
}

void __core_protect_irq_enter(void)
{
	core_protect_move(core_protect_interrupted() | CORE_PROTECT_IRQ);
}

void __core_protect_irq_exit(void)
{
	core_protect_move(core_protect_interrupted());
}

/* Where the current task is once it has left the kernel. */
static enum core_place core_protect_destination(bool guest)
{
	unsigned int mode = READ_ONCE(core_protect_mode);

	if (!(guest ? mode & CORE_PROTECT_KVM : mode))
		return CORE_OUTSIDE;

	/* A change of the key reschedules the task, which then comes here again. */
	return core_key_empty(data_race(task_core_key(current))) ? CORE_TRUSTED : CORE_UNTRUSTED;
}

/* Is a sibling in the kernel or TRUSTED, or any CPU of this core about to take a kick? */
static bool core_protect_blocked(void)
{
	int cpu, self = smp_processor_id();

	for_each_cpu(cpu, cpu_smt_mask(self)) {
		enum core_place place;

		if (irq_work_is_pending(&per_cpu(core_protect_shared, cpu).kick))
			return true;

		/* A CPU goes INSIDE before its kick is done; see irq_work_single(). */
		smp_rmb();

		place = core_place_of(cpu);
		if (cpu != self && (place == CORE_INSIDE || place == CORE_TRUSTED))
			return true;
	}

	return false;
}

/* Only if all ways are protected does a sibling always go INSIDE when it ceases to be IDLE. */
static bool core_protect_is_alone(void)
{
	int cpu, self = smp_processor_id();

	if (READ_ONCE(core_protect_mode) != CORE_PROTECT_WAYS)
		return false;

	for_each_cpu(cpu, cpu_smt_mask(self)) {
		if (cpu != self && core_place_of(cpu) != CORE_IDLE)
			return false;
	}

	return true;
}

/**
 * core_protect_try_leave - leave the kernel, if no sibling is in it
 * @guest: for guest mode, not user mode
 *
 * Return: true if the caller may go on, and must do so without enabling
 * interrupts. Otherwise it has to wait, or call core_protect_enter().
 */
bool core_protect_try_leave(bool guest)
{
	enum core_place place = core_protect_destination(guest);

	lockdep_assert_irqs_disabled();

	if (place != CORE_UNTRUSTED) {
		core_protect_publish(place);
		return true;
	}

	/* Look first, so as not to attract a kick for nothing. */
	if (core_protect_blocked())
		return false;

	core_protect_publish(CORE_UNTRUSTED);

	/* See "Ordering" above. */
	smp_mb();

	if (core_protect_blocked())
		return false;

	/* See "Hand-overs" above. Pairs with the release in core_protect_publish(). */
	smp_rmb();

	return !tif_need_resched();
}
EXPORT_SYMBOL_GPL(core_protect_try_leave);

static void core_protect_account(u64 time)
{
	__this_cpu_add(core_protect_local.paused_ns, time);
	cgroup_core_stat_add(current, smp_processor_id(), CORE_STAT_PAUSED, time);
}

static bool core_protect_must_wait(bool guest, unsigned long work)
{
	return !(read_thread_flags() & work) && core_protect_destination(guest) == CORE_UNTRUSTED &&
	       core_protect_blocked();
}

/* Wait for one step at most. Returns for how many nanoseconds. */
static u64 core_protect_spin(bool guest, unsigned long work)
{
	u64 start = local_clock();

	local_irq_enable();
	do {
		cpu_relax();
	} while (core_protect_must_wait(guest, work) && local_clock() - start < CORE_PROTECT_STEP);
	local_irq_disable();

	/* This stands in for user mode, which is quiescent too. */
	rcu_momentary_eqs();
	rcu_tasks_qs(current, false);

	return local_clock() - start;
}

bool __core_protect_paused(int cpu)
{
	return READ_ONCE(per_cpu(core_protect_shared, cpu).paused);
}

/* Is a task on a sibling of @cpu waiting for it to leave the kernel? */
bool __core_protect_holds_sibling(int cpu)
{
	int sibling;

	for_each_cpu(sibling, cpu_smt_mask(cpu)) {
		if (sibling != cpu && __core_protect_paused(sibling))
			return true;
	}

	return false;
}

static void core_protect_pause(bool guest, unsigned long work)
{
	u64 length = 0;

	guard(preempt)();

	this_cpu_write(core_protect_shared.paused, true);
	__this_cpu_inc(core_protect_local.nr_pauses);
	core_protect_go_outside();
	trace_sched_core_pause(current);

	do {
		u64 time = core_protect_spin(guest, work);

		length += time;
		core_protect_account(time);
		core_solo_paused(time, length);
	} while (core_protect_must_wait(guest, work));

	trace_sched_core_resume(current);
	this_cpu_write(core_protect_shared.paused, false);

	/* An interrupt may have deferred a wakeup. */
	tick_nohz_user_enter_prepare();
}

/**
 * core_protect_leave - leave the kernel, after the siblings have
 * @guest: for guest mode, not user mode
 * @work: the thread flags that end the wait
 *
 * This may enable interrupts, so the caller has to read the thread flags again.
 * It must hold no spinning lock, and not be an RCU reader.
 *
 * Return: as core_protect_try_leave(). It is false only with @work pending.
 */
bool core_protect_leave(bool guest, unsigned long work)
{
	if (!guest && __this_cpu_read(core_protect_local.alone))
		return true;

	while (!core_protect_try_leave(guest)) {
		core_protect_pause(guest, work);
		if (read_thread_flags() & work)
			return false;
	}

	/* If this is UNTRUSTED, it is past the barrier in "Ordering" above. */
	if (!guest && __this_cpu_read(core_protect_shared.place) == CORE_UNTRUSTED)
		__this_cpu_write(core_protect_local.alone, core_protect_is_alone());

	return true;
}
EXPORT_SYMBOL_GPL(core_protect_leave);

/**
 * core_protect_sibling_entered - may the core's caches hold a sibling's secrets?
 *
 * Return: true if a sibling has been in the kernel at any time since the last
 * call here. That includes one that had entered before that call.
 */
bool core_protect_sibling_entered(void)
{
	int cpu, self = smp_processor_id();
	unsigned int exits = 0;
	bool inside = false;

	for_each_cpu(cpu, cpu_smt_mask(self)) {
		struct core_protect_shared *sibling = per_cpu_ptr(&core_protect_shared, cpu);

		if (cpu == self)
			continue;

		/* Pairs with core_protect_publish(), which counts first. */
		inside |= smp_load_acquire(&sibling->place) == CORE_INSIDE;
		exits += READ_ONCE(sibling->exits);
	}

	return this_cpu_xchg(core_protect_local.sibling_exits, exits) != exits || inside;
}
EXPORT_SYMBOL_GPL(core_protect_sibling_entered);

/* Put @mode in force on every CPU. The caller serializes. */
static void core_protect_switch(unsigned int mode)
{
	if (mode == core_protect_mode)
		return;

	if (mode)
		static_branch_enable(&core_protect_key);

	scoped_guard(preempt) {
		WRITE_ONCE(core_protect_mode, mode);
		scoped_guard(irqsave) {
			__this_cpu_write(core_protect_local.alone, false);
			__core_protect_enter(CORE_PROTECT_SYSCALL);
		}

		/* The end of an interrupt makes each of the others publish its place. */
		kick_all_cpus_sync();
	}

	if (!mode)
		static_branch_disable(&core_protect_key);
}
