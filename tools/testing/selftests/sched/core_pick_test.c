// SPDX-License-Identifier: GPL-2.0
/* The core-wide pick and the placement of tasks with cookies. These need a quiet machine. */
#include <sched.h>

#include "../kselftest_harness.h"
#include "core_lib.h"

#define SCHEDSTATS	"/proc/sys/kernel/sched_schedstats"
#define CPU_FILE	"/sys/devices/system/cpu/cpu%d/%s"

FIXTURE(pick)
{
	struct cores	cores;
	bool		schedstats;
};

FIXTURE_SETUP(pick)
{
	const char *reason = setup(&self->cores);

	if (reason)
		SKIP(return, "%s", reason);

	self->schedstats = read_key("", SCHEDSTATS) > 0;
	write_file("1", SCHEDSTATS);

	/* Stay out of the way, but be able to step in at any time. */
	set_cpus(0, BIT(self->cores.first[0]));
	set_fifo(0, 2);
}

FIXTURE_TEARDOWN(pick)
{
	cleanup();
	write_file(self->schedstats ? "1" : "0", SCHEDSTATS);
}

#define SIBLING(n)	BIT(self->cores.last[n])

static unsigned long long two_cores(const struct cores *cores)
{
	return BIT(cores->first[0]) | BIT(cores->first[1]) |
	       BIT(cores->last[0]) | BIT(cores->last[1]);
}

static void yield(struct worker *self)
{
	sched_yield();
}

struct visits {
	long long	stayed;
	long long	charged;
	int		stalls;
};

/*
 * A real-time task, kept from running by this one, is queued beside a yielder
 * just long enough for the yielder to give the core to it, and taken away again.
 */
static struct visits visit_a_yielder(const struct cores *cores)
{
	struct worker *yielder = start((struct worker){ yield, .cpus = BIT(cores->last[0]),
							.cookie = true });
	struct worker *visitor = start((struct worker){ .cpus = BIT(cores->first[0]), .fifo = 1 });
	double before = read_key("core_forceidle_sum", "/proc/%d/sched", visitor->pid);
	struct visits visits = { };

	for (int round = 0; round < 400 && visits.stalls < 20; round++) {
		long long since = now();
		unsigned long long steps;

		set_cpus(visitor->pid, BIT(cores->last[1]));
		spin_for(round % 50 * USEC);
		set_cpus(visitor->pid, BIT(cores->first[0]));
		visits.stayed += now() - since;

		steps = yielder->steps;
		for (since = now(); yielder->steps < steps + 10 && now() - since < 20 * MSEC;)
			;
		visits.stalls += yielder->steps < steps + 10;
	}

	visits.charged = (read_key("core_forceidle_sum", "/proc/%d/sched", visitor->pid) - before) *
			 MSEC;

	return visits;
}

TEST_F(pick, absent_task_is_not_charged)
{
	struct visits visits;

	if (self->cores.count < 2 || read_key("core_forceidle_sum", "/proc/self/sched") < 0)
		SKIP(return, "needs two cores, CONFIG_SCHEDSTATS and CONFIG_SCHED_DEBUG");

	visits = visit_a_yielder(&self->cores);
	EXPECT_LE(visits.charged, visits.stayed + 10 * MSEC);
}

TEST_F(pick, forced_idle_ends_with_its_cause)
{
	if (self->cores.count < 2)
		SKIP(return, "needs two cores");

	/* A host may hold a virtual CPU up now and then. */
	EXPECT_LE(visit_a_yielder(&self->cores).stalls, 4);
}

static long long run_time_in_3_seconds(const struct worker *worker)
{
	long long before;

	sleep_for(100 * MSEC);
	before = run_time(worker);
	sleep_for(3 * SEC);

	return run_time(worker) - before;
}

TEST_F(pick, fair_server_runs_beside_real_time)
{
	struct worker *fair = start((struct worker){ .cpus = SIBLING(1) });

	start((struct worker){ .cpus = SIBLING(0), .cookie = true, .fifo = 1 });

	EXPECT_GE(run_time_in_3_seconds(fair), 3 * SEC / 40);
}

TEST_F(pick, fair_server_runs_beside_a_substitute)
{
	struct worker *fair = start((struct worker){ .cpus = SIBLING(1) });
	struct worker *substitute = start((struct worker){ .cpus = SIBLING(1), .cookie = true });

	start((struct worker){ .cpus = SIBLING(0), .cookie_of = substitute, .fifo = 1 });

	EXPECT_GE(run_time_in_3_seconds(fair), 3 * SEC / 40);
}

/* The last step of taking a CPU down that runs on it and may fail. */
static int late_hotplug_state(void)
{
	FILE *states = fopen("/sys/devices/system/cpu/hotplug/states", "r");
	char name[128];
	int state;

	while (states && fscanf(states, "%d: %127[^\n]", &state, name) == 2) {
		if (!strcmp(name, "sched:waitempty"))
			return state;
	}

	return -1;
}

