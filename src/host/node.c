/* The node's name, kernel and uptime. */
#include "host/files.h"
#include "host/host.h"

void host_read_node(const char *root, const struct field_set *wanted, gpuvet_part *node)
{
    static const struct {
        enum field_id field;
        const char *path;
    } files[] = {
        {F_HOST_NAME, "/proc/sys/kernel/hostname"},
        {F_HOST_KERNEL, "/proc/sys/kernel/osrelease"},
        {F_HOST_UPTIME, "/proc/uptime"},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (!field_set_has(wanted, files[i].field))
            continue;
        char buffer[VALUE_SIZE];
        const char *text = host_value(root, node, files[i].field, buffer, "%s", files[i].path);
        if (text)
            part_set_parsed(node, files[i].field, text);
    }
}
