// Built in place of frames.c where CPython's internal headers are absent or do not fit it.
// Launches then have no line, and the profile says so.
#include "python/frames.h"

int py_readable(void) { return 0; }
void* py_thread(void) { return NULL; }
void* py_begin(void* thread, py_walker* walker) { return NULL; }
int py_next(void** cursor, py_walker* walker, py_frame* frame) { return 0; }
int py_freeze(void* thread) { return 0; }
void py_thaw(void* thread) {}
int py_peek(void* thread, const uintptr_t* codes, size_t count, py_frame* frame) { return 0; }
int py_line(const py_frame* frame) { return 0; }
uint64_t py_identity(const py_frame* frame) { return 0; }
uint64_t py_top_identity(void* thread) { return 0; }
