#include "cuda/faults.h"

#include "core/records.h"
#include "core/text.h"

namespace gp::cuda {
namespace {

const char* fault_named(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ASSERT:
      return "a device-side assert";
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "an illegal memory access";
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      return "a misaligned address";
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
      return "an illegal instruction";
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
      return "an exception on the device";
    default:
      return nullptr;
  }
}

}  // namespace

void note_if_fault(CUresult result, int64_t time_ns) {
  static std::atomic<uint64_t> told{0};
  const char* name = fault_named(result);
  if (name && told.exchange(current_audience()) != current_audience()) {
    emit(gp_fault{time_ns, intern(name)});
  }
}

}  // namespace gp::cuda
