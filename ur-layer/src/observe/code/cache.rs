//! Finds what machine code from SYCL's cache on disk was built from. It only reads that cache.
//!
//! An entry is `<device>/<images>/<constants>/<options>/<n>.bin`, where each folder is named by a `std::hash`. Beside it,
//! `<n>.src` has the four things that were hashed. SYCL takes an entry only if those are the program's own, byte for byte.

use super::images::{Image, Images, Spirv};
use crate::sys::shield::with_files;
use rustc_hash::FxHashMap;
use std::{env, fs, path::Path, path::PathBuf, sync::Mutex};
use ur_host::foreign::Module;
use ur_trace::format::capture::{Hash, hash};
use ur_trace::format::notes::NoCode;

/// A `.bin` has a count of 1 and a length before its machine code.
const BINARY_HEADER: usize = 16;

/// Tells one piece of machine code from another.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    len: u64,
    hash: Hash,
}

impl Fingerprint {
    pub fn of(binary: &[u8]) -> Self {
        Self { len: binary.len() as u64, hash: hash(binary) }
    }
}

/// A module that machine code was built from.
#[derive(PartialEq)]
pub struct Original {
    pub code: Vec<u8>,
    /// By id. One that is not listed had its default. `None` if their values are not known.
    pub constants: Option<Vec<(u32, Vec<u8>)>>,
}

/// The `.bin` of an entry.
struct Listed {
    path: PathBuf,
    len: u64,
    /// Of its machine code, once that has been read.
    hash: Option<Hash>,
}

#[derive(Default)]
pub struct Cache {
    images: Mutex<Images>,
    /// The entries under each folder that has been listed. A program may build one image with thousands of constants.
    listed: Mutex<FxHashMap<PathBuf, Vec<Listed>>>,
}

fn root() -> Option<PathBuf> {
    let path = |name| env::var_os(name).map(PathBuf::from);
    let usual = || Some(path("XDG_CACHE_HOME").or(Some(path("HOME")?.join(".cache")))?.join("libsycl_cache"));
    path("SYCL_CACHE_DIR").or_else(usual)
}

/// What `std::hash<std::string>` gives, from the library in which SYCL finds it.
fn std_hash(bytes: &[u8]) -> Option<usize> {
    const SEED: usize = 0xc70f_6907;
    let function = Module::loaded(Path::new("libstdc++.so.6"))?.symbol("_ZSt11_Hash_bytesPKvmm")?;
    // SAFETY: that is `size_t std::_Hash_bytes(const void *, size_t, size_t)`.
    let function: extern "C" fn(*const u8, usize, usize) -> usize = unsafe { std::mem::transmute(function) };
    Some(function(bytes.as_ptr(), bytes.len(), SEED))
}

/// What is in a folder and is named by a number, as all that belongs to an entry is.
fn numbered(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.file_stem().and_then(|stem| stem.to_str()?.parse::<u64>().ok()).is_some())
}

/// The entries that are so many folders below this one.
fn list(folder: &Path, depth: u32) -> Vec<Listed> {
    let listed = |path: PathBuf| {
        let file = path.extension().filter(|&extension| extension == "bin").and_then(|_| path.metadata().ok())?;
        Some(Listed { len: file.len().checked_sub(BINARY_HEADER as u64)?, path, hash: None })
    };
    match depth {
        0 => numbered(folder).filter_map(listed).collect(),
        _ => numbered(folder).flat_map(|inner| list(&inner, depth - 1)).collect(),
    }
}

impl Listed {
    fn holds(&mut self, binary: Fingerprint) -> bool {
        if self.len == binary.len && self.hash.is_none() {
            self.hash = fs::read(&self.path).ok().and_then(|file| file.get(BINARY_HEADER..).map(hash));
        }
        self.len == binary.len && self.hash == Some(binary.hash)
    }
}

/// The modules in the `.src` of an entry, if one of them is among `images`.
fn originals(entry: &Path, images: &[Spirv]) -> Option<Vec<Original>> {
    let file = fs::read(entry.with_extension("src")).ok()?;
    let mut rest = &file[..];
    let mut field = || {
        let (len, after) = rest.split_first_chunk()?;
        rest = after;
        rest.split_off(..usize::from_le_bytes(*len))
    };
    let (_device, _options, values, joined) = (field()?, field()?, field()?, field()?);
    let modules = ur_trace::spirv::split_modules(joined)?;
    let image = images.iter().find(|image| modules.contains(&&image.code[..]))?;
    let constants = |code: &[u8]| match values.len() {
        0 => Some(Vec::new()),
        // Then other images have values in there too, in an order that nothing states.
        len if len != image.constants_len => None,
        _ if code != image.code => Some(Vec::new()),
        _ => image.constants.iter().map(|(id, place)| Some((*id, values.get(place.clone())?.into()))).collect(),
    };
    Some(modules.iter().map(|&code| Original { code: code.into(), constants: constants(code) }).collect())
}

/// Whether two entries were built from the same values.
fn agree(first: &[Original], other: &[Original]) -> bool {
    let changed = |module: &Original| {
        let defaults = ur_trace::spirv::default_constants(&module.code);
        module.constants.clone().map(|constants| ur_trace::spirv::changed_constants(&defaults, constants))
    };
    first.iter().map(changed).eq(other.iter().map(changed))
}

impl Cache {
    /// The entries, so many folders below this one, that hold this machine code.
    fn entries(&self, folder: PathBuf, depth: u32, binary: Fingerprint) -> Vec<PathBuf> {
        let holding = |listed: &mut Vec<Listed>| {
            listed.iter_mut().filter_map(|entry| entry.holds(binary).then(|| entry.path.clone())).collect::<Vec<_>>()
        };
        let mut known = self.listed.lock().unwrap();
        let listed = known.entry(folder.clone()).or_default();
        Some(holding(listed)).filter(|found| !found.is_empty()).unwrap_or_else(|| {
            *listed = list(&folder, depth);
            holding(listed)
        })
    }

    fn search(&self, binary: Fingerprint, images: &[Spirv]) -> Option<Vec<Original>> {
        let (root, mut entries) = (root()?, Vec::new());
        for image in images {
            let name = std_hash(&image.code)?.to_string();
            entries.extend(numbered(&root).flat_map(|device| self.entries(device.join(&name), 2, binary)));
        }
        // The folder is then named for all the images together, and only SYCL knows which those are.
        if entries.is_empty() && images.iter().any(|image| image.needs_others) {
            entries = self.entries(root, 4, binary);
        }
        let mut found = entries.iter().filter_map(|entry| originals(entry, images));
        let mut first = found.next()?;
        // Other values have given the same machine code, so nothing says which the program chose.
        if found.any(|other| !agree(&first, &other)) {
            first.iter_mut().for_each(|module| module.constants = None);
        }
        Some(first)
    }

    /// The modules from which this machine code was built. It has a kernel of that name.
    pub fn originals(&self, binary: Fingerprint, kernel: &str) -> Result<Vec<Original>, NoCode> {
        let find = || {
            let (mut spirv, mut reason) = (Vec::new(), NoCode::MachineCode);
            for image in self.images.lock().unwrap().with_kernel(kernel) {
                match image {
                    Image::Spirv(image) => spirv.push(image),
                    Image::MachineCode => reason = NoCode::AheadOfTime,
                }
            }
            self.search(binary, &spirv).ok_or(reason)
        };
        with_files(find).unwrap_or(Err(NoCode::MachineCode))
    }
}
