#include "worker/engine/profile.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/machine.h"
#include "base/memory.h"
#include "worker/engine/profile_kernels.h"

struct profile {
    struct timed_kernels kernels;
    struct device *device;
    struct profile_record *record;
    double origin_s;
    bool is_trace_full;

    int64_t steps_begun;
    bool is_in_step;
    double step_start_s;
    int64_t step_start_faults;
    int64_t step_event;

    int depth;
    double call_start_s;
};

static size_t record_bytes(int64_t most_events)
{
    return sizeof(struct profile_record) + (size_t)most_events * sizeof(struct profile_event);
}

struct profile *profile_create(struct device *device, int64_t most_events, struct pt_error *err)
{
    assert(most_events >= 1);

    struct profile *profile = memory_allocate(1, sizeof *profile, err);

    if (profile == NULL)
        return NULL;

    profile->record = memory_allocate(1, record_bytes(most_events), err);
    if (profile->record == NULL) {
        free(profile);
        return NULL;
    }

    profile->record->most_events = most_events;
    profile->record->origin_s = machine_date_s();
    profile->origin_s = machine_time_s();
    profile->device = device;
    timed_kernels_init(&profile->kernels, device->kernels, profile);
    device->kernels = &profile->kernels.table;
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (profile == NULL)
        return;

    profile->device->kernels = profile->kernels.inner;
    free(profile->record);
    free(profile);
}

/* The time by which all that was called has run. The device keeps a failure for its owner. */
static double settled_time_s(const struct profile *profile)
{
    struct pt_error ignored;

    profile->kernels.inner->finish(profile->device, &ignored);
    return machine_time_s() - profile->origin_s;
}

static int64_t count_page_faults(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static void add_event(struct profile *profile, struct profile_event event)
{
    struct profile_record *record = profile->record;

    profile->is_trace_full |= record->event_count == record->most_events;
    if (!profile->is_trace_full)
        record->events[record->event_count++] = event;
}

/* The names stay, since events refer to them. */
static void restart_totals(struct profile_record *record, int64_t step)
{
    record->first_step = step;
    record->steps = 0;
    record->seconds = 0;
    record->page_faults = 0;

    for (int64_t i = 0; i < record->operation_count; i++) {
        struct profile_total *total = &record->totals[i];

        total->calls = 0;
        total->seconds = 0;
        total->flops = 0;
        total->bytes = 0;
    }
}

void profile_begin_step(struct profile *profile, int64_t step)
{
    if (profile == NULL)
        return;

    if (++profile->steps_begun <= 2)
        restart_totals(profile->record, step);

    profile->is_in_step = true;
    profile->step_start_faults = count_page_faults();
    profile->step_start_s = settled_time_s(profile);
    profile->step_event = profile->record->event_count;
    add_event(profile, (struct profile_event){.step = step, .start_s = profile->step_start_s});
}

void profile_end_step(struct profile *profile)
{
    if (profile == NULL)
        return;

    struct profile_record *record = profile->record;
    double seconds = settled_time_s(profile) - profile->step_start_s;

    profile->is_in_step = false;
    record->steps++;
    record->seconds += seconds;
    record->page_faults += count_page_faults() - profile->step_start_faults;

    /* A step with only some of its calls would look idle, but is better than none at all. */
    if (profile->is_trace_full && profile->step_event > 0)
        record->event_count = profile->step_event;
    else
        record->events[profile->step_event].seconds = seconds;
}

void profile_enter(struct profile *profile)
{
    if (profile != NULL && profile->is_in_step && profile->depth++ == 0)
        profile->call_start_s = machine_time_s() - profile->origin_s;
}

static int64_t find_operation(struct profile_record *record, const char *name)
{
    for (int64_t i = 0; i < record->operation_count; i++)
        if (strcmp(record->totals[i].name, name) == 0)
            return i;

    assert(record->operation_count < PROFILE_MOST_OPERATIONS && strlen(name) < PROFILE_NAME_SIZE);
    snprintf(record->totals[record->operation_count].name, PROFILE_NAME_SIZE, "%s", name);
    return record->operation_count++;
}

void profile_leave(struct profile *profile, const char *operation, struct work work)
{
    if (profile == NULL || !profile->is_in_step || --profile->depth > 0)
        return;

    double seconds = settled_time_s(profile) - profile->call_start_s;
    int64_t index = find_operation(profile->record, operation);
    struct profile_total *total = &profile->record->totals[index];

    total->calls++;
    total->seconds += seconds;
    total->flops += work.flops;
    total->bytes += work.bytes;
    add_event(profile, (struct profile_event){0, index, profile->call_start_s, seconds, work});
}

const struct profile_record *profile_record(const struct profile *profile)
{
    return profile->record;
}

size_t profile_record_bytes(const struct profile_record *record)
{
    return record_bytes(record->most_events);
}
