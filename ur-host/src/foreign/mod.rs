//! For working with the C libraries in a traced program: their functions, their structs and their ids.

mod guard;
mod imports;
mod ledger;
mod module;
mod record;

pub use guard::guarded;
pub use imports::Importer;
pub use ledger::Ledger;
pub use module::{Address, Module, find_in_modules, invoke, invoke_long, is_named, loaded_paths, loads};
pub use record::{Field, Record, c_text, load};
