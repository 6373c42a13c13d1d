//! What an import gives.

use crate::Schema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Serialize, Deserialize)]
pub struct Imported {
    pub schema: Schema,
    /// What was left out or left undecoded, and why.
    pub skipped: Vec<String>,
    /// By function, the C type of each parameter.
    pub(super) spellings: BTreeMap<String, Vec<Option<String>>>,
}

impl Imported {
    /// From what it was serialised to.
    pub fn from_json(json: &[u8]) -> anyhow::Result<Self> {
        let unlinked: Self = serde_json::from_slice(json)?;
        Ok(Self { schema: unlinked.schema.link()?, ..unlinked })
    }
}
