/*
 * Finds the driver's events in a kernel log. Only the first marker on a line is heeded, since what
 * follows it may hold a process name. Every line in the buffer ends with a newline, and the buffer
 * is padded, so the parsers need no other bounds.
 */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "host/files.h"
#include "host/host.h"
#include "host/xids.h"
#include "model/error.h"
#include "model/snapshot.h"

enum { BUFFER_SIZE = 96 * 1024, PADDING = 64, MAX_LINE = 8192 };

struct reader {
    struct tally tally;
    /* The GPU that a probe's message of several lines began with, and how many lines may follow. */
    struct sighting probed;
    unsigned probe_lines_left;
    bool may_be_empty; /* The kernel's own buffer; an empty file is a command that failed. */
    char buffer[BUFFER_SIZE + PADDING];
};

struct line {
    const char *start;
    const char *marker;
    const char *end;
};

static inline bool take(const char **text, const char *words)
{
    bool found = memcmp(*text, words, strlen(words)) == 0;
    *text += found ? strlen(words) : 0;
    return found;
}

static inline bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Returns how many digits it took: at most 18, which cannot overflow. */
static inline size_t take_decimal(const char **text, uint64_t *value)
{
    const char *digits = *text;
    uint64_t sum = 0;
    size_t count = 0;
    for (; count < 18 && is_digit(digits[count]); count++)
        sum = sum * 10 + (uint64_t)(digits[count] - '0');
    *text += count;
    *value = sum;
    return count;
}

static inline bool take_hex(const char **text, uint32_t *value)
{
    const char *digits = *text;
    uint32_t sum = 0;
    size_t count = 0;
    for (; count < 8; count++) {
        unsigned letter = ((unsigned char)digits[count] | 0x20U) - 'a';
        if (!is_digit(digits[count]) && letter > 5)
            break;
        sum = sum << 4 | (letter > 5 ? (unsigned)(digits[count] - '0') : letter + 10);
    }
    *text += count;
    *value = sum;
    return count > 0;
}

/* bus_id_parse() wants a string of its own, and would cost more than all the rest of a line. */
static inline bool take_address(const char **text, bus_address *address)
{
    uint32_t parts[3];
    uint32_t function = 0;
    size_t count = 0;
    take(text, "PCI:");
    while (count < 3 && (!count || take(text, ":")) && take_hex(text, &parts[count]))
        count++;
    if (count < 2 || (take(text, ".") && !take_hex(text, &function)))
        return false;
    uint32_t bus = parts[count - 2];
    uint32_t device = parts[count - 1];
    *address = bus_address_of(count == 3 ? parts[0] : 0, bus, device) | function;
    return bus <= 0xff && device <= 0x1f && function <= 7;
}

/* A record of /dev/kmsg starts "priority,sequence,microseconds,". */
static inline bool take_record_header(const char **text, uint64_t *uptime_us)
{
    return take_decimal(text, uptime_us) && take(text, ",") && take_decimal(text, uptime_us) &&
           take(text, ",") && take_decimal(text, uptime_us) && take(text, ",");
}

static uint64_t uptime_of(const struct line *line)
{
    const char *text = line->start;
    uint64_t whole;
    uint64_t micros;
    if (take_record_header(&text, &micros))
        return micros;
    text = line->start;
    while ((text = memchr(text, '[', (size_t)(line->marker - text)))) {
        do
            text++;
        while (*text == ' ');
        size_t digits = take_decimal(&text, &whole);
        if (!digits || digits > 12 || !take(&text, "."))
            continue;
        digits = take_decimal(&text, &micros);
        for (; digits < 6; digits++)
            micros *= 10;
        for (; digits > 6; digits--)
            micros /= 10;
        return whole * 1000000 + micros;
    }
    return NO_UPTIME;
}

/*
 * Whether only a log's own prefix precedes the marker. A line that wipes events must pass this, as
 * any program can quote one in syslog. A fault is believed behind any prefix.
 */
static bool is_from_kernel(const struct line *line)
{
    const char *text = line->start;
    uint64_t uptime_us;
    if (take_record_header(&text, &uptime_us))
        return memchr(text, ';', (size_t)(line->marker - text)) == line->marker - 1;
    text = line->start;
    const char *tag_end = memmem(text, (size_t)(line->marker - text), ": ", 2);
    bool has_tag = tag_end && tag_end - text >= 6 && memcmp(tag_end - 6, "kernel", 6) == 0;
    if (has_tag || (tag_end && take(&text, "kern  :")))
        text = tag_end + 2;
    for (bool in_brackets = false; text < line->marker; text++) {
        in_brackets = *text == '[' || (in_brackets && *text != ']');
        if (!in_brackets && !is_digit(*text) && !strchr(" \t]<>T:,.+-", *text))
            return false;
    }
    return true;
}

