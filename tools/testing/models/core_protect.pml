/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The protocol of kernel/sched/core_protect.c, for CPUS siblings that all run
 * untrusted tasks, or idle. Each statement is one access to shared memory.
 *
 * Stores to a CPU's place go through a store buffer, as on x86, so a missing
 * barrier shows. A kick arrives at any time while its target has interrupts on.
 *
 * Each CPU enters the kernel of its own accord at most ENTRIES times. After
 * that, everything has to come to rest in user mode or idle. So a deadlock and
 * a livelock both show as a fair cycle without progress.
 *
 * STRICT selects that mode. Each NO_... removes one ingredient, as a control.
 */
#ifndef CPUS
#define CPUS	2
#endif
#ifndef ENTRIES
#define ENTRIES	2
#endif

mtype = { OUTSIDE, INSIDE, UNTRUSTED };

mtype place[CPUS] = OUTSIDE;	/* as the others see it */
mtype buffered[CPUS] = 0;	/* a store that they do not see yet */
bool kick[CPUS];

bool in_user[CPUS];
bool in_body[CPUS];		/* past the entry hook, handling secrets */
bool at_rest[CPUS];

inline barrier()
{
	buffered[self] == 0
}

inline publish(value)
{
	buffered[self] = value;
#ifndef NO_BARRIER
	barrier()
#endif
}

inline go_outside()
{
	buffered[self] = OUTSIDE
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
	in_body[self] = true;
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
		blocked = blocked || (cpu != self && place[cpu] == INSIDE)
	}
}

#define SPARE		(entries < ENTRIES)

proctype sibling(byte self)
{
	byte cpu, entries;
	bool blocked;

idle:
	go_outside();
	at_rest[self] = true;
	if
	:: atomic { kick[self] -> at_rest[self] = false }; take_kick(); goto idle
	:: atomic { SPARE -> entries++; at_rest[self] = false }; enter()
	fi;

in_kernel:
	if
	:: goto idle
	:: skip
	fi;

leave:	/* core_protect_try_leave(), with interrupts off */
	look();
	if
	:: !blocked -> publish(UNTRUSTED); look()
	:: else
	fi;
	if
	:: !blocked -> goto user
	:: else
	fi;

pause:	/* core_protect_pause(), with interrupts on */
#ifndef NO_OUTSIDE_WAIT
	go_outside();
#endif
	do
	:: kick[self] -> take_kick(); goto pause
	:: atomic { SPARE -> entries++ }; enter(); goto in_kernel
	:: !kick[self] ->
		look();
		if
		:: !blocked -> goto leave
		:: else
		fi
	od;

user:
	atomic { in_user[self] = true; at_rest[self] = true };
	if
	:: atomic { kick[self] -> in_user[self] = false; at_rest[self] = false };
		take_kick();
		goto leave
	:: atomic { SPARE -> entries++; in_user[self] = false; at_rest[self] = false };
		enter();
		goto in_kernel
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
#define OVERLAP	(in_body[0] && in_user[1])

/* What strict mode promises. */
ltl never_overlaps { [] !OVERLAP }

/* What the default mode promises: an overlap lasts only until the kick arrives. */
ltl overlap_is_ending { [] (OVERLAP -> kick[1]) }

ltl comes_to_rest { <> [] (at_rest[0] && at_rest[CPUS - 1]) }
