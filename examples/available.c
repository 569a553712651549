/* Exits with 0 if this machine has an NVIDIA driver, without starting it. */
#include <gpuvet.h>

int main(void)
{
    return gpuvet_driver_available(NULL) ? 0 : 1;
}
