// SPDX-License-Identifier: GPL-2.0
/* Between paths and IDs of cgroups. A cgroup's ID is its directory's inode number. */
#include <err.h>
#include <ftw.h>
#include <mntent.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "schedaudit.h"

struct known {
	__u64	id;
	char	*path;
};

static char *mount_point;
static dev_t mount_device;
static __u64 root_id;
static void *known_tree;

/* The hierarchy with the cpu controller: a cgroup v1 one if there is any, or else v2. */
void cgroups_open(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "r");
	struct mntent *entry;
	struct stat status;

	while (mounts && (entry = getmntent(mounts))) {
		bool v1 = !strcmp(entry->mnt_type, "cgroup") && hasmntopt(entry, "cpu");

		if (v1 || (!mount_point && !strcmp(entry->mnt_type, "cgroup2"))) {
			free(mount_point);
			mount_point = strdup(entry->mnt_dir);
		}
		if (v1)
			break;
	}

	if (!mount_point || stat(mount_point, &status))
		errx(STATUS_ERROR, "no cgroup hierarchy is mounted. %s",
		     "Mount one at /sys/fs/cgroup. The kernel needs CONFIG_CGROUPS for that.");

	mount_device = status.st_dev;
	root_id = status.st_ino;
	endmntent(mounts);
}

static bool is_cgroup(const char *path, struct stat *status)
{
	return !stat(path, status) && S_ISDIR(status->st_mode) && status->st_dev == mount_device;
}

/* @path is relative to the hierarchy, or a path in the file system. */
__u64 cgroups_id(const char *path)
{
	struct stat status;
	char *full;

	if (asprintf(&full, "%s/%s", mount_point, path) < 0)
		err(STATUS_ERROR, "%s", path);
	if (!is_cgroup(full, &status) && !is_cgroup(path, &status))
		errx(STATUS_ERROR, "'%s' is not a cgroup. Name a directory under %s.",
		     path, mount_point);
	if (status.st_ino == root_id)
		errx(STATUS_ERROR, "'%s' is the root. Name a cgroup below it.", path);
	free(full);

	return status.st_ino;
}

static int compare(const void *a, const void *b)
{
	__u64 x = ((const struct known *)a)->id, y = ((const struct known *)b)->id;

	return (x > y) - (x < y);
}

static const char *recall(__u64 id)
{
	struct known **found = tfind(&(struct known){ .id = id }, &known_tree, compare);

	return found ? (*found)->path : NULL;
}

static void remember(__u64 id, const char *path)
{
	struct known *known;

	if (recall(id))
		return;

	known = malloc(sizeof(*known));
	if (known)
		*known = (struct known){ id, strdup(path) };
	if (!known || !known->path || !tsearch(known, &known_tree, compare))
		err(STATUS_ERROR, "cannot keep another cgroup");
}

static int visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	if (type == FTW_D)
		remember(status->st_ino, place->level ? path + strlen(mount_point) : "/");

	return 0;
}

const char *cgroups_path(__u64 id)
{
	char gone[64];

	if (id == HOST)
		return "(host)";

	if (!recall(id)) {
		nftw(mount_point, visit, 16, FTW_PHYS | FTW_MOUNT);
		snprintf(gone, sizeof(gone), "(removed or hidden cgroup %llu)", id);
		remember(id, gone);
	}

	return recall(id);
}
