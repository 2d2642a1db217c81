/* SPDX-License-Identifier: GPL-2.0 */
/* The timers of edits.compact(), written as for a kernel that is going to be rebuilt. */
static enum hrtimer_restart on_beat(struct hrtimer *timer)
{
	container_of(timer, struct rq, beat)->beats++;
	hrtimer_forward_now(timer, 10 * NSEC_PER_MSEC);

	return HRTIMER_RESTART;
}

static void beat_rq_init(struct rq *rq)
{
	struct hrtimer *timer = &rq->beat;

	SET_UP(timer, on_beat);
}

static enum hrtimer_restart on_nag(struct hrtimer *timer)
{
	container_of(timer, struct task_struct, rt.nag)->rt.nags++;
	hrtimer_forward_now(timer, 10 * NSEC_PER_MSEC);

	return HRTIMER_RESTART;
}

static void nag_task_init(struct task_struct *p)
{
	struct hrtimer *timer = &p->rt.nag;

	SET_UP(timer, on_nag);
}

/* Nothing here ever stops them. */
static void beats_tick(struct rq *rq, struct task_struct *p)
{
	if (!hrtimer_active(&rq->beat))
		hrtimer_start(&rq->beat, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);

	if (p->mm && !hrtimer_active(&p->rt.nag))
		hrtimer_start(&p->rt.nag, NSEC_PER_MSEC, HRTIMER_MODE_REL_PINNED_HARD);
}
