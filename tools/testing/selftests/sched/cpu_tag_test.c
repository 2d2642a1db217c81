// SPDX-License-Identifier: GPL-2.0
/* cpu.tag: who belongs to a tenant, and that it has no way out. */
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>

#include "../kselftest_harness.h"
#include "core_lib.h"

FIXTURE(tag)
{
	struct cores cores;
};

static int tag_of_task(pid_t tid)
{
	return read_key("core_tag", "/proc/%d/sched", tid);
}

static int tag_of_cgroup(const char *name)
{
	return read_key("", "%s/cpu.tag.effective", cgroup(name));
}

FIXTURE_SETUP(tag)
{
	const char *reason = setup(&self->cores);

	if (reason)
		SKIP(return, "%s", reason);

	if (tag_of_cgroup(".") < 0 || tag_of_task(getpid()) < 0) {
		cleanup();
		SKIP(return, "needs cpu.tag and CONFIG_SCHED_DEBUG");
	}

	make_cgroup("a");
	make_cgroup("b");
}

FIXTURE_TEARDOWN(tag)
{
	cleanup();
}

#define SPINNER(name, sibling, ...) \
	start((struct worker){ spin, name, BIT(self->cores.last[sibling]), __VA_ARGS__ })

TEST_F(tag, only_0_and_1)
{
	static const char * const bad[] = { "2", "-1", "yes", "1 1", "18446744073709551617" };

	for (int value = 0; value < 2; value++) {
		set_cgroup("a", "cpu.tag", value);
		for (int i = 0; i < ARRAY_SIZE(bad); i++) {
			EXPECT_NE(write_file(bad[i], cgroup("a/cpu.tag")), 0);
			EXPECT_EQ((int)read_key("", cgroup("a/cpu.tag")), value);
			EXPECT_NE(write_file(bad[i], cgroup("a/cpu.tag.children")), 0);
			EXPECT_EQ((int)read_key("", cgroup("a/cpu.tag.children")), 0);
		}
	}
}

TEST_F(tag, separates_running_tasks)
{
	struct worker *a = SPINNER("a", 0), *b = SPINNER("b", 1);

	EXPECT_TRUE(run_together(a, b));
	set_cgroup("a", "cpu.tag", 1);
	EXPECT_FALSE(run_together(a, b));
	set_cgroup("a", "cgroup.procs", b->pid);
	EXPECT_TRUE(run_together(a, b));
	set_cgroup("b", "cgroup.procs", b->pid);
	EXPECT_FALSE(run_together(a, b));
	set_cgroup("a", "cpu.tag", 0);
	EXPECT_TRUE(run_together(a, b));
}

TEST_F(tag, nearest_ancestor_counts)
{
	struct worker *x = SPINNER("a/x", 0), *y = SPINNER("a/y", 1);

	set_cgroup("a", "cpu.tag", 1);
	EXPECT_EQ(tag_of_cgroup("a/x"), tag_of_cgroup("a"));
	EXPECT_TRUE(run_together(x, y));

	set_cgroup("a/y", "cpu.tag", 1);
	EXPECT_NE(tag_of_cgroup("a/y"), tag_of_cgroup("a"));
	EXPECT_FALSE(run_together(x, y));

	set_cgroup("a", "cpu.tag", 0);
	EXPECT_EQ(tag_of_task(x->pid), 0);
	EXPECT_EQ(tag_of_task(y->pid), tag_of_cgroup("a/y"));
}

TEST_F(tag, cookie_splits_a_tenant)
{
	set_cgroup("a", "cpu.tag", 1);

	EXPECT_FALSE(run_together(SPINNER("a", 0), SPINNER("a", 1, .cookie = true)));
}

TEST_F(tag, cookie_does_not_join_a_tenant)
{
	struct worker *a = SPINNER("a", 0, .cookie = true), *b = SPINNER("b", 1, .cookie_of = a);

	EXPECT_TRUE(run_together(a, b));
	set_cgroup("a", "cpu.tag", 1);
	EXPECT_FALSE(run_together(a, b));
}

TEST_F(tag, empty_cookie_does_not_leave_a_tenant)
{
	struct worker *host = SPINNER("b", 1);

	set_cgroup("a", "cpu.tag", 1);

	EXPECT_FALSE(run_together(host, SPINNER("a", 0, .cookie_of = host)));
}

static int tag_of_child_born_in(const char *name)
{
	struct clone_args args = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = open(cgroup(name), O_DIRECTORY),
	};
	pid_t child = syscall(SYS_clone3, &args, sizeof(args));
	int tag;

	if (!child) {
		pause();
		_exit(0);
	}
	if (child < 0)
		return -1;

	tag = tag_of_task(child);
	kill(child, SIGKILL);

	return tag;
}

static void *report_tag(void *tag)
{
	*(int *)tag = tag_of_task(gettid());

	return NULL;
}

static void *move_and_report_tag(void *tag)
{
	set_cgroup("a/thread", "cgroup.threads", 0);

	return report_tag(tag);
}

