/*
 * Finds the driver's events in a kernel log. Only the first marker on a line is heeded, since what
 * follows it may hold a process name. Every line in the buffer ends with a newline, and the buffer
 * is padded, so the parsers need no other bounds.
 */
#include "host/log_lines.h"

#include <endian.h>

struct line {
    const char *start;
    const char *marker;
    const char *end;
};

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
static bool read_probe_message(struct log_reader *reader, const struct line *line, const char *text)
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

static void read_driver_message(struct log_reader *reader, const struct line *line,
                                const char *text)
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

static void read_line(struct log_reader *reader, const struct line *line)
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

size_t log_read_lines(struct log_reader *reader, size_t length)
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
