// SPDX-License-Identifier: GPL-2.0
/*
 * The timeline, in the Trace Event JSON format that Perfetto opens. Each core is
 * a process there, with a thread for each CPU and one for the overlaps.
 */
#include <err.h>

#include "schedaudit.h"

static const char * const overlap_names[NR_OVERLAPS] = {
	[OVERLAP_CHANGE]	= "tenant change",
	[OVERLAP_HANDOVER]	= "hand-over",
	[OVERLAP_VIOLATION]	= "VIOLATION",
};

/* Perfetto gives the ID 0 a meaning of its own. */
static unsigned int cpu_track(unsigned int cpu)
{
	return 2 * cpu + 1;
}

static unsigned int overlap_track(unsigned int core)
{
	return 2 * core + 2;
}

void timeline_open(struct audit *audit, const char *path)
{
	audit->timeline = fopen(path, "we");
	if (!audit->timeline)
		err(STATUS_ERROR, "cannot write the timeline to %s", path);

	fputs("{\"traceEvents\": [\n", audit->timeline);
}

static void slice(FILE *file, const struct sample *state, unsigned int track, const char *name,
		  __u64 end)
{
	__u64 time = end - state->time;

	fprintf(file, "{\"ph\": \"X\", \"pid\": %u, \"tid\": %u, ", cpu_track(state->core), track);
	fprintf(file, "\"ts\": %llu.%03llu, \"dur\": %llu.%03llu, \"name\": ",
		state->time / 1000, state->time % 1000, time / 1000, time % 1000);
	print_text(file, name, true);
	fputs("},\n", file);
}

void timeline_add(struct audit *audit, const struct core *core, enum overlap overlap, __u64 end)
{
	const struct sample *state = &core->state;

	for (unsigned int i = 0; i < core->siblings.count; i++) {
		const struct thread *thread = &state->threads[i];
		unsigned int track = cpu_track(core->siblings.cpus[i]);

		if (thread->flags & THREAD_BUSY)
			slice(audit->timeline, state, track, cgroups_path(thread->tenant), end);
		else if (thread->flags & THREAD_WAITING)
			slice(audit->timeline, state, track, "forced idle", end);
	}

	if (overlap)
		slice(audit->timeline, state, overlap_track(state->core), overlap_names[overlap],
		      end);
}

static void label(FILE *file, const char *kind, unsigned int core, unsigned int track,
		  const char *name, unsigned int number)
{
	fprintf(file, "{\"ph\": \"M\", \"name\": \"%s_name\", \"pid\": %u, \"tid\": %u, ",
		kind, cpu_track(core), track);
	fprintf(file, "\"args\": {\"name\": \"%s %u\"}},\n", name, number);
}

void timeline_close(struct audit *audit)
{
	FILE *file = audit->timeline;

	for (unsigned int core = 0; core < audit->nr_cpus; core++) {
		const struct siblings *siblings = &audit->cores[core].siblings;

		if (siblings->count < 2)
			continue;

		label(file, "process", core, cpu_track(core), "core", core);
		label(file, "thread", core, overlap_track(core), "overlap on core", core);
		for (unsigned int i = 0; i < siblings->count; i++)
			label(file, "thread", core, cpu_track(siblings->cpus[i]), "CPU",
			      siblings->cpus[i]);
	}

	fprintf(file, "{\"ph\": \"M\", \"name\": \"schedaudit\", \"args\": {\"format\": %d}}\n]}\n",
		JSON_FORMAT);
	if (ferror(file) | fclose(file))
		err(STATUS_ERROR, "the timeline is incomplete");
}
