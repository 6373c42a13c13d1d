//! Starts tracing a loader that has no generated wrappers. Its functions that our symbols do not shadow get
//! [detours](crate::sys::detour): the new ones of a shared loader, and all of one that is linked statically.

use super::{exports::EXPORTS, stream, substitutes::in_place_of};
use crate::session::start;
use crate::store::Recorder;
use crate::sys::detour::{self, Detours};
use crate::sys::modules;
use crate::ur::release::{Entrance, ReleaseInUse};
use crate::ur::{description::Description, slots};
use anyhow::{Context, Result, ensure};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{path::Path, sync::OnceLock};
use ur_abi::{Code, Loader, LoaderFile, is_api_function};
use ur_host::foreign::Address;
use ur_trace::settings::UR_HEADER;

/// A program with more names than this is looked at only when its loader starts, so as not to slow every start.
const MOST_NAMES_AT_LOAD: usize = 4 << 20;

/// The header that the user named does not fit a known release, whose own schema is used.
static IS_HEADER_REFUSED: AtomicBool = AtomicBool::new(false);

/// Takes on the loader that `address` is in, unless its generated wrappers are to be used. Returns whether it did.
/// `is_shadowed` says that calls to it have been seen to come through our symbols.
pub fn meet(address: Address, loader: Loader, path: &Path, is_shadowed: bool) -> bool {
    if loader.release.is_some() && (ur_host::variable(UR_HEADER).is_none() || IS_HEADER_REFUSED.load(Relaxed)) {
        return false;
    }
    let imported = Description::imported(path);
    if let (Some(release), Err(error)) = (loader.release, &imported) {
        IS_HEADER_REFUSED.store(true, Relaxed);
        Recorder::tell(&format!("{} is traced as UR {}, since {error:#}", path.display(), release.name));
        return false;
    }
    if let Err(error) = adopt(address, path, imported, is_shadowed) {
        start::refuse(&format!("{}: {error:#}", path.display()));
    }
    true
}

/// Before the program's first call, if the loader is linked into the program itself.
pub fn meet_program() -> Option<()> {
    let address = modules::in_program();
    let path = modules::file_at(address)?;
    let bytes = ur_host::map(&path).ok()?;
    let file = LoaderFile::parse(&bytes).ok().filter(|file| file.section(".strtab").len() <= MOST_NAMES_AT_LOAD)?;
    file.defines("urLoaderInit").then(|| _ = meet(address, Loader { built_in: true, release: None }, &path, false))
}

fn adopt(address: Address, path: &Path, imported: Result<Description>, is_shadowed: bool) -> Result<()> {
    let bytes = ur_host::map(path)?;
    let file = LoaderFile::parse(&bytes)?;
    let symbols = file.symbols();
    let (description, lack) = match imported {
        Ok(description) => (description, None),
        Err(error) => {
            let is_urs = |name: &&str| slots::exported(name).is_some() || name.starts_with("urLoader");
            let also = symbols.keys().copied().filter(is_urs).filter(|name| is_api_function(name));
            (Description::of_names(file.names().into_iter().chain(also).collect::<BTreeSet<_>>()), Some(error))
        }
    };
    if !symbols.contains_key("urLoaderInit") {
        let advice =
            "it has UR linked in, but no symbol table and no tracing layer. Link it again without stripping it";
        ensure!(!file.traced_names().is_empty(), advice);
        stream::adopt(description, &format!("{} has no symbol table", path.display()));
    } else if !divert(address, path, description, &symbols, is_shadowed)? {
        return Ok(());
    }
    if let Some(error) = lack {
        Recorder::tell(&format!("{} is a build of UR whose arguments are not recorded: {error:#}", path.display()));
    }
    Ok(())
}

/// Leads the loader's calls to the slots. Returns whether this thread came first.
fn divert(
    address: Address,
    path: &Path,
    description: Description,
    symbols: &BTreeMap<&str, Code>,
    is_shadowed: bool,
) -> Result<bool> {
    // It must stay loaded, since the slots will lead into it.
    modules::module_at(address).context("it is no longer loaded")?;
    let bias = modules::bias(address).context("it is no longer loaded")?;
    slots::name_spares(&description.schema);
    let names = description.schema.functions.iter().map(|function| function.name.as_str());
    let functions = names.filter(|name| !is_shadowed || slots::exported(name).is_none()).filter_map(|name| {
        let (code, target) = (symbols.get(name)?, EXPORTS[slots::slot(name)?] as Address);
        Some(detour::Function { name, address: bias + code.address, code: code.bytes, target })
    });
    static DETOURS: OnceLock<Detours> = OnceLock::new();
    // SAFETY: the symbol table says where they are.
    let detours = DETOURS.get_or_init(|| unsafe { Detours::prepare(&functions.collect::<Vec<_>>()) });

    let found: HashMap<_, _> = symbols.iter().map(|(&name, code)| (name.to_owned(), bias + code.address)).collect();
    let find = move |name: &str| found.get(name).map(|&address| address as Address);
    let entrance = if is_shadowed { Entrance::Symbols } else { Entrance::Detour };
    let mut in_use = ReleaseInUse::new(description, entrance, path.into(), Box::new(find.clone()));
    in_use.unseen = detours.failed.iter().map(|(name, _)| name.clone()).collect();
    let shadowed = |name: &str| if is_shadowed { modules::shadowed(name, address) } else { None };
    let real = |name: &str| detours.original(name).or_else(|| shadowed(name)).or_else(|| find(name));
    if !start::adopt(in_use, |name| in_place_of(name, real(name).unwrap_or_default())) {
        return Ok(false);
    }
    // SAFETY: the slots are set, and the loader has only begun to start.
    unsafe { detours.divert() }?;
    if let [(name, reason), more @ ..] = &detours.failed[..] {
        let more = if more.is_empty() { String::new() } else { format!(" and {} more functions", more.len()) };
        Recorder::tell(&format!("calls to {name}{more} are not recorded: {reason}"));
    }
    Ok(true)
}
