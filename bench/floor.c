/*
 * The least that a program which starts NVML can do.
 *
 *   floor one    read utilisation and exit
 *   floor ten    make the calls behind the benchmark's ten fields and exit
 *   floor wait   read utilisation and wait for standard input to end, to be weighed
 */
#include <string.h>
#include <unistd.h>

#include "bare.h"

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "one";
    nv_device device = bare_start();
    if (strcmp(mode, "ten") == 0) {
        char text[NV_TEXT_SIZE];
        expect_success(bare.DeviceGetName(device, text, sizeof text));
        expect_success(bare.DeviceGetUUID(device, text, sizeof text));
        bare_read_five(device);
    } else {
        struct nv_utilization utilization;
        expect_success(bare.DeviceGetUtilizationRates(device, &utilization));
    }
    if (strcmp(mode, "wait") == 0)
        getchar();
    _exit(0);
}
