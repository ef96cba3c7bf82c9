// Reads what an enqueue call asks for from its arguments.
#pragma once

#include <algorithm>
#include <tuple>

#include "core/boundary.h"
#include "core/text.h"
#include "opencl/queues.h"

namespace gp::opencl {

// Positions among a function's arguments. 0, the queue's position, means that there is none.
struct TransferForm {
  Fn function;
  const char* name;
  size_t blocking, extent, image;
};

constexpr TransferForm kTransfers[] = {
    {Fn::clEnqueueReadBuffer, "Memcpy DtoH", 2, 4, 0},
    {Fn::clEnqueueWriteBuffer, "Memcpy HtoD", 2, 4, 0},
    {Fn::clEnqueueCopyBuffer, "Memcpy DtoD", 0, 5, 0},
    {Fn::clEnqueueFillBuffer, "Memset", 0, 5, 0},
    {Fn::clEnqueueReadBufferRect, "Memcpy DtoH", 2, 5, 0},
    {Fn::clEnqueueWriteBufferRect, "Memcpy HtoD", 2, 5, 0},
    {Fn::clEnqueueCopyBufferRect, "Memcpy DtoD", 0, 5, 0},
    {Fn::clEnqueueReadImage, "Memcpy AtoH", 2, 4, 1},
    {Fn::clEnqueueWriteImage, "Memcpy HtoA", 2, 4, 1},
    {Fn::clEnqueueCopyImage, "Memcpy AtoA", 0, 5, 1},
    {Fn::clEnqueueCopyImageToBuffer, "Memcpy AtoD", 0, 4, 1},
    {Fn::clEnqueueCopyBufferToImage, "Memcpy DtoA", 0, 5, 2},
    {Fn::clEnqueueFillImage, "Memset", 0, 4, 1},
    {Fn::clEnqueueMapBuffer, "Map", 2, 5, 0},
    {Fn::clEnqueueMapImage, "Map", 2, 5, 1},
    {Fn::clEnqueueUnmapMemObject, "Unmap", 0, 0, 0},
    {Fn::clEnqueueMigrateMemObjects, "Migrate", 0, 0, 0},
    {Fn::clEnqueueSVMMemcpy, "Memcpy SVM", 1, 4, 0},
    {Fn::clEnqueueSVMMemFill, "Memset", 0, 4, 0},
    {Fn::clEnqueueSVMMap, "Map", 1, 4, 0},
    {Fn::clEnqueueSVMUnmap, "Unmap", 0, 0, 0},
    {Fn::clEnqueueSVMMigrateMem, "Migrate", 0, 0, 0},
    {Fn::clEnqueueMemcpyINTEL, "Memcpy USM", 1, 4, 0},
    {Fn::clEnqueueMemFillINTEL, "Memset", 0, 4, 0},
};

// The name is null for a function that is no transfer.
constexpr TransferForm transfer_form(Fn function) {
  for (const auto& form : kTransfers) {
    if (form.function == function) return form;
  }
  return {function, nullptr, 0, 0, 0};
}

constexpr bool enqueues_work(Fn function) {
  return function == Fn::clEnqueueNDRangeKernel || function == Fn::clEnqueueTask ||
         transfer_form(function).name;
}

template <Fn F, class Arguments>
bool is_blocking(const Arguments& arguments) {
  constexpr size_t position = transfer_form(F).blocking;
  if constexpr (position != 0) return std::get<position>(arguments);
  return false;
}

inline int64_t volume(size_t bytes) { return static_cast<int64_t>(bytes); }
inline int64_t volume(const size_t* region) { return volume(region[0] * region[1] * region[2]); }

inline gp_kernel describe_kernel(const Queue& queue, cl_kernel kernel, cl_uint dimensions,
                                 const size_t* global, const size_t* local) {
  const Driver& driver = queue.driver;
  auto bytes = [&](cl_kernel_work_group_info which) {
    return static_cast<int32_t>(driver.info<Fn::clGetKernelWorkGroupInfo, cl_ulong>(
        static_cast<cl_ulong>(GP_UNKNOWN), kernel, queue.device, which));
  };
  gp_kernel record{};
  char name[128];
  bool fits = driver.call<Fn::clGetKernelInfo>(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name,
                                               nullptr) == CL_SUCCESS;
  record.name =
      fits ? readable_name(name)
           : readable_name(driver.text<Fn::clGetKernelInfo>(kernel, CL_KERNEL_FUNCTION_NAME));
  record.registers = record.carveout = GP_UNKNOWN;
  record.shared_bytes = bytes(CL_KERNEL_LOCAL_MEM_SIZE);
  record.local_bytes = bytes(CL_KERNEL_PRIVATE_MEM_SIZE);
  record.threads = 1;

  int32_t* grid[] = {&record.grid_x, &record.grid_y, &record.grid_z};
  int16_t* block[] = {&record.block_x, &record.block_y, &record.block_z};
  for (cl_uint axis = 0; axis < 3; ++axis) {
    size_t items = axis >= dimensions ? 1 : global ? global[axis] : 0;
    // With no local size the driver picks one, and does not say which.
    size_t group = !local ? 0 : axis < dimensions ? local[axis] : 1;
    size_t groups = group ? (items + group - 1) / group : SIZE_MAX;
    record.threads *= static_cast<int64_t>(items);
    *block[axis] = group && group <= INT16_MAX ? static_cast<int16_t>(group) : int16_t{GP_UNKNOWN};
    *grid[axis] = groups <= INT32_MAX ? static_cast<int32_t>(groups) : GP_UNKNOWN;
  }
  return record;
}

// A transfer's call must have succeeded, so that its arguments are known to be valid.
template <Fn F, class Arguments>
auto describe(const Queue& queue, const Arguments& arguments) {
  using std::get;
  if constexpr (F == Fn::clEnqueueNDRangeKernel) {
    return describe_kernel(queue, get<1>(arguments), get<2>(arguments), get<4>(arguments),
                           get<5>(arguments));
  } else if constexpr (F == Fn::clEnqueueTask) {
    const size_t one = 1;
    return describe_kernel(queue, get<1>(arguments), 1, &one, &one);
  } else {
    constexpr TransferForm form = transfer_form(F);
    gp_transfer record{};
    record.name = intern(form.name);
    record.bytes = GP_UNKNOWN;
    if constexpr (form.extent != 0) record.bytes = volume(get<form.extent>(arguments));
    if constexpr (form.image != 0) {
      size_t pixel = queue.driver.info<Fn::clGetImageInfo, size_t>(0, get<form.image>(arguments),
                                                                   CL_IMAGE_ELEMENT_SIZE);
      record.bytes = pixel ? record.bytes * volume(pixel) : int64_t{GP_UNKNOWN};
    }
    return record;
  }
}

}  // namespace gp::opencl
