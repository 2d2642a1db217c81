// SPDX-License-Identifier: GPL-2.0
/* Refuse a kernel that would have booted differently with the edit's boot parameters. */
#include <linux/init.h>
#include <linux/moduleparam.h>

#include "runtime.h"

/* Boot takes '-' for '_', and calls a handler for each word that only begins with its name. */
static const struct plugsched_parameter *find_parameter(const char *word)
{
	const struct plugsched_parameter *parameter = plugsched_parameters;

	for (; parameter < plugsched_parameters + plugsched_nr_parameters; parameter++) {
		size_t length = strcspn(parameter->name, "=");

		if (parameqn(word, parameter->name, length) &&
		    !(parameter->name[length] && word[length]))
			return parameter;
	}

	return NULL;
}

int plugsched_cmdline_check(void)
{
	char *line __free(kfree) = kstrdup(saved_command_line, GFP_KERNEL);
	const struct plugsched_parameter *found;
	char *rest, *word, *value;

	if (!line)
		return -ENOMEM;

	for (rest = skip_spaces(line); *rest; ) {
		rest = next_arg(rest, &word, &value);

		/* What follows is for init. */
		if (!value && !strcmp(word, "--"))
			break;

		found = find_parameter(word);
		if (found) {
			pr_err("the edit changes what the boot parameter %s does; reboot, or build with --without %s\n",
			       word, found->handler);
			return -EINVAL;
		}
	}

	return 0;
}
