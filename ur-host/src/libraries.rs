//! Where users have the libraries that urscope opens.

use std::{env, fs, path::Path, path::PathBuf};
use ur_abi::Loader;

/// The path of `urscope`, which it gives the traced program, so that the layer searches its environment too.
pub const COMMAND: &str = "URSCOPE_COMMAND";

/// A variable that is set to more than spaces.
pub fn variable(name: &str) -> Option<String> {
    Some(env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

fn var(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name)?;
    Some(PathBuf::from(value.to_str().map_or(&*value, |text| text.trim().as_ref())))
        .filter(|path| path != Path::new(""))
}

/// Where the libraries of oneAPI are usually found, the likeliest first.
pub fn library_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> = var("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    // A program in a Python environment is in its `bin`, though perhaps as a link.
    let own = [env::args_os().next().map(PathBuf::from), env::current_exe().ok(), var(COMMAND)];
    let own = own.into_iter().flatten().filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let oneapi = var("ONEAPI_ROOT").unwrap_or("/opt/intel/oneapi".into());
    let prefixes = [
        var("VIRTUAL_ENV"),
        var("CONDA_PREFIX"),
        Some(oneapi.join("compiler/latest")),
        Some(oneapi.join("pti/latest")),
    ];
    folders.extend(own.chain(prefixes.into_iter().flatten()).map(|prefix| prefix.join("lib")));
    folders.extend(["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64"].map(PathBuf::from));
    folders.retain(|folder| folder.is_absolute() && folder.is_dir());
    folders
}

/// A library that reports what a device did.
pub struct Profiler {
    pub name: &'static str,
    pub stem: &'static str,
    /// Newest first.
    files: &'static [&'static str],
    /// It names the library, or its folder.
    pub variable: &'static str,
    pub advice: &'static str,
}

pub const CUPTI: Profiler = Profiler {
    name: "CUPTI",
    stem: "libcupti.so",
    files: &["libcupti.so.13", "libcupti.so.12", "libcupti.so"],
    variable: "URSCOPE_CUPTI",
    advice: "install the CUDA toolkit or `pip install nvidia-cuda-cupti`, or set URSCOPE_CUPTI to its path",
};

pub const PTI: Profiler = Profiler {
    name: "PTI",
    stem: "libpti_view.so",
    files: &["libpti_view.so.1", "libpti_view.so.0"],
    variable: "URSCOPE_PTI",
    advice: "`pip install intel-pti`, or set URSCOPE_PTI to its path",
};

/// NVIDIA's wheels keep their libraries among the Python packages under a `lib` folder.
fn wheels(lib: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let pythons = fs::read_dir(lib)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"));
    let packages = pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|inner| python.path().join(inner)));
    packages.flat_map(|packages| ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"].map(|inner| packages.join(inner)))
}

impl Profiler {
    /// What to try opening, in order. `known` is folders that hold the program's other libraries. The last entries
    /// are bare names, for the dynamic linker to search.
    pub fn candidates(&self, known: &[PathBuf]) -> Vec<PathBuf> {
        let within =
            |folder: PathBuf| self.files.iter().map(move |file| folder.join(file)).filter(|path| path.exists());
        if let Some(named) = var(self.variable) {
            return vec![within(named.clone()).chain(within(named.join("lib"))).next().unwrap_or(named)];
        }
        let mut folders =
            [library_folders(), known.iter().filter(|path| path.is_absolute()).cloned().collect()].concat();
        if self.name == CUPTI.name {
            let toolkits = [var("CUDA_HOME"), var("CUDA_PATH"), Some("/usr/local/cuda".into())].into_iter().flatten();
            let toolkits = toolkits.flat_map(|root| ["lib64", "extras/CUPTI/lib64"].map(|inner| root.join(inner)));
            folders.extend(toolkits.chain(library_folders().iter().flat_map(|lib| wheels(lib))));
        }
        folders.into_iter().flat_map(within).chain(self.files.iter().map(PathBuf::from)).collect()
    }
}

/// The bytes of a library or a program.
pub fn map(path: &Path) -> std::io::Result<memmap2::Mmap> {
    // SAFETY: the dynamic linker maps it too. Reading it would slow the program's start.
    unsafe { memmap2::Mmap::map(&fs::File::open(path)?) }
}

/// The UR loader in this library or program, if it can be read and has one.
pub fn loader_in(path: &Path) -> Option<Loader> {
    Loader::in_elf(&map(path).ok()?).ok()?
}
