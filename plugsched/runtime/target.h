/* SPDX-License-Identifier: GPL-2.0 */
/* What the build knows about the kernel and the edit. tables.py defines it. */
#ifndef _PLUGSCHED_TARGET_H
#define _PLUGSCHED_TARGET_H

/* No other header: each build compiles this, and most of them take half a second. */
#include <linux/types.h>

/* Places in vmlinux are offsets from _text, and hold for this build ID only. */
extern const u8 plugsched_build_id[20];

/* Where a JMP is written, and where it leads. In address order. */
struct plugsched_site {
	const char	*name;
	u32		offset;
	const void	*base;
	u32		target;		/* from base */
};

struct plugsched_range {
	u32		offset;
	u32		size;
};

/* A function, or its cold part, that must not run any more. In address order. */
struct plugsched_body {
	u32		start;
	u32		dead;		/* ENDBR and the ftrace site before this still run */
	u32		end;
	bool		changed;
	bool		split;		/* __schedule(), whose lower half does run */
};

extern const struct plugsched_site plugsched_sites[];
extern const struct plugsched_body plugsched_bodies[];
extern const unsigned int plugsched_nr_sites, plugsched_nr_bodies;

/* The jump labels that sites overlap, and what the test mode overwrites. */
extern const struct plugsched_range plugsched_labels[], plugsched_traps[];
extern const unsigned int plugsched_nr_labels, plugsched_nr_traps;

/* A replaced function in which tasks wait without limit, in vmlinux or in the module. */
struct plugsched_wait {
	const void	*base;
	u32		offset;
	u32		size;
};

/* A boot parameter that the edit adds, removes or handles in another way. */
struct plugsched_parameter {
	const char	*name;
	const char	*handler;
};

extern const struct plugsched_wait plugsched_waits[];
extern const struct plugsched_parameter plugsched_parameters[];
extern const unsigned int plugsched_nr_waits, plugsched_nr_parameters;

/* An operand in the module that boot would have set from a variable of vmlinux. */
struct plugsched_constant {
	u32		operand;	/* from plugsched_text */
	u32		variable;
	u32		size;
};

extern const struct plugsched_constant plugsched_constants[];
extern const unsigned int plugsched_nr_pointers, plugsched_nr_constants;

/* A number or a method in vmlinux to which the edit gives another initial value. */
struct plugsched_value {
	u32		offset;
	u8		size;
	bool		always;		/* else only while it is still .old */
	u64		old;
	const void	*base;
	u64		new;		/* from base */
};

struct plugsched_initcall {
	int (*function)(void);
};

/* What the edit adds to a table that vmlinux has registered. */
struct plugsched_table {
	enum {
		PLUGSCHED_SYSCTL,
		PLUGSCHED_CGROUP_V1,
		PLUGSCHED_CGROUP_V2,
	}		kind;
	const char	*path;		/* of sysctls */
	void		*entries;
	u32		count;
};

extern const struct plugsched_table plugsched_tables[];
extern const unsigned int plugsched_nr_tables;

/* The module's own SCHED_FEAT()s, if it has any, by their numbers. */
struct plugsched_feature {
	bool		on;		/* by default */
	bool		was_on;
	int		former;		/* its number in vmlinux, or -1 */
};

extern const struct plugsched_value plugsched_values[];
extern const struct plugsched_initcall plugsched_initcalls[];
extern const struct plugsched_feature plugsched_features[];
extern const unsigned int plugsched_nr_values, plugsched_nr_initcalls, plugsched_nr_features;
extern void *const plugsched_feature_bits, *const plugsched_feature_keys;

/* The side of a struct that has new fields, by the struct's id. */
struct plugsched_shape {
	u32		size;
	u32		align;
	u32		nr_lists;
	const u32	*lists;		/* the offsets of its list heads */
	bool		in_hole;	/* it lies in the struct's padding, */
	s32		banks[2];	/* at one of these offsets */
};

/* An operand in the module that is to be the offset of a bank, plus the addend. */
struct plugsched_hole_use {
	u32		operand;	/* from plugsched_text */
	u32		size;
	u32		id;
	s64		addend;
};

/* An hrtimer among the new fields. Without a callback, the edit's own hook sets it up. */
struct plugsched_timer {
	u32		id;
	u32		offset;
	void		*callback;
	clockid_t	clock;
	u32		mode;
};

extern const struct plugsched_hole_use plugsched_hole_uses[];
extern const struct plugsched_timer plugsched_timers[];
extern const unsigned int plugsched_nr_hole_uses, plugsched_nr_timers;

enum plugsched_owner {
	PLUGSCHED_TASK,
	PLUGSCHED_RQ,
	PLUGSCHED_GROUP,
	PLUGSCHED_QUEUE,		/* a group's, on one CPU */
	PLUGSCHED_ENTITY,		/* likewise */
	PLUGSCHED_TOPOLOGY,		/* domains, and all that is built with them */
	PLUGSCHED_NR_OWNERS
};

/* Where an object has such a struct. */
struct plugsched_part {
	enum plugsched_owner	owner;
	u32			offset;
	u32			id;
};

extern const struct plugsched_shape plugsched_shapes[];
extern const struct plugsched_part plugsched_parts[];
extern const unsigned int plugsched_nr_shapes, plugsched_nr_parts;

extern const bool plugsched_builds_domains, plugsched_weighs_tasks, plugsched_builds_queues;

/* From an enum that is private to sched_ext. */
extern const int plugsched_scx_disabling, plugsched_scx_disabled;

/* The names of the sites, and the subjects of the patches. One a line. */
extern const char plugsched_functions[], plugsched_patches[];

/* The extracted scheduler's code. The runtime lies outside it. */
extern const char plugsched_text[];
extern const unsigned int plugsched_text_size;

extern const char plugsched_schedule[];

#endif /* _PLUGSCHED_TARGET_H */
