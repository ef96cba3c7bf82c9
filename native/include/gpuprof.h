// The whole boundary between Python and the collectors. It is private to the package.
// cffi parses this file without its preprocessor lines, so it stays plain C.
#pragma once
#include <stddef.h>
#include <stdint.h>

// A function that returns `int` returns GP_OK or GP_FAILED. After a failure, gp_last_error()
// on the same thread gives the cause and the fix.
enum gp_status { GP_OK, GP_FAILED };
const char* gp_last_error(void);

// ---- Records. Times are CLOCK_MONOTONIC in ns. A gp_text of 0 is the empty string.

typedef uint32_t gp_text;
const char* gp_text_value(gp_text text);

// A node of the call tree, which stands for the Python stack that ends there. 0 is no stack.
typedef uint32_t gp_stack;

enum gp_table {
  GP_KERNELS,
  GP_TRANSFERS,
  GP_CALLS,
  GP_MARKS,
  GP_NOTES,
  GP_WINDOWS,
  GP_COUNTERS,
  GP_METRICS,
  GP_SAMPLES,
  GP_HOST_RUNS,
  GP_OPERATIONS,
  GP_ALLOCATIONS,
  GP_FAULTS,
  GP_TABLES
};
enum gp_mode { GP_MODE_TRACE = 1, GP_MODE_COUNTERS = 2, GP_MODE_METRICS = 4, GP_MODE_PC = 8 };
enum gp_unknown { GP_UNKNOWN = -1 };

// A size that was not measured is GP_UNKNOWN.
typedef struct {
  int64_t start_ns, end_ns, correlation, threads;
  gp_text name;
  int32_t stream;
  int32_t grid_x, grid_y, grid_z, shared_bytes, local_bytes, graph;
  int16_t block_x, block_y, block_z, registers, device;
  int8_t carveout;    // The percentage of on-chip memory that the kernel asked to have as shared.
  uint8_t replayed;   // It ran alone and repeatedly, and lasts as long as one of those runs.
  gp_stack captured;  // The stack that put it in its graph.
} gp_kernel;

typedef struct {
  int64_t start_ns, end_ns, correlation, bytes;
  gp_text name;
  int32_t stream;
  int16_t device;
  gp_stack captured;
} gp_transfer;

// A correlation holds its back end's position in gp_backend_name() above this many bits.
enum gp_correlation { GP_BACKEND_SHIFT = 40 };

enum gp_role {
  GP_LAUNCHES = 1,   // May queue device work, which then has this call's correlation.
  GP_WAITS = 2,      // Blocks until device work is done.
  GP_OWES_WORK = 4,  // Did queue device work, so a record is lost if none has its correlation.
  GP_DELEGATES = 8,  // May queue device work through another back end's call, made inside it.
  GP_IDLES = 16,     // Blocks one of a runtime's own threads, as do the waits inside it.
  GP_OWN_TIME = 32   // No call of the user's, but work of ours that held the code up.
};

// The layer of a call that a back end sees beside those of its own.
enum gp_layer { GP_LAYER_OWN, GP_LAYER_SYCL, GP_LAYER_UR, GP_LAYER_LEVEL_ZERO, GP_LAYER_CUDA };

// `site` is the stack that made the call. A few launches have `own_time`, in units of
// GP_OWN_TIME_NS: what our callbacks took on the way from one recent launch to the next.
enum gp_own_time { GP_OWN_TIME_NS = 8 };
typedef struct {
  int64_t start_ns, end_ns, correlation;
  gp_text name;
  gp_stack site;
  int32_t thread;
  uint8_t role, layer;
  uint16_t own_time;
} gp_call;

enum gp_mark_event { GP_CLOSES, GP_OPENS, GP_SUSPENDS, GP_RESUMES };

// What happened to the range with this id: `opens` is a gp_mark_event. Only the first has a name.
typedef struct {
  int64_t time_ns;
  uint64_t id;
  gp_text name;
  int32_t thread;
  uint8_t opens;
} gp_mark;

// A call of a PyTorch operator. If it is a backward node, `forward` is the operator that made it.
typedef struct {
  int64_t start_ns, end_ns;
  gp_text name, inputs, forward;
  int32_t thread;
} gp_operation;

enum gp_allocator { GP_BY_TORCH, GP_BY_CUPY, GP_BY_CUDA, GP_BY_OPENCL };
enum gp_change {
  GP_ALLOCATED,
  GP_FREED,
  GP_POOLED  // A pool hands it out in pieces, which have their own records.
};

// A change to a block of device memory. `start_ns`, `bytes` and `site` are those of its allocation,
// and `block` numbers it, or is 0 if that was not recorded. `used` and `reserved` are the
// allocator's own totals for the device afterwards, or GP_UNKNOWN. No two have the same `time_ns`.
typedef struct {
  int64_t time_ns, start_ns, block, address, bytes, used, reserved;
  gp_stack site;
  int16_t device;
  uint8_t allocator, change;
} gp_allocation;

