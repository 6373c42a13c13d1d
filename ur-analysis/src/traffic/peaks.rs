//! How fast a device's memory can be: as it says, or as `urscope bench` has measured it.

use serde::Serialize;
use std::{collections::BTreeMap, fs, io, path::PathBuf};
use ur_trace::{format::notes::Object, recording::Process};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Peak {
    pub bytes_per_second: u64,
    /// `device` or `bench`.
    pub from: &'static str,
}

/// By the name of a host, and then of a device. Hosts may share a home folder.
type Measured = BTreeMap<String, BTreeMap<String, u64>>;

fn file() -> Option<PathBuf> {
    Some(ur_trace::settings::cache_folder()?.join("peaks.json"))
}

fn read() -> Measured {
    file().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok()).unwrap_or_default()
}

/// In bytes a second.
pub fn measured_peak(host: &str, device: &str) -> Option<u64> {
    read().get(host)?.get(device).copied().filter(|&peak| peak > 0)
}

/// Returns the file that keeps it.
pub fn keep_peak(host: &str, device: &str, bytes_per_second: u64) -> io::Result<PathBuf> {
    let (file, mut all) = (file().ok_or_else(|| io::Error::other("neither HOME nor XDG_CACHE_HOME is set"))?, read());
    all.entry(host.into()).or_default().insert(device.into(), bytes_per_second);
    ur_trace::format::private_folder().recursive(true).create(file.with_file_name(""))?;
    fs::write(&file, serde_json::to_vec_pretty(&all)?).map(|()| file)
}

impl Peak {
    pub(super) fn of(process: &Process, device: &Object) -> Option<Self> {
        let told = device.hardware.and_then(|hardware| hardware.bytes_per_second).map(|peak| (peak, "device"));
        let measured = || Some((measured_peak(&process.start.host, device.name.as_deref()?)?, "bench"));
        told.or_else(measured).map(|(bytes_per_second, from)| Self { bytes_per_second, from })
    }
}
