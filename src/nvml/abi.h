/*
 * The part of NVML's binary interface that we use, so that building needs no nvml.h.
 *
 * tests/cli/test_abi.py compares all of it with NVIDIA's headers: a constant NV_X with their
 * NVML_X, and a struct with the type named in the comment above it. A comment after a constant
 * names their constant where that rule does not. Their enums are 4 bytes, so ours are `unsigned`.
 */
#ifndef GPUVET_NVML_ABI_H
#define GPUVET_NVML_ABI_H

#include <stdint.h>

typedef unsigned nv_return;
typedef struct nv_device_object *nv_device;
typedef struct nv_gpm_sample_object *nv_gpm_sample;
typedef struct nv_event_set_handle *nv_event_set;

/* The first member of a versioned struct. */
#define NV_VERSION_OF(type, version) ((unsigned)sizeof(type) | (unsigned)(version) << 24)

enum {
    NV_SUCCESS = 0,
    NV_ERROR_INVALID_ARGUMENT = 2,
    NV_ERROR_NOT_SUPPORTED = 3,
    NV_ERROR_NO_PERMISSION = 4,
    NV_ERROR_NOT_FOUND = 6,
    NV_ERROR_INSUFFICIENT_SIZE = 7,
    NV_ERROR_DRIVER_NOT_LOADED = 9,
    NV_ERROR_TIMEOUT = 10,
    NV_ERROR_FUNCTION_NOT_FOUND = 13,
    NV_ERROR_CORRUPTED_INFOROM = 14,
    NV_ERROR_GPU_IS_LOST = 15,
    NV_ERROR_OPERATING_SYSTEM = 17,
    NV_ERROR_LIB_RM_VERSION_MISMATCH = 18,
    NV_ERROR_MEMORY = 20,
    NV_ERROR_ARGUMENT_VERSION_MISMATCH = 25,
    NV_ERROR_DEPRECATED = 26,
    NV_ERROR_UNKNOWN = 999,
};

/* Arguments that choose what a call reads. */
enum {
    NV_CLOCK_GRAPHICS = 0,
    NV_CLOCK_SM = 1,
    NV_CLOCK_MEM = 2,
    NV_CLOCK_VIDEO = 3,
    NV_INFOROM_OEM = 0,
    NV_INFOROM_ECC = 1,
    NV_INFOROM_POWER = 2,
    NV_TEMPERATURE_GPU = 0,
    NV_TEMPERATURE_THRESHOLD_SHUTDOWN = 0,
    NV_TEMPERATURE_THRESHOLD_SLOWDOWN = 1,
    NV_POWER_SCOPE_MODULE = 1,
    NV_MEMORY_ERROR_TYPE_CORRECTED = 0,
    NV_MEMORY_ERROR_TYPE_UNCORRECTED = 1,
    NV_VOLATILE_ECC = 0,
    NV_AGGREGATE_ECC = 1,
    NV_MEMORY_LOCATION_L1_CACHE = 0,
    NV_MEMORY_LOCATION_L2_CACHE = 1,
    NV_MEMORY_LOCATION_DEVICE_MEMORY = 2,
    NV_MEMORY_LOCATION_DRAM = 2,
    NV_MEMORY_LOCATION_REGISTER_FILE = 3,
    NV_MEMORY_LOCATION_TEXTURE_MEMORY = 4,
    NV_MEMORY_LOCATION_CBU = 6,
    NV_MEMORY_LOCATION_SRAM = 7,
    NV_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS = 0,
    NV_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR = 1,
    NV_P2P_CAPS_INDEX_READ = 0,
    NV_P2P_CAPS_INDEX_WRITE = 1,
    NV_NVLINK_CAP_P2P_SUPPORTED = 0,
    NV_NVLINK_ERROR_DL_REPLAY = 0,
    NV_NVLINK_ERROR_DL_RECOVERY = 1,
    NV_NVLINK_ERROR_DL_CRC_FLIT = 2,
    NV_NVLINK_ERROR_DL_CRC_DATA = 3,
    NV_NVLINK_ERROR_DL_ECC_DATA = 4,
    NV_GPM_METRICS_GET_VERSION = 1,
    NV_GPM_SUPPORT_VERSION = 1,
    NV_GPM_METRIC_GRAPHICS_UTIL = 1,
    NV_GPM_METRIC_SM_UTIL = 2,
    NV_GPM_METRIC_SM_OCCUPANCY = 3,
    NV_GPM_METRIC_ANY_TENSOR_UTIL = 5,
    NV_GPM_METRIC_DRAM_BW_UTIL = 10,
    NV_GPM_METRIC_FP64_UTIL = 11,
    NV_GPM_METRIC_FP32_UTIL = 12,
    NV_GPM_METRIC_FP16_UTIL = 13,
    NV_GPM_METRIC_PCIE_TX_PER_SEC = 20,
    NV_GPM_METRIC_PCIE_RX_PER_SEC = 21,
    NV_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC = 60,
    NV_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC = 61,
};

