// SPDX-License-Identifier: GPL-2.0
/* The cgroups that --tenant and --expect stand for. */
#include <err.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "schedaudit.h"

/* @glob in the form "/a/b", without the mount point. */
static char *normalize(const char *glob)
{
	size_t length = strlen(hierarchy.mount_point);
	char *copy, *rest, *name, *result, *end;

	if (!strncmp(glob, hierarchy.mount_point, length) && glob[length] == '/')
		glob += length;

	copy = strdup(glob);
	result = calloc(strlen(glob) + 2, 1);
	if (!copy || !result)
		err(STATUS_ERROR, "%s", glob);

	for (rest = copy, end = result; (name = strsep(&rest, "/"));) {
		if (*name && strcmp(name, "."))
			end += sprintf(end, "/%s", name);
	}
	free(copy);

	return result;
}

void policy_add(struct audit *audit, const char *text, bool expect)
{
	char *path = hierarchy_path(text);
	bool literal = path;

	/* What is expected may be yet to come. */
	if (!literal && !expect && !strpbrk(text, "*?["))
		errx(STATUS_ERROR,
		     "'%s' is not a cgroup. Name a directory under %s, or give a glob.",
		     text, hierarchy.mount_point);

	path = path ?: normalize(text);
	if (!*path)
		errx(STATUS_ERROR, "'%s' is the root. Name a cgroup below it.", text);

	audit->patterns[audit->nr_patterns++] = (struct pattern){ path, expect, literal };
}

/* Which of the two options were given. */
struct watch policy_kinds(const struct audit *audit)
{
	struct watch kinds = { };

	for (size_t i = 0; i < audit->nr_patterns; i++) {
		kinds.expected |= audit->patterns[i].expect;
		kinds.named |= !audit->patterns[i].expect;
	}

	return kinds;
}

/* Call this once for each cgroup. */
struct watch policy_match(struct audit *audit, const char *path)
{
	struct watch watch = { };

	for (size_t i = 0; i < audit->nr_patterns; i++) {
		struct pattern *pattern = &audit->patterns[i];

		/* systemd's names are full of backslashes. */
		if (pattern->literal ? strcmp(pattern->path, path) :
				       fnmatch(pattern->path, path, FNM_PATHNAME | FNM_NOESCAPE))
			continue;

		pattern->matches++;
		watch.expected |= pattern->expect;
		watch.named |= !pattern->expect;
	}

	return watch;
}

/* A glob that has matched nothing may be misspelt, and then checks nothing. */
const struct pattern *policy_unmatched(const struct audit *audit)
{
	for (size_t i = 0; i < audit->nr_patterns; i++) {
		if (!audit->patterns[i].matches)
			return &audit->patterns[i];
	}

	return NULL;
}
