/* The reader for what the GPU's units are doing, from two samples of its performance monitor. */
#include <stdlib.h>

#include "model/clock.h"
#include "nvml/reader.h"

/* In the order of the fields. */
static const unsigned metric_ids[] = {
    NV_GPM_METRIC_GRAPHICS_UTIL,
    NV_GPM_METRIC_SM_UTIL,
    NV_GPM_METRIC_SM_OCCUPANCY,
    NV_GPM_METRIC_ANY_TENSOR_UTIL,
    NV_GPM_METRIC_DRAM_BW_UTIL,
    NV_GPM_METRIC_FP64_UTIL,
    NV_GPM_METRIC_FP32_UTIL,
    NV_GPM_METRIC_FP16_UTIL,
    NV_GPM_METRIC_PCIE_TX_PER_SEC,
    NV_GPM_METRIC_PCIE_RX_PER_SEC,
    NV_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC,
    NV_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC,
};

_Static_assert(COUNT_OF(metric_ids) == F_ACTIVITY_NVLINK_RX - F_ACTIVITY_GRAPHICS + 1,
               "one metric for each field");

nv_return start_activity(const struct reading *reading)
{
    struct nvml_gpu *gpu = reading->gpu;
    if (gpu->activity_time > 0)
        return NV_SUCCESS;
    struct nv_gpm_support support = {.version = NV_GPM_SUPPORT_VERSION};
    nv_return code = DEVICE_CALL(reading, GpmQueryDeviceSupport, &support);
    if (code == NV_SUCCESS && !support.supported)
        code = NV_ERROR_NOT_SUPPORTED;
    for (size_t i = 0; i < 2 && code == NV_SUCCESS; i++) {
        if (!gpu->activity_samples[i])
            code = NVML_CALL(reading->nvml, GpmSampleAlloc, &gpu->activity_samples[i]);
    }
    if (code == NV_SUCCESS)
        code = DEVICE_CALL(reading, GpmSampleGet, gpu->activity_samples[0]);
    if (code == NV_SUCCESS)
        gpu->activity_time = monotonic_now();
    return code;
}

void free_activity(struct nvml_gpu *gpu)
{
    for (size_t i = 0; i < 2; i++) {
        if (gpu->activity_samples[i] && gpu->nvml->GpmSampleFree)
            gpu->nvml->GpmSampleFree(gpu->activity_samples[i]);
    }
}

static void store_metric(gpuvet_part *gpu, enum field_id id, const struct nv_gpm_metric *metric)
{
    bool is_percent = field_table[id].unit == GPUVET_UNIT_PERCENT;
    /* Its counters and its clock are not sampled at once, so full load can read just over 100. */
    double limit = is_percent ? 105 : 1e9;
    if (metric->code != NV_SUCCESS)
        store_failure(gpu, id, id, metric->code);
    else if (!(metric->value >= 0 && metric->value <= limit))
        part_set_reason(gpu, id, GPUVET_DRIVER_ERROR, 0);
    else if (is_percent)
        part_set_real(gpu, id,
                      metric->value >= 100 ? 100 : (int)(metric->value * 100 + 0.5) / 100.0);
    else
        part_set_uint(gpu, id, (uint64_t)(metric->value * 1024 * 1024));
}

static nv_return compare_samples(const struct reading *reading, enum field_id first)
{
    struct nv_gpm_query *query = calloc(1, sizeof *query);
    if (!query) {
        part_note_no_memory(reading->part);
        return NV_ERROR_MEMORY;
    }
    query->version = NV_GPM_METRICS_GET_VERSION;
    query->earlier = reading->gpu->activity_samples[0];
    query->later = reading->gpu->activity_samples[1];
    enum field_id fields[COUNT_OF(metric_ids)];
    unsigned count = 0;
    for (unsigned i = 0; i < COUNT_OF(metric_ids); i++) {
        if (wants(reading, first + i)) {
            fields[count] = first + i;
            query->metrics[count].id = metric_ids[i];
            query->metrics[count++].code = NV_ERROR_NOT_SUPPORTED;
        }
    }
    query->count = count;
    nv_return code = NVML_CALL(reading->nvml, GpmMetricsGet, query);
    for (unsigned i = 0; i < count; i++)
        store_metric(reading->part, fields[i], &query->metrics[i]);
    free(query);
    return code;
}

nv_return read_activity(const struct reading *reading, const struct reader *reader)
{
    struct nvml_gpu *gpu = reading->gpu;
    nv_return code = start_activity(reading);
    if (code != NV_SUCCESS)
        return code;
    wait_for_rate_window(gpu->activity_time);
    code = DEVICE_CALL(reading, GpmSampleGet, gpu->activity_samples[1]);
    gpu->activity_time = code == NV_SUCCESS ? monotonic_now() : 0;
    if (code == NV_SUCCESS)
        code = compare_samples(reading, reader->first);

    nv_gpm_sample newest = gpu->activity_samples[1];
    gpu->activity_samples[1] = gpu->activity_samples[0];
    gpu->activity_samples[0] = newest;
    return code;
}
