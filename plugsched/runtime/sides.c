// SPDX-License-Identifier: GPL-2.0
/*
 * Side storage: the new fields of each instance of a struct that the edit grew.
 *
 * The GCC plugin turns each use of a new field into a call to plugsched_side(),
 * which cannot fail. fields.c gives objects their sides ahead of that. An object
 * that it cannot know yet, as a group that is being built, gets a spare.
 *
 * Fields that lie in a hole of their struct need no lookup. Their side is empty,
 * and only tells which objects there are to wipe.
 *
 * Readers need only have preemption off. The lock nests inside every other.
 */
#include <linux/hash.h>
#include <linux/rculist.h>
#include <linux/sched/stat.h>
#include <linux/slab.h>

#include "runtime.h"

#define MIN_HASH_BITS	14U

/* Marks a pointer that container_of() has made from a list's head, and so is no instance. */
#define NO_INSTANCE	BIT(BITS_PER_LONG - 1)

struct link {
	struct hlist_node	node;
	const void		*key;
	void			*value;
	unsigned int		id;
};

struct side {
	struct link		forward;	/* from the instance to the data */
	struct link		backward;
	struct list_head	list;		/* of spares, or of the dying */
	unsigned long		undertaker;	/* the context that frees its owner */
	struct rcu_head		rcu;
	u8			space[];
};

static struct pool {
	struct list_head	spares;
	unsigned int		count;
	struct side		*last_resort;
} *pools;

/* The forward buckets, and then the backward ones. */
static struct hlist_head *table;
static unsigned int hash_bits;
static LIST_HEAD(dying);
static DEFINE_RAW_SPINLOCK(lock);

static __always_inline struct hlist_head *bucket(const void *key, bool backward)
{
	return &table[hash_ptr(key, hash_bits) + (backward << hash_bits)];
}

static __always_inline struct link *find_link(const void *key, unsigned int id, bool backward)
{
	struct link *link;

	hlist_for_each_entry_rcu_notrace(link, bucket(key, backward), node) {
		if (likely(link->key == key && link->id == id))
			return link;
	}

	return NULL;
}

static struct side *find(const void *instance, unsigned int id)
{
	struct link *link = find_link(instance, id, false);

	return link ? container_of(link, struct side, forward) : NULL;
}

static struct side *side_alloc(unsigned int id, gfp_t gfp)
{
	const struct plugsched_shape *shape = &plugsched_shapes[id];
	struct side *side;
	unsigned int i;
	void *data;

	side = kzalloc(struct_size(side, space, shape->in_hole ? 0 : shape->size + shape->align),
		       gfp | __GFP_NOWARN);
	if (!side)
		return NULL;

	data = PTR_ALIGN(&side->space[0], shape->align);
	for (i = 0; i < shape->nr_lists; i++)
		INIT_LIST_HEAD(data + shape->lists[i]);
	plugsched_timers_init(data, id);

	side->forward = (struct link){ .value = data, .id = id };
	side->backward = (struct link){ .id = id };

	return side;
}

static void bind(struct side *side, const void *instance)
{
	if (plugsched_shapes[side->forward.id].in_hole)
		side->forward.value = plugsched_hole(instance, side->forward.id);

	side->forward.key = instance;
	side->backward.key = side->forward.value;
	side->backward.value = (void *)instance;
	hlist_add_head_rcu(&side->backward.node, bucket(side->backward.key, true));
	hlist_add_head_rcu(&side->forward.node, bucket(instance, false));
}

static struct side *take_spare(unsigned int id)
{
	struct side *side = list_first_entry_or_null(&pools[id].spares, struct side, list);

	if (side) {
		list_del(&side->list);
		pools[id].count--;
	}

	return side;
}

static unsigned long this_context(void)
{
	return (unsigned long)current + interrupt_context_level();
}

static noinline void *side_slow(const void *instance, unsigned int id)
{
	struct side *side;

	if (!((unsigned long)instance & NO_INSTANCE))
		return (void *)((unsigned long)instance | NO_INSTANCE);

	guard(raw_spinlock_irqsave)(&lock);

	list_for_each_entry(side, &dying, list) {
		if (side->undertaker == this_context() && side->forward.key == instance &&
		    side->forward.id == id)
			return side->forward.value;
	}

	side = find(instance, id);
	if (!side) {
		side = take_spare(id);
		if (side)
			bind(side, instance);
	}
	if (!side) {
		printk_deferred_once(pr_fmt("out of memory: objects share their new fields\n"));
		side = pools[id].last_resort;
	}

	return side->forward.value;
}

notrace void *plugsched_side(const void *instance, unsigned int id)
{
	struct link *link;

	guard(preempt_notrace)();

	link = find_link(instance, id, false);

	return likely(link) ? link->value : side_slow(instance, id);
}

/* For container_of(). plugsched_side() leads back to @data, whether or not that is a side. */
notrace void *plugsched_instance(const void *data, unsigned int id)
{
	struct link *link;

	guard(preempt_notrace)();

	link = find_link(data, id, true);

	return link ? link->value : (void *)((unsigned long)data & ~NO_INSTANCE);
}

/*
 * Give @instance a side, unless it has one. It starts as a copy of that of
 * @model, if there is such. Without memory, or with @gfp 0, a spare is used.
 */
