/* Starting and stopping, versions, and handles. */
#include "fake.h"

nvmlReturn_t nvmlInit_v2(void)
{
    nvmlReturn_t code = ask_machine(__func__, "Init", false).code;
    if (code == NVML_SUCCESS)
        init_count++;
    return code;
}

nvmlReturn_t nvmlShutdown(void)
{
    nvmlReturn_t code = ask_machine(__func__, "Shutdown", false).code;
    /* As with the real library, a surplus shutdown is no error. */
    int count = init_count;
    while (code == NVML_SUCCESS && count > 0) {
        if (atomic_compare_exchange_weak(&init_count, &count, count - 1))
            break;
    }
    return code;
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
    return copy_text(ask_machine(__func__, "SystemGetDriverVersion", true), version, length);
}

nvmlReturn_t nvmlSystemGetNVMLVersion(char *version, unsigned length)
{
    return copy_text(ask_machine(__func__, "SystemGetNVMLVersion", false), version, length);
}

nvmlReturn_t nvmlSystemGetCudaDriverVersion(int *version)
{
    struct answer answer = ask_machine(__func__, "SystemGetCudaDriverVersion", true);
    if (answer.code == NVML_SUCCESS)
        *version = (int)number_at(answer, 0);
    return answer.code;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    struct answer answer = ask_machine(__func__, "Count", true);
    if (answer.code == NVML_SUCCESS)
        *count = (unsigned)number_at(answer, 0);
    return answer.code;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    if (index >= MAX_GPUS)
        return NVML_ERROR_INVALID_ARGUMENT;
    nvmlReturn_t code = ASK(handle_of((int)index, NONE), "Handle").code;
    if (code == NVML_SUCCESS)
        *device = handle_of((int)index, NONE);
    return code;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *instance)
{
    if (index >= MAX_MIG_SLOTS)
        return NVML_ERROR_INVALID_ARGUMENT;
    nvmlReturn_t code = ASK(device, "mig/%u", index).code;
    if (code == NVML_SUCCESS)
        *instance = handle_of(gpu_of(device), (int)index);
    return code;
}
