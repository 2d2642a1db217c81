// SPDX-License-Identifier: GPL-2.0
/*
 * Walk a stack reliably, through the return addresses that tracers have taken.
 *
 * A kretprobe or an fprobe (both are rethooks) and the function-graph tracer
 * put a trampoline in the stack slot of a return address, and keep what was
 * there in a list of the task's. The kernel's unwinder reads the rethooks only
 * of a task that sleeps, since any other might be running, and it does not
 * follow a rethook that leads to the graph tracer. So it is used here to find
 * each slot, and the address that belongs there is looked up anew.
 *
 * Only the task itself changes those lists, and the caller keeps it off the CPU.
 */
#include <linux/ftrace.h>
#include <linux/rethook.h>
#include <asm/unwind.h>

#include "runtime.h"

/* One stack slot, and how far the search for it has come in each list. */
struct slot {
	struct task_struct	*task;
	unsigned long		*place;
	struct llist_node	*rethook;	/* the last one that was used */
	int			graph_index;
};

/* If @address is a run of rethooks, what the first of them displaced. 0 if that is not known. */
static unsigned long undo_rethook(struct slot *slot, unsigned long address)
{
#ifdef CONFIG_RETHOOK
	struct llist_node *rest = slot->rethook ? slot->rethook->next : slot->task->rethooks.first;
	struct rethook_node *node;

	if (!is_rethook_trampoline(address))
		return address;

	llist_for_each_entry(node, rest, llist) {
		if (node->frame == (unsigned long)slot->place && node->ret_addr != address) {
			slot->rethook = &node->llist;
			return node->ret_addr;
		}
	}

	return 0;
#else
	return address;
#endif
}

/* The same for the graph tracer. */
static unsigned long undo_graph(struct slot *slot, unsigned long address)
{
#ifdef CONFIG_FUNCTION_GRAPH_TRACER
	address = ftrace_graph_ret_addr(slot->task, &slot->graph_index, address, slot->place);
	if (address == (unsigned long)return_to_handler)
		return 0;
#endif
	return address;
}

/*
 * Where the frame goes on, or 0. Several probes on one function, and tail calls,
 * pile hooks of both kinds on one slot, in any order. Each round but the last
 * uses up a rethook, so the loop ends.
 */
static unsigned long real_address(struct unwind_state *state, struct pt_regs *regs)
{
	struct slot slot = { .task = state->task, .place = unwind_get_return_address_ptr(state) };
	unsigned long address, hooked;

	if (!slot.place)
		return 0;

	address = READ_ONCE_NOCHECK(*slot.place);

	/* If it was interrupted at the start of a trampoline, RET has just popped the slot. */
	if (regs)
		slot.place = (unsigned long *)regs->sp - 1;

	do {
		hooked = undo_graph(&slot, address);
		address = undo_rethook(&slot, hooked);
	} while (address != hooked);

	return address;
}

/*
 * Call @fn for each frame of @p, which must be unable to run, from the innermost
 * on. Returns true only if the walk reached the stack's end, and @fn never
 * returned false. Code without unwind tables, such as a BPF trampoline, fails it.
 */
bool plugsched_unwind(struct task_struct *p, bool (*fn)(void *arg, unsigned long address),
		      void *arg)
{
	struct unwind_state state;

	unwind_start(&state, p, NULL, NULL);

	while (!unwind_error(&state)) {
		struct pt_regs *regs = unwind_get_entry_regs(&state, NULL);

		if (unwind_done(&state) || (regs && user_mode(regs)))
			return true;

		/* An interrupted function may not have set up its frame pointer yet. */
		if (regs && IS_ENABLED(CONFIG_FRAME_POINTER))
			return false;

		/* The unwinder finds the next frame from this, too. */
		state.ip = real_address(&state, regs);
		if (!unwind_get_return_address(&state) || !fn(arg, state.ip))
			return false;

		if (!compat_unwind_next_frame(&state))
			return false;
	}

	return false;
}