// The end of the call that first returned a kernel's error, after which the device runs no more.
typedef struct {
  int64_t time_ns;
  gp_text error;
} gp_fault;

typedef struct {
  int64_t dropped;
  gp_text text;
} gp_note;

// A counter's value for the kernel that has this correlation.
typedef struct {
  int64_t correlation;
  double value;
  gp_text name;
} gp_counter;

// A device-wide value. `backend` is a position in gp_backend_name().
typedef struct {
  int64_t time_ns;
  double value;
  gp_text name;
  int16_t device;
  int8_t backend;
} gp_metric;

// `count` samples of one instruction, taken about this time. `module` tells the back end's Python
// half which binary holds `symbol`. A record with no name counts samples that were lost.
typedef struct {
  int64_t time_ns, pc, count;
  gp_text name, module, symbol, reason;
  int8_t backend;
} gp_sample;

enum gp_host_state {
  GP_RUNNING,
  GP_ON_GIL,
  GP_ON_LOCK,
  GP_ON_IO,
  GP_ON_PROCESS,
  GP_ASLEEP,
  GP_BLOCKED,  // On something else, or on what cannot be told here.
  GP_STATE_UNKNOWN,
  GP_UNREADABLE  // The stack changed each time that it was read.
};

// Successive samples of one Python thread that were alike, and the time that they stand for.
typedef struct {
  int64_t start_ns, end_ns;
  gp_stack stack;
  int32_t thread, samples;
  uint8_t state;
} gp_host_run;

// A time during which the session collected this mode.
typedef struct {
  int64_t start_ns, end_ns;
  uint32_t mode;
} gp_window;

// ---- Back ends

// The name of the back end at this position, or NULL past the last.
const char* gp_backend_name(size_t position);
// Tells a back end what only Python can know. Each back end's header lists its keys.
int gp_backend_set(const char* backend, const char* key, const char* value);
// Answers with JSON, valid until this thread asks again. Every back end answers "devices", and
// "calls" with the names of the functions that it can record. Any arguments follow the question,
// each on a line of its own.
int gp_backend_ask(const char* backend, const char* question, const char** answer);

// The paths of the libraries in this process whose file names start so, as an answer like those.
int gp_loaded_libraries(const char* prefix, const char** answer);

// ---- Sessions: created, then running, then stopped. Ids are never reused.

typedef int (*gp_kernel_filter)(const char* name);

typedef struct {
  const char* backends;  // Names, each followed by "\n", as in every list below.
  const char* calls;     // Functions to record beside launches and waits. "*" is all of them.
  const char* counters;  // Each as "BACKEND NAME".
  // Likewise, those to add for kernels whose name this POSIX extended expression does not find.
  const char* detailed_counters;
  const char* library_kernels;
  const char* pc_intervals;  // Each as "BACKEND INTERVAL", in that back end's unit.
  // Whether to measure the kernels of this name; asked once for each name. NULL means all.
  gp_kernel_filter wants_kernel;
  int64_t counted_launches;  // How many of each kernel and launch shape to measure; 0 for all.
  int64_t metrics_interval_ns;
  int64_t host_interval_ns;  // Between samples of the Python threads; 0 for none.
  int64_t delay_ns;
  int64_t duration_ns;    // 0 for no limit.
  uint64_t most_bytes;    // Collection ends once the records take this much; 0 for no limit.
  const char* full_note;  // The note that then says so.
  uint32_t modes;         // With none, it only samples the host.
  uint8_t paused;
  uint8_t memory;  // Record allocations.
  uint8_t strict;  // Fail to start, rather than leave a note, if a back end cannot attach.
} gp_options;

int gp_session_create(const gp_options* options, uint64_t* session);
int gp_session_start(uint64_t session);
int gp_session_pause(uint64_t session, uint32_t modes);
int gp_session_resume(uint64_t session, uint32_t modes);
// Sets `most_bytes` and `full_note` anew, for the records that arrive from now on.
int gp_session_cap(uint64_t session, uint64_t most_bytes, const char* full_note);
// Waits for the work launched so far, and makes its records ready to take.
int gp_session_flush(uint64_t session);
// Makes the finished records ready to take, without waiting.
int gp_session_poll(uint64_t session);
int gp_session_stop(uint64_t session);
int gp_session_destroy(uint64_t session);
// While one of the calls above waits for a device, its thread asks this about ten times a second.
// At a 0 the call goes on with the records that have arrived. NULL, the default, waits for ever.
typedef int (*gp_wait_check)(int64_t waited_ns);
void gp_set_wait_check(gp_wait_check keeps_waiting);
// The note of a back end that could not attach when the session started, or 0 if all did.
int gp_session_refusal(uint64_t session, gp_text* note);
// How many launches have been chosen for counters so far.
int gp_session_progress(uint64_t session, int64_t* launches);
// Moves up to `capacity` records out of the session, and says how many moved and are left.
// Overlapping sessions all get the same records; a session's own are those in its windows.
int gp_session_take(uint64_t session, int table, void* records, size_t capacity, size_t* taken,
                    size_t* left);
