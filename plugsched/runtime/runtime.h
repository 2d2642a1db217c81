/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _PLUGSCHED_RUNTIME_H
#define _PLUGSCHED_RUNTIME_H

#include <linux/buildid.h>
#include <linux/ctype.h>
#include <linux/ftrace.h>
#include <linux/hrtimer.h>
#include <linux/jump_label.h>
#include <linux/sched.h>
#include <linux/static_call.h>
#include <asm/sections.h>

#include "compat.h"
#include "shared.h"
#include "target.h"
#include "vmlinux.h"

/* A pointer in the initial value of a new per-CPU variable. extract.py writes these. */
struct plugsched_pointer {
	void * __percpu	*place;
	void		*value;
};

extern const struct plugsched_pointer plugsched_pointers[];

/* klp.py defines these for late.c. */
extern struct jump_entry plugsched_late_labels[], plugsched_late_labels_end[];
extern struct static_call_site plugsched_late_calls[], plugsched_late_calls_end[];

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

/* How the layers above a switch learn that this scheduler runs, and that it has stopped. */
struct plugsched_observer {
	void (*begin)(void);	/* in the pause, on one CPU, before any task runs */
	void (*end)(void);	/* after the pause, whichever module's it was */
};

struct plugsched_switch {
	const struct plugsched_observer *observer;
	const struct plugsched_scheduler *from;	/* NULL for the built-in one */
	bool		enter;			/* else go to the built-in one */
	bool		rebuild;		/* the run queues */
	plugsched_waits_at_t from_waits_at;	/* or NULL */

	unsigned int	tries;
	unsigned int	nr_held;
	int		error;
	struct plugsched_attempt last;
};

static inline void *plugsched_address(u32 offset)
{
	return _text + offset;
}

static inline void plugsched_obstacle(struct plugsched_switch *sw, const char *text)
{
	strscpy(sw->last.obstacle, text, sizeof(sw->last.obstacle));
}

/* A task names itself, and must not add lines to a report. */
static inline void plugsched_copy_comm(char *name, const struct task_struct *p)
{
	for (strscpy(name, p->comm, TASK_COMM_LEN); *name; name++)
		*name = isascii(*name) && isprint(*name) ? *name : '?';
}

/*
 * Every file has a section below, from the lowest layer to the highest. A file
 * uses only the sections that come before its own, and reaches the later ones
 * through callbacks alone. test_runtime_layers.py holds the code to this order.
 */

/* Layer 1: the parts of the kernel that a switch reads and changes. */

/* record.c */
struct plugsched_record *plugsched_record_open(void);
void plugsched_record_close(struct plugsched_record *record);
bool plugsched_running(void);
struct module *plugsched_get_resumable(plugsched_resume_t *resume);
void plugsched_abort_running(void);
int plugsched_record_init(void);
void plugsched_record_exit(void);
bool plugsched_needs_rebuild(struct module *module);
bool plugsched_waits_at(unsigned long address);
plugsched_waits_at_t plugsched_waits_of(struct module *module);
void plugsched_bank_publish(int bank);
int plugsched_bank_of(struct module *module);

/* cmdline.c */
int plugsched_cmdline_check(void);

/* late.c */
int plugsched_late_register(void);

/* alias.c */
struct jump_entry;

int plugsched_alias_map(void);
void plugsched_alias_unmap(void);
void *plugsched_alias_text(u32 offset);
void *plugsched_alias_data(u32 offset);
struct jump_entry *plugsched_alias_label(struct jump_entry *entry);

/* traps.c */
int plugsched_traps_init(void);
void plugsched_traps_exit(void);
void plugsched_traps_write(bool set);

/* text.c */
int plugsched_text_init(void);
void plugsched_text_exit(void);
void plugsched_text_redirect(unsigned int part, unsigned int parts);
int plugsched_text_check_restore(void);
void plugsched_text_restore(unsigned int part, unsigned int parts);

/* values.c */
int plugsched_values_init(void);
void plugsched_values_exit(void);
void plugsched_values_apply(void);
void plugsched_values_restore(void);

/* features.c */
void plugsched_features_import(void);
void plugsched_key_enable(struct static_key *key);
void plugsched_key_disable(struct static_key *key);
void plugsched_key_enable_cpuslocked(struct static_key *key);
void plugsched_key_disable_cpuslocked(struct static_key *key);

/* derived.c */
struct plugsched_slices {
	unsigned int	ns[3];
};

