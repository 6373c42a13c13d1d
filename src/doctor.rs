//! `urscope doctor`.

use crate::{client::Client, layer_path};
use anyhow::Result;
use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::{env, fs, path::Path, path::PathBuf};
use ur_abi::{Loader, RELEASES, SHARED_LOADER};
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

pub fn loaders() -> Vec<PathBuf> {
    find(SHARED_LOADER)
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
            let client = Client::start(loader)?;
            for device in client.devices()? {
                writeln!(out, "{}", client.describe(device)?)?;
            }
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
            let built_in = ur_host::loader_in(&sycl).map(|it| format!(", with UR built in: {}", release(&it)));
            line("SYCL", &format!("{}{}", sycl.display(), built_in.unwrap_or_default()))?;
        }
        let loaders = loaders();
        if loaders.is_empty() {
            let advice = "Source oneAPI's setvars.sh, or: pip install intel-sycl-rt";
            line(
                "UR",
                &format!("no {SHARED_LOADER} in LD_LIBRARY_PATH, the Python environment or the system. {advice}"),
            )?;
        }
        for path in &loaders {
            let Some(loader) = ur_host::loader_in(path) else { continue };
            line("UR", &format!("{}: {}", path.display(), release(&loader)))?;
            if loader.release.is_some() {
                list_devices(path)?.iter().try_for_each(|device| line("  Device", device))?;
            }
        }
        find("libur_adapter_").iter().try_for_each(|adapter| line("Adapter", &adapter.display().to_string()))?;
        let found =
            |path: Option<PathBuf>, advice| path.map_or(format!("not found: {advice}"), |it| it.display().to_string());
        line("XPTI", &found(find("libxptifw.so").into_iter().next(), "it comes with the SYCL runtime"))?;
        for profiler in [ur_host::CUPTI, ur_host::PTI] {
            line(
                profiler.name,
                &found(profiler.candidates(&[]).into_iter().find(|path| path.exists()), profiler.advice),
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