/* Takes "PCI:0000:01:00): 79,". Under MIG, the instance's numbers follow the address. */
static inline bool take_address_and_code(const char **text, struct sighting *sighting)
{
    uint64_t code;
    if (!take_address(text, &sighting->address))
        return false;
    while (**text != ')' && **text != '\n')
        ++*text;
    if (!take(text, "): ") || !take_decimal(text, &code) || code > UINT32_MAX)
        return false;
    sighting->code = (uint32_t)code;
    take(text, ",");
    return true;
}

static void read_xid(struct tally *tally, const struct line *line, const char *text)
{
    struct sighting xid = {.kind = EVENT_XID, .uptime_us = uptime_of(line)};
    if (!take_address_and_code(&text, &xid))
        return;
    tally_end_probing(tally);
    xid.advice = xid_advice(xid.code, text, line->end);
    if (xid.code != XID_RECOVERY_ACTION || xid.advice != ADVICE_NONE)
        tally_add(tally, &xid);
    else if (is_from_kernel(line))
        tally_forget_gpu(tally, xid.address);
}

static void read_sxid(struct tally *tally, const struct line *line, const char *text)
{
    struct sighting sxid = {.kind = EVENT_SXID, .uptime_us = uptime_of(line)};
    if (!take_address_and_code(&text, &sxid) || take(&text, " Severity") || take(&text, " Data"))
        return;
    sxid.advice = take(&text, " Fatal") ? ADVICE_REBOOT : ADVICE_INVESTIGATE;
    tally_add(tally, &sxid);
}

static struct sighting off_the_bus(const struct line *line, bus_address address)
{
    return (struct sighting){.kind = EVENT_XID,
                             .code = XID_OFF_THE_BUS,
                             .advice = ADVICE_REBOOT,
                             .is_echo = true,
                             .address = address,
                             .uptime_us = uptime_of(line)};
}

static void read_gpu_message(struct tally *tally, const struct line *line, const char *text)
{
    bus_address address = NO_ADDRESS;
    if (take(&text, "GPU ")) {
        take(&text, "at ");
        if (!take_address(&text, &address))
            return;
        take(&text, ":");
        take(&text, " ");
    }
    bool is_echo = take(&text, "rm_init_adapter failed");
    if (is_echo || take(&text, "RmInitAdapter failed")) {
        tally_add(tally, &(struct sighting){.kind = EVENT_INIT_FAILED,
                                            .advice = ADVICE_REBOOT,
                                            .is_echo = is_echo,
                                            .address = address,
                                            .uptime_us = uptime_of(line)});
        return;
    }
    take(&text, "GPU ");
    take(&text, "has ");
    if (take(&text, "fallen off the bus")) {
        struct sighting fall = off_the_bus(line, address);
        fall.at_probe = address == NO_ADDRESS;
        tally_add(tally, &fall);
    }
}

/* The probe's three lines come apart in dmesg and journalctl, and as one in syslog and kmsg. */
static bool read_probe_message(struct reader *reader, const struct line *line, const char *text)
{
    bus_address address;
    if (take(&text, "The NVIDIA GPU ") && take_address(&text, &address)) {
        reader->probed = off_the_bus(line, address);
        reader->probed.at_probe = true;
        reader->probe_lines_left = 3;
    }
    if (!reader->probe_lines_left)
        return false;
    reader->probe_lines_left--;
    static const char words[] = "fallen off the bus";
    if (take(&text, "GPU ") || !memmem(text, (size_t)(line->end - text), words, strlen(words)))
        return false;
    reader->probe_lines_left = 0;
    tally_add(&reader->tally, &reader->probed);
    return true;
}

static void read_driver_message(struct reader *reader, const struct line *line, const char *text)
{
    if (take(&text, "Xid ("))
        read_xid(&reader->tally, line, text);
    else if (take(&text, "loading NVIDIA ") && is_from_kernel(line))
        tally_note_load(&reader->tally, uptime_of(line));
    else if (take(&text, "None of the NVIDIA "))
        tally_end_probing(&reader->tally);
    else if (!read_probe_message(reader, line, text))
        read_gpu_message(&reader->tally, line, text);
}