/* Answers. */
enum {
    NV_VALUE_TYPE_DOUBLE = 0,
    NV_VALUE_TYPE_UNSIGNED_INT = 1,
    NV_VALUE_TYPE_UNSIGNED_LONG = 2,
    NV_VALUE_TYPE_UNSIGNED_LONG_LONG = 3,
    NV_VALUE_TYPE_SIGNED_LONG_LONG = 4,
    NV_VALUE_TYPE_SIGNED_INT = 5,
    NV_VALUE_TYPE_UNSIGNED_SHORT = 6,
    NV_PSTATE_UNKNOWN = 32,
    NV_BRAND_GEFORCE = 5,
    NV_BRAND_TITAN = 6,
    NV_BRAND_GEFORCE_RTX = 15,
    NV_BRAND_TITAN_RTX = 16,
    NV_P2P_STATUS_OK = 0,
    NV_P2P_STATUS_UNKNOWN = 6,
    NV_NVLINK_STATE_ACTIVE_TRAFFIC_DISABLED = 3,
    NV_NVLINK_VERSION_INVALID = 0,
    NV_NVLINK_BER_MANTISSA_SHIFT = 8,
    NV_NVLINK_BER_MANTISSA_WIDTH = 0xf,
    NV_NVLINK_BER_EXP_WIDTH = 0xff,
    NV_GPU_FABRIC_STATE_NOT_SUPPORTED = 0,
    NV_GPU_FABRIC_STATE_COMPLETED = 3,
    NV_FABRIC_FALSE = 2, /* NVML_GPU_FABRIC_HEALTH_MASK_ROUTE_RECOVERY_FALSE */
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW = 0,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY = 2,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY = 4,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY = 6,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION = 8,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_PARTITION_ASSIGNED = 12,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_GFM_STATE = 14,
    NV_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_CAPACITY = 18,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_RECOVERY = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_ROUTE_UNHEALTHY = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_ACCESS_TIMEOUT_RECOVERY = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION = 0xf,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_PARTITION_ASSIGNED = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_GFM_STATE = 0x3,
    NV_GPU_FABRIC_HEALTH_MASK_WIDTH_ACCESS_CAPACITY = 0x7,
    NV_EVENT_IDLE = 0x1,         /* nvmlClocksThrottleReasonGpuIdle */
    NV_EVENT_APP_CLOCKS = 0x2,   /* nvmlClocksThrottleReasonApplicationsClocksSetting */
    NV_EVENT_POWER_CAP = 0x4,    /* nvmlClocksThrottleReasonSwPowerCap */
    NV_EVENT_HW_SLOWDOWN = 0x8,  /* nvmlClocksThrottleReasonHwSlowdown */
    NV_EVENT_SYNC_BOOST = 0x10,  /* nvmlClocksThrottleReasonSyncBoost */
    NV_EVENT_SW_THERMAL = 0x20,  /* nvmlClocksThrottleReasonSwThermalSlowdown */
    NV_EVENT_HW_THERMAL = 0x40,  /* nvmlClocksThrottleReasonHwThermalSlowdown */
    NV_EVENT_POWER_BRAKE = 0x80, /* nvmlClocksThrottleReasonHwPowerBrakeSlowdown */
    NV_TEXT_SIZE = 96,           /* NVML_DEVICE_NAME_V2_BUFFER_SIZE */
};

