// Reads this process's memory through the kernel, so that a freed address is a miss and no crash.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { kPyPageBytes = 4096, kPyPages = 16 };

// The pages read so far. Neighbouring frames share a page, and so are read at the same moment.
typedef struct {
  uintptr_t addresses[kPyPages];
  char pages[kPyPages][kPyPageBytes];
} py_memory;

// Forgets the pages, so that the next reads are fresh.
void py_forget(py_memory* memory);

// Each returns 0 if the memory is not there. The first reads only what is asked for, and now.
int py_read_fresh(const void* address, void* out, size_t size);
int py_read_paged(py_memory* memory, const void* address, void* out, size_t size);

#ifdef __cplusplus
}
#endif
