/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The parts of vmlinux that no public header declares. The runtime reaches
 * them, like every unexported symbol, through livepatch relocations.
 */
#ifndef _PLUGSCHED_VMLINUX_H
#define _PLUGSCHED_VMLINUX_H

#include <linux/list.h>
#include <linux/mutex.h>

extern const char __start_notes[], __stop_notes[];

extern struct mutex klp_mutex;
extern struct list_head klp_patches;

extern struct mutex kprobe_mutex;
extern struct list_head kprobe_blacklist;

struct notifier_block;

int jump_label_module_notify(struct notifier_block *self, unsigned long state, void *module);
int static_call_module_notify(struct notifier_block *self, unsigned long state, void *module);

struct ctl_table;
struct rq;
struct sched_entity;

int dequeue_entities(struct rq *rq, struct sched_entity *se, int flags);
int sched_rt_handler(struct ctl_table *table, int write, void *text, size_t *size, loff_t *at);
extern struct static_key __cfs_bandwidth_used;

extern struct mutex scx_enable_mutex;
extern atomic_t scx_enable_state_var;

#endif /* _PLUGSCHED_VMLINUX_H */
