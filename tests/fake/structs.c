/* The calls that fill a struct or several outputs. A failed call leaves them alone. */
#include "fake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Declares `answer`, or returns from the calling function with the error. */
#define ANSWER_OR_RETURN(...)                        \
    struct answer answer = ASK(device, __VA_ARGS__); \
    if (answer.code != NVML_SUCCESS)                 \
    return answer.code

/* The same for a versioned struct. The call is logged even if its version is refused. */
#define VERSIONED_ANSWER_OR_RETURN(is_known_version, ...) \
    ANSWER_OR_RETURN(__VA_ARGS__);                        \
    if (!(is_known_version))                              \
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH

static unsigned unsigned_at(struct answer answer, size_t position)
{
    return (unsigned)number_at(answer, position);
}

static void decode_hex(const char *hex, unsigned char *bytes, size_t size)
{
    memset(bytes, 0, size);
    for (size_t i = 0; i < size && i < strlen(hex) / 2; i++) {
        char digits[] = {hex[2 * i], hex[2 * i + 1], '\0'};
        bytes[i] = (unsigned char)strtoul(digits, NULL, 16);
    }
}

/* [bus id, device id, subsystem id, class] */
static nvmlPciInfo_t pci_of(struct answer answer)
{
    nvmlPciInfo_t pci = {
        .pciDeviceId = unsigned_at(answer, 1),
        .pciSubSystemId = unsigned_at(answer, 2),
    };
    snprintf(pci.busId, sizeof pci.busId, "%s", text_at(answer, 0));
    char *rest;
    pci.domain = (unsigned)strtoul(pci.busId, &rest, 16);
    pci.bus = (unsigned)strtoul(rest + (*rest == ':'), &rest, 16) & 0xff;
    pci.device = (unsigned)strtoul(rest + (*rest == ':'), NULL, 16) & 0xff;
    snprintf(pci.busIdLegacy, sizeof pci.busIdLegacy, "%04X:%02X:%02X.0", pci.domain & 0xffff,
             pci.bus, pci.device);
    return pci;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    ANSWER_OR_RETURN("PciInfo");
    *pci = pci_of(answer);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfoExt(nvmlDevice_t device, nvmlPciInfoExt_t *pci)
{
    VERSIONED_ANSWER_OR_RETURN(pci->version == nvmlPciInfoExt_v1, "PciInfo");
    nvmlPciInfo_t basic = pci_of(answer);
    pci->domain = basic.domain;
    pci->bus = basic.bus;
    pci->device = basic.device;
    pci->pciDeviceId = basic.pciDeviceId;
    pci->pciSubSystemId = basic.pciSubSystemId;
    pci->baseClass = unsigned_at(answer, 3) >> 8;
    pci->subClass = unsigned_at(answer, 3) & 0xff;
    memcpy(pci->busId, basic.busId, sizeof pci->busId);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                 nvmlPciInfo_t *pci)
{
    ANSWER_OR_RETURN("NvLinkRemotePciInfo/%u", link);
    *pci = pci_of(answer);
    return NVML_SUCCESS;
}

/* [GUID in hex, chassis serial, slot, tray, host, peer type, module] */
nvmlReturn_t nvmlDeviceGetPlatformInfo(nvmlDevice_t device, nvmlPlatformInfo_t *platform)
{
    bool has_v2 = description_setting("platform_version") >= 2;
    VERSIONED_ANSWER_OR_RETURN(platform->version == nvmlPlatformInfo_v1 ||
                                   (platform->version == nvmlPlatformInfo_v2 && has_v2),
                               "PlatformInfo");
    decode_hex(text_at(answer, 0), platform->ibGuid, sizeof platform->ibGuid);
    /* A serial number that fills the array has no terminator. */
    const char *serial = text_at(answer, 1);
    size_t room = sizeof platform->chassisSerialNumber;
    memset(platform->chassisSerialNumber, 0, room);
    memcpy(platform->chassisSerialNumber, serial, strnlen(serial, room));
    platform->slotNumber = (unsigned char)number_at(answer, 2);
    platform->trayIndex = (unsigned char)number_at(answer, 3);
    platform->hostId = (unsigned char)number_at(answer, 4);
    platform->peerType = (unsigned char)number_at(answer, 5);
    platform->moduleId = (unsigned char)number_at(answer, 6);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHostname_v1(nvmlDevice_t device, nvmlHostname_v1_t *hostname)
{
    return copy_text(ASK(device, "Hostname"), hostname->value, sizeof hostname->value);
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
    ANSWER_OR_RETURN("UtilizationRates");
    *utilization = (nvmlUtilization_t){unsigned_at(answer, 0), unsigned_at(answer, 1)};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetEncoderStats(nvmlDevice_t device, unsigned *sessions, unsigned *fps,
                                       unsigned *latency)
{
    ANSWER_OR_RETURN("EncoderStats");
    *sessions = unsigned_at(answer, 0);
    *fps = unsigned_at(answer, 1);
    *latency = unsigned_at(answer, 2);
    return NVML_SUCCESS;
}

/* [total, reserved, free, used] */
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    VERSIONED_ANSWER_OR_RETURN(memory->version == nvmlMemory_v2, "MemoryInfo");
    memory->total = number_at(answer, 0);
    memory->reserved = number_at(answer, 1);
    memory->free = number_at(answer, 2);
    memory->used = number_at(answer, 3);
    return NVML_SUCCESS;
}

/* The first version counts reserved memory as used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    ANSWER_OR_RETURN("MemoryInfo");
    memory->total = number_at(answer, 0);
    memory->free = number_at(answer, 2);
    memory->used = number_at(answer, 1) + number_at(answer, 3);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetConfComputeProtectedMemoryUsage(nvmlDevice_t device, nvmlMemory_t *memory)
{
    ANSWER_OR_RETURN("ConfComputeProtectedMemoryUsage");
    *memory = (nvmlMemory_t){number_at(answer, 0), number_at(answer, 1), number_at(answer, 2)};
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature)
{
    VERSIONED_ANSWER_OR_RETURN(temperature->version == nvmlTemperature_v1, "Temperature/%u",
                               temperature->sensorType);
    temperature->temperature = (int)number_at(answer, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMarginTemperature(nvmlDevice_t device, nvmlMarginTemperature_t *margin)
{
    VERSIONED_ANSWER_OR_RETURN(margin->version == nvmlMarginTemperature_v1, "MarginTemperature");
    margin->marginTemperature = (int)number_at(answer, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status)
{
    VERSIONED_ANSWER_OR_RETURN(status->version == nvmlEccSramErrorStatus_v1, "SramEccErrorStatus");
    status->aggregateUncParity = number_at(answer, 0);
    status->aggregateUncSecDed = number_at(answer, 1);
    status->aggregateCor = number_at(answer, 2);
    status->volatileUncParity = number_at(answer, 3);
    status->volatileUncSecDed = number_at(answer, 4);
    status->volatileCor = number_at(answer, 5);
    status->aggregateUncBucketL2 = number_at(answer, 6);
    status->aggregateUncBucketSm = number_at(answer, 7);
    status->aggregateUncBucketPcie = number_at(answer, 8);
    status->aggregateUncBucketMcu = number_at(answer, 9);
    status->aggregateUncBucketOther = number_at(answer, 10);
    status->bThresholdExceeded = unsigned_at(answer, 11);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *correctable,
                                       unsigned *uncorrectable, unsigned *pending, unsigned *failed)
{
    ANSWER_OR_RETURN("RemappedRows");
    *correctable = unsigned_at(answer, 0);
    *uncorrectable = unsigned_at(answer, 1);
    *pending = unsigned_at(answer, 2);
    *failed = unsigned_at(answer, 3);
    return NVML_SUCCESS;
}

/* The inactive counts come last, so that both versions read the same list. */
nvmlReturn_t nvmlDeviceGetRemappedRows_v2(nvmlDevice_t device, nvmlRemappedRowsInfo_v2_t *info)
{
    ANSWER_OR_RETURN("RemappedRows");
    info->corrActiveRemaps = unsigned_at(answer, 0);
    info->uncActiveRemaps = unsigned_at(answer, 1);
    info->bPending = unsigned_at(answer, 2);
    info->bFailureOccurred = unsigned_at(answer, 3);
    info->corrInactiveRemaps = unsigned_at(answer, 4);
    info->uncInactiveRemaps = unsigned_at(answer, 5);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRowRemapperHistogram(nvmlDevice_t device,
                                               nvmlRowRemapperHistogramValues_t *values)
{
    ANSWER_OR_RETURN("RowRemapperHistogram");
    values->max = unsigned_at(answer, 0);
    values->high = unsigned_at(answer, 1);
    values->partial = unsigned_at(answer, 2);
    values->low = unsigned_at(answer, 3);
    values->none = unsigned_at(answer, 4);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetC2cModeInfoV(nvmlDevice_t device, nvmlC2cModeInfo_v1_t *mode)
{
    ANSWER_OR_RETURN("C2cModeInfo");
    mode->isC2cEnabled = unsigned_at(answer, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t *status)
{
    VERSIONED_ANSWER_OR_RETURN(status->version == nvmlRepairStatus_v1, "RepairStatus");
    status->bChannelRepairPending = unsigned_at(answer, 0);
    status->bTpcRepairPending = unsigned_at(answer, 1);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device,
                                                    nvmlUnrepairableMemoryStatus_v1_t *status)
{
    ANSWER_OR_RETURN("UnrepairableMemoryFlag");
    status->bUnrepairableMemory = unsigned_at(answer, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAddressingMode(nvmlDevice_t device, nvmlDeviceAddressingMode_t *mode)
{
    VERSIONED_ANSWER_OR_RETURN(mode->version == nvmlDeviceAddressingMode_v1, "AddressingMode");
    mode->value = unsigned_at(answer, 0);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetDramEncryptionMode(nvmlDevice_t device, nvmlDramEncryptionInfo_t *current,
                                             nvmlDramEncryptionInfo_t *pending)
{
    VERSIONED_ANSWER_OR_RETURN(current->version == nvmlDramEncryptionInfo_v1 &&
                                   pending->version == nvmlDramEncryptionInfo_v1,
                               "DramEncryptionMode");
    current->encryptionState = (nvmlEnableState_t)number_at(answer, 0);
    pending->encryptionState = (nvmlEnableState_t)number_at(answer, 1);
    return NVML_SUCCESS;
}

/* [state, status, clique, cluster UUID in hex, health mask, health summary] */
#define FILL_FABRIC(fabric)                                       \
    (fabric)->state = (nvmlGpuFabricState_t)number_at(answer, 0); \
    (fabric)->status = (nvmlReturn_t)number_at(answer, 1);        \
    (fabric)->cliqueId = unsigned_at(answer, 2);                  \
    decode_hex(text_at(answer, 3), (fabric)->clusterUuid, sizeof((fabric)->clusterUuid))

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *fabric)
{
    ANSWER_OR_RETURN("GpuFabricInfo");
    FILL_FABRIC(fabric);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *fabric)
{
    bool has_v3 = description_setting("fabric_version") >= 3;
    bool is_v3 = has_v3 && fabric->version == nvmlGpuFabricInfo_v3;
    VERSIONED_ANSWER_OR_RETURN(is_v3 || fabric->version == nvmlGpuFabricInfo_v2, "GpuFabricInfo");
    FILL_FABRIC(fabric);
    fabric->healthMask = unsigned_at(answer, 4);
    if (is_v3)
        fabric->healthSummary = (unsigned char)number_at(answer, 5);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetAttributes_v2(nvmlDevice_t device, nvmlDeviceAttributes_t *attributes)
{
    ANSWER_OR_RETURN("Attributes");
    attributes->multiprocessorCount = unsigned_at(answer, 0);
    attributes->sharedCopyEngineCount = unsigned_at(answer, 1);
    attributes->sharedDecoderCount = unsigned_at(answer, 2);
    attributes->sharedEncoderCount = unsigned_at(answer, 3);
    attributes->sharedJpegCount = unsigned_at(answer, 4);
    attributes->sharedOfaCount = unsigned_at(answer, 5);
    attributes->gpuInstanceSliceCount = unsigned_at(answer, 6);
    attributes->computeInstanceSliceCount = unsigned_at(answer, 7);
    attributes->memorySizeMB = number_at(answer, 8);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support)
{
    VERSIONED_ANSWER_OR_RETURN(support->version == NVML_GPM_SUPPORT_VERSION,
                               "GpmQueryDeviceSupport");
    support->isSupportedDevice = unsigned_at(answer, 0);
    return NVML_SUCCESS;
}

/* [whether a licence is needed, whether it is held] */
nvmlReturn_t nvmlDeviceGetGridLicensableFeatures_v4(nvmlDevice_t device,
                                                    nvmlGridLicensableFeatures_t *features)
{
    struct answer answer = ASK(device, "GridLicensableFeatures");
    features->isGridLicenseSupported = (int)number_at(answer, 0);
    features->licensableFeaturesCount = unsigned_at(answer, 0);
    features->gridLicensableFeatures[0].featureState = unsigned_at(answer, 1);
    return answer.code;
}