static int tag_of_thread(void *(*body)(void *))
{
	pthread_t thread;
	int tag = -1;

	if (!pthread_create(&thread, NULL, body, &tag))
		pthread_join(thread, NULL);

	return tag;
}

TEST_F(tag, children_and_threads)
{
	set_cgroup("a", "cpu.tag", 1);
	set_cgroup("a", "cgroup.procs", 0);
	EXPECT_GT(tag_of_cgroup("a"), 0);

	EXPECT_EQ(tag_of_thread(report_tag), tag_of_cgroup("a"));
	EXPECT_EQ(tag_of_child_born_in("b"), 0);
	set_cgroup("b", "cpu.tag", 1);
	EXPECT_EQ(tag_of_child_born_in("b"), tag_of_cgroup("b"));

	make_cgroup("a/thread");
	EXPECT_EQ(write_file("threaded", cgroup("a/thread/cgroup.type")), 0);
	set_cgroup("a/thread", "cpu.tag", 1);
	EXPECT_EQ(tag_of_thread(move_and_report_tag), tag_of_cgroup("a/thread"));
	EXPECT_EQ(tag_of_task(getpid()), tag_of_cgroup("a"));

	set_cgroup("..", "cgroup.procs", 0);
}

TEST_F(tag, each_child_is_a_tenant)
{
	struct worker *x = SPINNER("a/x", 0), *y = SPINNER("a/y", 1);

	EXPECT_TRUE(run_together(x, y));
	set_cgroup("a", "cpu.tag.children", 1);
	EXPECT_FALSE(run_together(x, y));
	EXPECT_EQ(tag_of_cgroup("a"), 0);

	make_cgroup("a/later");
	EXPECT_GT(tag_of_cgroup("a/later"), 0);
	EXPECT_NE(tag_of_cgroup("a/later"), tag_of_cgroup("a/x"));
	make_cgroup("a/later/inner");
	EXPECT_EQ(tag_of_child_born_in("a/later/inner"), tag_of_cgroup("a/later"));

	set_cgroup("a/later", "cpu.tag.children", 1);
	EXPECT_NE(tag_of_child_born_in("a/later/inner"), tag_of_cgroup("a/later"));

	set_cgroup("a", "cpu.tag.children", 0);
	EXPECT_TRUE(run_together(x, y));
}

TEST_F(tag, threaded_children_are_tenants)
{
	set_cgroup("a", "cpu.tag.children", 1);
	set_cgroup("a", "cgroup.procs", 0);
	make_cgroup("a/thread");
	EXPECT_EQ(write_file("threaded", cgroup("a/thread/cgroup.type")), 0);

	EXPECT_GT(tag_of_cgroup("a/thread"), 0);
	EXPECT_EQ(tag_of_thread(move_and_report_tag), tag_of_cgroup("a/thread"));
	EXPECT_EQ(tag_of_task(getpid()), 0);

	set_cgroup("..", "cgroup.procs", 0);
}

/* As root in a cgroup namespace at @name, undo what can be undone, and take @stranger in. */
static int tag_after_misbehaving_in(const char *name, pid_t stranger)
{
	int status, report[2], tag = -1;
	char pid[16];

	if (pipe(report))
		return -1;

	if (!fork()) {
		set_cgroup(name, "cgroup.procs", 0);
		if (chdir(cgroup(name)) || unshare(CLONE_NEWCGROUP))
			_exit(1);

		snprintf(pid, sizeof(pid), "%d", stranger);
		write_file("1", "cpu.tag");
		write_file("0", "cpu.tag");
		write_file("0", "cpu.tag.children");
		write_file(pid, "cgroup.procs");
		tag = tag_of_task(getpid());
		_exit(write(report[1], &tag, sizeof(tag)) < 0);
	}

	close(report[1]);
	if (read(report[0], &tag, sizeof(tag)) < 0 || wait(&status) < 0)
		return -1;

	return tag;
}

TEST_F(tag, a_child_has_no_way_out)
{
	struct worker *stranger = SPINNER("a/y", 1);

	make_cgroup("a/x");
	set_cgroup("a", "cpu.tag.children", 1);

	EXPECT_GT(tag_of_cgroup("a/x"), 0);
	EXPECT_EQ(tag_after_misbehaving_in("a/x", stranger->pid), tag_of_cgroup("a/x"));
	EXPECT_EQ(tag_of_task(stranger->pid), tag_of_cgroup("a/y"));
}

TEST_F(tag, a_zombie_keeps_its_number_from_reuse)
{
	int old;

	set_cgroup("a", "cpu.tag.children", 1);
	make_cgroup("a/x");

	/* That child is killed, but not reaped. */
	old = tag_of_child_born_in("a/x");
	while (rmdir(cgroup("a/x")) && errno == EBUSY)
		sleep_for(MSEC);

	make_cgroup("a/x");
	EXPECT_GT(old, 0);
	EXPECT_NE(tag_of_cgroup("a/x"), old);
}

TEST_HARNESS_MAIN
