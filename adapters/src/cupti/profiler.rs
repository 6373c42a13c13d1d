//! CUPTI's range profiler, on one device. Its metrics fit one pass, so no kernel runs twice.

use super::api::Params;
use super::layouts::*;
use anyhow::{Context, Result, ensure};
use std::ffi::{CStr, c_char};
use ur_host::foreign::Module;
use ur_trace::format::spans::Counters;

/// The first [`NEEDED`] must fit, and those after them are taken as far as they do. [`counters`] reads them.
const METRICS: [&CStr; 11] = [
    c"gpu__time_duration.sum",
    c"dram__bytes_read.sum",
    c"dram__bytes_write.sum",
    c"dram__bytes.sum.peak_sustained_elapsed",
    c"sm__cycles_active.avg.pct_of_peak_sustained_elapsed",
    c"sm__warps_active.avg.pct_of_peak_sustained_active",
    c"smsp__inst_executed.sum",
    c"smsp__inst_executed.sum.peak_sustained_elapsed",
    c"sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed",
    c"lts__t_sectors.avg.pct_of_peak_sustained_elapsed",
    c"l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed",
];
const NEEDED: usize = 8;
/// Room for a second range shows that another kernel ran meanwhile.
const RANGES: u64 = 2;

pub struct Profiler {
    /// CUPTI's objects, for the device and for the host.
    target: usize,
    host: usize,
    metrics: usize,
    config: Vec<u8>,
    data: Vec<u8>,
}

fn names() -> [*const c_char; METRICS.len()] {
    METRICS.map(CStr::as_ptr)
}

fn counters(values: &[f64]) -> Option<Counters> {
    let (&[ns, read, written, dram_peak, active, occupancy, instructions, instructions_peak], rest) =
        values.split_first_chunk()?;
    let share = |part: f64, peak: f64| (100.0 * part / peak).min(100.0) as f32;
    let (double, caches) = (rest.first().copied().unwrap_or(0.0), rest.get(1..).unwrap_or_default());
    (values.iter().all(|value| value.is_finite() && *value >= 0.0) && ns > 0.0 && dram_peak > 0.0).then(|| Counters {
        ns: ns as u64,
        dram_read_bytes: read as u64,
        dram_written_bytes: written as u64,
        dram_percent: share(read + written, dram_peak),
        cache_percent: caches.iter().map(|&percent| percent as f32).reduce(f32::max),
        instructions: instructions as u64,
        compute_percent: share(instructions, instructions_peak).max(double as f32),
        sm_active_percent: active as f32,
        occupancy_percent: occupancy as f32,
    })
}

impl Profiler {
    /// The host's object and the configuration for so many metrics. `None` if they take several passes.
    unsafe fn configure(
        library: &Module,
        chip: *const u8,
        available: &[u8],
        count: usize,
    ) -> Result<Option<(usize, Vec<u8>)>> {
        let (new, names) = (Params::default(), names());
        // SAFETY: each struct has the fields that its header asks for, and the names outlive the calls.
        unsafe {
            let mut asked = new.with(host::pChipName, chip).with(host::pCounterAvailabilityImage, available.as_ptr());
            let object = asked.call(library, "cuptiProfilerHostInitialize", host::pHostObject)?;
            let asked = new.with(metrics::pHostObject, object).with(metrics::ppMetricNames, names.as_ptr().cast());
            asked.with(metrics::numMetrics, count as u64).call(
                library,
                "cuptiProfilerHostConfigAddMetrics",
                metrics::numMetrics,
            )?;
            let mut asked = new.with(config_size::pHostObject, object);
            let size = asked.call(library, "cuptiProfilerHostGetConfigImageSize", config_size::configImageSize)?;
            let mut image = vec![0; size as usize];
            let asked = new.with(config::pHostObject, object).with(config::configImageSize, size);
            asked.with(config::pConfigImage, image.as_mut_ptr()).call(
                library,
                "cuptiProfilerHostGetConfigImage",
                config::pConfigImage,
            )?;
            let mut asked = new.with(passes::configImageSize, size).with(passes::pConfigImage, image.as_mut_ptr());
            let passes = asked.call(library, "cuptiProfilerHostGetNumOfPasses", passes::numOfPasses)?;
            Ok((passes == 1).then_some((object as usize, image)))
        }
    }

