/* Prints each GPU's temperature, or why there is none. */
#include <gpuvet.h>
#include <stdio.h>

static void print_temperatures(const gpuvet_part *node)
{
    const gpuvet_field *temperature = gpuvet_field_find("temperature.gpu");
    for (size_t i = 0; i < gpuvet_part_count(node, GPUVET_SCOPE_GPU); i++) {
        const gpuvet_part *gpu = gpuvet_part_child(node, GPUVET_SCOPE_GPU, i);
        double celsius = 0;
        gpuvet_reason reason = gpuvet_get_real(gpu, temperature, &celsius);
        if (reason == GPUVET_PRESENT)
            printf("GPU %zu: %.0f C\n", i, celsius);
        else
            printf("GPU %zu: %s\n", i, gpuvet_reason_name(reason));
    }
}

int main(void)
{
    gpuvet_context *context = NULL;
    gpuvet_request *request = NULL;
    gpuvet_snapshot *snapshot = NULL;
    bool failed = gpuvet_context_new(NULL, NULL, &context) != GPUVET_OK ||
                  gpuvet_request_new(&request) != GPUVET_OK ||
                  gpuvet_request_add(request, "temperature.gpu") != GPUVET_OK ||
                  gpuvet_request_set_timeouts(request, 5, 60) != GPUVET_OK ||
                  gpuvet_snapshot_new(&snapshot) != GPUVET_OK ||
                  gpuvet_read(context, request, snapshot) != GPUVET_OK;
    if (failed)
        fprintf(stderr, "%s\n", gpuvet_last_error());
    else
        print_temperatures(gpuvet_snapshot_node(snapshot));

    gpuvet_snapshot_free(snapshot);
    gpuvet_request_free(request);
    gpuvet_context_free(context);
    return failed ? 1 : 0;
}
