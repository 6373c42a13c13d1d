//! `urscope doctor`.

use crate::layer_path;
use anyhow::{Context, Result, bail};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::{env, ffi::CStr, fs, path::Path, path::PathBuf};
use ur_abi::{Loader, RELEASES, SHARED_LOADER, Schema};
use ur_trace::args::text::printable;

/// Show the runtime, adapters and libraries that are installed, and how to get what is missing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source /opt/intel/oneapi/setvars.sh && urscope doctor")]
pub struct Doctor {
    /// List this loader's devices. A broken driver can crash the process that asks, so it is another one
    #[arg(long, hide = true)]
    devices_of: Option<PathBuf>,
}

/// The files in the usual folders whose names start with `prefix`, each once.
fn find(prefix: &str) -> Vec<PathBuf> {
    let files =
        ur_host::library_folders().into_iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
    let named = |name: &str| name.starts_with(prefix) && name.contains(".so") && !name.ends_with(".py");
    let mut found: Vec<PathBuf> = Vec::new();
    for path in files
        .filter(|file| named(&file.file_name().to_string_lossy()))
        .filter_map(|file| file.path().canonicalize().ok())
    {
        // pip installs copies in place of links.
        let stem = |path: &Path| path.to_string_lossy().split(".so").next().map(str::to_owned);
        if !found.iter().any(|other| stem(other) == stem(&path)) {
            found.push(path);
        }
    }
    found
}

fn release(loader: &Loader) -> String {
    let known = format!("{} to {}", RELEASES[0].name, RELEASES[RELEASES.len() - 1].name);
    loader
        .release
        .map_or(format!("an unknown release, which is not traced: this urscope knows {known}"), |it| it.name.into())
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let out = &mut io::stdout().lock();
        if let Some(loader) = &self.devices_of {
            // SAFETY: the parent found it to be a loader of a known release.
            unsafe { devices(loader) }?.iter().try_for_each(|device| writeln!(out, "{device}"))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut line = |topic: &str, text: &str| writeln!(out, "{topic:10} {}", printable(text));
        line(
            "Layer",
            &layer_path::layer().map_or_else(|error| format!("{error:#}"), |path| path.display().to_string()),
        )?;
        line(
            "Clock",
            if ur_host::has_usable_cycles() { "the cycle counter" } else { "CLOCK_MONOTONIC_RAW, which is slower" },
        )?;
        for sycl in find("libsycl.so") {
            let built_in =
                Loader::in_file(&sycl).ok().flatten().map(|it| format!(", with UR built in: {}", release(&it)));
            line("SYCL", &format!("{}{}", sycl.display(), built_in.unwrap_or_default()))?;
        }
        let loaders = find("libur_loader.so");
        if loaders.is_empty() {
            let advice = "Source oneAPI's setvars.sh, or: pip install intel-sycl-rt";
            line(
                "UR",
                &format!("no {SHARED_LOADER} in LD_LIBRARY_PATH, the Python environment or the system. {advice}"),
            )?;
        }
        for path in &loaders {
            let Some(loader) = Loader::in_file(path).ok().flatten() else { continue };
            line("UR", &format!("{}: {}", path.display(), release(&loader)))?;
            if loader.release.is_some() {
                list_devices(path)?.iter().try_for_each(|device| line("  Device", device))?;
            }
        }
        find("libur_adapter_").iter().try_for_each(|adapter| line("Adapter", &adapter.display().to_string()))?;
        for (topic, prefix, advice) in [("XPTI", "libxptifw.so", "it comes with the SYCL runtime")] {
            line(
                topic,
                &find(prefix).first().map_or(format!("not found: {advice}"), |path| path.display().to_string()),
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list_devices(loader: &Path) -> Result<Vec<String>> {
    let asked = Command::new(env::current_exe()?).args(["doctor", "--devices-of"]).arg(loader).output()?;
    let devices: Vec<_> = String::from_utf8_lossy(&asked.stdout).lines().map(str::to_owned).collect();
    Ok(match asked.status.success() {
        true if devices.is_empty() => vec![
            "none. Install the GPU's driver or, for the CPU: pip install intel-opencl-rt, and set OCL_ICD_FILENAMES to \
             its libintelocl.so"
                .into(),
        ],
        true => devices,
        false => {
            vec![format!("cannot be listed ({}): {}", asked.status, String::from_utf8_lossy(&asked.stderr).trim())]
        }
    })
}

/// # Safety
/// `path` is a UR loader.
unsafe fn devices(path: &Path) -> Result<Vec<String>> {
    let schema: Schema = Loader::in_file(path)?.and_then(|it| it.release).context("an unknown release")?.schema();
    // SAFETY: as for the caller. It is never closed.
    let loader = std::mem::ManuallyDrop::new(unsafe { Library::open(Some(path), RTLD_LAZY) }?);
    let call = |name: &str, arguments: &[u64]| -> Result<()> {
        // SAFETY: these functions take up to six integers and pointers, which the callers below get right.
        match unsafe { ur_host::invoke(*loader.get(name.as_bytes())?, arguments) } {
            Some(0) => Ok(()),
            result => bail!("{name} returned {result:?}"),
        }
    };
    let list = |name: &str, subject: &[u64]| {
        let (mut handles, mut count) = ([0_u64; 64], 0_u32);
        let got = call(name, &[subject, &[0, 0, &raw mut count as u64]].concat());
        let wanted = u64::from(count.min(64));
        let got = got.and_then(|()| call(name, &[subject, &[wanted, handles.as_mut_ptr() as u64, 0]].concat()));
        handles[..got.map_or(0, |()| wanted as usize)].to_vec()
    };
    let constant = |name: &str| schema.value(name).map(u64::from).with_context(|| format!("no {name}"));
    let text = |function: &str, handle, query| -> Result<String> {
        let mut answer = [0_u8; 1024];
        call(function, &[handle, constant(query)?, 1023, answer.as_mut_ptr() as u64, 0])?;
        Ok(CStr::from_bytes_until_nul(&answer)?.to_string_lossy().trim().into())
    };
    call("urLoaderInit", &[0, 0])?;
    let takes_list = schema.function("urPlatformGet").is_some_and(|it| it.param("phAdapters").is_some());
    let mut devices = Vec::new();
    for adapter in list("urAdapterGet", &[]) {
        let subject = if takes_list { vec![&raw const adapter as u64, 1] } else { vec![adapter] };
        for platform in list("urPlatformGet", &subject) {
            for device in list("urDeviceGet", &[platform, constant("UR_DEVICE_TYPE_ALL")?]) {
                let platform = text("urPlatformGetInfo", platform, "UR_PLATFORM_INFO_NAME")?;
                devices.push(format!("{} ({platform})", text("urDeviceGetInfo", device, "UR_DEVICE_INFO_NAME")?));
            }
        }
    }
    Ok(devices)
}