TEST_F(pick, failed_offline_keeps_cookies_apart)
{
	struct worker *a = start((struct worker){ .cpus = SIBLING(0), .cookie = true });
	struct worker *b = start((struct worker){ .cpus = SIBLING(1), .cookie = true });
	char state[16];

	sprintf(state, "%d", late_hotplug_state());

	/* Each sibling is the core's leader in its turn. */
	for (int round = 0; round < 4; round++) {
		int cpu = self->cores.last[round % 2], other = self->cores.last[!(round % 2)];

		if (write_file(state, CPU_FILE, cpu, "hotplug/fail") || state[0] == '-')
			SKIP(return, "needs CPU hotplug");

		ASSERT_NE(write_file("0", CPU_FILE, cpu, "online"), 0);
		if (round >= 2) {
			ASSERT_EQ(write_file("0", CPU_FILE, other, "online"), 0);
			ASSERT_EQ(write_file("1", CPU_FILE, other, "online"), 0);
		}

		set_cpus(a->pid, SIBLING(0));
		set_cpus(b->pid, SIBLING(1));
		a->steps = 0;
		b->steps = 0;
		EXPECT_FALSE(run_together(a, b));
		EXPECT_TRUE(a->steps && b->steps);
	}
}

/* Without the fix this corrupts the run queues, and may well crash. */
TEST_F(pick, throttled_deadline_task_survives_offline)
{
	struct worker *task = start((struct worker){ .cpus = SIBLING(1), .cookie = true });
	unsigned long long steps;
	struct worker *fellow;

	set_cpus(task->pid, ~0ULL);
	set_deadline(task->pid, 5 * MSEC, 500 * MSEC);
	sleep_for(50 * MSEC);
	if (write_file("0", CPU_FILE, self->cores.last[1], "online"))
		SKIP(return, "needs CPU hotplug");

	steps = task->steps;
	sleep_for(SEC);
	ASSERT_EQ(write_file("1", CPU_FILE, self->cores.last[1], "online"), 0);
	EXPECT_GT((unsigned long long)task->steps, steps);

	set_fifo(task->pid, 1);
	set_cpus(task->pid, SIBLING(0));
	fellow = start((struct worker){ .cpus = SIBLING(1), .cookie_of = task });
	EXPECT_TRUE(run_together(task, fellow));
}

/* Busy, but with a short sleep after each millisecond of work. */
static void nap(struct worker *self)
{
	for (long long until = run_time(self) + MSEC; run_time(self) < until;)
		spin(self);
	sleep_for(USEC);
}

/* Tenant "a" has a weight of 100 and takes @step. Tenant "b" spins. */
static void expect_shares(struct __test_metadata *_metadata, const struct cores *cores,
			  int weight, int threads, void (*step)(struct worker *))
{
	struct worker tenants[] = { { step, "a", .cookie = true }, { spin, "b", .cookie = true } };
	double used[2];
	int percent;

	for (int i = 0; i < 2 * threads; i++) {
		struct worker *tenant = &tenants[i % 2];

		tenant->cpus = BIT(cores->last[(i / 2 + i) % 2]);
		tenant->cookie_of = start(*tenant);
		tenant->cookie = false;
	}
	set_cgroup("b", "cpu.weight", weight);
	sleep_for(300 * MSEC);

	used[0] = read_key("usage_usec", cgroup("a/cpu.stat"));
	used[1] = read_key("usage_usec", cgroup("b/cpu.stat"));
	sleep_for(2 * SEC);
	used[0] = read_key("usage_usec", cgroup("a/cpu.stat")) - used[0];
	used[1] = read_key("usage_usec", cgroup("b/cpu.stat")) - used[1];

	percent = 100 * (used[1] / weight) / (used[0] / 100);
	TH_LOG("b gets %d%% of its due", percent);
	EXPECT_LE(abs(percent - 100), 10);
}

TEST_F(pick, weights_1_to_1)
{
	expect_shares(_metadata, &self->cores, 100, 1, spin);
}

TEST_F(pick, weights_1_to_3)
{
	expect_shares(_metadata, &self->cores, 300, 1, spin);
}

TEST_F(pick, weights_1_to_3_with_two_threads)
{
	expect_shares(_metadata, &self->cores, 300, 2, spin);
}

TEST_F(pick, weights_1_to_3_with_naps)
{
	expect_shares(_metadata, &self->cores, 300, 1, nap);
}

static long long longest_wait(struct worker *worker)
{
	worker->longest_step = 0;
	sleep_for(2 * SEC);

	/* A worker that is still waiting has not said so. */
	for (unsigned long long steps = worker->steps; worker->steps == steps;)
		sleep_for(MSEC);

	return worker->longest_step;
}

