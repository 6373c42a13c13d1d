//! Intel's real GPU driver and its compiler, from Debian 12. In its simulation mode the driver needs no GPU: it
//! allocates, builds and takes work, and executes none.

use crate::{cache, compile, level_zero, quietly, root, runtime::Installation};
use anyhow::Result;
use std::{env, path::Path, path::PathBuf, process::Command};

/// The driver, its compiler, and what those need that a bare system lacks.
const PACKAGES: [&str; 15] = [
    "intel-opencl-icd",
    "libigc1",
    "libigdfcl1",
    "libigdgmm12",
    "libopencl-clang14",
    "libclang-cpp14",
    "libllvmspirvlib14",
    "libllvm14",
    "libz3-4",
    "libedit2",
    "libbsd0",
    "libmd0",
    "libffi8",
    "libxml2",
    "libicu72",
];

pub struct Simulator {
    /// Where the packages are unpacked.
    root: PathBuf,
    loader: PathBuf,
}

impl Simulator {
    pub fn install() -> Result<Self> {
        let unpack = |folder: &Path| cache::debian_into(folder, "bookworm", &PACKAGES);
        Ok(Self { root: cache::entry("intel-gpu-22.43", "Intel's GPU driver", unpack)?, loader: level_zero::loader()? })
    }

    fn lib(&self) -> PathBuf {
        self.root.join("usr/lib/x86_64-linux-gnu")
    }

    /// Makes a GPU of this family, such as `pvc` or `dg2`, the only device of `command`, through Level Zero. The driver
    /// leaves an empty `.aub` file in the working folder.
    pub fn select(&self, command: &mut Command, runtime: &Installation, family: &str) -> Result<()> {
        let folders = [self.loader.clone(), self.lib()].into_iter().chain(runtime.library_path()?);
        command.env("LD_LIBRARY_PATH", env::join_paths(folders)?).env_remove("OCL_ICD_FILENAMES").envs([
            ("NEOReadDebugKeys", "1"),
            ("SetCommandStreamReceiver", "1"),
            ("ProductFamilyOverride", family),
            ("OverrideMaxWorkgroupSize", "1024"),
            ("ONEAPI_DEVICE_SELECTOR", "level_zero:*"),
            // The driver is too old for the second adapter, and cannot wait for an immediate command list.
            ("SYCL_UR_USE_LEVEL_ZERO_V2", "0"),
            ("UR_L0_USE_IMMEDIATE_COMMANDLISTS", "0"),
        ]);
        // With the model's default number of units, the driver divides by zero.
        command.envs((family == "dg2").then_some(("HardwareInfoOverride", "2x4x16")));
        Ok(())
    }

    /// What to put in `ZE_ENABLE_ALT_DRIVERS` for the same driver with a clock, which its simulation lacks.
    pub fn with_clock(&self) -> Result<PathBuf> {
        let (include, driver) = (level_zero::include()?, self.lib().join("libze_intel_gpu.so.1"));
        let flags = ["-isystem", &include.to_string_lossy(), "-Wl,--no-as-needed", &driver.to_string_lossy()];
        let source = "tests/programs/level_zero/clock.c";
        compile::compile(&Installation::latest()?, source, &[compile::SHARED, &flags].concat())
    }

    /// Compiles OpenCL C to `kernels.spv` in this folder, and to the binary `kernels`. `options` are split at spaces.
    pub fn ocloc(&self, source: &str, folder: &Path, options: &str) -> Result<()> {
        let mut command = Command::new(self.root.join("usr/bin/ocloc"));
        command.env("LD_LIBRARY_PATH", self.lib()).current_dir(folder).arg("-file").arg(root().join(source));
        quietly(command.args(["-output", "kernels", "-output_no_suffix"]).args(options.split(' ')))
    }

    /// Compiles a SYCL program ahead of time. `options` are for `ocloc`, such as `-device pvc`.
    pub fn compile(&self, source: impl AsRef<Path>, options: &str) -> Result<PathBuf> {
        let flags = [
            // The driver's compiler reads neither today's debug information nor the option for its registers.
            &["-O2", "-Xarch_host", "-gline-tables-only", "-ftarget-register-alloc-mode=pvc:default"][..],
            &["-fsycl", "-fsycl-targets=spir64_gen", "-Xsycl-target-backend", options],
        ];
        compile::with_icpx_and(source.as_ref(), &flags.concat(), Some(root().join("xtask/ocloc")), |icpx| {
            quietly(icpx.env("INTEL_GPU_ROOT", &self.root))
        })
    }
}
