/* What cmocka.h needs before it, and one more assertion. */
#ifndef GPUVET_TESTS_UNIT_H
#define GPUVET_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "gpuvet.h"

#define assert_ok(status) assert_int_equal(status, GPUVET_OK)

#endif
