/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _PLUGSCHED_RUNTIME_H
#define _PLUGSCHED_RUNTIME_H

#include <linux/ctype.h>
#include <linux/sched.h>
#include <asm/sections.h>

#include "shared.h"
#include "target.h"
#include "vmlinux.h"

/* Not KBUILD_MODNAME: the runtime is compiled once for all of a kernel's modules. */
#undef pr_fmt
#define pr_fmt(fmt) "%s: " fmt, THIS_MODULE->name

enum plugsched_phase {
	PLUGSCHED_STOP,
	PLUGSCHED_INSPECT,
	PLUGSCHED_DEQUEUE,
	PLUGSCHED_PATCH,
	PLUGSCHED_ENQUEUE,
	PLUGSCHED_NR_PHASES
};

/* What one pause did, or why it did nothing. */
struct plugsched_attempt {
	u64		phase_ns[PLUGSCHED_NR_PHASES];
	atomic_t	nr_inspected;
	atomic_t	nr_requeued;

	atomic_t	blocked;		/* the first to set it fills in the rest */
	pid_t		blocker_pid;
	char		blocker_comm[TASK_COMM_LEN];
	char		obstacle[192];
};

struct plugsched_switch {
	const struct plugsched_scheduler *from;	/* NULL for the built-in one */
	bool		enter;			/* else go to the built-in one */

	unsigned int	tries;
	int		error;
	struct plugsched_attempt last;
};

static inline void *plugsched_address(u32 offset)
{
	return _text + offset;
}

/* A task names itself, and must not add lines to a report. */
static inline void plugsched_copy_comm(char *name, const struct task_struct *p)
{
	for (strscpy(name, p->comm, TASK_COMM_LEN); *name; name++)
		*name = isascii(*name) && isprint(*name) ? *name : '?';
}

/* main.c */
int plugsched_set_enabled(bool enabled);

/* trial.c */
#define PLUGSCHED_MAX_TRIAL	86400
#define PLUGSCHED_UNDO_PRIO	(MAX_RT_PRIO - 2)

int plugsched_trial_start(unsigned int seconds);
void plugsched_trial_begin(void);
int plugsched_trial_confirm(void);
void plugsched_trial_end(void);
void plugsched_trial_reap(void);
bool plugsched_trial_unconfirmed(void);
ssize_t plugsched_trial_show(char *buf);

/* waits.c */
struct plugsched_scan {
	unsigned int	period_ms;
	bool		any_cause;	/* count quotas, priorities and exiting tasks too */

	/* Called under RCU, for each task that has waited since the previous scan. */
	void (*fn)(struct task_struct *p, unsigned int waited_ms);
};

void plugsched_waits_scan(const struct plugsched_scan *scan);
unsigned int plugsched_waits_due_ms(struct task_struct *p);
void plugsched_waits_forget(void);

/* rescue.c */
unsigned int plugsched_rescue(unsigned int elapsed_ms);
void plugsched_rescue_end(void);

/* resume.c */
int plugsched_resume_init(void);
void plugsched_resume_exit(void);
struct module *plugsched_get_resumable(plugsched_resume_t *resume);

/* switch.c */
bool plugsched_running(void);
int plugsched_switch(struct plugsched_switch *sw, unsigned int timeout_ms);

/* pause.c */
int plugsched_pause_prepare(struct plugsched_switch *sw);
int plugsched_pause(struct plugsched_switch *sw);
void plugsched_pause_finish(struct plugsched_switch *sw);

/* stacks.c */
int plugsched_stacks_begin(struct plugsched_switch *sw);
bool plugsched_stacks_overflowed(void);
void plugsched_stacks_rewind(void);
void plugsched_stacks_inspect(struct plugsched_switch *sw);
void plugsched_stacks_end(void);
u64 plugsched_first_stopped(void);

/* queues.c */
void plugsched_visit_queued(void (*fn)(struct task_struct *p, void *arg), void *arg);
unsigned int plugsched_dequeue_all(struct list_head *tasks);
void plugsched_enqueue_all(struct list_head *tasks);

/* text.c */
int plugsched_text_init(void);
void plugsched_text_exit(void);
int plugsched_text_map(void);
void plugsched_text_unmap(void);
void *plugsched_text_writable(u32 offset);
void plugsched_text_redirect(unsigned int part, unsigned int parts);
int plugsched_text_check_restore(void);
void plugsched_text_restore(unsigned int part, unsigned int parts);

/* traps.c */
int plugsched_traps_init(void);
void plugsched_traps_exit(void);
void plugsched_traps_write(bool set);

/* ext.c */
int plugsched_ext_exclude(struct plugsched_switch *sw);
void plugsched_ext_admit(void);

/* state.c */
void plugsched_state_release(void);

/* probes.c */
int plugsched_probes_init(void);
void plugsched_probes_exit(void);
int plugsched_probes_check(struct plugsched_switch *sw);
void plugsched_probes_warn(void);
void plugsched_probes_forbid(void);
void plugsched_probes_allow(void);

#endif /* _PLUGSCHED_RUNTIME_H */
