//! How a thread's steps are written to the scratch file and read back. A loop repeats its steps' fields, so recent ones
//! are referred to by a slot.

use super::step::{Field, Step};
use anyhow::{Context, Result};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::{hash::BuildHasher, sync::Arc};

const SLOTS: u64 = 64;

/// Writer and reader each keep one for a thread.
#[derive(Default)]
pub struct Slots(FxHashMap<u8, Arc<Vec<Field>>>);

impl Slots {
    pub fn write(&mut self, step: &Step, out: &mut Vec<u8>) -> Result<()> {
        let slot = (FxBuildHasher.hash_one(&step.fields) % SLOTS) as u8;
        let new = Some(&step.fields).filter(|&fields| self.0.get(&slot) != Some(fields));
        self.0.extend(new.map(|fields| (slot, fields.clone())));
        Ok(_ = postcard::to_io(&(step, slot, new.map(|step| &**step)), out)?)
    }

    pub fn read<'a>(&mut self, bytes: &'a [u8]) -> Result<(Step, &'a [u8])> {
        let ((step, slot, new), rest) = postcard::take_from_bytes::<(Step, u8, Option<Vec<Field>>)>(bytes)?;
        self.0.extend(new.map(|fields| (slot, fields.into())));
        Ok((Step { fields: self.0.get(&slot).context("the scratch file is damaged")?.clone(), ..step }, rest))
    }
}
