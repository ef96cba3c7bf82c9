#define _GNU_SOURCE
#include "python/memory.h"

#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

void py_forget(py_memory* memory) { memset(memory->addresses, 0, sizeof memory->addresses); }

int py_read_fresh(const void* address, void* out, size_t size) {
  struct iovec to = {out, size}, from = {(void*)address, size};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
}

int py_read_paged(py_memory* memory, const void* address, void* out, size_t size) {
  for (uintptr_t at = (uintptr_t)address; size > 0;) {
    uintptr_t offset = at % kPyPageBytes, page = at - offset;
    size_t slot = page / kPyPageBytes % kPyPages;
    if (!page) return 0;
    if (memory->addresses[slot] != page) {
      memory->addresses[slot] = 0;
      if (!py_read_fresh((void*)page, memory->pages[slot], kPyPageBytes)) return 0;
      memory->addresses[slot] = page;
    }
    size_t part = size < kPyPageBytes - offset ? size : kPyPageBytes - offset;
    memcpy(out, memory->pages[slot] + offset, part);
    out = (char*)out + part, at += part, size -= part;
  }
  return 1;
}
