// Reads CPython's call stacks without taking the GIL, which a launching thread may not hold and
// must not wait for. The implementation is C because CPython's internal headers are.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
  const void* code;
  int offset;        // Of the running instruction, in bytes.
  const char* file;  // UTF-8, with no terminator.
  size_t file_size;
  const void* file_object;
  char spelled[1024];  // Backs `file` where the name is not ASCII.
} py_frame;

// The addresses of some files' names, whose frames a walk passes over without reading more.
typedef struct {
  const void* slots[64];
} py_skipped;

static inline const void** py_slot(py_skipped* skipped, const void* file_object) {
  return &skipped->slots[(uintptr_t)file_object * UINT64_C(0x9E3779B97F4A7C15) >> 58];
}

// Whether this build can read the running interpreter. The rest may be called only if so.
int py_readable(void);

// The calling thread's Python state, or NULL if it has none.
void* py_thread(void);

// A walk is safe on the calling thread, whose frames cannot change under it, and on a thread for
// which py_freeze succeeded. py_next returns 0 at the end of the stack.
void* py_top(void* thread);
int py_next(void** cursor, py_skipped* skipped, py_frame* frame);

// Keeps a thread that is outside the interpreter from coming back. Fails if it holds the GIL.
int py_freeze(void* thread);
void py_thaw(void* thread);

// Finds a running thread's innermost frame in one of `codes`. It has the kernel do the reading,
// so a frame that is freed meanwhile is a miss and not a crash.
int py_peek(void* thread, const uintptr_t* codes, size_t count, py_frame* frame);

int py_line(const py_frame* frame);
// Tells a code object from an earlier one at the same address, and differs by instruction.
uint64_t py_identity(const py_frame* frame);
// The same for a thread's innermost frame and the address of its file's name; 0 if it has none.
uint64_t py_top_identity(void* thread);

#ifdef __cplusplus
}
#endif