/* Both forms are matched to a length that no process name has. */
static bool is_new_boot(const struct line *line)
{
    const char *text = line->marker;
    uint64_t number;
    if (take(&text, "-- Boot "))
        return line->marker == line->start && strspn(text, "0123456789abcdef") == 32;
    return take(&text, "Linux version ") && take_decimal(&text, &number) && take(&text, ".") &&
           is_digit(*text) && is_from_kernel(line);
}

static void read_line(struct reader *reader, const struct line *line)
{
    const char *text = line->marker;
    if (take(&text, "NVRM: ")) {
        read_driver_message(reader, line, text);
    } else if (take(&text, "SXid (")) {
        read_sxid(&reader->tally, line, text);
    } else if (is_new_boot(line)) {
        reader->tally.count = 0;
        reader->probe_lines_left = 0;
    }
}

static bool is_marker(const char *text)
{
    return take(&text, "NVRM: ") || take(&text, "SXid (") || take(&text, "Linux version ") ||
           take(&text, "-- Boot ");
}

typedef char block __attribute__((vector_size(16)));

/* Sifts a block at a time by two letters of each marker: one pass, where memmem() needs four. */
static const char *find_marker(const char *text, const char *end)
{
    for (; text < end; text += sizeof(block)) {
        block first;
        block fourth;
        uint64_t halves[2];
        memcpy(&first, text, sizeof first);
        memcpy(&fourth, text + 3, sizeof fourth);
        block hits =
            (block)(((first == 'N') & (fourth == 'M')) | ((first == 'S') & (fourth == 'd')) |
                    ((first == 'L') & (fourth == 'u')) | ((first == '-') & (fourth == 'B')));
        memcpy(halves, &hits, sizeof halves);
        if (!(halves[0] | halves[1]))
            continue;
        for (size_t half = 0; half < 2; half++) {
            uint64_t bits = le64toh(halves[half]) & 0x0101010101010101U;
            for (; bits; bits &= bits - 1) {
                const char *found = text + half * 8 + __builtin_ctzll(bits) / 8;
                if (found < end && is_marker(found))
                    return found;
            }
        }
    }
    return NULL;
}

/* Reads the buffer's whole lines, and returns the length of the rest, now moved to the front. */
static size_t read_lines(struct reader *reader, size_t length)
{
    const char *text = reader->buffer;
    const char *end = memrchr(text, '\n', length);
    end = end ? end + 1 : text;
    size_t rest = length - (size_t)(end - text);
    for (struct line line; (line.marker = find_marker(text, end)); text = line.end + 1) {
        const char *newline = memrchr(text, '\n', (size_t)(line.marker - text));
        line.start = newline ? newline + 1 : text;
        line.end = rawmemchr(line.marker, '\n');
        take(&line.start, "\xef\xbb\xbf");
        read_line(reader, &line);
    }
    memmove(reader->buffer, end, rest);
    if (rest <= MAX_LINE)
        return rest;
    /* Both ends are kept: after a crash, syslog has a run of NULs before the next boot's line. */
    memmove(reader->buffer + MAX_LINE / 2, reader->buffer + rest - MAX_LINE / 2, MAX_LINE / 2);
    return MAX_LINE;
}

/* Names the forms in which a log would otherwise seem to hold no events. */
static const char *why_not_text(const char *head)
{
    if (take(&head, "\x1f\x8b"))
        return "it is compressed with gzip; pipe it through zcat";
    if (take(&head, "\xfd\x37zXZ") || take(&head, "\x28\xb5\x2f\xfd") || take(&head, "BZh9") ||
        take(&head, "PK\3\4"))
        return "it is compressed; unpack it first";
    if (take(&head, "LPKSHHRH"))
        return "it is a binary journal; print it with 'journalctl -k --file'";
    if (take(&head, "\x1b["))
        return "it has colour codes; print it with 'dmesg --color=never'";
    if (strchr(head, '\r') && !strchr(head, '\n') && strchr(head, '\r')[1])
        return "its lines end in carriage returns alone; convert it with mac2unix";
    bool alternates = !head[0] == !head[2] && !head[1] == !head[3] && !head[0] != !head[1];
    if (alternates || take(&head, "\xff\xfe") || take(&head, "\xfe\xff"))
        return "it is UTF-16 text; convert it with 'iconv -f UTF-16 -t UTF-8'";
    return NULL;
}

