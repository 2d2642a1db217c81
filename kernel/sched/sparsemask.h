/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A bitmap that many CPUs write at once.
 *
 * A cpumask packs 512 CPUs into a cache line, which then bounces between all
 * of them. A sparsemask keeps SPARSEMASK_CHUNK_BITS bits in each line: a
 * writer contends with that many neighbours at most, and a reader still skips
 * that many clear bits with one load.
 *
 * Updates are atomic and unordered. A reader gets a hint, which it has to
 * confirm under whatever lock protects the real state.
 */
#ifndef _KERNEL_SCHED_SPARSEMASK_H
#define _KERNEL_SCHED_SPARSEMASK_H

#include <linux/bitops.h>
#include <linux/cache.h>
#include <linux/overflow.h>
#include <linux/slab.h>

#define SPARSEMASK_CHUNK_BITS	8

struct sparsemask_chunk {
	unsigned long		bits;
} ____cacheline_aligned_in_smp;

struct sparsemask {
	unsigned int		size;
	struct sparsemask_chunk	chunks[];
};

/* Returns a mask of @size clear bits, to be freed with kfree(), or NULL. */
static inline struct sparsemask *sparsemask_alloc(unsigned int size, int node)
{
	unsigned int chunks = DIV_ROUND_UP(size, SPARSEMASK_CHUNK_BITS);
	struct sparsemask *mask;

	mask = kzalloc_node(struct_size(mask, chunks, chunks), GFP_KERNEL, node);
	if (mask)
		mask->size = size;

	return mask;
}

/* A frequent writer can keep the chunk of its bit at hand. */
static inline struct sparsemask_chunk *sparsemask_chunk(struct sparsemask *mask, unsigned int bit)
{
	return &mask->chunks[bit / SPARSEMASK_CHUNK_BITS];
}

static inline void
sparsemask_chunk_assign(struct sparsemask_chunk *chunk, unsigned int bit, bool value)
{
	assign_bit(bit % SPARSEMASK_CHUNK_BITS, &chunk->bits, value);
}

static inline void sparsemask_assign(struct sparsemask *mask, unsigned int bit, bool value)
{
	sparsemask_chunk_assign(sparsemask_chunk(mask, bit), bit, value);
}

/* Clears @bit, and returns whether it was set. This one is fully ordered. */
static inline bool sparsemask_take(struct sparsemask *mask, unsigned int bit)
{
	return test_and_clear_bit(bit % SPARSEMASK_CHUNK_BITS, &sparsemask_chunk(mask, bit)->bits);
}

/*
 * Returns the first bit in [@bit, @end) that is set in @mask but not in the
 * ordinary bitmap @except, or @end if there is none. @except may be NULL.
 */
static __always_inline unsigned int
sparsemask_next_except(const struct sparsemask *mask, const unsigned long *except,
		       unsigned int bit, unsigned int end)
{
	while (bit < end) {
		unsigned long bits = READ_ONCE(mask->chunks[bit / SPARSEMASK_CHUNK_BITS].bits);

		bits >>= bit % SPARSEMASK_CHUNK_BITS;
		if (bits && except)
			bits &= ~(READ_ONCE(except[BIT_WORD(bit)]) >> (bit % BITS_PER_LONG));
		if (bits)
			return min_t(unsigned int, bit + __ffs(bits), end);

		bit = round_up(bit + 1, SPARSEMASK_CHUNK_BITS);
	}

	return end;
}

/* Returns the first set bit in [@bit, @end), or @end if there is none. */
static inline unsigned int
sparsemask_next(const struct sparsemask *mask, unsigned int bit, unsigned int end)
{
	return sparsemask_next_except(mask, NULL, bit, end);
}

#endif /* _KERNEL_SCHED_SPARSEMASK_H */
