//! Puts the layer into the program.

use object::{Object, ObjectSymbol, ReadCache};
use std::ffi::{OsStr, OsString};
use std::{env, fs::File, path::Path, process::Command};

pub fn add(command: &mut Command, layer: &Path) {
    // Ours goes last, since a sanitizer's runtime insists on being first.
    command.env("LD_PRELOAD", joined([env::var_os("LD_PRELOAD"), Some(layer.into())]));
    if overrides_asan_defaults(command.get_program()) == Some(true) {
        command.env("ASAN_OPTIONS", joined([Some("verify_asan_link_order=0".into()), env::var_os("ASAN_OPTIONS")]));
    }
}

fn joined(parts: [Option<OsString>; 2]) -> OsString {
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(OsStr::new(":"))
}

/// The layer lets AddressSanitizer's shared runtime start behind it by giving it default options. A program that gives
/// its own hides the layer's, and then only the environment is left.
fn overrides_asan_defaults(program: &OsStr) -> Option<bool> {
    let path = match program.as_encoded_bytes().contains(&b'/') {
        true => program.into(),
        false => {
            env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())?
        }
    };
    let cache = ReadCache::new(path.is_file().then(|| File::open(&path).ok())??);
    let elf = object::File::parse(&cache).ok()?;
    let has = |name, is_defined| {
        elf.dynamic_symbols().any(|symbol| symbol.is_undefined() != is_defined && symbol.name() == Ok(name))
    };
    Some(has("__asan_init", false) && has("__asan_default_options", true))
}
