// Adds the UR calls and device work of this process to torch.profiler. Loading the library registers it.

#include <libkineto.h>
#include <output_base.h>
#include <urscope.h>

#include <algorithm>
#include <cstdio>

namespace {

using namespace libkineto;

// Some versions of Kineto write names into JSON as they are.
std::string plain(std::string name) {
    auto breaks = [](unsigned char c) { return c < ' ' || c == '"' || c == '\\'; };
    std::replace_if(name.begin(), name.end(), breaks, '_');
    return name;
}

ActivityType type_of(uint32_t kind) {
    switch (kind) {
    case URSCOPE_CALL: return ActivityType::XPU_RUNTIME;
    case URSCOPE_KERNEL:
    case URSCOPE_NATIVE:
    case URSCOPE_GRAPH: return ActivityType::CONCURRENT_KERNEL;
    case URSCOPE_PREFETCH:
    case URSCOPE_MAP:
    case URSCOPE_UNMAP:
    case URSCOPE_COPY: return ActivityType::GPU_MEMCPY;
    case URSCOPE_FILL: return ActivityType::GPU_MEMSET;
    default: return ActivityType::ENUM_COUNT;
    }
}

class Session : public IActivityProfilerSession {
  public:
    void start() override {
        was_paused_ = urscope_set_paused(0);
        status_ = TraceStatus::RECORDING;
    }

    void stop() override {
        if (status_ == TraceStatus::RECORDING && (was_paused_ || is_toggled_off_)) urscope_set_paused(was_paused_);
        status_ = TraceStatus::PROCESSING;
    }

    // Older versions of Kineto have no such method to override.
    void toggleCollectionDynamic(const bool enable) {
        if (status_ != TraceStatus::RECORDING) return;
        is_toggled_off_ = !enable;
        urscope_set_paused(!enable);
    }

    // Operators and `record_function` draw their ids from one series, so the innermost of either is the cause.
    void pushCorrelationId(uint64_t id) override { urscope_correlation_push(id); }
    void popCorrelationId() override { urscope_correlation_pop(); }
    void pushUserCorrelationId(uint64_t id) override { urscope_correlation_push(id); }
    void popUserCorrelationId() override { urscope_correlation_pop(); }

    void processTrace(ActivityLogger &logger) override {
        processTrace(logger, [](int32_t) { return nullptr; }, 0, 0);
    }

    void processTrace(ActivityLogger &logger, getLinkedActivityCallback cause, int64_t from, int64_t to) override {
        cause_ = std::move(cause);
        auto visit = [](const urscope_event *event, void *session) {
            static_cast<Session *>(session)->add(*event);
            return 0;
        };
        urscope_collect(from, to, visit, this);
        for (auto [device, queue] : queues_) {
            logger.handleDeviceInfo({device, kExceedMaxPid + device, "device#" + std::to_string(device), "SYCL"}, from);
            // Versions of Kineto differ in the order of these three.
            ResourceInfo track{0, 0, 0, "queue#" + std::to_string(queue)};
            track.id = track.sortIndex = queue;
            track.deviceId = device;
            logger.handleResourceInfo(track, from);
        }
        for (auto &activity : buffer_->activities) logger.handleGenericActivity(*activity);
    }

    std::vector<std::string> errors() override { return {}; }
    std::unique_ptr<DeviceInfo> getDeviceInfo() override { return nullptr; }
    std::vector<ResourceInfo> getResourceInfos() override { return {}; }
    // The logger keeps pointers into it.
    std::unique_ptr<CpuTraceBuffer> getTraceBuffer() override { return std::move(buffer_); }

  private:
    void add(const urscope_event &event) {
        if (type_of(event.kind) == ActivityType::ENUM_COUNT) return;
        buffer_->emplace_activity(buffer_->span, type_of(event.kind), plain(event.name));
        GenericTraceActivity &activity = *buffer_->activities.back();
        activity.startTime = event.start_ns;
        activity.endTime = event.end_ns;
        activity.id = kFirstId + buffer_->activities.size();
        activity.linked = event.correlation ? cause_(event.correlation) : nullptr;
        if (event.bytes) activity.addMetadata("bytes", event.bytes);
        if (event.kind == URSCOPE_CALL) {
            activity.device = processId();
            activity.resource = activity.threadId = event.tid;
            activity.addMetadata("result", event.result);
            calls_[event.call] = &activity;
        } else {
            activity.device = event.device;
            activity.resource = event.queue;
            activity.addMetadata("device", event.device);
            activity.addMetadata("stream", event.queue);
            if (event.size >= sizeof event && event.weight) activity.addMetadata("weight", event.weight);
            queues_.emplace(event.device, event.queue);
            if (auto call = calls_.find(event.call); call != calls_.end()) tie(*call->second, activity);
        }
        activity.addMetadata("correlation", activity.id);
    }

    static void tie(GenericTraceActivity &call, GenericTraceActivity &work) {
        call.flow.id = work.flow.id = work.id = call.id;
        call.flow.type = work.flow.type = kLinkAsyncCpuGpu;
        call.flow.start = true;
    }

    // Clear of the ids that CUPTI gives to the launches of PyTorch itself.
    static constexpr int32_t kFirstId = 1 << 30;

    bool was_paused_ = false, is_toggled_off_ = false;
    getLinkedActivityCallback cause_;
    std::unique_ptr<CpuTraceBuffer> buffer_ = std::make_unique<CpuTraceBuffer>();
    std::unordered_map<uint64_t, GenericTraceActivity *> calls_;
    std::set<std::pair<int64_t, int64_t>> queues_;
};

class Profiler : public IActivityProfiler {
  public:
    const std::string &name() const override { return name_; }
    const std::set<ActivityType> &availableActivities() const override { return types_; }

    // It runs whatever activities are asked for, since a PyTorch without XPU support cannot ask for these.
    std::unique_ptr<IActivityProfilerSession> configure(const std::set<ActivityType> &, const Config &) override {
        if (urscope_is_tracing()) return std::make_unique<Session>();
        std::fputs("urscope: this profile will hold no UR calls. Start Python with: urscope record --paused --\n", stderr);
        return nullptr;
    }

    std::unique_ptr<IActivityProfilerSession>
    configure(int64_t, int64_t, const std::set<ActivityType> &types, const Config &config) override {
        return configure(types, config);
    }

  private:
    std::string name_ = "urscope";
    std::set<ActivityType> types_ = {type_of(URSCOPE_CALL), type_of(URSCOPE_KERNEL), type_of(URSCOPE_COPY),
                                     type_of(URSCOPE_FILL)};
};

[[gnu::constructor]] void enrol() {
    api().registerProfilerFactory([] { return std::make_unique<Profiler>(); });
}

} // namespace
