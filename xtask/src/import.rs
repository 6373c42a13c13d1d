//! Builds a release's schema from the headers in Intel's package.

use crate::runtime::Installation;
use anyhow::Result;
use std::fs;
use ur_abi::Schema;

pub fn import(runtime: &Installation) -> Result<Schema> {
    let api = runtime.api_header()?;
    let ddi = Some(api.with_file_name("ur_ddi.h")).filter(|ddi| ddi.exists()).map(fs::read_to_string).transpose()?;
    let schema = ur_abi::import::import(&fs::read_to_string(api)?, ddi.as_deref())?;
    Ok(Schema { release: runtime.release(), package: runtime.version.clone(), ..schema })
}
