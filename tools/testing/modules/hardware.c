// SPDX-License-Identifier: GPL-2.0
/* Things that real machines do and the emulator does not. Each has a parameter. */
#include <linux/delay.h>
#include <linux/kprobes.h>
#include <linux/kvm_host.h>
#include <linux/module.h>
#include <linux/nmi.h>
#include <linux/sched/topology.h>
#include <linux/timer.h>

#include <asm/apic.h>
#include <asm/svm.h>

void sched_setnuma(struct task_struct *p, int node);

/*
 * KVM's fast path needs the CPU to report an instruction's length. Complete
 * each MSR write in its place, and have the guest entered again at once.
 */
static unsigned long reentries;
module_param(reentries, ulong, 0444);

static int before_run(struct kretprobe_instance *call, struct pt_regs *regs)
{
	*(unsigned long *)call->data = regs_get_kernel_argument(regs, 0);

	return 0;
}

static int after_run(struct kretprobe_instance *call, struct pt_regs *regs)
{
	struct kvm_vcpu *vcpu = *(struct kvm_vcpu **)call->data;
	u32 reason, interrupt, error;
	u64 info[2];

	kvm_x86_ops.get_exit_info(vcpu, &reason, &info[0], &info[1], &interrupt, &error);
	if (reason == SVM_EXIT_MSR && regs->ax == EXIT_FASTPATH_NONE) {
		vcpu->arch.regs[VCPU_REGS_RIP] += 2;
		regs->ax = EXIT_FASTPATH_REENTER_GUEST;
		reentries++;
	}

	return 0;
}

static int fast_path_set(const char *text, const struct kernel_param *kp)
{
	static struct kretprobe probe = {
		.kp.symbol_name	= "svm_vcpu_run",
		.entry_handler	= before_run,
		.handler	= after_run,
		.data_size	= sizeof(unsigned long),
	};

	return register_kretprobe(&probe);
}
module_param_call(fast_path, fast_path_set, NULL, NULL, 0200);

/* In a moment, from a timer on CPU 0, hold CPU 1 in an NMI for 300 ms. */
static int hold(unsigned int type, struct pt_regs *regs)
{
	mdelay(300);

	return NMI_HANDLED;
}

static void send_nmi(struct timer_list *timer)
{
	__apic_send_IPI(1, NMI_VECTOR);
}

static int long_nmi_set(const char *text, const struct kernel_param *kp)
{
	static DEFINE_TIMER(timer, send_nmi);

	timer.expires = jiffies + HZ / 4;
	add_timer_on(&timer, 0);

	return register_nmi_handler(NMI_LOCAL, hold, 0, "hold");
}
module_param_call(long_nmi, long_nmi_set, NULL, NULL, 0200);

/* A busy CPU learns only at its next interrupt that it has to reschedule. */
static void (*send_reschedule)(int cpu);

static void send_if_idle(int cpu)
{
	if (is_idle_task(per_cpu(pcpu_hot.current_task, cpu)))
		send_reschedule(cpu);
}

/* What the IPI would have done. Without it, cond_resched() never sees the request. */
static int deliver(struct kprobe *probe, struct pt_regs *regs)
{
	preempt_fold_need_resched();

	return 0;
}

static int slow_ipi_set(const char *text, const struct kernel_param *kp)
{
	static struct kprobe probe = { .symbol_name = "sched_tick", .pre_handler = deliver };
	int error = register_kprobe(&probe);

	if (error)
		return error;

	send_reschedule = smp_ops.smp_send_reschedule;
	smp_store_release(&smp_ops.smp_send_reschedule, send_if_idle); /* after that pointer */

	return 0;
}
module_param_call(slow_ipi, slow_ipi_set, NULL, NULL, 0200);

/* Reads whether CPU 1 would flush its L1D for a VM entry that follows another at once. */
static void enter_twice(void *flush)
{
	core_protect_sibling_entered();
	*(bool *)flush = core_protect_sibling_entered();
}

static int flush_get(char *text, const struct kernel_param *kp)
{
	bool flush;

	smp_call_function_single(1, enter_twice, &flush, true);

	return sprintf(text, "%d\n", flush);
}
module_param_call(flush, NULL, flush_get, NULL, 0400);

/* Make every CPU but the first a quarter of its size, from the next hotplug on. */
static int hybrid_set(const char *text, const struct kernel_param *kp)
{
	int cpu;

	if (!arch_enable_hybrid_capacity_scale())
		return -ENOMEM;

	for_each_possible_cpu(cpu)
		arch_set_cpu_capacity(cpu, cpu ? 256 : 1024, 1024, 1, 1);

	x86_topology_update = true;

	return 0;
}
module_param_call(hybrid, hybrid_set, NULL, NULL, 0200);

/* Write a PID: its memory is on the node where it runs now. */
static int prefer_set(const char *text, const struct kernel_param *kp)
{
	struct task_struct *task;
	int pid;

	guard(rcu)();

	task = kstrtoint(text, 10, &pid) ? NULL : pid_task(find_vpid(pid), PIDTYPE_PID);
	if (!task)
		return -ESRCH;

	sched_setnuma(task, cpu_to_node(task_cpu(task)));

	return 0;
}
module_param_call(prefer, prefer_set, NULL, NULL, 0200);

MODULE_DESCRIPTION("Hardware behaviour for tests under an emulator");
MODULE_LICENSE("GPL");
