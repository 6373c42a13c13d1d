//! Measures the peak of a device's memory, for the report's traffic.

use crate::schema::HeaderFlag;
use anyhow::{Context, Result};
use serde::Serialize;
use std::{path::Path, path::PathBuf, time::Instant};
use ur_analysis::traffic::{keep_peak, measured_peak};
use ur_replay::client::{Client, at};

/// Of each array. No cache holds that much.
const BYTES: u64 = 512 << 20;
const ROUNDS: usize = 6;

#[derive(Serialize)]
pub struct Bandwidth {
    pub device: String,
    pub bytes_per_second: u64,
    /// The file that keeps it, if it was measured now.
    pub kept_in: Option<PathBuf>,
}

/// It is the quickest of a few copies and fills. Without `again`, one that was kept will do.
pub fn measure(loader: &Path, wanted: usize, again: bool) -> Result<Bandwidth> {
    let client = Client::start(loader, HeaderFlag::default().schema(loader)?)?;
    let devices = client.devices()?;
    let found =
        *devices.get(wanted).with_context(|| format!("there are {} devices: see `urscope doctor`", devices.len()))?;
    let (host, [name, _], device) = (ur_host::start(false).host, client.names(found)?, found.handle);
    if let Some(bytes_per_second) = measured_peak(&host, &name).filter(|_| !again) {
        return Ok(Bandwidth { device: name, bytes_per_second, kept_in: None });
    }
    let mut best = 0_f64;
    // SAFETY: the handles are made here, and the pattern outlives the waits.
    unsafe {
        let context = client.make("urContextCreate", &[("DeviceCount", 1), ("phDevices", at(&device))])?;
        let on = [("hContext", context), ("hDevice", device), ("size", BYTES)];
        let (queue, pattern) = (client.make("urQueueCreate", &on[..2])?, 0x5a5a_5a5a_u32);
        let (from, to) = (client.make("urUSMDeviceAlloc", &on)?, client.make("urUSMDeviceAlloc", &on)?);
        let fill = [("hQueue", queue), ("pMem", from), ("patternSize", 4), ("pPattern", at(&pattern)), ("size", BYTES)];
        let copy = [("hQueue", queue), ("pDst", to), ("pSrc", from), ("size", BYTES)];
        for (function, arguments, moved) in
            [("urEnqueueUSMFill", &fill[..], BYTES), ("urEnqueueUSMMemcpy", &copy, 2 * BYTES)].repeat(ROUNDS)
        {
            let start = Instant::now();
            client.call(function, arguments)?;
            client.call("urQueueFinish", &[("hQueue", queue)])?;
            best = best.max(moved as f64 / start.elapsed().as_secs_f64());
        }
    }
    let file = keep_peak(&host, &name, best as u64).context("cannot keep the bandwidth")?;
    Ok(Bandwidth { device: name, bytes_per_second: best as u64, kept_in: Some(file) })
}

impl std::fmt::Display for Bandwidth {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "The memory of {} moves {:.1} GB/s", self.device, self.bytes_per_second as f64 / 1e9)?;
        match &self.kept_in {
            Some(file) => write!(out, ". Reports take that from {}", file.display()),
            None => write!(out, ", as was measured before"),
        }
    }
}
