//! The build of UR that the program uses.

use super::{description::Description, slots};
use std::{path::PathBuf, sync::OnceLock};
use ur_abi::{Release, Schema};
use ur_host::foreign::Address;

/// How calls reach the layer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Entrance {
    /// The program calls our exported symbols in place of the shared loader's.
    Symbols,
    /// A built-in loader takes us for its only adapter.
    Adapter,
    /// Each function of a built-in loader starts with a jump to us.
    Detour,
    /// We subscribe to the stream of a built-in loader's tracing layer.
    Stream,
}

/// Finds one of a loader's functions by its name.
pub type Finder = Box<dyn Fn(&str) -> Option<Address> + Send + Sync>;

pub struct ReleaseInUse {
    /// `None` for a schema that has no generated wrappers.
    pub release: Option<&'static Release>,
    pub schema: Schema,
    pub json: &'static str,
    pub entrance: Entrance,
    /// The file of the loader that serves every call, unless the entrance is the stream.
    pub loader: PathBuf,
    /// For the getters of its tables.
    pub find: Finder,
    /// The functions whose calls do not reach the layer.
    pub unseen: Vec<String>,
}

static IN_USE: OnceLock<ReleaseInUse> = OnceLock::new();

pub fn api_version(schema: &Schema) -> Option<u32> {
    Some(schema.enumeration("ur_api_version_t")?.values.last()?.value)
}

impl ReleaseInUse {
    pub fn new(description: Description, entrance: Entrance, loader: PathBuf, find: Finder) -> Self {
        let Description { release, schema, json } = description;
        Self { release, schema, json, entrance, loader, find, unseen: Vec::new() }
    }

    pub fn get() -> Option<&'static Self> {
        IN_USE.get()
    }

    /// The slot of a function that this build has, and its position in the schema.
    pub fn locate(&self, name: &str) -> Option<(usize, usize)> {
        let slot = slots::slot(name)?;
        let position = usize::from(slots::position(slot));
        (self.schema.functions.get(position)?.name == name).then_some((slot, position))
    }

    /// Where the program's calls to a function go on to, if its signature is one that the layer was written for.
    pub fn entry_point(name: &str) -> Address {
        let find =
            |in_use: &Self| in_use.locate(name).filter(|found| in_use.schema.functions[found.1].effects.classified);
        Self::get().and_then(find).map_or(std::ptr::null(), |(slot, _)| slots::real(slot))
    }

    /// Tells each slot its real function, which `real` finds by name. Returns whether this is the first release, which
    /// is the one that stays. Threads may race here, since waiting could deadlock with the dynamic linker's lock.
    pub fn settle(self, real: impl Fn(&str) -> Address) -> bool {
        if IN_USE.get().is_none() {
            slots::name_spares(&self.schema);
            for (function, position) in self.schema.functions.iter().zip(0..) {
                let slot = slots::slot(&function.name).expect("each name was given a slot");
                slots::connect(slot, position, real(&function.name));
            }
        }
        IN_USE.set(self).is_ok()
    }
}
