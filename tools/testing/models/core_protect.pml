/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The protocol of kernel/sched/core_protect.c, for CPUS siblings that all run
 * one tenant's tasks, or idle. Each statement is one access to shared memory.
 *
 * Stores to a CPU's place go through a store buffer, as on x86, so a missing
 * barrier shows. A kick arrives at any time while its target has interrupts on.
 *
 * Each CPU enters the kernel of its own accord at most ENTRIES times. After
 * that, everything has to come to rest in user mode or idle. So a deadlock and
 * a livelock both show as a fair cycle without progress.
 *
 * STRICT selects that mode. With PICKS, two siblings also make core-wide picks
 * among the host and two tenants, and a pick may leave the sibling idle, as on a
 * solo core. With FLUSH, two siblings track what the L1D holds. Each NO_...
 * removes one ingredient, as a control.
 */
#ifndef CPUS
#define CPUS	2
#endif
#ifndef ENTRIES
#define ENTRIES	2
#endif

mtype = { OUTSIDE, INSIDE, TRUSTED, UNTRUSTED, IDLE, HOST, TENANT, STRANGER };

mtype place[CPUS] = OUTSIDE;	/* as the others see it */
mtype buffered[CPUS] = 0;	/* a store that they do not see yet */
bool kick[CPUS];

bool in_user[CPUS];
bool in_body[CPUS];		/* past the entry hook, handling secrets */
bool at_rest[CPUS];

#ifdef PICKS
#define PICKING	true
mtype runs[CPUS] = IDLE;
#else
#define PICKING	false
mtype runs[CPUS] = TENANT;
#endif
mtype due[CPUS] = IDLE;		/* what a sibling has picked for it */
bool marked[CPUS];		/* for rescheduling */

bool uncleared[CPUS];		/* its buffers hold secrets */
bool unflushed[CPUS];		/* a sibling has put secrets into the L1D */
byte exits[CPUS];

#define other	(1 - self)
#define SPARE	(entries < ENTRIES)

inline barrier()
{
	buffered[self] == 0
}

/* core_protect_publish(). The count is stored first, so it needs no buffer. */
inline store(value)
{
	atomic {
#if defined(FLUSH) && defined(NO_COUNT_EXITS)
		exits[self] = exits[self] + (value == INSIDE && !inside);
		inside = value == INSIDE;
#elif defined(FLUSH)
		exits[self] = exits[self] + (value != INSIDE && inside);
		inside = value == INSIDE;
#endif
		buffered[self] = value
	}
}

inline publish(value)
{
	store(value);
#ifndef NO_BARRIER
	barrier()
#endif
}

inline go_outside(where)
{
#ifndef NO_CLEAR
	uncleared[self] = false;
#endif
	store(where)
}

/* core_protect_go_inside(), and then the kernel's work. */
inline enter()
{
#ifdef NO_PUBLISH_FIRST
	for (cpu : 0 .. CPUS - 1) {
		if
		:: cpu != self -> kick[cpu] = true; place[cpu] != UNTRUSTED
		:: else
		fi
	}
#endif
	publish(INSIDE);

	for (cpu : 0 .. CPUS - 1) {
		if
		:: cpu != self && place[cpu] == UNTRUSTED -> kick[cpu] = true
		:: else
		fi
	}
#ifdef STRICT
	for (cpu : 0 .. CPUS - 1) {
		cpu == self || place[cpu] != UNTRUSTED
	}
#endif
	atomic {
		in_body[self] = true;
#ifdef FLUSH
		uncleared[self] = true;
		unflushed[other] = true
#endif
	};
	in_body[self] = false
}

/* An interrupt from any source runs a pending kick, or leaves it for the next one. */
inline take_kick()
{
	enter();
	barrier();
	kick[self] = false
}

/* core_protect_blocked() */
inline look()
{
	blocked = false;
	for (cpu : 0 .. CPUS - 1) {
#ifndef NO_KICK_WAIT
		blocked = blocked || kick[cpu];
#endif
#ifdef NO_TRUSTED_WAIT
		blocked = blocked || (cpu != self && place[cpu] == INSIDE)
#else
		blocked = blocked || (cpu != self && (place[cpu] == INSIDE || place[cpu] == TRUSTED))
#endif
	}
}

/* core_protect_is_alone() */
inline look_for_company()
{
#ifdef STRICT
	skip
#else
	alone = true;
#ifndef NO_IDLE_CHECK
	for (cpu : 0 .. CPUS - 1) {
		alone = alone && (cpu == self || place[cpu] == IDLE)
	}
#endif
#endif
}

