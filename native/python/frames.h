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

// What a thread's walks learn, to make the next one quick.
typedef struct {
  // The addresses of some files' names, whose frames are passed over without reading more.
  const void* skipped[256];
  // What the last walk read. The next will read much the same, and can fetch it all at once.
  size_t steps;
  struct {
    const void *frame, *file_field;
  } trail[128];
} py_walker;

static inline const void** py_slot(py_walker* walker, const void* file_object) {
  return &walker->skipped[(uintptr_t)file_object * UINT64_C(0x9E3779B97F4A7C15) >> 56];
}

// Whether this build can read the running interpreter. The rest may be called only if so.
int py_readable(void);

// The calling thread's Python state, or NULL if it has none.
void* py_thread(void);

// A walk is safe on the calling thread, whose frames cannot change under it, and on a thread for
// which py_freeze succeeded. py_next returns 0 at the end of the stack.
void* py_begin(void* thread, py_walker* walker);
int py_next(void** cursor, py_walker* walker, py_frame* frame);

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