    /// # Safety
    /// The context is the device's, and is current.
    pub unsafe fn open(library: &Module, device: u64, context: u64) -> Result<Self> {
        const ENABLE: &str = "cuptiRangeProfilerEnable";
        ensure!(
            library.symbol(ENABLE).is_some(),
            "they need the CUPTI of CUDA 12.6 or later, and {} is older",
            library.path.display()
        );
        // CUPTI opens this by its name alone, which fails where the two came from pip.
        _ = Module::open(&library.path.with_file_name("libnvperf_host.so"));
        let (new, context) = (Params::default(), context as *const u8);
        // SAFETY: the caller vouches for the device and the context, and each struct is as its header asks.
        unsafe {
            Params::default().call(library, "cuptiProfilerInitialize", profiler::pPriv)?;
            let chip = new.with(chip::deviceIndex, device).call(library, "cuptiDeviceGetChipName", chip::pChipName)?;
            let (mut asked, ask) = (new.with(available::ctx, context), "cuptiProfilerGetCounterAvailability");
            asked.call(library, ask, available::pCounterAvailabilityImage)?;
            let mut available = vec![0; asked.get(available::counterAvailabilityImageSize) as usize];
            asked.with(available::pCounterAvailabilityImage, available.as_mut_ptr()).call(
                library,
                ask,
                available::pCounterAvailabilityImage,
            )?;
            let configure = |count| {
                Self::configure(library, chip, &available, count).map(|config| config.map(|config| (count, config)))
            };
            // Another chip may lack one of the later metrics.
            let most = (NEEDED + 1..=METRICS.len()).rev().find_map(|count| configure(count).ok().flatten());
            let fitting = most.map_or_else(|| configure(NEEDED), |config| Ok(Some(config)))?;
            let (metrics, (host, config)) =
                fitting.context("on this GPU they do not fit one pass, and no kernel may run twice")?;
            let (target, names) =
                (new.with(enable::ctx, context).call(library, ENABLE, enable::pRangeProfilerObject)?, names());
            let asked =
                new.with(data_size::pRangeProfilerObject, target).with(data_size::pMetricNames, names.as_ptr().cast());
            let asked = asked.with(data_size::numMetrics, metrics as u64).with(data_size::maxNumOfRanges, RANGES);
            let mut asked = asked.with(data_size::maxNumRangeTreeNodes, RANGES as u32);
            let size = asked.call(library, "cuptiRangeProfilerGetCounterDataSize", data_size::counterDataSize)?;
            Ok(Self { target: target as usize, host, metrics, config, data: vec![0; size as usize] })
        }
    }

    /// # Safety
    /// Its context is current, here and in the methods below.
    pub unsafe fn start(&mut self, library: &Module) -> Result<()> {
        let (new, target, image, size) =
            (Params::default(), self.target as *const u8, self.data.as_mut_ptr(), self.data.len() as u64);
        let mut clear = new
            .with(data::pRangeProfilerObject, target)
            .with(data::counterDataSize, size)
            .with(data::pCounterData, image);
        let mut set = new
            .with(set_config::pRangeProfilerObject, target)
            .with(set_config::configSize, self.config.len() as u64)
            .with(set_config::pConfig, self.config.as_ptr())
            .with(set_config::counterDataImageSize, size)
            .with(set_config::pCounterDataImage, image)
            .with(set_config::range, CUPTI_AutoRange)
            // With CUPTI's own replay, kernels get no times.
            .with(set_config::replayMode, CUPTI_UserReplay)
            .with(set_config::maxRangesPerPass, RANGES)
            .with(set_config::numNestingLevels, 1)
            .with(set_config::minNestingLevel, 1)
            .with(set_config::targetNestingLevel, 1);
        // SAFETY: the profiler is open, and its images outlive the range.
        unsafe {
            clear.call(library, "cuptiRangeProfilerCounterDataImageInitialize", data::pCounterData)?;
            set.call(library, "cuptiRangeProfilerSetConfig", set_config::targetNestingLevel)?;
            let field = range_start::pRangeProfilerObject;
            new.with(field, target).call(library, "cuptiRangeProfilerStart", field).map(drop)
        }
    }

    /// Waits for the device. `None` unless just one kernel has run since the start.
    pub unsafe fn stop(&mut self, library: &Module) -> Result<Option<Counters>> {
        let (new, target, image, size) =
            (Params::default(), self.target as *const u8, self.data.as_ptr(), self.data.len() as u64);
        let (mut values, names) = (vec![0.0; self.metrics], names());
        // SAFETY: the profiler is open, and there is room for a value of each metric.
        unsafe {
            let mut stop = new.with(range_stop::pRangeProfilerObject, target);
            let is_whole = stop.call(library, "cuptiRangeProfilerStop", range_stop::isAllPassSubmitted)? != 0;
            new.with(decode::pRangeProfilerObject, target).call(
                library,
                "cuptiRangeProfilerDecodeData",
                decode::numOfRangeDropped,
            )?;
            let mut info = new.with(data_info::pCounterDataImage, image).with(data_info::counterDataImageSize, size);
            if !is_whole || info.call(library, "cuptiRangeProfilerGetCounterDataInfo", data_info::numTotalRanges)? != 1
            {
                return Ok(None);
            }
            new.with(evaluate::pHostObject, self.host as *const u8)
                .with(evaluate::pCounterDataImage, image)
                .with(evaluate::counterDataImageSize, size)
                .with(evaluate::ppMetricNames, names.as_ptr().cast())
                .with(evaluate::numMetrics, self.metrics as u64)
                .with(evaluate::pMetricValues, values.as_mut_ptr().cast())
                .call(library, "cuptiProfilerHostEvaluateToGpuValues", evaluate::pMetricValues)?;
        }
        Ok(counters(&values))
    }

    pub unsafe fn close(self, library: &Module) {
        let field = disable::pRangeProfilerObject;
        // SAFETY: the objects are this profiler's, and nothing uses them after this.
        _ = unsafe {
            Params::default().with(field, self.target as *const u8).call(library, "cuptiRangeProfilerDisable", field)
        };
    }
}

#[test]
fn double_precision_counts_as_compute_and_missing_metrics_as_unknown() {
    // A kernel of multiplications and additions in double precision, on an H100.
    let values = [1.04e6, 14_340.0, 19_970.0, 3.486e9, 96.84, 88.65, 5.332e8, 1.086e9, 96.59, 0.1042, 0.036];
    let shares = |count| counters(&values[..count]).map(|found| (found.compute_percent.round(), found.cache_percent));
    assert_eq!([shares(11), shares(NEEDED)], [Some((97.0, Some(0.1042))), Some((49.0, None))]);
    assert_eq!(counters(&[f64::NAN; 8]), None);
}
