#include "cuda/pm_sampler.h"

#include <cmath>
#include <utility>

#include "core/backend.h"
#include "core/host.h"
#include "core/records.h"
#include "core/text.h"
#include "cuda/activity.h"
#include "cuda/libraries.h"
#include "cuda/pm_metrics.h"

namespace gp::cuda {
namespace {

constexpr size_t kSampleBufferBytes = 128 << 20;
constexpr uint32_t kSamplesAtOnce = 512;

std::vector<uint8_t> availability_of(int device) {
  GP_PARAMETERS(CUpti_PmSampling_GetCounterAvailability_Params, offered);
  offered.deviceIndex = static_cast<size_t>(device);
  auto get = [&] { GP_CUPTI(cuptiPmSamplingGetCounterAvailability, &offered); };
  return availability_image(offered, get);
}

}  // namespace

PmSampler::PmSampler(int device, int64_t interval_ns)
    : device_(device),
      chip_(chip_name(device)),
      host_(CUPTI_PROFILER_TYPE_PM_SAMPLING, chip_, availability_of(device)) {
  PmMetrics chosen = choose_pm_metrics(chip_, host_.availability());
  for (const auto& name : chosen.names) names_.push_back(intern(name));
  for (const auto& name : chosen.missing) {
    note("There is no " + name + " track, as CUPTI cannot sample it beside the others on the " +
         chip_ + " chip.");
  }
  host_.select(chosen.spellings);

  GP_PARAMETERS(CUpti_PmSampling_Enable_Params, enable);
  enable.deviceIndex = static_cast<size_t>(device);
  GP_CUPTI(cuptiPmSamplingEnable, &enable);
  sampler_.reset(enable.pPmSamplingObject);

  GP_PARAMETERS(CUpti_PmSampling_SetConfig_Params, config);
  config.pPmSamplingObject = sampler_.get();
  config.configSize = host_.config().size();
  config.pConfig = host_.config().data();
  config.hardwareBufferSize = kSampleBufferBytes;
  config.samplingInterval = static_cast<uint64_t>(interval_ns);
  config.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL;
  if (GP_TRY_CUPTI(cuptiPmSamplingSetConfig, &config) != CUPTI_SUCCESS) {
    // Turing and the A100 count the interval in cycles only. Each sample still has true times.
    int kilohertz = 0;
    GP_CU(cuDeviceGetAttribute, &kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE, device);
    config.samplingInterval = static_cast<uint64_t>(interval_ns * kilohertz / 1'000'000);
    config.triggerMode = CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL;
    GP_CUPTI(cuptiPmSamplingSetConfig, &config);
  }

  GP_PARAMETERS(CUpti_PmSampling_GetCounterDataSize_Params, size);
  size.pPmSamplingObject = sampler_.get();
  size.pMetricNames = host_.name_pointers();
  size.numMetrics = names_.size();
  size.maxSamples = kSamplesAtOnce;
  GP_CUPTI(cuptiPmSamplingGetCounterDataSize, &size);
  data_.resize(size.counterDataSize);
  clear_data();

  GP_PARAMETERS(CUpti_PmSampling_Start_Params, start);
  start.pPmSamplingObject = sampler_.get();
  GP_CUPTI(cuptiPmSamplingStart, &start);
}

PmSampler::~PmSampler() {
  GP_PARAMETERS(CUpti_PmSampling_Stop_Params, stop);
  stop.pPmSamplingObject = sampler_.get();
  GP_TRY_CUPTI(cuptiPmSamplingStop, &stop);
  guarded([&] { collect(); });
}

void PmSampler::Disable::operator()(CUpti_PmSampling_Object* sampler) const {
  GP_PARAMETERS(CUpti_PmSampling_Disable_Params, disable);
  disable.pPmSamplingObject = sampler;
  GP_TRY_CUPTI(cuptiPmSamplingDisable, &disable);
}

void PmSampler::clear_data() {
  GP_PARAMETERS(CUpti_PmSampling_CounterDataImage_Initialize_Params, clear);
  clear.pPmSamplingObject = sampler_.get();
  clear.counterDataSize = data_.size();
  clear.pCounterData = data_.data();
  GP_CUPTI(cuptiPmSamplingCounterDataImageInitialize, &clear);
}

void PmSampler::collect() {
  const auto backend = backend_position("cuda");
  const int64_t asked_ns = now();
  for (bool more = true; more;) {
    GP_PARAMETERS(CUpti_PmSampling_DecodeData_Params, decode);
    decode.pPmSamplingObject = sampler_.get();
    decode.pCounterDataImage = data_.data();
    decode.counterDataImageSize = data_.size();
    CUptiResult result = GP_TRY_CUPTI(cuptiPmSamplingDecodeData, &decode);
    if (decode.overflow || result == CUPTI_ERROR_OUT_OF_MEMORY) {
      note(
          "Some metric samples were lost as they came too fast. Give --metrics a longer interval.");
    } else {
      check(result, "cuptiPmSamplingDecodeData");
    }
    more = decode.decodeStopReason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;

    GP_PARAMETERS(CUpti_PmSampling_GetCounterDataInfo_Params, found);
    found.pCounterDataImage = data_.data();
    found.counterDataImageSize = data_.size();
    GP_CUPTI(cuptiPmSamplingGetCounterDataInfo, &found);
    for (size_t index = 0; index < found.numCompletedSamples; ++index) {
      GP_PARAMETERS(CUpti_PmSampling_CounterData_GetSampleInfo_Params, sample);
      sample.pPmSamplingObject = sampler_.get();
      sample.pCounterDataImage = data_.data();
      sample.counterDataImageSize = data_.size();
      sample.sampleIndex = index;
      GP_CUPTI(cuptiPmSamplingCounterDataGetSampleInfo, &sample);
      // The first sample has no true start.
      if (std::exchange(first_, false)) continue;
      int64_t middle_ns = activity::host_time(sample.startTimestamp / 2 + sample.endTimestamp / 2);
      more = more && middle_ns < asked_ns;
      std::vector<double> values = host_.evaluate(data_, index);
      for (size_t i = 0; i < values.size(); ++i) {
        if (!std::isfinite(values[i])) continue;
        emit(gp_metric{middle_ns, values[i], names_[i], static_cast<int16_t>(device_), backend});
      }
    }
    clear_data();
  }
}

}  // namespace gp::cuda
