//! `urscope doctor`.

use crate::{layer_path, schema::HeaderFlag};
use anyhow::{Context, Result};
use std::io::{self, Write};
use std::process::{Command, ExitCode};
use std::{env, fs, path::Path, path::PathBuf};
use ur_abi::{Loader, SHARED_LOADER};
use ur_replay::client::Client;
use ur_trace::{args::text::printable, settings::UR_HEADER};

/// Show the runtime, adapters and libraries that are installed, and how to get what is missing
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  source /opt/intel/oneapi/setvars.sh && urscope doctor\n  urscope doctor build/bin/app"
)]
pub struct Doctor {
    #[command(flatten)]
    header: HeaderFlag,
    /// Loaders that are not in the usual places, or programs that have one linked in
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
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

fn release(loader: &Loader) -> &'static str {
    loader.release.map_or("not a build that Intel has published", |release| release.name)
}

impl Doctor {
    /// Which schema the layer would use and why, and whether that has more than names.
    fn schema(&self, path: &Path, loader: &Loader) -> Result<(Vec<String>, bool)> {
        let built_in = |name| format!("{name}, which is built in, since this file is one that Intel has published");
        let proved = match (loader.release, self.header.named()?) {
            (Some(release), None) => return Ok((vec![built_in(release.name)], true)),
            _ => self.header.prove(path, &[]),
        };
        Ok(match (proved, loader.release) {
            (Ok(proved), _) => {
                let (name, header) = (&proved.imported.schema.release, proved.header.display());
                let mut lines = vec![format!("{name}, imported from {header}, which {}", proved.evidence.join(", "))];
                let new = proved.imported.schema.functions.iter().filter(|function| !function.effects.classified);
                let new: Vec<_> = new.map(|function| function.name.as_str()).collect();
                lines.extend((!new.is_empty()).then(|| format!("recorded, but not understood: {}", new.join(", "))));
                lines.extend(proved.imported.skipped.iter().map(|reason| format!("not decoded: {reason}")));
                (lines, true)
            }
            (Err(error), Some(release)) => (vec![built_in(release.name), format!("{error:#}")], true),
            (Err(error), None) => (vec![format!("none, so calls are recorded without arguments: {error:#}")], false),
        })
    }

    pub fn run(self) -> Result<ExitCode> {
        let out = &mut io::stdout().lock();
        if let Some(loader) = &self.devices_of {
            let client = Client::start(loader, self.header.schema(loader)?)?;
            for device in client.devices()? {
                writeln!(out, "{}", client.describe(device)?)?;
            }
            return Ok(ExitCode::SUCCESS);
        }
        let header = self.header.checked()?;
        let named = self.files.iter().map(|path| {
            let bytes = ur_host::map(path).with_context(|| format!("cannot read {}", path.display()))?;
            let loader =
                Loader::in_elf(&bytes).with_context(|| format!("{} is not a program or a library", path.display()))?;
            loader.map(|_| path.clone()).with_context(|| format!("{} has no UR loader linked in", path.display()))
        });
        let named = named.collect::<Result<Vec<_>>>()?;
        let mut line = |topic: &str, text: &str| writeln!(out, "{topic:10} {}", printable(text));
        line(
            "Layer",
            &layer_path::layer().map_or_else(|error| format!("{error:#}"), |path| path.display().to_string()),
        )?;
        line(
            "Clock",
            if ur_host::has_usable_cycles() { "the cycle counter" } else { "CLOCK_MONOTONIC_RAW, which is slower" },
        )?;
        line("Samples", &ur_sampler::Sampler::prepare().sampling().refusal.unwrap_or("perf events".into()))?;
        for sycl in find("libsycl.so") {
            let loader = ur_host::loader_in(&sycl);
            let built_in = loader.map(|loader| format!(", with UR built in: {}", release(&loader)));
            line("SYCL", &format!("{}{}", sycl.display(), built_in.unwrap_or_default()))?;
            if let Some(loader) = loader {
                self.schema(&sycl, &loader)?.0.iter().try_for_each(|text| line("  Schema", text))?;
            }
        }
        let loaders = [named, loaders()].concat();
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
            let (lines, has_arguments) = self.schema(path, &loader)?;
            lines.iter().try_for_each(|text| line("  Schema", text))?;
            if has_arguments && !loader.built_in {
                list_devices(path, header.as_deref())?.iter().try_for_each(|device| line("  Device", device))?;
            }
        }
        find("libur_adapter_").iter().try_for_each(|adapter| line("Adapter", &adapter.display().to_string()))?;
        let found = |path: Option<PathBuf>, advice| {
            path.map_or(format!("not found: {advice}"), |file| file.display().to_string())
        };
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

fn list_devices(loader: &Path, header: Option<&Path>) -> Result<Vec<String>> {
    let mut command = Command::new(env::current_exe()?);
    let asked =
        command.args(["doctor", "--devices-of"]).arg(loader).envs(header.map(|header| (UR_HEADER, header))).output()?;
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
