#include "host/xids.h"

#include <stdlib.h>
#include <string.h>

enum { XID_FIRST_NVLINK = 144, XID_LAST_NVLINK = 150, MAX_PROCESS_NAME = 15 };

struct xid_range {
    uint8_t first;
    uint8_t last;
    enum advice advice;
    const char *meaning;
};

/*
 * Sorted by code. The advice follows NVIDIA's Xid catalogue, except that 64 is a replacement, as
 * a failed remap always is, and that 109 is put down to the application, its usual cause.
 */
static const struct xid_range catalogue[] = {
    {8, 8, ADVICE_APPLICATION, "work stalled on the GPU"},
    {11, 11, ADVICE_APPLICATION, "bad command stream"},
    {13, 13, ADVICE_APPLICATION, "exception in a running kernel"},
    {14, 14, ADVICE_NONE, "retired code"},
    {25, 25, ADVICE_APPLICATION, "bad command stream"},
    {31, 31, ADVICE_APPLICATION, "access to a bad GPU address"},
    {32, 32, ADVICE_APPLICATION, "bad command stream"},
    {37, 38, ADVICE_NONE, "firmware complaint"},
    {39, 41, ADVICE_APPLICATION, "copy engine fault"},
    {43, 43, ADVICE_APPLICATION, "application stopped after its own fault"},
    {44, 44, ADVICE_NONE, "fault while switching contexts"},
    {45, 45, ADVICE_APPLICATION, "work cancelled after a kill or an earlier error"},
    {46, 46, ADVICE_RESET, "GPU stalled"},
    {48, 48, ADVICE_RESET, "uncorrectable memory error"},
    {54, 54, ADVICE_RESEAT, "power cable missing"},
    {60, 60, ADVICE_APPLICATION, "video engine fault"},
    {62, 62, ADVICE_RESET, "on-chip controller halted"},
    {63, 63, ADVICE_NONE, "memory row marked for remapping"},
    {64, 64, ADVICE_REPLACE, "memory row could not be remapped"},
    {66, 67, ADVICE_NONE, "driver made a forbidden access"},
    {68, 68, ADVICE_APPLICATION, "video decoder fault"},
    {69, 69, ADVICE_APPLICATION, "bad command for the graphics engine"},
    {70, 72, ADVICE_APPLICATION, "copy engine fault"},
    {74, 74, ADVICE_RESET, "NVLink fault"},
    {75, 77, ADVICE_APPLICATION, "copy engine fault"},
    {78, 78, ADVICE_INVESTIGATE, "vGPU could not start"},
    {79, 79, ADVICE_REBOOT, "fallen off the bus"},
    {80, 80, ADVICE_APPLICATION, "GPU received damaged data"},
    {82, 82, ADVICE_APPLICATION, "JPEG decoder fault"},
    {83, 84, ADVICE_APPLICATION, "video decoder fault"},
    {85, 85, ADVICE_APPLICATION, "copy engine fault"},
    {86, 86, ADVICE_APPLICATION, "optical flow engine fault"},
    {88, 89, ADVICE_APPLICATION, "video decoder fault"},
    {92, 92, ADVICE_NONE, "many corrected memory errors"},
    {93, 93, ADVICE_NONE, "InfoROM written too often"},
    {94, 94, ADVICE_APPLICATION, "memory error confined to one application"},
    {95, 95, ADVICE_RESET, "memory error that could not be confined"},
    {96, 98, ADVICE_APPLICATION, "video decoder fault"},
    {99, 105, ADVICE_APPLICATION, "JPEG decoder fault"},
    {106, 107, ADVICE_NONE, "test message from the management bus"},
    {108, 108, ADVICE_NONE, "retired code"},
    {109, 109, ADVICE_APPLICATION, "context switch took too long"},
    {110, 110, ADVICE_RESET, "hardware security fault"},
    {119, 119, ADVICE_RESET, "GSP firmware did not answer"},
    {120, 120, ADVICE_RESET, "GSP firmware fault"},
    {121, 121, ADVICE_NONE, "corrected error on the link to the CPU"},
    {126, 135, ADVICE_APPLICATION, "copy engine fault"},
    {136, 136, ADVICE_RESET, "link did not train"},
    {137, 137, ADVICE_NONE, "forbidden access over NVLink"},
    {139, 139, ADVICE_APPLICATION, "optical flow engine fault"},
    {140, 140, ADVICE_RESET, "memory error that the driver could not handle"},
    {141, 141, ADVICE_NONE, "fault on CUDA's fast path"},
    {142, 142, ADVICE_INVESTIGATE, "video encoder fault"},
    {143, 143, ADVICE_RESET, "GPU did not start"},
    {144, 150, ADVICE_RESET, "NVLink error"},
    {151, 151, ADVICE_REBOOT, "encryption keys could not be rotated"},
    {152, 153, ADVICE_NONE, "deep learning accelerator fault"},
    {154, 154, ADVICE_INVESTIGATE, "driver asks for a recovery action"},
    {155, 155, ADVICE_RESET, "NVLink fault raised by software"},
    {156, 156, ADVICE_RESET, "part of the GPU was retired"},
    {157, 157, ADVICE_NONE, "part of the GPU could not be retired"},
    {158, 158, ADVICE_RESET, "fatal timeout in the GPU"},
    {159, 159, ADVICE_INVESTIGATE, "fault on the coherent link to the CPU"},
    {160, 160, ADVICE_NONE, "memory channel was retired"},
    {161, 161, ADVICE_NONE, "memory channel could not be retired"},
    {162, 163, ADVICE_NONE, "power smoothing turned on or off"},
    {164, 165, ADVICE_INVESTIGATE, "power smoothing circuit is wearing out"},
    {166, 166, ADVICE_INVESTIGATE, "confidential traffic on a link not ready for it"},
    {167, 167, ADVICE_INVESTIGATE, "fatal PCIe timeout"},
    {168, 168, ADVICE_INVESTIGATE, "errors in protected memory"},
    {169, 169, ADVICE_INVESTIGATE, "on-chip controller halted"},
    {170, 170, ADVICE_INVESTIGATE, "interrupt in confidential mode"},
    {171, 172, ADVICE_NONE, "details of an Xid 48"},
};

