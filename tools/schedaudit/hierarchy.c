// SPDX-License-Identifier: GPL-2.0
/* The one cgroup hierarchy that is watched, and paths in it. */
#include <err.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "schedaudit.h"

struct hierarchy hierarchy;

/* Unless one is @wanted, it is the cpu controller's v1 hierarchy if there is any, or else v2. */
void hierarchy_open(const char *wanted)
{
	FILE *mounts = setmntent("/proc/self/mounts", "r");
	char *only = wanted ? realpath(wanted, NULL) : NULL;
	struct mntent *entry;

	while (mounts && (entry = getmntent(mounts))) {
		bool v1 = !strcmp(entry->mnt_type, "cgroup") && hasmntopt(entry, "cpu");

		if (wanted && (!only || strcmp(only, entry->mnt_dir)))
			continue;
		if (v1 || (!hierarchy.mount_point && !strcmp(entry->mnt_type, "cgroup2"))) {
			free(hierarchy.mount_point);
			hierarchy = (struct hierarchy){ strdup(entry->mnt_dir), !v1 };
		}
		if (v1)
			break;
	}

	if (!hierarchy.mount_point && wanted)
		errx(STATUS_ERROR, "--hierarchy is '%s'. %s", wanted,
		     "Give the mount point of cgroup v2, or of v1's cpu controller.");
	if (!hierarchy.mount_point)
		errx(STATUS_ERROR, "no cgroup hierarchy is mounted. %s",
		     "Mount one at /sys/fs/cgroup. The kernel needs CONFIG_CGROUPS for that.");

	free(only);
	endmntent(mounts);
}

/* The directory @path as the hierarchy names it, if it is a cgroup. */
static char *resolve(const char *path)
{
	size_t length = strlen(hierarchy.mount_point);
	char *real = realpath(path, NULL), *found = NULL;
	struct stat status;

	if (real && !strncmp(real, hierarchy.mount_point, length) &&
	    (!real[length] || real[length] == '/') && !stat(real, &status) &&
	    S_ISDIR(status.st_mode))
		found = strdup(real + length);
	free(real);

	return found;
}

/*
 * @path is relative to the hierarchy, or a path in the file system. Returns it in
 * the form "/a/b", with "" for the root, or NULL if there is no such cgroup.
 */
char *hierarchy_path(const char *path)
{
	char *full, *found;

	if (asprintf(&full, "%s/%s", hierarchy.mount_point, path) < 0)
		err(STATUS_ERROR, "%s", path);

	found = resolve(full) ?: resolve(path);
	free(full);

	return found;
}
