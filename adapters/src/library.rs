//! Finds CUPTI or PTI, whoever else may be using it, and the functions of a driver.

use anyhow::{Result, bail};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering::Acquire, Ordering::Release};
use ur_host::foreign::{Address, Module, is_named, loaded_paths};
use ur_host::{Profiler, variable};

/// A function of the loaded library whose file's name starts with `file`. It is found as the dynamic linker would, so
/// that another tool that stands before the library still does.
pub fn as_linked(file: &str, name: &str) -> Option<Address> {
    let within = |path: &Path| Module::loaded(path)?.symbol(name);
    within("".as_ref()).or_else(|| within(&loaded_paths().into_iter().find(|path| is_named(path, file))?))
}

/// Another client has the library, so no other copy of it would do better.
#[derive(Debug)]
pub struct Taken(pub &'static str);

impl std::fmt::Display for Taken {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(self.0)
    }
}

/// What a library's callbacks work with. Each attempt to start one sets it anew.
pub struct Latest<T>(AtomicPtr<T>);

impl<T: Sync> Latest<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn set(&self, state: T) -> &'static T {
        let state = Box::leak(Box::new(state));
        self.0.store(state, Release);
        state
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: it is null, or from a box that is never freed.
        unsafe { self.0.load(Acquire).as_ref() }
    }
}

/// Where a library is to be had, and the copies of it that we have loaded ourselves.
pub struct Search {
    profiler: &'static Profiler,
    ours: Mutex<Vec<PathBuf>>,
}

impl Search {
    pub const fn new(profiler: &'static Profiler) -> Self {
        Self { profiler, ours: Mutex::new(Vec::new()) }
    }

    pub fn name(&self) -> &'static str {
        self.profiler.name
    }

    fn loaded_by_others(&self) -> Vec<PathBuf> {
        let ours = self.ours.lock().unwrap().clone();
        loaded_paths().into_iter().filter(|path| !ours.contains(path)).collect()
    }

    /// Both libraries serve one client at a time, and the last one to ask takes the records.
    pub fn rival(&self) -> Option<String> {
        let rivals = ["libkineto", "libtorch_cpu", "libunitrace", self.profiler.stem];
        match self.loaded_by_others().iter().find(|path| rivals.iter().any(|rival| is_named(path, rival))) {
            Some(path) => Some(path.display().to_string()),
            None => variable("CUDA_INJECTION64_PATH").filter(|_| self.name() == ur_host::CUPTI.name),
        }
    }

    fn open(&self, path: &Path) -> Result<Module> {
        let (before, module) = (loaded_paths(), Module::open(path)?);
        self.ours.lock().unwrap().extend(loaded_paths().into_iter().filter(|path| !before.contains(path)));
        Ok(module)
    }

    /// The first copy that `start` succeeds with. If the program has loaded one, a second would be refused.
    pub fn first<T>(&self, mut start: impl FnMut(&Module) -> Result<T>) -> Result<T> {
        let (profiler, loaded) = (self.profiler, self.loaded_by_others());
        if let Some(module) =
            loaded.iter().filter(|path| is_named(path, profiler.stem)).find_map(|path| Module::loaded(path))
        {
            return start(&module);
        }
        let beside: Vec<_> = loaded.iter().filter_map(|path| Some(path.parent()?.to_owned())).collect();
        let (mut errors, mut tried) = (Vec::new(), Vec::new());
        for mut path in profiler.candidates(&beside) {
            // PTI 0.x is a front for this library, which it finds only on the linker's path. Both have the same functions.
            let behind = path.with_file_name("libpti.so");
            if path.ends_with("libpti_view.so.0") && behind.exists() {
                path = behind;
            }
            let module = match self.open(&path) {
                Err(_) if !path.exists() && variable(profiler.variable).is_none() => continue,
                // One file goes by several names.
                Ok(module) if tried.contains(&module.id()) => continue,
                module => module.inspect(|module| tried.push(module.id())),
            };
            match module.and_then(|module| start(&module)) {
                Err(error) if !error.is::<Taken>() => errors.push(format!("{error:#}")),
                settled => return settled,
            }
        }
        errors.dedup();
        bail!(if errors.is_empty() { format!("it was not found: {}", profiler.advice) } else { errors.join("; ") })
    }
}
