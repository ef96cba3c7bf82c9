// Built in place of frames.c where CPython's internal headers are absent or do not fit it.
// Launches then have no line, and the profile says so.
#include "python/frames.h"

int py_readable(void) { return 0; }
void* py_thread(void) { return NULL; }
int py_freeze(void* thread) { return 0; }
void py_thaw(void* thread) {}
enum py_outcome py_walk(py_memory* memory, void* thread, const void* const roots[2],
                        py_stack* stack) {
  return PY_UNREADABLE;
}
enum py_outcome py_walk_one(py_memory* memory, const void* frame_object, py_stack* stack) {
  return PY_UNREADABLE;
}
uint64_t py_stack_key(void* thread, const void* const roots[2], py_trail* trail) { return 0; }
int py_describe(py_memory* memory, const py_frame* frame, py_place* place) { return 0; }
void* py_first_thread(void) { return NULL; }
int py_read_thread(void* state, py_thread_entry* entry) { return 0; }
int py_collects_garbage(void* thread) { return 0; }
int py_is_gil(uintptr_t address) { return 0; }
void py_watch_modules(const void* code) {}
int py_describe_class(py_memory* memory, const void* object, py_place* place) { return 0; }