static int compare_with_range(const void *code, const void *entry)
{
    const struct xid_range *range = entry;
    uint32_t wanted = *(const uint32_t *)code;
    return wanted < range->first ? -1 : wanted > range->last;
}

static const struct xid_range *look_up(uint32_t code)
{
    static const struct xid_range unknown = {0, 0, ADVICE_INVESTIGATE, "unknown code"};
    const struct xid_range *range = bsearch(&code, catalogue, sizeof catalogue / sizeof *catalogue,
                                            sizeof *catalogue, compare_with_range);
    return range ? range : &unknown;
}

static bool contains(const char *text, const char *end, const char *words)
{
    return memmem(text, (size_t)(end - text), words, strlen(words)) != NULL;
}

/* The last clause of an Xid's details, which is empty if a process name could have supplied it. */
static const char *last_clause(const char *details, const char *end)
{
    if (text_starts_with(details, " pid=")) {
        const char *pid = details + strlen(" pid=");
        const char *name = memchr(pid, '=', (size_t)(end - pid));
        if (!name || end - (name + 1) <= MAX_PROCESS_NAME)
            return end;
    }
    const char *comma = memrchr(details, ',', (size_t)(end - details));
    return comma ? comma + 1 : details;
}

static bool is_consequence(const char *details, const char *end)
{
    static const char words[] = "caused by previous Xid";
    const ptrdiff_t length = sizeof words - 1;
    while (end > details &&
           ((end[-1] >= '0' && end[-1] <= '9') || end[-1] == ' ' || end[-1] == '\r'))
        end--;
    return end - details >= length && memcmp(end - length, words, length) == 0;
}

static bool is_nonfatal(const char *details, const char *end)
{
    /* For so short a text, memmem() spends longer on its tables than on the search. */
    const char *text = last_clause(details, end);
    for (; (text = memchr(text, 'N', (size_t)(end - text))); text++) {
        if (text_starts_with(text, "Nonfatal"))
            return true;
    }
    return false;
}