struct plugsched_slices plugsched_slices_get(void);
void plugsched_slices_set(struct plugsched_slices values);
void plugsched_derived_prepare(void);
void plugsched_derived_update(void);

/* initcalls.c */
struct ctl_table;
struct ctl_table_header;

void plugsched_initcalls_run(void);
void plugsched_initcalls_undo(void);
void plugsched_initcalls_forget(void);
void plugsched_initcalls_exit(void);
void plugsched_unregister_sysctl(struct ctl_table_header *header);
struct ctl_table_header *plugsched_register_sysctl(const char *path, struct ctl_table *table,
						   size_t size);
void plugsched_register_sysctl_init(const char *path, struct ctl_table *table, const char *name,
				    size_t size);
struct dentry *plugsched_debugfs_create_dir(const char *name, struct dentry *parent);
struct dentry *plugsched_debugfs_create_file(const char *name, umode_t mode, struct dentry *parent,
					     void *data, const struct file_operations *fops);
struct dentry *plugsched_debugfs_create_file_full(const char *name, umode_t mode,
						  struct dentry *parent, void *data,
						  const void *aux,
						  const struct file_operations *fops);

/* quotas.c */
void plugsched_quotas_begin(struct plugsched_switch *sw);
void plugsched_quotas_end(void);
void plugsched_visit_throttled(void (*fn)(struct cfs_rq *cfs_rq));

/* queues.c */
void plugsched_visit_queued(void (*fn)(struct task_struct *p, void *arg), void *arg);
unsigned int plugsched_dequeue_all(struct list_head *tasks);
void plugsched_enqueue_all(struct list_head *tasks);

/* unwind.c */
bool plugsched_unwind(struct task_struct *p, bool (*fn)(void *arg, unsigned long address),
		      void *arg);

/* stacks.c */
unsigned long plugsched_stacks_obstacle(struct task_struct *p, const struct plugsched_switch *sw);
int plugsched_stacks_begin(struct plugsched_switch *sw);
bool plugsched_stacks_overflowed(void);
void plugsched_stacks_rewind(void);
void plugsched_stacks_inspect(struct plugsched_switch *sw);
void plugsched_stacks_end(void);
u64 plugsched_first_stopped(void);

/* holds.c */
void plugsched_holds_take(struct plugsched_switch *sw);
void plugsched_holds_release(void);
void plugsched_holds_exit(void);

/* probes.c */
int plugsched_probes_init(void);
void plugsched_probes_exit(void);
int plugsched_probes_check(struct plugsched_switch *sw);
void plugsched_probes_warn(void);
void plugsched_probes_forbid(void);
void plugsched_probes_allow(void);
void plugsched_trace_exit(void *data, bool is_switch);

/* fixups.c */
void plugsched_fixups_apply(void);

/* domains.c */
void plugsched_domains_rebuild(void);

/* ext.c */
int plugsched_ext_exclude(struct plugsched_switch *sw);
void plugsched_ext_admit(void);

/* hooks.c */
struct plugsched_hook {
	char			*function;
	ftrace_func_t		callback;
	struct ftrace_ops	ops;
};

int plugsched_hooks_install(struct plugsched_hook *hook);
void plugsched_hooks_remove(struct plugsched_hook *hook);

/* holes.c */
void plugsched_holes_choose(struct module *predecessor);
void *plugsched_hole(const void *instance, unsigned int id);
bool plugsched_hole_is_dirty(void *data, unsigned int id);
bool plugsched_hole_wipe(void *data, unsigned int id);

/* timers.c */
void plugsched_timers_init(void *data, unsigned int id);
bool plugsched_timers_stop(void *data, unsigned int id);

/* sides.c */
int plugsched_sides_init(void);
void plugsched_sides_exit(void);
int plugsched_sides_reserve(unsigned int id, unsigned int more, unsigned int least);
int plugsched_sides_attach(const void *instance, unsigned int id, const void *model, gfp_t gfp);
void plugsched_sides_retire(const void *instance, unsigned int id);
void plugsched_sides_disown(void);
bool plugsched_sides_visit(bool (*fn)(void *data, unsigned int id), bool pin);
void *plugsched_side(const void *instance, unsigned int id);
void *plugsched_instance(const void *data, unsigned int id);