/* pick_next_task(), under the core-wide lock */
inline schedule()
{
	atomic {
		if
		:: marked[self] && !fresh -> runs[self] = due[self]
		:: !marked[self] && !fresh
		:: fresh ->
			if
			:: runs[self] = HOST
			:: runs[self] = (self -> TENANT : STRANGER)
			fi;
			if
			:: due[other] = runs[self]
			:: due[other] = IDLE
			fi;
			marked[other] = marked[other] || due[other] != runs[other];
			due[other] = (marked[other] -> due[other] : IDLE)
		fi;
		marked[self] = false;
		due[self] = IDLE;
		fresh = false
	}
}

/* core_protect_sibling_entered(), and the flush that it asks for */
inline flush()
{
#ifdef FLUSH
	if
	:: atomic { exits[other] != seen -> seen = exits[other] }; unflushed[self] = false
	:: else
	fi
#else
	skip
#endif
}

proctype sibling(byte self)
{
	byte cpu, entries, seen;
	bool blocked, inside, alone;
	bool fresh;	/* it has entered of its own accord, and may pick anew */

idle:
	go_outside(IDLE);
	at_rest[self] = true;
	if
	:: atomic { kick[self] -> at_rest[self] = false }; take_kick(); goto idle
	:: atomic { SPARE -> entries++; fresh = PICKING; at_rest[self] = false }; enter()
	:: atomic { marked[self] -> at_rest[self] = false }; enter()
	fi;

in_kernel:
#ifdef PICKS
	schedule();
	if
	:: runs[self] == IDLE -> goto idle
	:: else
	fi;
#else
	if
	:: goto idle
	:: skip
	fi;
#endif

leave:	/* core_protect_try_leave(), with interrupts off */
	alone = false;
	if
	:: runs[self] == HOST -> store(TRUSTED); goto user
	:: else
	fi;
	look();
	if
	:: !blocked -> publish(UNTRUSTED); look()
	:: else
	fi;
#ifndef NO_MARK_CHECK
	blocked = blocked || marked[self];
#endif
	if
	:: !blocked -> flush(); look_for_company(); goto user
	:: else
	fi;

pause:	/* core_protect_pause(), with interrupts on */
#ifndef NO_OUTSIDE_WAIT
	go_outside(OUTSIDE);
#endif
	do
	:: kick[self] -> take_kick(); goto pause
	:: atomic { SPARE -> entries++; fresh = PICKING }; enter(); goto in_kernel
	:: marked[self] -> enter(); goto in_kernel
	:: !kick[self] && !marked[self] ->
		look();
		if
		:: !blocked -> goto leave
		:: else
		fi
	od;

user:
	atomic { in_user[self] = true; at_rest[self] = true; uncleared[self] = false };
	if
	:: atomic { kick[self] -> in_user[self] = false; at_rest[self] = false };
		take_kick();
		goto leave
	:: atomic { SPARE -> entries++; fresh = PICKING; in_user[self] = false; at_rest[self] = false };
		enter();
		goto in_kernel
	:: atomic { marked[self] -> in_user[self] = false; at_rest[self] = false };
		enter();
		goto in_kernel
	:: atomic { alone && SPARE -> entries++; in_user[self] = false; at_rest[self] = false }
	fi;

	/* A system call that has published nothing. It may keep interrupts off throughout. */
	in_body[self] = true;
	if
	:: kick[self] -> take_kick(); goto in_kernel
	:: in_body[self] = false; goto user
	fi
}

proctype store_buffer(byte self)
{
	do
	:: d_step { buffered[self] != 0 -> place[self] = buffered[self]; buffered[self] = 0 }
	od
}

init
{
	byte cpu;

	atomic {
		for (cpu : 0 .. CPUS - 1) {
			run sibling(cpu);
			run store_buffer(cpu)
		}
	}
}

/* All siblings are alike, so one pair stands for each. */
#define OVERLAP	(in_body[0] && in_user[1] && runs[1] != HOST)

/* What strict mode promises. */
ltl never_overlaps { [] !OVERLAP }

/* What the default mode promises: an overlap lasts only until the kick arrives. */
ltl overlap_is_ending { [] (OVERLAP -> kick[1]) }

ltl comes_to_rest { <> [] (at_rest[0] && at_rest[CPUS - 1]) }

/* With STRICT and PICKS: tasks with different keys never run their own code at once. */
ltl never_mixes { [] (in_user[0] && in_user[1] -> runs[0] == runs[1]) }

/* With STRICT and FLUSH: what the kernel has left behind is gone before a tenant runs. */
ltl l1d_is_flushed { [] (in_user[1] -> !unflushed[1]) }
ltl buffers_are_cleared { [] (at_rest[0] -> !uncleared[0]) }
