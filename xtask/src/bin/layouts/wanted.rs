//! The fields and constants that urscope uses of each library.

pub struct Wanted {
    pub library: &'static str,
    /// From the root of the checkout.
    pub output: &'static str,
    /// With spaces between them.
    pub headers: &'static str,
    pub language: &'static [&'static str],
    /// For each: the name of its module in the output, its name in C, and its fields.
    pub structs: &'static [(&'static str, &'static str, &'static str)],
    /// For each enum: its name in C, the type to give its constants, and the constants.
    pub enums: &'static [(&'static str, &'static str, &'static str)],
}

/// The activity records are the versions that CUDA 12.0 has. Later ones begin with the same fields.
pub const CUPTI: Wanted = Wanted {
    library: "CUPTI",
    output: "adapters/src/cupti/layouts.rs",
    headers: "cupti.h cupti_target.h cupti_profiler_target.h cupti_profiler_host.h cupti_range_profiler.h",
    language: &["-xc++"],
    structs: &[
        ("activity", "CUpti_Activity", "kind"),
        ("kernel", "CUpti_ActivityKernel9", "start end deviceId streamId correlationId name graphNodeId"),
        (
            "copy",
            "CUpti_ActivityMemcpy5",
            "srcKind dstKind bytes start end deviceId streamId correlationId graphNodeId",
        ),
        (
            "peer_copy",
            "CUpti_ActivityMemcpyPtoP4",
            "srcKind dstKind bytes start end deviceId streamId correlationId graphNodeId",
        ),
        ("fill", "CUpti_ActivityMemset4", "bytes start end deviceId streamId correlationId graphNodeId"),
        ("graph", "CUpti_ActivityGraphTrace", "correlationId start end deviceId streamId"),
        (
            "callback",
            "CUpti_CallbackData",
            "callbackSite functionName functionParams functionReturnValue context correlationData correlationId",
        ),
        ("resource", "CUpti_ResourceData", "resourceDescriptor"),
        ("graph_data", "CUpti_GraphData", "node originalNode"),
        (
            "launch",
            "cuLaunchKernel_params_st",
            "f gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes hStream",
        ),
        ("launch_ex", "cuLaunchKernelEx_params_st", "config f"),
        (
            "launch_config",
            "CUlaunchConfig_st",
            "gridDimX gridDimY gridDimZ blockDimX blockDimY blockDimZ sharedMemBytes hStream",
        ),
        ("graph_launch", "cuGraphLaunch_params_st", "hGraph hStream"),
        ("memcpy", "cuMemcpy_params_st", "dst src ByteCount"),
        ("memcpy_2d", "cuMemcpy2D_v2_params_st", "pCopy"),
        ("copy_2d", "CUDA_MEMCPY2D_st", "srcHost srcDevice dstHost dstDevice WidthInBytes Height"),
        ("memcpy_3d", "cuMemcpy3D_v2_params_st", "pCopy"),
        ("copy_3d", "CUDA_MEMCPY3D_st", "srcHost srcDevice dstHost dstDevice WidthInBytes Height Depth"),
        ("memset", "cuMemsetD8_v2_params_st", "dstDevice N"),
        ("alloc", "cuMemAlloc_v2_params_st", "dptr bytesize"),
        ("alloc_pitch", "cuMemAllocPitch_v2_params_st", "dptr WidthInBytes Height"),
        ("free", "cuMemFree_v2_params_st", "dptr"),
        ("paging", "CUpti_ActivityUnifiedMemoryCounter2", "counterKind value start end address srcId dstId flags"),
        ("paging_config", "CUpti_ActivityUnifiedMemoryCounterConfig", "scope kind enable"),
        // The size that the profiler is told of each of these ends with its last field here, as in CUPTI 12.6.
        ("profiler", "CUpti_Profiler_Initialize_Params", "structSize pPriv"),
        ("chip", "CUpti_Device_GetChipName_Params", "deviceIndex pChipName"),
        (
            "available",
            "CUpti_Profiler_GetCounterAvailability_Params",
            "ctx counterAvailabilityImageSize pCounterAvailabilityImage",
        ),
        ("host", "CUpti_Profiler_Host_Initialize_Params", "pChipName pCounterAvailabilityImage pHostObject"),
        ("metrics", "CUpti_Profiler_Host_ConfigAddMetrics_Params", "pHostObject ppMetricNames numMetrics"),
        ("config_size", "CUpti_Profiler_Host_GetConfigImageSize_Params", "pHostObject configImageSize"),
        ("config", "CUpti_Profiler_Host_GetConfigImage_Params", "pHostObject configImageSize pConfigImage"),
        ("passes", "CUpti_Profiler_Host_GetNumOfPasses_Params", "configImageSize pConfigImage numOfPasses"),
        (
            "evaluate",
            "CUpti_Profiler_Host_EvaluateToGpuValues_Params",
            "pHostObject pCounterDataImage counterDataImageSize ppMetricNames numMetrics pMetricValues",
        ),
        ("enable", "CUpti_RangeProfiler_Enable_Params", "ctx pRangeProfilerObject"),
        (
            "data_size",
            "CUpti_RangeProfiler_GetCounterDataSize_Params",
            "pRangeProfilerObject pMetricNames numMetrics maxNumOfRanges maxNumRangeTreeNodes counterDataSize",
        ),
        (
            "data",
            "CUpti_RangeProfiler_CounterDataImage_Initialize_Params",
            "pRangeProfilerObject counterDataSize pCounterData",
        ),
        (
            "set_config",
            "CUpti_RangeProfiler_SetConfig_Params",
            "pRangeProfilerObject configSize pConfig counterDataImageSize pCounterDataImage range replayMode \
             maxRangesPerPass numNestingLevels minNestingLevel targetNestingLevel",
        ),
        ("range_start", "CUpti_RangeProfiler_Start_Params", "pRangeProfilerObject"),
        ("range_stop", "CUpti_RangeProfiler_Stop_Params", "pRangeProfilerObject isAllPassSubmitted"),
        ("decode", "CUpti_RangeProfiler_DecodeData_Params", "pRangeProfilerObject numOfRangeDropped"),
        (
            "data_info",
            "CUpti_RangeProfiler_GetCounterDataInfo_Params",
            "pCounterDataImage counterDataImageSize numTotalRanges",
        ),
        ("disable", "CUpti_RangeProfiler_Disable_Params", "pRangeProfilerObject"),
    ],
    enums: &[
        (
            "CUptiResult",
            "u32",
            "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED CUPTI_ERROR_INSUFFICIENT_PRIVILEGES CUPTI_ERROR_HARDWARE_BUSY",
        ),
        ("CUpti_ProfilerRange", "u32", "CUPTI_AutoRange"),
        ("CUpti_ProfilerReplayMode", "u32", "CUPTI_UserReplay"),
        (
            "CUpti_ActivityUnifiedMemoryCounterScope",
            "u32",
            "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES",
        ),
        (
            "CUpti_ActivityUnifiedMemoryCounterKind",
            "u32",
            "CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD \
             CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH \
             CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT \
             CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT",
        ),
        ("CUpti_ActivityUnifiedMemoryMigrationCause", "u32", "CUPTI_ACTIVITY_UNIFIED_MEMORY_MIGRATION_CAUSE_USER"),
        (
            "CUpti_ActivityAttribute",
            "u32",
            "CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED",
        ),
        ("CUpti_ApiCallbackSite", "u32", "CUPTI_API_ENTER"),
        ("CUpti_CallbackDomain", "u32", "CUPTI_CB_DOMAIN_DRIVER_API CUPTI_CB_DOMAIN_RESOURCE"),
        (
            "CUpti_CallbackIdResource",
            "u32",
            "CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED",
        ),
        (
            "CUpti_ActivityKind",
            "u32",
            "CUPTI_ACTIVITY_KIND_MEMCPY CUPTI_ACTIVITY_KIND_MEMSET CUPTI_ACTIVITY_KIND_KERNEL \
             CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL \
             CUPTI_ACTIVITY_KIND_MEMCPY2 CUPTI_ACTIVITY_KIND_GRAPH_TRACE CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER",
        ),
        (
            "CUpti_ActivityMemoryKind",
            "u8",
            "CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE CUPTI_ACTIVITY_MEMORY_KIND_PINNED CUPTI_ACTIVITY_MEMORY_KIND_DEVICE \
             CUPTI_ACTIVITY_MEMORY_KIND_ARRAY CUPTI_ACTIVITY_MEMORY_KIND_MANAGED \
             CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC",
        ),
    ],
};

