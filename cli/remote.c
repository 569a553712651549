/* Asking `gpuvet serve` for a fresh reading, which spares starting the driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sockets.h"
#include "source.h"

/* Seconds. A server that needs longer is taken to be in trouble. */
static double patience = 0.5;

static bool send_request(int server, const gpuvet_request *request)
{
    char greeting[GREETING_SIZE];
    char *text;
    if (!socket_greeting(greeting) || gpuvet_request_encode(request, &text) != GPUVET_OK)
        return false;
    struct iovec pieces[] = {{greeting, strlen(greeting)}, {text, strlen(text)}, {"\n", 1}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = COUNT_OF(pieces)};
    bool sent = sendmsg(server, &message, MSG_NOSIGNAL) > 0;
    gpuvet_text_free(text);
    return sent;
}

static gpuvet_status ask(gpuvet_context *unused, const gpuvet_request *request,
                         gpuvet_snapshot *snapshot)
{
    (void)unused;
    int server = socket_connect(NULL, "query", patience);
    if (server < 0)
        return GPUVET_ERROR_DRIVER;
    FILE *stream = must(fdopen(server, "r"));
    char *json = NULL;
    size_t room = 0;
    /* We look at the host while the server reads. */
    size_t count = send_request(server, request) ? gpuvet_certain_gpu_count() : 0;
    ssize_t size = count ? getline(&json, &room, stream) : -1;
    bool loaded = size > 0 && gpuvet_snapshot_load(snapshot, json, (size_t)size) == GPUVET_OK;
    free(json);
    fclose(stream);
    return loaded && uint_or(gpuvet_snapshot_node(snapshot), "count", 0) == count
               ? GPUVET_OK
               : GPUVET_ERROR_DRIVER;
}

bool remote_read(struct source *source)
{
    /* A loop starts the driver only once. */
    if (!source->once ||
        source->options->given & (OPTION(DIRECT) | OPTION(SYSROOT) | OPTION(NVML_LIBRARY)))
        return false;
    double timeout = source->options->number[OPTION_TIMEOUT];
    patience = timeout < patience ? timeout : patience;
    if (select_and_read(source, ask) == GPUVET_OK)
        return true;
    /* Nothing of an answer that was turned down may be shown. */
    gpuvet_request_set_gpus(source->request, NULL, 0);
    gpuvet_snapshot_free(source->snapshot);
    gpuvet_snapshot_new(&source->snapshot);
    must(source->snapshot);
    return false;
}
