/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _WITNESS_H
#define _WITNESS_H

#include <plugsched.h>

#define WITNESS_SITES	16

DECLARE_STATIC_KEY_FALSE(witness_counting);
DECLARE_PER_CPU(unsigned long[WITNESS_SITES], witness_hits);

void witness_wait(void);
void witness_tick(struct task_struct *p);

static __always_inline void witness_hit(int site)
{
	if (static_branch_unlikely(&witness_counting))
		this_cpu_inc(witness_hits[site]);
}

#endif /* _WITNESS_H */