// Has the back ends emit the work that has finished. Unlike a poll, it changes no window or sample.
int gp_session_harvest(uint64_t session);
// Copies a table's records that end at `since_ns` or later, and start by `until_ns`, to the end of
// `records`, and leaves the session as it was. Open windows count as ending now. If older ones do
// not fit, or are gone, `since_ns` moves up to the time from which none is missing.
int gp_session_peek(uint64_t session, int table, int64_t* since_ns, int64_t until_ns, void* records,
                    size_t capacity, size_t* copied);
// Declares the calling thread the profiler's own. It is not sampled, and its calls get no records.
void gp_own_thread(void);

// ---- SIGTERM

// Catches SIGTERM if it would end the process, in a way that Python's signal module does not see.
// The calling thread is then sent `notice`. A forked child ends as before.
void gp_termination_catch(int notice);
// Returns once SIGTERM was caught. After `grace_ns` more, it ends the process, whatever hangs.
void gp_termination_await(int64_t grace_ns);
int gp_termination_caught(void);
// Ends the process as SIGTERM does.
void gp_terminate(void);

// ---- Ranges

// Returns 0, which gp_range_close ignores, when no session is collecting.
uint64_t gp_range_open(const char* name);
void gp_range_close(uint64_t range);
void gp_range_suspend(uint64_t range, int is_suspended);

// ---- Device memory

// For an allocator that reports in Python. The arguments are those of gp_allocation.
void gp_allocation_report(int change, int allocator, int device, int64_t address, int64_t bytes,
                          int64_t used, int64_t reserved);

// ---- Python stacks

// A frame with no file is a marker, and its `line` says which.
enum gp_marker {
  GP_COLLECTION,   // The garbage collector is running.
  GP_OWN_STACK,    // Above is where the watched code was, and below is the thread's own stack.
  GP_OTHER_STACK,  // Below is where the code of a further watch was.
  GP_MODULE,  // `function` is the class of a PyTorch module, and `object` is its serial number.
  GP_BACKWARD_OF,  // `function` is the forward operator, and `object` is its stack.
  GP_XLA_RANGE     // `function` is its title, and `object` is the text of its source locations.
};

typedef struct {
  gp_stack id, parent;
  gp_text function, file;
  int32_t line;
  uint64_t object;
} gp_frame;

// Nodes from this id on are those of captured graphs, and last as long as the process.
enum gp_lasting { GP_FIRST_LASTING = 0x70000000 };

// Copies up to `capacity` nodes of the call tree, in order of id, and returns how many there are.
// The tree lasts until the process has no session.
size_t gp_frames_copy(gp_frame* frames, size_t capacity);

// Ties launches to the lines of `file`, which the calling thread is running. The roots are code
// objects outside which no frame matters. `coroutine` is the frame object of one that runs the
// file: while it is suspended, other tasks hang under its line. Each may be NULL. They and the
// thread must stay alive until gp_lines_unwatch.
int gp_lines_watch(const char* file, void* first_root, void* second_root, void* coroutine,
                   uint64_t* watch);

// Replaces the `coroutine` of the watch that has this root.
int gp_lines_await(void* root, void* coroutine);
int gp_lines_unwatch(uint64_t watch);

// The stack of the calling thread, as a launch would have it.
gp_stack gp_stack_here(void);

// ---- JAX

// Lets XLA send its annotations here, or gives them back to its own profiler (nvtx/xla_domain.h).
int gp_xla_offer_domain(int offered);

// ---- PyTorch

// Frames of this code object, which must stay alive, are followed by a marker for their `self`.
// NULL ends that, and takes the numbers from all modules.
void gp_modules_watch(void* code);

// The number in the markers of the module that is now at this address, which no other has had. 0 if
// it has been on no stack, or only where many others of its class were freed.
uint32_t gp_module_serial(void* module);

// Learns this PyTorch's layouts from a probe, which torch/layout.h describes and which `send`
// makes.
int gp_torch_probe(const char* library, void (*send)(void));

// With `links`, backward nodes are tied to their forward stacks. With `records`, which implies it,
// each operator gets a record too. It needs a probe that succeeded.
int gp_torch_observe(int links, int records);

// Starts or stops listening to PyTorch's allocators. With `on_host`, the CPU's counts as one.
int gp_torch_allocations(int on, int on_host);