TEST_F(pick, light_task_does_not_wait_long)
{
	struct worker *light = start((struct worker){ spin, "light", SIBLING(0), true });

	start((struct worker){ spin, "heavy", SIBLING(1), true });
	set_cgroup("light", "cpu.weight", 10);
	set_cgroup("heavy", "cpu.weight", 1000);

	EXPECT_LE(longest_wait(light), 100 * MSEC);
}

TEST_F(pick, lone_hog_gives_way)
{
	struct worker *waiter = start((struct worker){ .cpus = SIBLING(0), .cookie = true });

	start((struct worker){ .cpus = SIBLING(1), .cookie = true });

	EXPECT_LE(longest_wait(waiter), 100 * MSEC);
}

TEST_F(pick, long_slices_do_not_hold_the_core)
{
	struct worker *waiter = start((struct worker){ spin, "waiter", SIBLING(0), true });
	struct worker hog = { .cpus = SIBLING(1), .cookie = true, .slice = 100 * MSEC };

	start(hog);
	start(hog);

	EXPECT_LE(longest_wait(waiter), 100 * MSEC);
}

TEST_F(pick, substitute_does_not_hold_the_core)
{
	struct worker *waiter = start((struct worker){ .cpus = SIBLING(1), .cookie = true });
	struct worker *substitute = start((struct worker){ .cpus = SIBLING(1), .cookie = true,
							   .slice = 100 * MSEC });

	start((struct worker){ .cpus = SIBLING(0), .cookie_of = substitute });

	EXPECT_GE(run_time_in_3_seconds(waiter), SEC);
}

static void doze(struct worker *self)
{
	sleep_for(2 * MSEC);
}

TEST_F(pick, waker_does_not_wait_for_a_hog)
{
	struct worker *waker = start((struct worker){ doze, "waker", SIBLING(0), true });

	start((struct worker){ spin, "hog", SIBLING(1), true });

	EXPECT_LE(longest_wait(waker), 100 * MSEC);
}

TEST_F(pick, wakeups_avoid_a_stranger)
{
	struct worker *waker;

	if (self->cores.count < 2)
		SKIP(return, "needs two cores");

	start((struct worker){ .cpus = SIBLING(0), .cookie = true });
	waker = start((struct worker){ doze, .cpus = SIBLING(1), .cookie = true });
	set_cpus(waker->pid, two_cores(&self->cores));
	waker->steps = 0;
	waker->steps_on[self->cores.last[0]] = 0;
	waker->steps_on[self->cores.last[1]] = 0;
	sleep_for(SEC);

	EXPECT_LE(waker->steps_on[self->cores.last[0]] + waker->steps_on[self->cores.last[1]],
		  waker->steps / 10);
}

/* A line of cpu.stat, in percent of the time that two cores have in two seconds. */
static double percent_so_far(const char *key)
{
	return read_key(key, cgroup("cpu.stat")) * USEC * 100 / (4 * 2 * SEC);
}

/* Two tenants of two threads start from the worst placement, a thread of each on each core. */
static void expect_gathering(struct __test_metadata *_metadata, const struct cores *cores,
			     void (*step)(struct worker *), int least_busy)
{
	struct worker tenants[] = { { step, "a", .cookie = true }, { step, "b", .cookie = true } };
	int cpus[] = { cores->first[0], cores->first[1], cores->last[0], cores->last[1] };
	struct worker *workers[4];
	double forced, busy;

	if (cores->count < 2 || read_key("", SCHEDSTATS) < 1)
		SKIP(return, "needs two cores and CONFIG_SCHEDSTATS");

	for (int i = 0; i < 4; i++) {
		struct worker *tenant = &tenants[i % 2];

		tenant->cpus = BIT(cpus[i]);
		workers[i] = start(*tenant);
		tenant->cookie_of = workers[i];
		tenant->cookie = false;
	}
	for (int i = 0; i < 4; i++)
		set_cpus(workers[i]->pid, two_cores(cores));
	sleep_for(SEC);

	forced = percent_so_far("core_sched.force_idle_usec");
	busy = percent_so_far("usage_usec");
	sleep_for(2 * SEC);
	forced = percent_so_far("core_sched.force_idle_usec") - forced;
	busy = percent_so_far("usage_usec") - busy;

	TH_LOG("the CPUs are %.1f%% forced idle and %.1f%% busy", forced, busy);
	EXPECT_TRUE(forced < 5);
	/* Stacking a tenant's threads on one CPU would avoid forced idle too. */
	EXPECT_TRUE(busy > least_busy);
}

TEST_F(pick, spinners_gather)
{
	expect_gathering(_metadata, &self->cores, spin, 90);
}

TEST_F(pick, nappers_gather)
{
	expect_gathering(_metadata, &self->cores, nap, 25);
}

TEST_HARNESS_MAIN
