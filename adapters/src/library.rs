//! Finds CUPTI or PTI, and whoever else may be using it.

use anyhow::{Result, bail};
use ur_host::foreign::{Module, is_named, loaded_paths};
use ur_host::{Profiler, variable};

/// Both libraries serve one client at a time, and the last one to ask takes the records.
pub fn rival(profiler: &Profiler) -> Option<String> {
    let rivals = ["libkineto", "libtorch_cpu", "libunitrace", profiler.stem];
    match loaded_paths().iter().find(|path| rivals.iter().any(|rival| is_named(path, rival))) {
        Some(path) => Some(path.display().to_string()),
        None => variable("CUDA_INJECTION64_PATH").filter(|_| profiler.name == ur_host::CUPTI.name),
    }
}

/// The copy that is loaded, since a second one would be refused, or else the first that opens.
pub fn open(profiler: &Profiler) -> Result<Module> {
    let loaded = loaded_paths();
    if let Some(module) = loaded.iter().filter(|it| is_named(it, profiler.stem)).find_map(|it| Module::loaded(it)) {
        return Ok(module);
    }
    let beside: Vec<_> = loaded.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
    let mut errors = Vec::new();
    for mut path in profiler.candidates(&beside) {
        // PTI 0.x is a front for this library, which it finds only on the linker's path. Both have the same functions.
        let behind = path.with_file_name("libpti.so");
        if path.ends_with("libpti_view.so.0") && behind.exists() {
            path = behind;
        }
        match Module::open(&path) {
            Ok(module) => return Ok(module),
            Err(error) if path.exists() || variable(profiler.variable).is_some() => errors.push(error.to_string()),
            Err(_) => {}
        }
    }
    bail!(errors.into_iter().next().unwrap_or(format!("it was not found: {}", profiler.advice)))
}
