// SPDX-License-Identifier: GPL-2.0
/*
 * A scheduler's own state for each task and each task group.
 *
 * The structures in vmlinux cannot grow, so the state lives in a hash table,
 * keyed by its owner's address. Hooks for birth and death are installed before
 * the existing owners are visited, so none is missed. An owner that an RCU walk
 * finds has its death hook a grace period later, so none is visited too late.
 */
#include <linux/ftrace.h>
#include <linux/hashtable.h>
#include <trace/events/sched.h>
#include <trace/events/task.h>

#include "internals.h"
#include "plugsched.h"
#include "runtime.h"

#define STATE_HASH_BITS	14

struct state {
	struct hlist_node	node;
	const void		*owner;
	struct rcu_head		rcu;
	u8			data[] __aligned(8);
};

static struct hlist_head *states;
static DEFINE_RAW_SPINLOCK(table_lock);

/* Not 0 while the hooks are installed. */
static size_t task_size, group_size;

static struct state *find_state(const void *owner)
{
	struct state *state;

	if (!states)
		return NULL;

	guard(rcu)();

	hlist_for_each_entry_rcu(state, &states[hash_ptr(owner, STATE_HASH_BITS)], node) {
		if (state->owner == owner)
			return state;
	}

	return NULL;
}

static int attach_state(const void *owner, size_t size)
{
	struct state *state __free(kfree) = kzalloc(struct_size(state, data, size), GFP_ATOMIC);

	if (!state)
		return -ENOMEM;

	guard(raw_spinlock_irqsave)(&table_lock);

	/* Both the walk and the hook may find a newborn. */
	if (!find_state(owner)) {
		state->owner = owner;
		hlist_add_head_rcu(&no_free_ptr(state)->node,
				   &states[hash_ptr(owner, STATE_HASH_BITS)]);
	}

	return 0;
}

static void detach(const void *owner)
{
	struct state *state = find_state(owner);

	if (!state)
		return;

	scoped_guard(raw_spinlock_irqsave, &table_lock)
		hlist_del_rcu(&state->node);

	kfree_rcu(state, rcu);
}

static int prepare(size_t *size, size_t wanted)
{
	lockdep_assert_held(&klp_mutex);

	if (*size || !wanted || wanted > PLUGSCHED_MAX_STATE)
		return -EINVAL;

	if (!states)
		states = kvcalloc(BIT(STATE_HASH_BITS), sizeof(*states), GFP_KERNEL);
	if (!states)
		return -ENOMEM;

	*size = wanted;

	return 0;
}

static void on_new_task(void *data, struct task_struct *p, compat_clone_flags clone_flags)
{
	attach_state(p, task_size);
}

static void on_task_gone(void *data, struct task_struct *p)
{
	detach(p);
}

static int install_task_hooks(void)
{
	int err = register_trace_sched_process_free(on_task_gone, NULL);

	if (err)
		return err;

	err = register_trace_task_newtask(on_new_task, NULL);
	if (err)
		unregister_trace_sched_process_free(on_task_gone, NULL);

	return err;
}

int plugsched_attach_to_tasks(size_t size)
{
	struct task_struct *g, *p;
	int cpu, err;

	err = prepare(&task_size, size);
	if (err)
		return err;

	err = install_task_hooks();
	if (err) {
		task_size = 0;
		return err;
	}

	/* A fork that has passed the hook is on the task list by now. */
	synchronize_rcu();

	guard(rcu)();

	for_each_process_thread(g, p)
		err = err ?: attach_state(p, size);
	for_each_possible_cpu(cpu)
		err = err ?: attach_state(cpu_rq(cpu)->idle, size);

	return err;
}

void *plugsched_task_state(const struct task_struct *p)
{
	struct state *state = find_state(p);

	return state ? state->data : NULL;
}

#ifdef CONFIG_FAIR_GROUP_SCHED
/*
 * No tracepoint covers both cgroups and autogroups. These two functions do, and
 * cannot be inlined, because their callers are in another compilation unit.
 */
static void on_group_online(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			    struct ftrace_regs *regs)
{
	attach_state((void *)ftrace_regs_get_argument(regs, 0), group_size);
}

static void on_group_gone(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
			  struct ftrace_regs *regs)
{
	detach((void *)ftrace_regs_get_argument(regs, 0));
}

static struct plugsched_hook state_group_hooks[] = {
	{ "free_fair_sched_group", on_group_gone },
	{ "online_fair_sched_group", on_group_online },
	{ }
};

int plugsched_attach_to_groups(size_t size)
{
	int err = prepare(&group_size, size) ?: plugsched_hooks_install(state_group_hooks);
	struct task_group *tg;

	guard(rcu)();

	list_for_each_entry_rcu(tg, &task_groups, list)
		err = err ?: attach_state(tg, size);

	return err;
}

static void remove_group_hooks(void)
{
	plugsched_hooks_remove(state_group_hooks);
}
#else
int plugsched_attach_to_groups(size_t size) { return -EOPNOTSUPP; }
static void remove_group_hooks(void) { }
#endif

void *plugsched_group_state(const struct task_group *tg)
{
	struct state *state = find_state(tg);

	return state ? state->data : NULL;
}

/* The scheduler has stopped, and its teardown hook has run. */
void plugsched_state_release(void)
{
	struct hlist_node *next;
	struct state *state;
	unsigned int i;

	if (!states)
		return;

	if (task_size) {
		unregister_trace_task_newtask(on_new_task, NULL);
		unregister_trace_sched_process_free(on_task_gone, NULL);
	}
	if (group_size)
		remove_group_hooks();

	/* Removing the group hooks has waited for their callers already. */
	tracepoint_synchronize_unregister();

	for (i = 0; i < BIT(STATE_HASH_BITS); i++) {
		hlist_for_each_entry_safe(state, next, &states[i], node)
			kfree(state);
	}

	kvfree(states);
	states = NULL;
	task_size = 0;
	group_size = 0;
}
