// The C header, as C++ sees it.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {
#include "include/gpuprof.h"
}
#pragma GCC visibility pop

// A back end leaves out the last fields of a record where their zero is right for it.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
