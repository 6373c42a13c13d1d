//! The ways to run a program that are held against one another. They run on an NVIDIA GPU if
//! `URSCOPE_TEST_CUDA_ADAPTER` is set.

use crate::URSCOPE;
use anyhow::{Context, Result};
use std::process::{Command, Stdio};
use std::{env, ffi::OsString, path::Path, path::PathBuf};
use xtask::{compile, runtime::Installation, tools};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Untraced,
    /// With these flags.
    Recorded(&'static str),
    BareCupti,
    Nsight,
    OwnEvents,
    EmptySubscriber,
}

pub const DEFAULT: Way = Way::Recorded("");
/// As `urscope run` records.
pub const AS_RUN: Way = Way::Recorded("--stacks --host-samples");
pub const OFF: Way = Way::Recorded("--device off");
pub const SAMPLED: Way = Way::Recorded("--device sampled");

/// Nsight Systems takes seconds to start and to end, so it is in no more rounds than this.
const NSIGHT_ROUNDS: usize = 5;

impl Way {
    pub fn label(self) -> &'static str {
        match self {
            Self::Untraced => "untraced",
            DEFAULT => "the default flags",
            Self::Recorded(flags) => flags,
            Self::BareCupti => "a bare CUPTI client",
            Self::Nsight => "Nsight Systems",
            Self::OwnEvents => "reading its own events",
            Self::EmptySubscriber => "an empty subscriber",
        }
    }
}

/// By way and then by round. In each round the ways take turns in another order.
pub fn take_turns<T>(ways: &[Way], rounds: usize, mut measure: impl FnMut(Way) -> Result<T>) -> Result<Vec<Vec<T>>> {
    let (mut samples, mut order) = (Vec::from_iter(ways.iter().map(|_| Vec::new())), Vec::from_iter(0..ways.len()));
    for round in 0..rounds {
        fastrand::shuffle(&mut order);
        for &at in order.iter().filter(|&&at| ways[at] != Way::Nsight || round < NSIGHT_ROUNDS) {
            samples[at].push(measure(ways[at])?);
        }
    }
    Ok(samples)
}

fn cupti() -> Option<PathBuf> {
    ur_host::CUPTI.candidates(&[]).into_iter().find(|path| path.exists())
}

pub struct Platform {
    pub runtime: Installation,
    cuda_adapter: Option<OsString>,
    /// Programs find their runtime by our own environment.
    pub inherits_runtime: bool,
}

impl Platform {
    pub fn find(latest: &Installation) -> Result<Self> {
        let cuda_adapter = env::var_os("URSCOPE_TEST_CUDA_ADAPTER");
        let runtime = if cuda_adapter.is_some() { Installation::of(compile::GPU_RELEASE)? } else { latest.clone() };
        Ok(Self { runtime, cuda_adapter, inherits_runtime: false })
    }

    pub fn on_cpu(runtime: Installation) -> Self {
        Self { runtime, cuda_adapter: None, inherits_runtime: false }
    }

    pub fn is_cuda(&self) -> bool {
        self.cuda_adapter.is_some()
    }

    /// The other tools that give device times here. `nsys` must be on the PATH.
    pub fn peers(&self) -> Vec<Way> {
        let found = [(Way::BareCupti, cupti()), (Way::Nsight, tools::on_path("nsys"))];
        found.into_iter().filter(|(_, path)| self.is_cuda() && path.is_some()).map(|(way, _)| way).collect()
    }

    /// A program that needs a SYCL compiler only for a GPU.
    pub fn build(&self, source: &str) -> Result<PathBuf> {
        match self.is_cuda() {
            true => compile::for_nvidia(source),
            false => compile::compile(&self.runtime, source, &[compile::SYCL, &["-O2"]].concat()),
        }
    }

    /// A command whose programs find the runtime and the device.
    pub fn plain(&self, program: &Path) -> Result<Command> {
        let mut command = if self.inherits_runtime { Command::new(program) } else { self.runtime.command(program)? };
        if let Some(adapter) = &self.cuda_adapter {
            command.env("UR_ADAPTERS_FORCE_LOAD", adapter).env("ONEAPI_DEVICE_SELECTOR", "cuda:*");
        }
        Ok(command)
    }

    /// The program's own arguments can follow.
    pub fn command(&self, way: Way, program: &Path, output: &Path) -> Result<Command> {
        let first = match way {
            Way::Recorded(_) => URSCOPE.as_ref(),
            Way::Nsight => "nsys".as_ref(),
            _ => program,
        };
        let mut command = self.plain(first)?;
        match way {
            Way::Untraced => &mut command,
            Way::Recorded(flags) => {
                command.args(["record", "--force"]).args(flags.split_whitespace());
                command.arg("-o").arg(output).arg("--").arg(program)
            }
            Way::Nsight => {
                command.args("profile -t cuda -s none --cpuctxsw none -o".split(' ')).arg(output).arg(program);
                command.stderr(Stdio::null())
            }
            Way::OwnEvents => command.arg("events"),
            Way::BareCupti => {
                let client =
                    compile::compile(&self.runtime, "tests/programs/cupti_client.c", &["-O2", "-shared", "-fPIC"])?;
                command.env("LD_PRELOAD", client).env("CLIENT_CUPTI", cupti().context("found no CUPTI")?);
                command.stderr(Stdio::null())
            }
            Way::EmptySubscriber => {
                let flags = ["-O2", "-shared", "-fPIC", "-lxptifw"];
                let subscriber = compile::compile(&self.runtime, "benches/process/empty_subscriber.cpp", &flags)?;
                command.env("XPTI_TRACE_ENABLE", "1").env("XPTI_FRAMEWORK_DISPATCHER", "libxptifw.so");
                command.env("XPTI_SUBSCRIBERS", subscriber)
            }
        };
        Ok(command)
    }
}
