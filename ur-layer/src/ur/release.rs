//! The release of UR that the program uses.

use super::slots;
use std::{path::Path, sync::OnceLock};
use ur_abi::{RELEASES, Release, Schema};
use ur_host::foreign::{Address, Module};

// `PACKED`, which has the schema of each of `RELEASES`, already linked.
include!(concat!(env!("OUT_DIR"), "/schemas.rs"));

/// How calls reach the layer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entrance {
    /// The program calls our exported symbols in place of the shared loader's.
    Symbols,
    /// A built-in loader takes us for its only adapter.
    Adapter,
    /// We subscribe to the stream of a built-in loader's tracing layer.
    Stream,
}

pub struct ReleaseInUse {
    pub release: &'static Release,
    pub schema: Schema,
    /// The shared loader, which serves every call, unless the entrance is the stream.
    pub loader: Option<Module>,
    pub entrance: Entrance,
}

static IN_USE: OnceLock<ReleaseInUse> = OnceLock::new();

/// Its place in [`RELEASES`].
pub fn number(release: &Release) -> usize {
    RELEASES.iter().position(|known| known.name == release.name).expect("it is one of them")
}

/// It lacks what only readers need, and loads faster than [`Release::schema`].
pub fn schema_of(release: &Release) -> Schema {
    postcard::from_bytes(PACKED[number(release)]).expect("the build wrote it")
}

pub fn api_version(schema: &Schema) -> Option<u32> {
    Some(schema.enumeration("ur_api_version_t")?.values.last()?.value)
}

/// Why the loader in this file is not traced.
pub fn unknown(path: &Path) -> String {
    let (path, first, last) = (path.display(), RELEASES[0].name, RELEASES[RELEASES.len() - 1].name);
    format!("{path} is a release of UR that urscope cannot decode (it knows {first} to {last})")
}

impl ReleaseInUse {
    pub fn get() -> Option<&'static Self> {
        IN_USE.get()
    }

    /// Tells each slot its real function, which `real` finds by name. Returns whether this is the first release, which
    /// is the one that stays. Threads may race here, since waiting could deadlock with the dynamic linker's lock.
    pub fn settle(self, real: impl Fn(&str) -> Address) -> bool {
        if IN_USE.get().is_none() {
            for (function, position) in self.schema.functions.iter().zip(0..) {
                let slot = slots::slot(&function.name).expect("the build gave each name a slot");
                slots::connect(slot, position, real(&function.name));
            }
        }
        IN_USE.set(self).is_ok()
    }
}