/* fields.c */
int plugsched_fields_attach(struct module *predecessor);
void plugsched_fields_adopt_exiting(void);
void plugsched_fields_stop_timers(void);
void plugsched_fields_detach(void);
bool plugsched_fields_starved(void);
int plugsched_admit_task(struct task_struct *p);
int plugsched_admit_group(struct task_group *tg);
int plugsched_admit_domains(void *unused);

/* state.c */
void plugsched_state_release(void);

/* Layer 2: one switch. It knows nothing of trials. */

/* pause.c */
int plugsched_pause_prepare(struct plugsched_switch *sw);
int plugsched_pause(struct plugsched_switch *sw);
void plugsched_pause_finish(struct plugsched_switch *sw);

/* switch.c */
int plugsched_switch(struct plugsched_switch *sw, unsigned int timeout_ms);

/* request.c */
int plugsched_request(bool enabled, const struct plugsched_observer *observer);
ssize_t plugsched_request_show(char *buf);
ssize_t plugsched_request_show_pause(char *buf);

/* Layer 3: trials and the watchdog, which switch back if a scheduler fails. */

#define PLUGSCHED_MAX_TRIAL	86400
#define PLUGSCHED_UNDO_PRIO	(MAX_RT_PRIO - 2)

/* dues.c */
#define PLUGSCHED_FOR_EVER	U64_MAX

int plugsched_dues_start(void);
void plugsched_dues_stop(void);
void plugsched_dues_survey(void);
u64 plugsched_due_ns(struct task_struct *p);

/* waits.c */
struct plugsched_scan {
	unsigned int	period_ms;
	bool		any_cause;	/* no wait is due, and exiting tasks count too */

	/* Called under RCU, for each task that has waited for longer than is due. */
	void (*fn)(struct task_struct *p, unsigned int overdue_ms);
};

void plugsched_waits_scan(const struct plugsched_scan *scan);
void plugsched_waits_forget(void);

/* rescue.c */
unsigned int plugsched_rescue(unsigned int elapsed_ms);
void plugsched_rescue_end(void);

/* verdict.c */
enum plugsched_state {
	PLUGSCHED_NONE,
	PLUGSCHED_ARMED,	/* the switch is under way */
	PLUGSCHED_ON_TRIAL,
	PLUGSCHED_KEPT,		/* it runs, and is not on trial */

	/* A switch that somebody asked for has ended one of those two. */
	PLUGSCHED_ENDED,
	PLUGSCHED_LEFT,

	/* The scheduler has failed, and is rolled back. */
	PLUGSCHED_EXPIRED,
	PLUGSCHED_STARVED,
	PLUGSCHED_REJECTED,
	PLUGSCHED_ABORTED,	/* by SysRq */
};

extern struct wait_queue_head plugsched_verdict_wait;

enum plugsched_state plugsched_verdict(void);
void plugsched_verdict_set(enum plugsched_state state);
bool plugsched_verdict_change(enum plugsched_state from, enum plugsched_state to);
bool plugsched_verdict_fail(enum plugsched_state failure);
bool plugsched_verdict_is_open(void);
bool plugsched_verdict_is_failure(void);

/* sysrq.c */
void plugsched_abort(void);
bool plugsched_sysrq_take(void);
void plugsched_sysrq_release(void);

/* guard.c */
struct plugsched_guard {
	unsigned int		seconds;	/* of the trial, or 0 */
	unsigned long		deadline;
	bool			confirmed;
	bool			undone;

	/* The scheduler that ran before a trial, if it can be gone back to. */
	struct module		*fallback;
	plugsched_resume_t	resume;
	char			fallback_name[MODULE_NAME_LEN];

	pid_t			starved_pid;
	char			starved_comm[TASK_COMM_LEN];
	unsigned int		rescues;
};

extern struct plugsched_guard plugsched_guard;

int plugsched_guard_start(unsigned int seconds);
void plugsched_guard_reap(void);
int plugsched_guard_switch(bool enabled);
bool plugsched_guard_unconfirmed(void);
unsigned int plugsched_guard_rollbacks(void);

/* trial.c */
int plugsched_set_enabled(bool enabled);
int plugsched_resume(void);
int plugsched_trial_start(unsigned int seconds);
int plugsched_trial_confirm(void);
int plugsched_trial_reject(void);
void plugsched_trial_exit(void);
ssize_t plugsched_trial_show(char *buf);

/* Layer 4: what the module offers to other modules, and to the operator. */

/* resume.c */
int plugsched_resume_init(void);
void plugsched_resume_exit(void);

/* main.c */

#endif /* _PLUGSCHED_RUNTIME_H */
