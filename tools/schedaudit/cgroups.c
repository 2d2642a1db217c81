// SPDX-License-Identifier: GPL-2.0
/*
 * The cgroups that exist, and the last MAX_REMOVED that did, by their ID. That is
 * the inode number of a cgroup's directory.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "schedaudit.h"

static void *tree;
static __u64 scans;

static struct known *removed[MAX_REMOVED];
static size_t oldest_removed;

static int compare(const void *a, const void *b)
{
	__u64 x = ((const struct known *)a)->id, y = ((const struct known *)b)->id;

	return (x > y) - (x < y);
}

struct known *cgroups_find(__u64 id)
{
	struct known **found = tfind(&(struct known){ .id = id }, &tree, compare);

	return found ? *found : NULL;
}

bool cgroups_is_live(__u64 id)
{
	const struct known *known = cgroups_find(id);

	return known && !known->removed;
}

static struct known *remember(__u64 id, char *path)
{
	struct known *known = malloc(sizeof(*known));

	if (known)
		*known = (struct known){ .id = id, .path = path };
	if (!known || !path || !tsearch(known, &tree, compare))
		err(STATUS_ERROR, "cannot keep another cgroup");

	return known;
}

/* A scan and an event may both tell of the same cgroup. */
void cgroups_created(struct audit *audit, __u64 id, __u64 parent_id, const char *name)
{
	struct known *parent = cgroups_find(parent_id), *known = cgroups_find(id);
	char *path;

	if (!known && parent) {
		if (asprintf(&path, "%s/%s", parent->path, name) < 0)
			path = NULL;
		known = remember(id, path);
		known->watch = policy_match(audit, known->path);
		known->named_tenant = known->watch.named ? id : parent->named_tenant;
	}

	if (known)
		known->scan = scans;

	/* One without a parent here lies outside this cgroup namespace. */
	if (!known || !known->removed)
		probe_watch(audit, id, known ? known->watch : (struct watch){ });
}

void cgroups_removed(struct audit *audit, __u64 id)
{
	struct known *known = cgroups_find(id), *oldest = removed[oldest_removed];

	if (!known || known->removed)
		return;

	known->removed = true;
	probe_watch(audit, id, (struct watch){ });
	removed[oldest_removed] = known;
	oldest_removed = (oldest_removed + 1) % MAX_REMOVED;

	if (oldest) {
		tdelete(oldest, &tree, compare);
		audit_retire(audit, oldest->id);
		free(oldest->path);
		free(oldest);
	}
}

struct walk {
	void	(*visit)(struct known *known, void *data);
	void	*data;
};

static void step(const void *node, VISIT order, void *data)
{
	struct known *known = *(struct known * const *)node;
	struct walk *walk = data;

	if ((order == postorder || order == leaf) && !known->removed)
		walk->visit(known, walk->data);
}

/* Those that exist. @visit must not add or remove one. */
void cgroups_each(void (*visit)(struct known *known, void *data), void *data)
{
	twalk_r(tree, step, &(struct walk){ visit, data });
}

static void scan_below(struct audit *audit, int above, const char *name, __u64 id, int depth)
{
	DIR *directory = fdopendir(openat(above, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	struct dirent *entry;

	/* It may have gone meanwhile. */
	if (!directory)
		return;

	while ((entry = readdir(directory))) {
		if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") ||
		    !strcmp(entry->d_name, ".."))
			continue;

		cgroups_created(audit, entry->d_ino, id, entry->d_name);
		if (depth < MAX_DEPTH)
			scan_below(audit, dirfd(directory), entry->d_name, entry->d_ino, depth + 1);
	}
	closedir(directory);
}

struct ids {
	size_t	count;
	__u64	ids[MAX_REMOVED];
};

static void note_if_unseen(struct known *known, void *data)
{
	struct ids *unseen = data;

	if (known->scan != scans && unseen->count < ARRAY_SIZE(unseen->ids))
		unseen->ids[unseen->count++] = known->id;
}

/* Read the whole hierarchy: at the start, and to make up for lost events. */
void cgroups_scan(struct audit *audit)
{
	static struct ids unseen;
	struct known *root;
	struct stat status;

	if (stat(hierarchy.mount_point, &status))
		err(STATUS_ERROR, "%s", hierarchy.mount_point);

	root = cgroups_find(status.st_ino) ?: remember(status.st_ino, strdup(""));
	root->scan = ++scans;
	scan_below(audit, AT_FDCWD, hierarchy.mount_point, root->id, 1);

	do {
		unseen.count = 0;
		cgroups_each(note_if_unseen, &unseen);
		for (size_t i = 0; i < unseen.count; i++)
			cgroups_removed(audit, unseen.ids[i]);
	} while (unseen.count);
}

/* The tenant behind an ID from BPF, which takes each new cgroup for a named one at first. */
__u64 cgroups_tenant(const struct audit *audit, __u64 id)
{
	const struct known *known;

	if (audit->tenancy != TENANCY_NAMED || id == HOST)
		return id;

	known = cgroups_find(id);

	return known ? known->named_tenant : HOST;
}

const char *cgroups_path(__u64 id)
{
	const struct known *known = cgroups_find(id);

	if (id == HOST)
		return "(host)";
	if (!known)
		return "(removed or hidden)";

	return *known->path ? known->path : "/";
}
