#include "model/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "model/text.h"

static _Thread_local char last_error[ERROR_SIZE];

void set_error(const char *format, ...)
{
    char message[ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    gpuvet_text_clean(message);
    memcpy(last_error, message, strlen(message) + 1);
}

const char *gpuvet_last_error(void)
{
    return last_error;
}

const char *gpuvet_version(void)
{
    return GPUVET_VERSION;
}
