// SPDX-License-Identifier: GPL-2.0
/* schedaudit: check that tenants never share an SMT core. */
#include <err.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schedaudit.h"

#define POLL_US		50000
#define REFRESH_NS	1000000000ULL
#define METRICS_NS	5000000000ULL
#define MAX_SECONDS	1e8
#define MAX_BUFFER_KIB	(1 << 20)

static const char usage[] =
"Usage: schedaudit [OPTION]... [-- COMMAND...]\n"
"Check that tenants never share an SMT core, until interrupted or COMMAND ends.\n"
"\n"
"  -d, --duration SECONDS  stop after this long\n"
"  -t, --tenant GLOB       make these cgroups tenants; may be repeated. By default\n"
"                          the tagged ones are, or without cpu.tag the top-level ones\n"
"  -e, --expect GLOB       these cgroups, also later ones, have to be tenants through\n"
"                          cpu.tag or cpu.tag.children; may be repeated\n"
"  -H, --hierarchy DIR     the cgroup hierarchy to watch [the cpu controller's]\n"
"  -k, --kernel            also measure how long tenants run beside the kernel\n"
"  -l, --live              redraw the table each second [on a terminal]\n"
"  -j, --json              print the result as JSON; COMMAND's output goes to stderr\n"
"  -o, --timeline FILE     write a timeline for ui.perfetto.dev\n"
"  -p, --prometheus FILE   keep FILE up to date for node_exporter's textfile collector\n"
"  -b, --buffer KIB        the size of the event buffer, a power of two [16384]\n"
"  -h, --help\n"
"\n"
"Exit status: 0 clean, 1 violation, 2 error, 3 inconclusive.\n";

static struct {
	double	seconds;
	size_t	buffer;
	bool	live;
	bool	json;
	char	*timeline;
	char	**command;
	char	*prometheus;
	char	*hierarchy;
	size_t	nr_globs;
	struct {
		char	*text;
		bool	expect;
	} globs[MAX_PATTERNS];
} options = { .buffer = 16 << 20 };

static struct audit audit;
static sig_atomic_t volatile interrupted;

static double parse_value(const char *option, const char *text, double least, double most)
{
	char *end;
	double value = strtod(text, &end);

	if (*end || !(value >= least && value <= most))
		errx(STATUS_ERROR, "%s is '%s'. Give a number from %.9g to %.9g.", option, text,
		     least, most);

	return value;
}

static void take_option(int option)
{
	switch (option) {
	case 'd':
		options.seconds = parse_value("--duration", optarg, 0.1, MAX_SECONDS);
		break;
	case 't':
	case 'e':
		if (options.nr_globs == MAX_PATTERNS)
			errx(STATUS_ERROR, "give --tenant and --expect at most %d times",
			     MAX_PATTERNS);
		options.globs[options.nr_globs].text = optarg;
		options.globs[options.nr_globs++].expect = option == 'e';
		break;
	case 'H':
		options.hierarchy = optarg;
		break;
	case 'p':
		options.prometheus = optarg;
		break;
	case 'k':
		audit.watch_kernel = true;
		break;
	case 'l':
		options.live = true;
		break;
	case 'j':
		options.json = true;
		break;
	case 'o':
		options.timeline = optarg;
		break;
	case 'b':
		options.buffer = parse_value("--buffer", optarg, 4, MAX_BUFFER_KIB) * 1024;
		if (options.buffer & (options.buffer - 1))
			errx(STATUS_ERROR, "--buffer is '%s'. Give a power of two.", optarg);
		break;
	case 'h':
		fputs(usage, stdout);
		exit(0);
	default:
		errx(STATUS_ERROR, "see 'schedaudit --help'");
	}
}

static void parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "duration", required_argument, NULL, 'd' },
		{ "tenant", required_argument, NULL, 't' },
		{ "expect", required_argument, NULL, 'e' },
		{ "hierarchy", required_argument, NULL, 'H' },
		{ "prometheus", required_argument, NULL, 'p' },
		{ "kernel", no_argument, NULL, 'k' },
		{ "live", no_argument, NULL, 'l' },
		{ "json", no_argument, NULL, 'j' },
		{ "timeline", required_argument, NULL, 'o' },
		{ "buffer", required_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },
		{ }
	};
	int option;

	while ((option = getopt_long(argc, argv, "+d:t:e:H:p:kljo:b:h", known, NULL)) != -1)
		take_option(option);

	if (optind < argc)
		options.command = argv + optind;
	if (options.live && options.json)
		errx(STATUS_ERROR, "give either --live or --json");
	if (options.seconds && options.command)
		errx(STATUS_ERROR, "give either --duration or a command");

	options.live |= isatty(STDOUT_FILENO) && !options.json && !options.command;
}

static void interrupt(int signal)
{
	interrupted = 1;
}

static pid_t start_command(void)
{
	pid_t child = fork();

	if (child < 0)
		err(STATUS_ERROR, "cannot start %s", options.command[0]);

	if (!child) {
		if (options.json)
			dup2(STDERR_FILENO, STDOUT_FILENO);
		execvp(options.command[0], options.command);
		warn("cannot start %s", options.command[0]);
		_exit(127);
	}

	return child;
}

static void draw(void)
{
	if (options.live)
		fputs("\033[H\033[J", stdout);
	report_table(&audit);
	fflush(stdout);
}

static void watch(void)
{
	pid_t child = options.command ? start_command() : 0;
	__u64 refreshed = audit.start, exported = audit.start;
	int status = 0;

	while (child ? !waitpid(child, &status, WNOHANG) : !interrupted) {
		if (child && interrupted) {
			audit.command_failed = true;
			interrupted = 0;
			kill(child, SIGTERM);
		}

		usleep(POLL_US);
		probe_drain(&audit);
		if (options.seconds && audit.now - audit.start >= options.seconds * 1e9)
			break;

		if (audit.now - refreshed >= REFRESH_NS) {
			refreshed = audit.now;
			probe_refresh(&audit);
			if (options.live)
				draw();
		}

		/* A full disk must not end the watch. The file's age shows it. */
		if (options.prometheus && refreshed - exported >= METRICS_NS) {
			exported = refreshed;
			prometheus_write(&audit, options.prometheus);
		}
	}

	audit.command_failed |= !!status;
}

int main(int argc, char **argv)
{
	const char *reason;

	parse_options(argc, argv);
	hierarchy_open(options.hierarchy);
	for (size_t i = 0; i < options.nr_globs; i++)
		policy_add(&audit, options.globs[i].text, options.globs[i].expect);

	signal(SIGINT, interrupt);
	signal(SIGTERM, interrupt);
	probe_start(&audit, options.buffer);
	if (options.timeline)
		timeline_open(&audit, options.timeline);
	if (options.prometheus && !prometheus_write(&audit, options.prometheus))
		errx(STATUS_ERROR, "give --prometheus a file in a directory that can be written");

	watch();
	probe_stop(&audit);

	if (options.json)
		report_json(&audit);
	else
		draw();
	if (fflush(stdout) || ferror(stdout))
		err(STATUS_ERROR, "the report is incomplete");
	if (options.timeline)
		timeline_close(&audit);
	if (options.prometheus && !prometheus_write(&audit, options.prometheus))
		return STATUS_ERROR;

	return audit_verdict(&audit, &reason);
}
