#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <sys/uio.h>

#include "core/hot.h"
#include "core/utf8.h"
#include "python/frames.h"

#ifdef Py_GIL_DISABLED
#error "Reading another thread's stack relies on the GIL."
#endif

#if PY_MINOR_VERSION == 10
#include <frameobject.h>
typedef PyFrameObject Frame;
#define PREVIOUS(frame) ((frame)->f_back)
#define OFFSET(frame, code) ((frame)->f_lasti * 2L)
#define CODE_BYTES(code) PyBytes_GET_SIZE((code)->co_code)
#else
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#else
#include <internal/pycore_frame.h>
#endif
typedef _PyInterpreterFrame Frame;
#define PREVIOUS(frame) ((frame)->previous)
#define CODE_BYTES(code) (Py_SIZE(code) * 2)
#if PY_MINOR_VERSION >= 13
#define OFFSET(frame, code) ((const char*)(frame)->instr_ptr - (code)->co_code_adaptive)
#else
#define OFFSET(frame, code) ((const char*)(frame)->prev_instr - (code)->co_code_adaptive)
#endif
#endif

// The frames that mark an entry from C hold None from 3.13 on.
#define IS_CODE(code) ((code) && (PY_MINOR_VERSION < 13 || PyCode_Check((PyObject*)(code))))

// Follows no pointer, so it is safe on a copy of a frame that has since gone.
static PyCodeObject* code_of(const Frame* frame) {
#if PY_MINOR_VERSION >= 14
  return (PyCodeObject*)(frame->f_executable.bits & ~(uintptr_t)3);
#elif PY_MINOR_VERSION == 13
  return (PyCodeObject*)frame->f_executable;
#else
  return frame->f_code;
#endif
}

static struct _gil_runtime_state* gil_of(PyThreadState* thread) {
#if PY_MINOR_VERSION >= 12
  return thread->interp->ceval.gil;
#else
  return &thread->interp->runtime->ceval.gil;
#endif
}

static int holds_gil(struct _gil_runtime_state* gil, PyThreadState* thread) {
#if PY_MINOR_VERSION >= 13
  return gil->locked && gil->last_holder == thread;
#else
  return _Py_atomic_load_relaxed(&gil->locked) &&
         _Py_atomic_load_relaxed(&gil->last_holder) == (uintptr_t)thread;
#endif
}

// PyUnicode_AsUTF8 would allocate, which needs the GIL.
static size_t spell(PyObject* text, char* out, size_t room) {
  size_t size = 0;
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text) && size + 4 <= room; ++i) {
    size += gp_encode_utf8(PyUnicode_READ_CHAR(text, i), out + size);
  }
  return size;
}

static void describe(const Frame* raw, const PyCodeObject* code, py_frame* frame) {
  PyObject* name = code->co_filename;
  frame->code = code;
  frame->file_object = name;
  frame->offset = (int)OFFSET(raw, code);
  if (PyUnicode_IS_ASCII(name)) {
    frame->file = PyUnicode_DATA(name);
    frame->file_size = (size_t)PyUnicode_GET_LENGTH(name);
  } else {
    frame->file = frame->spelled;
    frame->file_size = spell(name, frame->spelled, sizeof frame->spelled);
  }
}

int py_readable(void) {
  static const char built[] = Py_STRINGIFY(PY_MAJOR_VERSION) "." Py_STRINGIFY(PY_MINOR_VERSION) ".";
  return strncmp(Py_GetVersion(), built, sizeof built - 1) == 0;
}

GP_HOT void* py_thread(void) { return PyGILState_GetThisThreadState(); }

static void* top_of(void* thread) {
  PyThreadState* state = thread;
#if PY_MINOR_VERSION >= 13
  return state->current_frame;
#elif PY_MINOR_VERSION >= 11
  return state->cframe->current_frame;
#else
  return state->frame;
#endif
}

// Each frame's address is in the one before, so a plain walk would miss the cache once a frame, in
// turn. Prefetching an address that has since been freed is harmless.
GP_HOT void* py_begin(void* thread, py_walker* walker) {
  for (size_t i = 0; i < walker->steps; ++i) {
    __builtin_prefetch(walker->trail[i].frame);
    __builtin_prefetch(walker->trail[i].file_field);
  }
  walker->steps = 0;
  return top_of(thread);
}

GP_HOT int py_next(void** cursor, py_walker* walker, py_frame* frame) {
  for (const Frame* raw; (raw = *cursor);) {
    *cursor = PREVIOUS(raw);
    PyCodeObject* code = code_of(raw);
    if (!code) continue;
    if (walker->steps < Py_ARRAY_LENGTH(walker->trail)) {
      walker->trail[walker->steps].frame = raw;
      walker->trail[walker->steps++].file_field = &code->co_filename;
    }
    if (IS_CODE(code) && *py_slot(walker, code->co_filename) != code->co_filename) {
      describe(raw, code, frame);
      return 1;
    }
  }
  return 0;
}

// A thread must pass through this mutex to take the GIL, and holds it only for moments.
int py_freeze(void* thread) {
  struct _gil_runtime_state* gil = gil_of(thread);
  pthread_mutex_lock(&gil->mutex);
  if (!holds_gil(gil, thread)) return 1;
  pthread_mutex_unlock(&gil->mutex);
  return 0;
}

void py_thaw(void* thread) { pthread_mutex_unlock(&gil_of(thread)->mutex); }

int py_peek(void* thread, const uintptr_t* codes, size_t count, py_frame* frame) {
  enum { kDeepest = 256 };  // Stale frames can link in a circle.
  Frame copy;
  struct iovec to = {&copy, sizeof copy}, from = {top_of(thread), sizeof copy};
  pid_t self = getpid();
  for (int depth = 0; from.iov_base && depth < kDeepest; ++depth) {
    if (process_vm_readv(self, &to, 1, &from, 1, 0) != (ssize_t)sizeof copy) return 0;
    PyCodeObject* code = code_of(&copy);
    for (size_t i = 0; i < count; ++i) {
      if ((uintptr_t)code != codes[i]) continue;
      if (OFFSET(&copy, code) < 0 || OFFSET(&copy, code) >= CODE_BYTES(code)) break;
      describe(&copy, code, frame);
      return 1;
    }
    from.iov_base = PREVIOUS(&copy);
  }
  return 0;
}

int py_line(const py_frame* frame) {
  return PyCode_Addr2Line((PyCodeObject*)frame->code, frame->offset);
}

static uint64_t identity(const PyCodeObject* code, int offset) {
  // A cell's statements are compiled one by one, and differ where their line tables begin.
  uint64_t parts[6] = {(uintptr_t)code, (uint64_t)code->co_firstlineno << 32 | (uint32_t)offset};
  size_t size = (size_t)PyBytes_GET_SIZE(code->co_linetable);
  memcpy(parts + 2, PyBytes_AS_STRING(code->co_linetable), size < 32 ? size : 32);
  uint64_t hash = size;
  for (int i = 0; i < 6; ++i) hash = (hash ^ hash >> 29 ^ parts[i]) * 0x9E3779B97F4A7C15u;
  return hash;
}

uint64_t py_identity(const py_frame* frame) { return identity(frame->code, frame->offset); }

GP_HOT uint64_t py_top_identity(void* thread) {
  const Frame* raw = top_of(thread);
  const PyCodeObject* code = raw ? code_of(raw) : NULL;
  if (!IS_CODE(code)) return 0;
  return identity(code, (int)OFFSET(raw, code)) ^ (uintptr_t)code->co_filename;
}
