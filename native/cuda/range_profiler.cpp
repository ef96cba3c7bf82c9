#include "cuda/range_profiler.h"

#include "cuda/libraries.h"

namespace gp::cuda {
namespace {

// One more than is wanted, so that a stray kernel is noticed.
constexpr uint32_t kRanges = 2;

}  // namespace

std::unique_ptr<CounterHost> host_for(CUcontext context, int device,
                                      std::vector<std::string> names) {
  std::string chip = chip_name(device);
  auto host = std::make_unique<CounterHost>(CUPTI_PROFILER_TYPE_RANGE_PROFILER, chip,
                                            range_availability(context));
  host->select(std::move(names));
  return host;
}

RangeProfiler::RangeProfiler(CUcontext context, CounterHost& host) : host_(host) {
  GP_PARAMETERS(CUpti_RangeProfiler_Enable_Params, enable);
  enable.ctx = context;
  GP_CUPTI(cuptiRangeProfilerEnable, &enable);
  profiler_.reset(enable.pRangeProfilerObject);

  GP_PARAMETERS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = profiler_.get();
  size.pMetricNames = host_.name_pointers();
  size.numMetrics = host_.names().size();
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = kRanges;
  GP_CUPTI(cuptiRangeProfilerGetCounterDataSize, &size);
  data_.resize(size.counterDataSize);
}

void RangeProfiler::Disable::operator()(CUpti_RangeProfiler_Object* profiler) const {
  OwnCalls own;
  GP_PARAMETERS(CUpti_RangeProfiler_Disable_Params, disable);
  disable.pRangeProfilerObject = profiler;
  GP_TRY_CUPTI(cuptiRangeProfilerDisable, &disable);
}

void RangeProfiler::start() {
  GP_PARAMETERS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, clear);
  clear.pRangeProfilerObject = profiler_.get();
  clear.counterDataSize = data_.size();
  clear.pCounterData = data_.data();
  GP_CUPTI(cuptiRangeProfilerCounterDataImageInitialize, &clear);

  GP_PARAMETERS(CUpti_RangeProfiler_SetConfig_Params, config);
  config.pRangeProfilerObject = profiler_.get();
  config.configSize = host_.config().size();
  config.pConfig = host_.config().data();
  config.counterDataImageSize = data_.size();
  config.pCounterDataImage = data_.data();
  config.range = CUPTI_AutoRange;
  config.replayMode = CUPTI_KernelReplay;
  config.maxRangesPerPass = kRanges;
  config.numNestingLevels = config.minNestingLevel = config.targetNestingLevel = 1;
  GP_CUPTI(cuptiRangeProfilerSetConfig, &config);

  GP_PARAMETERS(CUpti_RangeProfiler_Start_Params, begin);
  begin.pRangeProfilerObject = profiler_.get();
  GP_CUPTI(cuptiRangeProfilerStart, &begin);
}

std::vector<double> RangeProfiler::stop() {
  GP_PARAMETERS(CUpti_RangeProfiler_Stop_Params, end);
  end.pRangeProfilerObject = profiler_.get();
  GP_CUPTI(cuptiRangeProfilerStop, &end);
  GP_PARAMETERS(CUpti_RangeProfiler_DecodeData_Params, decode);
  decode.pRangeProfilerObject = profiler_.get();
  GP_CUPTI(cuptiRangeProfilerDecodeData, &decode);

  GP_PARAMETERS(CUpti_RangeProfiler_GetCounterDataInfo_Params, found);
  found.pCounterDataImage = data_.data();
  found.counterDataImageSize = data_.size();
  GP_CUPTI(cuptiRangeProfilerGetCounterDataInfo, &found);
  return found.numTotalRanges == 1 ? host_.evaluate(data_, 0) : std::vector<double>{};
}

}  // namespace gp::cuda