int plugsched_sides_attach(const void *instance, unsigned int id, const void *model, gfp_t gfp)
{
	struct side *side, *original;

	scoped_guard(preempt) {
		if (find(instance, id))
			return 0;
	}

	side = gfp ? side_alloc(id, gfp) : NULL;

	scoped_guard(raw_spinlock_irqsave, &lock) {
		if (find(instance, id))
			break;

		side = side ?: take_spare(id);
		if (!side)
			return -ENOMEM;

		/* The fork itself copies a hole. */
		original = model && !plugsched_shapes[id].in_hole ? find(model, id) : NULL;
		if (original) {
			memcpy(side->forward.value, original->forward.value,
			       plugsched_shapes[id].size);
			plugsched_timers_init(side->forward.value, id);
		}

		bind(side, instance);
		return 0;
	}

	kfree(side);

	return 0;
}

static void bury(struct rcu_head *rcu)
{
	struct side *side = container_of(rcu, struct side, rcu);

	scoped_guard(raw_spinlock_irqsave, &lock) {
		hlist_del_rcu(&side->backward.node);
		list_del(&side->list);
	}

	kfree_rcu(side, rcu);
}

/*
 * The memory of @instance is about to be freed, and then may be another's at once.
 * For a grace period, the code that frees it still finds its side, but nothing else.
 */
void plugsched_sides_retire(const void *instance, unsigned int id)
{
	struct side *side;

	/* First, since a callback looks for the side. */
	scoped_guard(preempt) {
		side = plugsched_nr_timers ? find(instance, id) : NULL;
		if (side)
			plugsched_timers_stop(side->forward.value, id);
	}

	scoped_guard(raw_spinlock_irqsave, &lock) {
		side = find(instance, id);
		if (!side)
			return;

		hlist_del_rcu(&side->forward.node);
		side->undertaker = this_context();
		list_add(&side->list, &dying);
	}

	call_rcu(&side->rcu, bury);
}

/* The current task has finished whatever it was freeing, and may now get the same memory back. */
void plugsched_sides_disown(void)
{
	struct side *side;

	guard(raw_spinlock_irqsave)(&lock);

	list_for_each_entry(side, &dying, list) {
		if (side->undertaker == this_context())
			side->undertaker = 0;
	}
}

static bool visit_bucket(struct hlist_head *head, bool (*fn)(void *data, unsigned int id))
{
	struct link *link;
	bool any = false;

	guard(preempt)();

	hlist_for_each_entry_rcu_notrace(link, head, node)
		any |= fn(link->value, link->id);

	return any;
}

/* Returns whether @fn has returned true for any side. With @pin, its owner cannot go meanwhile. */
bool plugsched_sides_visit(bool (*fn)(void *data, unsigned int id), bool pin)
{
	bool any = false;
	unsigned long i;

	for (i = 0; table && i < BIT(hash_bits); i++) {
		if (hlist_empty(&table[i]))
			continue;

		if (pin) {
			guard(raw_spinlock_irqsave)(&lock);
			any |= visit_bucket(&table[i], fn);
		} else {
			any |= visit_bucket(&table[i], fn);
		}
		cond_resched();
	}

	for (i = 0; pools && i < plugsched_nr_shapes; i++) {
		guard(preempt)();

		if (pools[i].last_resort && !plugsched_shapes[i].in_hole)
			any |= fn(pools[i].last_resort->forward.value, i);
	}

	return any;
}

/* Add @more spares, and beyond those as many as it takes to have @least. */
int plugsched_sides_reserve(unsigned int id, unsigned int more, unsigned int least)
{
	while (more || READ_ONCE(pools[id].count) < least) {
		struct side *side = side_alloc(id, GFP_KERNEL | __GFP_RETRY_MAYFAIL);

		if (!side)
			return -ENOMEM;

		guard(raw_spinlock_irqsave)(&lock);

		list_add(&side->list, &pools[id].spares);
		pools[id].count++;
		more -= !!more;
	}

	return 0;
}

int plugsched_sides_init(void)
{
	unsigned int id;

	hash_bits = order_base_2(2UL * READ_ONCE(nr_threads) * plugsched_nr_parts);
	hash_bits = max(hash_bits, MIN_HASH_BITS);
	table = kvcalloc(2UL << hash_bits, sizeof(*table), GFP_KERNEL);
	pools = kcalloc(plugsched_nr_shapes, sizeof(*pools), GFP_KERNEL);

	for (id = 0; pools && id < plugsched_nr_shapes; id++)
		INIT_LIST_HEAD(&pools[id].spares);
	if (!table || !pools)
		return -ENOMEM;

	for (id = 0; id < plugsched_nr_shapes; id++) {
		pools[id].last_resort = side_alloc(id, GFP_KERNEL);
		if (!pools[id].last_resort)
			return -ENOMEM;
	}

	return 0;
}

/* Nothing uses the sides any more. Safe also after plugsched_sides_init() has failed. */
void plugsched_sides_exit(void)
{
	struct side *side, *next;
	struct hlist_node *node;
	unsigned long i;

	/* For the burials. */
	rcu_barrier();

	for (i = 0; table && i < BIT(hash_bits); i++) {
		hlist_for_each_entry_safe(side, node, &table[BIT(hash_bits) + i], backward.node)
			kfree(side);
		cond_resched();
	}

	for (i = 0; pools && i < plugsched_nr_shapes; i++) {
		list_for_each_entry_safe(side, next, &pools[i].spares, list)
			kfree(side);
		kfree(pools[i].last_resort);
	}

	kvfree(table);
	kfree(pools);
	table = NULL;
	pools = NULL;
}