/* How a descriptor shows its end. */
enum ending {
    ENDS_WHEN_READ,  /* A file, or /dev/kmsg opened not to block. */
    ENDS_WHEN_IDLE,  /* /dev/kmsg opened to block, which would wait for the next record. */
    ENDS_WHEN_CLOSED /* A pipe, whose writer may be slow or yet to come. */
};

static enum ending ending_of(int descriptor)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0 || S_ISREG(about.st_mode))
        return ENDS_WHEN_READ;
    if (!S_ISCHR(about.st_mode) || isatty(descriptor))
        return ENDS_WHEN_CLOSED;
    return fcntl(descriptor, F_GETFL) & O_NONBLOCK ? ENDS_WHEN_READ : ENDS_WHEN_IDLE;
}

static ssize_t read_some(int descriptor, enum ending ending, char *buffer, size_t size)
{
    for (;;) {
        struct pollfd input = {.fd = descriptor, .events = POLLIN};
        int timeout = ending == ENDS_WHEN_IDLE ? 0 : -1;
        int ready = ending == ENDS_WHEN_READ ? 1 : poll(&input, 1, timeout);
        ssize_t length = ready > 0 ? read(descriptor, buffer, size) : ready;
        if (length >= 0)
            return length;
        if (errno == EAGAIN && ending != ENDS_WHEN_CLOSED)
            return 0;
        /* EPIPE says that records were overwritten. The next read gives the oldest one left. */
        if (errno != EAGAIN && errno != EINTR && errno != EPIPE)
            return -1;
    }
}

/* Returns what is wrong with the text, or NULL. A failed read is left in `error_number`. */
static const char *read_log(struct reader *reader, int descriptor, int *error_number)
{
    enum ending ending = ending_of(descriptor);
    bool is_start = true;
    size_t length = 0;
    ssize_t added;
    do {
        added = read_some(descriptor, ending, reader->buffer + length, BUFFER_SIZE - length);
        if (added < 0) {
            *error_number = errno;
            return NULL;
        }
        length += (size_t)added;
        /* /dev/kmsg gives one record a read, and refuses a buffer that is too small for it. */
        if (added && BUFFER_SIZE - length >= MAX_LINE)
            continue;
        if (is_start && length == 0 && !reader->may_be_empty)
            return "it is empty; dmesg may have needed root";
        const char *problem = is_start ? why_not_text(reader->buffer) : NULL;
        if (problem)
            return problem;
        is_start = false;
        if (!added)
            reader->buffer[length++] = '\n';
        length = read_lines(reader, length);
    } while (added);
    return NULL;
}

/* Leaves the node alone if it fails. */
static const char *read_events(int descriptor, bool live, gpuvet_part *node, int *error_number)
{
    struct reader *reader = calloc(1, sizeof *reader);
    *error_number = reader ? 0 : ENOMEM;
    if (reader)
        reader->may_be_empty = live;
    const char *problem = reader ? read_log(reader, descriptor, error_number) : NULL;
    if (!problem && !*error_number)
        tally_publish(&reader->tally, node);
    free(reader);
    return problem;
}

/* Some containers put the console or /dev/null in its place, which would pass for a clean log. */
static bool is_stand_in(int descriptor)
{
    struct stat about;
    return fstat(descriptor, &about) != 0 ||
           (!S_ISREG(about.st_mode) && about.st_rdev != makedev(1, 11));
}

void host_read_kernel_log(const char *root, gpuvet_part *node)
{
    FILE *file = host_open(root, "/dev/kmsg");
    int error_number = file ? 0 : errno;
    if (file) {
        int descriptor = fileno(file);
        if (is_stand_in(descriptor) || fcntl(descriptor, F_SETFL, O_NONBLOCK) != 0 ||
            read_events(descriptor, true, node, &error_number))
            error_number = ENOTSUP;
        fclose(file);
    }
    if (error_number == ENOMEM)
        part_note_no_memory(node);
    if (error_number) {
        part_resize(node, GPUVET_SCOPE_EVENT, 0);
        part_set_reason(node, F_EVENT_COUNT, host_reason(error_number), 0);
    }
}

gpuvet_status gpuvet_snapshot_read_kernel_log(gpuvet_snapshot *snapshot, int descriptor)
{
    int error_number;
    const char *problem = read_events(descriptor, false, snapshot->node, &error_number);
    if (problem || (error_number && error_number != ENOMEM))
        return fail(GPUVET_ERROR_INPUT, "%s", problem ? problem : strerror(error_number));
    snapshot->request_serial = 0;
    return error_number || snapshot->node->out_of_memory ? fail_no_memory() : GPUVET_OK;
}
