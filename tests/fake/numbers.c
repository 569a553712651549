/* The calls that give plain numbers or text. A failed call leaves its outputs alone. */
#include "fake.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types. */

#define GIVE(output, ...)                                    \
    struct answer answer = ASK(device, __VA_ARGS__);         \
    if (answer.code == NVML_SUCCESS)                         \
        *output = (__typeof__(*output))number_at(answer, 0); \
    return answer.code

#define NUMBER_AS(name, key, type)                                      \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *number) \
    {                                                                   \
        GIVE(number, #key);                                             \
    }

#define NUMBER(name, type) NUMBER_AS(name, name, type)

#define NUMBER_BY(name, argument_type, type)                                                    \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, argument_type argument, type *number) \
    {                                                                                           \
        GIVE(number, #name "/%u", argument);                                                    \
    }

#define NUMBER_BY_TWO(name, first_type, second_type, type)                                      \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, first_type first, second_type second, \
                                     type *number)                                              \
    {                                                                                           \
        GIVE(number, #name "/%u/%u", first, second);                                            \
    }

#define PAIR(name, type)                                                             \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, type *first, type *second) \
    {                                                                                \
        struct answer answer = ASK(device, #name);                                   \
        if (answer.code == NVML_SUCCESS) {                                           \
            *first = (type)number_at(answer, 0);                                     \
            *second = (type)number_at(answer, 1);                                    \
        }                                                                            \
        return answer.code;                                                          \
    }

#define TEXT(name)                                                                   \
    nvmlReturn_t nvmlDeviceGet##name(nvmlDevice_t device, char *text, unsigned size) \
    {                                                                                \
        return copy_text(ASK(device, #name), text, size);                            \
    }

/* NOLINTEND(bugprone-macro-parentheses) */

TEXT(Name)
TEXT(UUID)
TEXT(Serial)
TEXT(VbiosVersion)
TEXT(InforomImageVersion)
NUMBER(MinorNumber, unsigned)
NUMBER(ModuleId, unsigned)
PAIR(CudaComputeCapability, int)

PAIR(EncoderUtilization, unsigned)
PAIR(DecoderUtilization, unsigned)
PAIR(JpgUtilization, unsigned)
PAIR(OfaUtilization, unsigned)

NUMBER_BY(Temperature, nvmlTemperatureSensors_t, unsigned)
NUMBER_BY(TemperatureThreshold, nvmlTemperatureThresholds_t, unsigned)
NUMBER(FanSpeed, unsigned)
NUMBER(Brand, nvmlBrandType_t)
NUMBER(PowerManagementMode, nvmlEnableState_t)
NUMBER(PowerUsage, unsigned)
NUMBER(PowerManagementLimit, unsigned)
NUMBER(EnforcedPowerLimit, unsigned)
NUMBER(PowerManagementDefaultLimit, unsigned)
PAIR(PowerManagementLimitConstraints, unsigned)
NUMBER(TotalEnergyConsumption, unsigned long long)

NUMBER(PerformanceState, nvmlPstates_t)
NUMBER_BY(ClockInfo, nvmlClockType_t, unsigned)
NUMBER_BY(ApplicationsClock, nvmlClockType_t, unsigned)
NUMBER_BY(DefaultApplicationsClock, nvmlClockType_t, unsigned)
NUMBER_BY(MaxClockInfo, nvmlClockType_t, unsigned)
NUMBER(SupportedClocksEventReasons, unsigned long long)
NUMBER(CurrentClocksEventReasons, unsigned long long)
NUMBER_AS(SupportedClocksThrottleReasons, SupportedClocksEventReasons, unsigned long long)
NUMBER_AS(CurrentClocksThrottleReasons, CurrentClocksEventReasons, unsigned long long)

NUMBER(CurrPcieLinkGeneration, unsigned)
NUMBER(MaxPcieLinkGeneration, unsigned)
NUMBER(GpuMaxPcieLinkGeneration, unsigned)
NUMBER(CurrPcieLinkWidth, unsigned)
NUMBER(MaxPcieLinkWidth, unsigned)

PAIR(EccMode, nvmlEnableState_t)
NUMBER_BY_TWO(TotalEccErrors, nvmlMemoryErrorType_t, nvmlEccCounterType_t, unsigned long long)
NUMBER(RetiredPagesPendingStatus, nvmlEnableState_t)

NUMBER(PersistenceMode, nvmlEnableState_t)
NUMBER(ComputeMode, nvmlComputeMode_t)
PAIR(MigMode, unsigned)
PAIR(GspFirmwareMode, unsigned)
NUMBER(VirtualizationMode, nvmlGpuVirtualizationMode_t)
NUMBER(DisplayMode, nvmlEnableState_t)
NUMBER(DisplayActive, nvmlEnableState_t)
NUMBER(AccountingMode, nvmlEnableState_t)
NUMBER(AccountingBufferSize, unsigned)
PAIR(DriverModel, nvmlDriverModel_t)
PAIR(GpuOperationMode, nvmlGpuOperationMode_t)

NUMBER_BY(NvLinkState, unsigned, nvmlEnableState_t)
NUMBER_BY(NvLinkVersion, unsigned, unsigned)
NUMBER_BY(NvLinkRemoteDeviceType, unsigned, nvmlIntNvLinkDeviceType_t)
NUMBER_BY_TWO(NvLinkCapability, unsigned, nvmlNvLinkCapability_t, unsigned)
NUMBER_BY_TWO(NvLinkErrorCounter, unsigned, nvmlNvLinkErrorCounter_t, unsigned long long)

NUMBER(MaxMigDeviceCount, unsigned)
NUMBER(GpuInstanceId, unsigned)
NUMBER(ComputeInstanceId, unsigned)

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device)
{
    return ASK(device, "ValidateInforom").code;
}

nvmlReturn_t nvmlDeviceGetInforomVersion(nvmlDevice_t device, nvmlInforomObject_t object,
                                         char *version, unsigned length)
{
    return copy_text(ASK(device, "InforomVersion/%u", object), version, length);
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t device, nvmlMemoryErrorType_t error,
                                             nvmlEccCounterType_t counter,
                                             nvmlMemoryLocation_t location,
                                             unsigned long long *count)
{
    GIVE(count, "MemoryErrorCounter/%u/%u/%u", error, counter, location);
}

nvmlReturn_t nvmlDeviceGetP2PStatus(nvmlDevice_t device, nvmlDevice_t peer,
                                    nvmlGpuP2PCapsIndex_t capability, nvmlGpuP2PStatus_t *status)
{
    if (gpu_of(peer) == MAX_GPUS)
        device = peer; /* To be refused like any bad handle. */
    GIVE(status, "P2PStatus/%d/%u", gpu_of(peer), capability);
}
