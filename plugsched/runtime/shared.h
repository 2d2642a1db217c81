/* SPDX-License-Identifier: GPL-2.0 */
/*
 * How the runtimes of different modules work together.
 *
 * Modules from different releases of plugsched meet through these structures.
 * Members may be added at the end, with a new version. Nothing may change.
 */
#ifndef _PLUGSCHED_SHARED_H
#define _PLUGSCHED_SHARED_H

#include <linux/module.h>

#define PLUGSCHED_VERSION	1

/* The record is the livepatch shadow variable of klp_mutex with this ID. */
#define PLUGSCHED_RECORD_ID	0x706c756773636864UL

/* What a successor calls to replace a running scheduler, in this order. */
struct plugsched_scheduler {
	struct module	*module;	/* the successor drops its reference */
	unsigned long	text_start;
	unsigned long	text_end;

	int (*map)(void);
	int (*check_restore)(void);	/* under text_mutex */
	void (*restore)(unsigned int part, unsigned int parts);	/* on each stopped CPU */
	void (*unmap)(void);		/* also if map() failed */
	void (*retire)(void);		/* only after restore() */
};

/* Exists while a module is switching or running. Protected by klp_mutex. */
struct plugsched_record {
	u32					version;
	const struct plugsched_scheduler	*running;
};

/*
 * A module may offer a way back to itself, for a successor whose trial fails:
 * the shadow variable of its struct module with this ID. Both members are called
 * under klp_mutex.
 */
#define PLUGSCHED_RESUME_ID	0x706c756772736d65UL

typedef int (*plugsched_resume_t)(void);

struct plugsched_offer {
	bool			(*unconfirmed)(void);	/* itself on trial: do not go back */
	plugsched_resume_t	resume;
};

/*
 * A module has a shadow variable with this ID, and no content, if its scheduler keeps
 * the run queues just as the built-in one does. Between two such schedulers, a switch
 * leaves the queues alone. A runtime that does not know of it rebuilds them.
 */
#define PLUGSCHED_SAME_QUEUES_ID	0x706c756771756575UL

/*
 * A module's shadow variable with this ID holds the function that does what its SysRq
 * key does. Its predecessor keeps the key until it is retired, and passes a press on.
 */
#define PLUGSCHED_ABORT_ID	0x706c756761627274UL

typedef void (*plugsched_abort_t)(void);

/*
 * A module's shadow variable with this ID holds a function that tells whether a task at an
 * address can be moved out by a signal. A runtime that does not know of it finds the task busy.
 */
#define PLUGSCHED_WAITS_ID	0x706c756777616974UL

typedef bool (*plugsched_waits_at_t)(unsigned long address);

/*
 * A module that has new fields in padding has a shadow variable with this ID: an int, 0 or 1,
 * which says in which bank. objects/holes.py tells where the banks are.
 */
#define PLUGSCHED_BANK_ID	0x706c756762616e6bUL

#endif /* _PLUGSCHED_SHARED_H */
