/* The PCI tree in sysfs. */
#include <limits.h>
#include <string.h>

#include "host/files.h"
#include "host/host.h"
#include "model/text.h"

/* The generation of a speed such as "16.0 GT/s PCIe", or 0 if it has none. */
static unsigned generation_of(const char *speed)
{
    static const double transfer_rates[] = {2.5, 5, 8, 16, 32, 64, 128};
    double rate;
    for (unsigned i = 0; i < COUNT_OF(transfer_rates) && text_to_real(speed, &rate); i++) {
        if (rate == transfer_rates[i])
            return i + 1;
    }
    return 0;
}

void host_read_root_port(const char *root, gpuvet_part *gpu)
{
    const char *bus_id = part_text(gpu, F_BUS_ID);
    part_set_reason(gpu, F_PCIE_GEN_HOST_MAX,
                    bus_id ? GPUVET_UNSUPPORTED : part_reason(gpu, F_BUS_ID), 0);
    char path[PATH_MAX];
    /* A guest's root ports are invented by its hypervisor. */
    if (!bus_id || part_uint_or(gpu, F_VIRTUALIZATION, 0) != 0 ||
        !host_link(root, path, sizeof path, "/sys/bus/pci/devices/%s", bus_id))
        return;

    char *rest = path;
    const char *port;
    bus_address address;
    do
        port = strsep(&rest, "/");
    while (rest && !(strchr(port, '.') && bus_id_parse(port, &address)));

    char speed[64];
    if (rest &&
        host_line(root, speed, sizeof speed, "/sys/bus/pci/devices/%s/max_link_speed", port) &&
        generation_of(speed))
        part_set_uint(gpu, F_PCIE_GEN_HOST_MAX, generation_of(speed));
}