static enum advice recovery_advice(const char *details, const char *end)
{
    const char *clause = last_clause(details, end);
    const char *action = memrchr(clause, '(', (size_t)(end - clause));
    if (!action || !text_starts_with(clause, " GPU recovery action changed"))
        return ADVICE_INVESTIGATE;
    /* A line that was cut short ends with the action that no longer holds. */
    if (!contains(clause, action, " to "))
        return ADVICE_INVESTIGATE;
    if (text_starts_with(action, "(None)"))
        return ADVICE_NONE;
    if (contains(action, end, "Reboot"))
        return ADVICE_REBOOT;
    return contains(action, end, "Reset") ? ADVICE_RESET : ADVICE_INVESTIGATE;
}

enum advice xid_advice(uint32_t code, const char *details, const char *end)
{
    if (code == XID_RECOVERY_ACTION)
        return recovery_advice(details, end);
    bool is_nvlink = code >= XID_FIRST_NVLINK && code <= XID_LAST_NVLINK;
    if (is_consequence(details, end) || (is_nvlink && is_nonfatal(details, end)))
        return ADVICE_NONE;
    return look_up(code)->advice;
}

static bool needs_text(uint32_t code)
{
    return code == XID_RECOVERY_ACTION || (code >= XID_FIRST_NVLINK && code <= XID_LAST_NVLINK);
}

enum advice xid_advice_by_code(uint32_t code)
{
    return needs_text(code) ? ADVICE_NONE : look_up(code)->advice;
}

static const char *meaning_of(const struct sighting *sighting)
{
    if (sighting->kind == EVENT_INIT_FAILED)
        return "driver could not initialise the GPU";
    if (sighting->kind == EVENT_SXID)
        return sighting->advice == ADVICE_REBOOT ? "fatal NVSwitch error" : "NVSwitch error";
    return look_up(sighting->code)->meaning;
}

static bool is_same_event(const struct sighting *one, const struct sighting *other)
{
    if (one->code != other->code || one->address != other->address || one->kind != other->kind)
        return false;
    /* A GPU has one recovery action at a time. */
    return one->advice == other->advice ||
           (one->kind == EVENT_XID && one->code == XID_RECOVERY_ACTION);
}

static struct event *find_event(struct tally *tally, const struct sighting *sighting)
{
    uint64_t key = sighting->address << 24 ^ (uint64_t)sighting->code << 3 ^ sighting->advice;
    uint16_t *hint = &tally->hints[key * 0x9e3779b97f4a7c15U >> (64 - HINT_BITS)];
    if (*hint < tally->count && is_same_event(&tally->events[*hint].last, sighting))
        return &tally->events[*hint];
    for (size_t i = 0; i < tally->count; i++) {
        if (is_same_event(&tally->events[i].last, sighting)) {
            *hint = (uint16_t)i;
            return &tally->events[i];
        }
    }
    return NULL;
}

/* Drops the most harmless event, if it is less grave than `advice`. */
static bool make_room(struct tally *tally, enum advice advice)
{
    struct event *mildest = tally->events;
    struct event *end = tally->events + tally->count;
    for (struct event *event = mildest; event < end; event++) {
        if (event->last.advice < mildest->last.advice)
            mildest = event;
    }
    if (mildest->last.advice >= advice)
        return false;
    memmove(mildest, mildest + 1, (size_t)(end - mildest - 1) * sizeof *mildest);
    tally->count--;
    return true;
}

void tally_add(struct tally *tally, const struct sighting *sighting)
{
    struct event *event = find_event(tally, sighting);
    if (!event) {
        if (tally->count == MAX_EVENTS && !make_room(tally, sighting->advice))
            return;
        event = &tally->events[tally->count++];
        *event = (struct event){0};
    }
    event->last = *sighting;
    event->probe_round = tally->probe_round;
    event->times += !sighting->is_echo;
    event->echoes += sighting->is_echo;
}

static uint64_t times_standing(const struct event *event)
{
    return event->times > event->echoes ? event->times : event->echoes;
}

/* Returns whether the event stays listed. */
static bool clear(const struct tally *tally, struct event *event)
{
    event->cleared += times_standing(event);
    event->times = event->echoes = 0;
    return tally->keeps_cleared;
}

void tally_forget_gpu(struct tally *tally, bus_address address)
{
    size_t kept = 0;
    for (size_t i = 0; i < tally->count; i++) {
        if (tally->events[i].last.address != address || clear(tally, &tally->events[i]))
            tally->events[kept++] = tally->events[i];
    }
    tally->count = kept;
}