/* Ids for nvmlDeviceGetFieldValues. */
enum {
    NV_FI_DEV_PERF_POLICY_POWER = 74,
    NV_FI_DEV_PERF_POLICY_SYNC_BOOST = 76,
    NV_FI_DEV_MEMORY_TEMP = 82,
    NV_FI_DEV_NVLINK_SPEED_MBPS_COMMON = 90,
    NV_FI_DEV_NVLINK_LINK_COUNT = 91,
    NV_FI_DEV_PCIE_REPLAY_COUNTER = 94,
    NV_FI_DEV_PCIE_REPLAY_ROLLOVER_COUNTER = 95,
    NV_FI_DEV_NVLINK_THROUGHPUT_DATA_TX = 138,
    NV_FI_DEV_NVLINK_THROUGHPUT_DATA_RX = 139,
    NV_FI_DEV_NVLINK_REMOTE_NVLINK_ID = 146,
    NV_FI_DEV_NVLINK_ERROR_DL_REPLAY = 161,
    NV_FI_DEV_NVLINK_ERROR_DL_RECOVERY = 162,
    NV_FI_DEV_NVLINK_ERROR_DL_CRC = 163,
    NV_FI_DEV_NVLINK_GET_SPEED = 164,
    NV_FI_DEV_NVLINK_GET_STATE = 165,
    NV_FI_DEV_PCIE_L0_TO_RECOVERY_COUNTER = 169,
    NV_FI_DEV_C2C_LINK_COUNT = 170,
    NV_FI_DEV_C2C_LINK_GET_STATUS = 171,
    NV_FI_DEV_C2C_LINK_GET_MAX_BW = 172,
    NV_FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS = 173,
    NV_FI_DEV_PCIE_COUNT_NAKS_RECEIVED = 174,
    NV_FI_DEV_PCIE_COUNT_RECEIVER_ERROR = 175,
    NV_FI_DEV_PCIE_COUNT_BAD_TLP = 176,
    NV_FI_DEV_PCIE_COUNT_NAKS_SENT = 177,
    NV_FI_DEV_PCIE_COUNT_BAD_DLLP = 178,
    NV_FI_DEV_PCIE_COUNT_NON_FATAL_ERROR = 179,
    NV_FI_DEV_PCIE_COUNT_FATAL_ERROR = 180,
    NV_FI_DEV_PCIE_COUNT_UNSUPPORTED_REQ = 181,
    NV_FI_DEV_PCIE_COUNT_LCRC_ERROR = 182,
    NV_FI_DEV_PCIE_COUNT_LANE_ERROR = 183,
    NV_FI_DEV_POWER_AVERAGE = 185,
    NV_FI_DEV_POWER_INSTANT = 186,
    NV_FI_DEV_POWER_MIN_LIMIT = 187,
    NV_FI_DEV_POWER_MAX_LIMIT = 188,
    NV_FI_DEV_POWER_DEFAULT_LIMIT = 189,
    NV_FI_DEV_POWER_CURRENT_LIMIT = 190,
    NV_FI_DEV_POWER_REQUESTED_LIMIT = 192,
    NV_FI_DEV_TEMPERATURE_SHUTDOWN_TLIMIT = 193,
    NV_FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT = 194,
    NV_FI_DEV_NVLINK_COUNT_XMIT_BYTES = 202,
    NV_FI_DEV_NVLINK_COUNT_RCV_BYTES = 204,
    NV_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS = 206,
    NV_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS = 207,
    NV_FI_DEV_NVLINK_COUNT_RCV_ERRORS = 208,
    NV_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS = 209,
    NV_FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS = 210,
    NV_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS = 211,
    NV_FI_DEV_NVLINK_COUNT_XMIT_DISCARDS = 212,
    NV_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS = 213,
    NV_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS = 214,
    NV_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS = 215,
    NV_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS = 219,
    NV_FI_DEV_NVLINK_COUNT_EFFECTIVE_BER = 220,
    NV_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS = 221,
    NV_FI_DEV_NVLINK_COUNT_SYMBOL_BER = 222,
    NV_FI_DEV_GET_GPU_RECOVERY_ACTION = 230,
    NV_FI_DEV_C2C_LINK_ERROR_INTR = 231,
    NV_FI_DEV_C2C_LINK_ERROR_REPLAY = 232,
    NV_FI_DEV_C2C_LINK_ERROR_REPLAY_B2B = 233,
    /* These three moved in 580.82; from R575 until then they had the numbers that follow. */
    NV_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN = 269,
    NV_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN = 270,
    NV_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN = 271,
    NV_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_R575 = 251,
    NV_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_R575 = 252,
    NV_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_R575 = 253,
};

/* nvmlFieldValue_t */
struct nv_field_value {
    unsigned id;
    unsigned scope;
    int64_t timestamp;
    int64_t latency;
    unsigned type;
    nv_return code;
    uint64_t bits; /* A union of all the types. */
};

/* nvmlUtilization_t */
struct nv_utilization {
    unsigned gpu;
    unsigned memory;
};

/* nvmlMemory_t */
struct nv_memory_v1 {
    uint64_t total;
    uint64_t free;
    uint64_t used;
};

/* nvmlMemory_v2_t */
struct nv_memory_v2 {
    unsigned version;
    uint64_t total;
    uint64_t reserved;
    uint64_t free;
    uint64_t used;
};

/* nvmlPciInfo_t */
struct nv_pci {
    char short_bus_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    char bus_id[32];
};

