/*
 * For LD_PRELOAD: before the tenth launch of the kernel that CORRUPT names, it zeroes two bytes of
 * that kernel's memory. The probe gets its calls from dlsym(), so that is where this steps in.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "probe/cuda.h"

static struct cuda real;
static int (*set_memory)(device_address address, unsigned char value, size_t size, void *stream);
static void *target;

static int get_function(void **function, void *module, const char *name)
{
    const char *wanted = getenv("CORRUPT");
    int code = real.cuModuleGetFunction(function, module, name);
    target = wanted && strcmp(name, wanted) == 0 ? *function : target;
    return code;
}

static int launch(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                  unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_size,
                  void *stream, void **arguments, void **extra)
{
    static unsigned launches;
    if (function == target && ++launches == 10)
        set_memory(*(device_address *)arguments[0] + 1000, 0, 2, stream);
    return real.cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                               shared_size, stream, arguments, extra);
}

void *dlsym(void *library, const char *name)
{
    void *(*find)(void *, const char *) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34");
    if (strcmp(name, "cuModuleGetFunction") == 0) {
        real.cuModuleGetFunction = find(library, name);
        return get_function;
    }
    if (strcmp(name, "cuLaunchKernel") != 0)
        return find(library, name);
    real.cuLaunchKernel = find(library, name);
    set_memory = find(library, "cuMemsetD8Async");
    return launch;
}