const PTI_COPY: &str = "_mem_src _mem_dst _correlation_id _start_timestamp _end_timestamp _submit_timestamp _bytes";

pub const PTI: Wanted = Wanted {
    library: "PTI",
    output: "adapters/src/pti/layouts.rs",
    headers: "pti/pti_view.h",
    language: &["-xc++"],
    structs: &[
        ("base", "pti_view_record_base", "_view_kind"),
        ("kernel", "pti_view_record_kernel", "_name _correlation_id _start_timestamp _end_timestamp _submit_timestamp"),
        ("copy", "pti_view_record_memory_copy", PTI_COPY),
        ("peer_copy", "pti_view_record_memory_copy_p2p", PTI_COPY),
        (
            "fill",
            "pti_view_record_memory_fill",
            "_correlation_id _start_timestamp _end_timestamp _submit_timestamp _bytes",
        ),
        ("external", "pti_view_record_external_correlation", "_correlation_id _external_id _external_kind"),
        (
            "driver_call",
            "pti_view_record_api",
            "_start_timestamp _end_timestamp _api_id _thread_id _correlation_id _return_code",
        ),
    ],
    enums: &[
        (
            "_pti_view_kind",
            "u32",
            "PTI_VIEW_DEVICE_GPU_KERNEL PTI_VIEW_DRIVER_API PTI_VIEW_EXTERNAL_CORRELATION PTI_VIEW_DEVICE_GPU_MEM_COPY \
             PTI_VIEW_DEVICE_GPU_MEM_FILL PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P",
        ),
        (
            "_pti_view_memory_type",
            "u32",
            "PTI_VIEW_MEMORY_TYPE_MEMORY PTI_VIEW_MEMORY_TYPE_HOST PTI_VIEW_MEMORY_TYPE_DEVICE \
             PTI_VIEW_MEMORY_TYPE_SHARED",
        ),
        ("_pti_view_external_kind", "u32", "PTI_VIEW_EXTERNAL_KIND_CUSTOM_3"),
        ("_pti_api_group_id", "u32", "PTI_API_GROUP_LEVELZERO"),
        ("_pti_api_class", "u32", "PTI_API_CLASS_GPU_OPERATION_CORE"),
    ],
};

pub const XPTI: Wanted = Wanted {
    library: "XPTI",
    output: "ur-layer/src/observe/xpti/layouts.rs",
    headers: "xpti/xpti_data_types.h",
    language: &["-xc++", "-std=c++17"],
    structs: &[
        ("payload", "payload_t", "name source_file line_no column_no"),
        ("event", "trace_event_data_t", "unique_id source_id target_id"),
        ("object_data", "object_data_t", "size data type_"),
        ("function_with_args", "function_with_args_t", "function_id function_name args_data ret_data user_data"),
    ],
    enums: &[
        (
            "trace_point_type_t",
            "u16",
            "node_create edge_create task_begin task_end wait_begin wait_end function_with_args_begin \
             function_with_args_end",
        ),
        ("metadata_type_t", "u8", "string signed_integer unsigned_integer boolean"),
    ],
};