/* nvmlPciInfoExt_v1_t */
struct nv_pci_with_class {
    unsigned version;
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_id;
    unsigned subsystem_id;
    unsigned base_class;
    unsigned sub_class;
    char bus_id[32];
};

/* nvmlTemperature_v1_t */
struct nv_temperature {
    unsigned version;
    unsigned sensor;
    int celsius;
};

/* nvmlRepairStatus_v1_t */
struct nv_repairs {
    unsigned version;
    unsigned channel;
    unsigned tpc;
};

/* nvmlMarginTemperature_v1_t nvmlDeviceAddressingMode_v1_t nvmlDramEncryptionInfo_v1_t */
struct nv_versioned_number {
    unsigned version;
    int number;
};

/* nvmlPlatformInfo_v1_t nvmlPlatformInfo_v2_t */
struct nv_platform {
    unsigned version;
    uint8_t guid[16];
    char chassis_serial[16];
    uint8_t slot;
    uint8_t tray;
    uint8_t host;
    uint8_t peer_type;
    uint8_t module;
};

/* nvmlHostname_v1_t */
struct nv_hostname {
    char text[64];
};

/* nvmlEccSramErrorStatus_v1_t */
struct nv_sram_errors {
    unsigned version;
    uint64_t lifetime_parity;
    uint64_t lifetime_secded;
    uint64_t lifetime_corrected;
    uint64_t parity;
    uint64_t secded;
    uint64_t corrected;
    uint64_t lifetime_l2;
    uint64_t lifetime_sm;
    uint64_t lifetime_pcie;
    uint64_t lifetime_mcu;
    uint64_t lifetime_other;
    unsigned threshold_exceeded;
};

/* nvmlRemappedRowsInfo_v2_t */
struct nv_remapped_rows {
    unsigned correctable;
    unsigned correctable_inactive;
    unsigned uncorrectable;
    unsigned uncorrectable_inactive;
    unsigned pending;
    unsigned failure;
};

/* nvmlRowRemapperHistogramValues_t */
struct nv_spare_rows {
    unsigned max;
    unsigned high;
    unsigned partial;
    unsigned low;
    unsigned none;
};

/* nvmlGpuFabricInfo_t */
struct nv_fabric_v1 {
    uint8_t cluster[16];
    nv_return status;
    unsigned clique;
    uint8_t state;
};

/* nvmlGpuFabricInfo_v2_t */
struct nv_fabric_v2 {
    unsigned version;
    uint8_t cluster[16];
    nv_return status;
    unsigned clique;
    uint8_t state;
    unsigned health_mask;
};

/* nvmlGpuFabricInfo_v3_t */
struct nv_fabric_v3 {
    unsigned version;
    uint8_t cluster[16];
    nv_return status;
    unsigned clique;
    uint8_t state;
    unsigned health_mask;
    uint8_t health_summary;
};

/* nvmlProcessInfo_v2_t */
struct nv_process {
    unsigned pid;
    uint64_t memory;
    unsigned gpu_instance;
    unsigned compute_instance;
};

/* nvmlDeviceAttributes_t */
struct nv_mig_attributes {
    unsigned multiprocessors;
    unsigned copy_engines;
    unsigned decoders;
    unsigned encoders;
    unsigned jpeg_engines;
    unsigned flow_engines;
    unsigned gpu_slices;
    unsigned compute_slices;
    uint64_t memory_mib;
};

/* nvmlGridLicensableFeature_t */
struct nv_licence {
    unsigned feature;
    unsigned state;
    char information[128];
    char product[128];
    unsigned enabled;
    unsigned expiry[4];
};

/* nvmlGridLicensableFeatures_t */
struct nv_licences {
    int needed;
    unsigned count;
    struct nv_licence features[3];
};

enum {
    NV_EVENT_TYPE_XID = 8, /* nvmlEventTypeXidCriticalError */
};

/* nvmlEventData_t */
struct nv_event {
    nv_device device;
    uint64_t type;
    uint64_t data;
    unsigned gpu_instance;
    unsigned compute_instance;
};

/* nvmlGpmSupport_t */
struct nv_gpm_support {
    unsigned version;
    unsigned supported;
};

/* nvmlGpmMetric_t */
struct nv_gpm_metric {
    unsigned id;
    nv_return code;
    double value;
    char *description[3];
};

/* NVIDIA lengthens the array below without changing the version, so leave it room to grow. */
#define NV_GPM_METRIC_ROOM 1024

/* nvmlGpmMetricsGet_t, or larger */
struct nv_gpm_query {
    unsigned version;
    unsigned count;
    nv_gpm_sample earlier;
    nv_gpm_sample later;
    struct nv_gpm_metric metrics[NV_GPM_METRIC_ROOM];
};

#endif
