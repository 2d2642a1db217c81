// SPDX-License-Identifier: GPL-2.0
/* KUnit tests for sparsemask.h. */
#include <kunit/test.h>
#include <linux/bitmap.h>
#include <linux/prandom.h>

#include "sparsemask.h"

#define MAX_BITS	67

KUNIT_DEFINE_ACTION_WRAPPER(free_mask, kfree, const void *);

static struct sparsemask *new_mask(struct kunit *test, unsigned int size)
{
	struct sparsemask *mask = sparsemask_alloc(size, NUMA_NO_NODE);

	KUNIT_ASSERT_NOT_NULL(test, mask);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, free_mask, mask), 0);

	return mask;
}

static void starts_clear(struct kunit *test)
{
	for (unsigned int size = 0; size <= MAX_BITS; size++)
		KUNIT_EXPECT_EQ(test, sparsemask_next(new_mask(test, size), 0, size), size);
}

static void chunks_do_not_share_a_line(struct kunit *test)
{
	struct sparsemask *mask = new_mask(test, MAX_BITS);

	sparsemask_assign(mask, SPARSEMASK_CHUNK_BITS, true);
	KUNIT_EXPECT_EQ(test, mask->chunks[0].bits, 0);
	KUNIT_EXPECT_EQ(test, mask->chunks[1].bits, 1);
	KUNIT_EXPECT_GE(test, sizeof(mask->chunks[0]), SMP_CACHE_BYTES);
	KUNIT_EXPECT_TRUE(test, IS_ALIGNED((unsigned long)mask->chunks, SMP_CACHE_BYTES));
}

static void one_bit_in_every_range(struct kunit *test)
{
	struct sparsemask *mask = new_mask(test, MAX_BITS);
	unsigned int bit, start, end;

	for (bit = 0; bit < MAX_BITS; bit++) {
		sparsemask_assign(mask, bit, true);
		for (end = 0; end <= MAX_BITS; end++) {
			for (start = 0; start <= MAX_BITS; start++)
				KUNIT_ASSERT_EQ(test, sparsemask_next(mask, start, end),
						start <= bit && bit < end ? bit : end);
		}
		sparsemask_assign(mask, bit, false);
	}
}

static void agrees_with_a_bitmap(struct kunit *test)
{
	struct sparsemask *mask = new_mask(test, MAX_BITS);
	DECLARE_BITMAP(plain, MAX_BITS) = { };
	struct rnd_state random;

	prandom_seed_state(&random, 1);

	for (int step = 0; step < 10000; step++) {
		unsigned int bit = prandom_u32_state(&random) % MAX_BITS;
		unsigned int start = prandom_u32_state(&random) % MAX_BITS;
		bool value = !(prandom_u32_state(&random) % 8);

		sparsemask_assign(mask, bit, value);
		__assign_bit(bit, plain, value);
		KUNIT_ASSERT_EQ(test, sparsemask_next(mask, start, MAX_BITS),
				find_next_bit(plain, MAX_BITS, start));
	}
}

static struct kunit_case sparsemask_cases[] = {
	KUNIT_CASE(starts_clear),
	KUNIT_CASE(chunks_do_not_share_a_line),
	KUNIT_CASE(one_bit_in_every_range),
	KUNIT_CASE(agrees_with_a_bitmap),
	{ }
};

static struct kunit_suite sparsemask_suite = {
	.name		= "sparsemask",
	.test_cases	= sparsemask_cases,
};

kunit_test_suite(sparsemask_suite);

MODULE_DESCRIPTION("KUnit tests for the scheduler's sparse bitmap");
MODULE_LICENSE("GPL");