static bool belongs_to_load(const struct tally *tally, const struct event *event, uint64_t load_us)
{
    enum { LONGEST_PROBING_US = 120 * 1000 * 1000 };
    uint64_t probe_us = event->last.uptime_us;
    if (!event->last.at_probe || event->probe_round != tally->probe_round)
        return false;
    return probe_us == NO_UPTIME || load_us == NO_UPTIME ||
           (probe_us <= load_us && load_us - probe_us <= LONGEST_PROBING_US);
}

void tally_note_load(struct tally *tally, uint64_t uptime_us)
{
    size_t kept = 0;
    for (size_t i = 0; i < tally->count; i++) {
        struct event *event = &tally->events[i];
        bool stands = times_standing(event) && belongs_to_load(tally, event, uptime_us);
        bool stays = clear(tally, event) || stands;
        event->cleared -= stands;
        event->echoes = stands;
        event->last.at_probe = false;
        if (stays)
            tally->events[kept++] = *event;
    }
    tally->count = kept;
}

void tally_date(struct tally *tally, double now, double boot_time)
{
    for (struct event *event = tally->events; event < tally->events + tally->count; event++) {
        uint64_t total = event->cleared + times_standing(event);
        bool is_old = boot_time > 0 && event->last.uptime_us != NO_UPTIME;
        double time = is_old ? boot_time + (double)event->last.uptime_us / 1e6 : now;
        if (total != event->dated)
            event->last_time = (double)(uint64_t)(time < now ? time : now);
        event->dated = total;
    }
}

/* A line without an address adds nothing to one that says the same and names the GPU. */
static bool is_redundant(const struct tally *tally, const struct sighting *sighting)
{
    for (size_t i = 0; sighting->address == NO_ADDRESS && i < tally->count; i++) {
        const struct sighting *other = &tally->events[i].last;
        if (other->kind == sighting->kind && other->code == sighting->code &&
            other->address != NO_ADDRESS)
            return true;
    }
    return false;
}

static void describe(const struct event *event, gpuvet_part *part)
{
    const struct sighting *last = &event->last;
    char bus_id[BUS_ID_SIZE];
    part_set_reasons(part, F_EVENT_CODE, F_EVENT_BUS_ID, GPUVET_NOT_APPLICABLE, 0);
    part_set_uint(part, F_EVENT_KIND, last->kind);
    if (last->kind != EVENT_INIT_FAILED)
        part_set_uint(part, F_EVENT_CODE, last->code);
    if (last->address != NO_ADDRESS)
        part_set_text(part, F_EVENT_BUS_ID, bus_id_format(last->address, bus_id));
    part_set_uint(part, F_EVENT_TIMES, times_standing(event));
    part_set_reasons(part, F_EVENT_TOTAL, F_EVENT_LAST_TIME, GPUVET_NOT_APPLICABLE, 0);
    if (event->dated) {
        part_set_uint(part, F_EVENT_TOTAL, event->dated);
        part_set_real(part, F_EVENT_LAST_TIME, event->last_time);
    }
    if (last->uptime_us == NO_UPTIME)
        part_set_reason(part, F_EVENT_LAST_SEEN, GPUVET_NOT_APPLICABLE, 0);
    else
        part_set_real(part, F_EVENT_LAST_SEEN, (double)last->uptime_us / 1e6);
    if (last->lacks_text && needs_text(last->code))
        part_set_reason(part, F_EVENT_ACTION, GPUVET_UNSUPPORTED, 0);
    else
        part_set_uint(part, F_EVENT_ACTION, last->advice);
    part_set_text(part, F_EVENT_MEANING, meaning_of(last));
}

void tally_publish(const struct tally *tally, gpuvet_part *node)
{
    part_resize(node, GPUVET_SCOPE_EVENT, 0);
    part_set_uint(node, F_EVENT_COUNT, 0);
    for (size_t i = 0; i < tally->count; i++) {
        if (is_redundant(tally, &tally->events[i].last))
            continue;
        gpuvet_part *part = part_add_numbered(node, GPUVET_SCOPE_EVENT);
        if (!part)
            return;
        describe(&tally->events[i], part);
    }
}
