//! Tells which release a library's loader is. Version numbers cannot, but the set of function names can.

use crate::{RELEASES, Release};
use anyhow::Result;
use object::{Object, ObjectSection, ObjectSymbol, ReadCache, read::elf::ElfFile64};
use std::{collections::BTreeSet, fs::File, path::Path};

/// What programs link, or what sits beside a library that has the loader built in.
pub const SHARED_LOADER: &str = "libur_loader.so.0";

/// A copy of the UR loader.
#[derive(Debug, Clone, Copy)]
pub struct Loader {
    /// It is linked into another library, and exports nothing.
    pub built_in: bool,
    /// `None` if this build has no schema for it.
    pub release: Option<&'static Release>,
}

/// Whether `name` is that of a function that adapters implement.
pub fn is_adapter_function(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("ur") else { return false };
    let loaders_own = ["Loader", "Print", "Get", "DeviceGetSelected"].iter().any(|own| rest.starts_with(own));
    rest.starts_with(char::is_uppercase) && rest.chars().all(char::is_alphanumeric) && !loaders_own
}

fn adapter_functions<'a>(names: impl Iterator<Item = &'a [u8]>) -> BTreeSet<&'a str> {
    let names = names.filter(|name| name.starts_with(b"ur")).filter_map(|name| str::from_utf8(name).ok());
    names.filter(|name| is_adapter_function(name)).collect()
}

impl Loader {
    /// The loader in this library or program, if it has one.
    pub fn in_file(path: &Path) -> Result<Option<Self>> {
        let cache = ReadCache::new(File::open(path)?);
        let file = ElfFile64::<object::Endianness, _>::parse(&cache)?;
        let section = |name| file.section_by_name(name).and_then(|it| it.data().ok()).unwrap_or_default();
        let strings = section(".dynstr");
        let defined = file.dynamic_symbols().filter(ObjectSymbol::is_definition).filter_map(|symbol| {
            let name = strings.get(symbol.elf_symbol().st_name.get(file.endian()) as usize..)?;
            name.split(|&byte| byte == 0).next()
        });
        let defined: Vec<_> = defined.collect();
        let built_in = !defined.contains(&&b"urLoaderInit"[..]);
        let names = match built_in {
            // Its tracing layer holds the name of every function.
            true => adapter_functions(section(".rodata").split(|&byte| byte == 0)),
            false => adapter_functions(defined.into_iter()),
        };
        let same =
            |release: &&Release| adapter_functions(release.functions.iter().map(|name| name.as_bytes())) == names;
        // A library that only calls UR names a few functions in its messages, but not this one.
        let is_loader = !built_in || names.contains("urAdapterRetain");
        Ok(is_loader.then(|| Self { built_in, release: RELEASES.iter().find(same) }))
    }
}

impl Release {
    /// What separates the names in `UR_ENABLE_LAYERS`. The other one disables the layers, or aborts the program.
    pub fn layer_separator(&self) -> &'static str {
        if self.name < "2026" { ";" } else { "," }
    }
}
