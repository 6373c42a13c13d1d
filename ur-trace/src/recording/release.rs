//! The schema that a process was recorded with, and what the reader derives from it once.

use super::Damage;
use crate::format::{schema_file, schema_id};
use std::{collections::HashMap, fs, path::Path, sync::Arc, sync::Mutex};
use ur_abi::{Function, LONG_LIVED, Ref, Schema, Space, Type};

#[derive(Debug, Default)]
pub struct Release {
    pub schema: Schema,
    /// By function.
    pub roles: Vec<Role>,
    /// By kind of handle.
    pub long_lived: Vec<bool>,
    results: Option<usize>,
}

/// Where the reader finds what it needs in a function's words.
#[derive(Debug, Default)]
pub struct Role {
    /// It makes objects that only the stream of calls tells of.
    pub creates_short_lived: bool,
    pub subject: Subject,
    /// The word that holds its kernel, if it takes one.
    pub kernel: Option<usize>,
    /// See [`Function::launches`].
    pub launches: bool,
    /// See [`Function::size_words`].
    pub size_words: Vec<usize>,
    pub memory: Option<MemoryRole>,
}

#[derive(Debug, Clone, Copy)]
pub enum MemoryRole {
    Allocates(Space),
    /// The buffer, image or physical memory in this word.
    Retains(usize),
    /// The handle or address in this word.
    Releases(usize),
    /// UR is given memory that is not its own, or gives back that at the address in this word.
    Borrows,
    GivesBack(usize),
}

impl MemoryRole {
    fn of(function: &Function) -> Option<Self> {
        let effects = &function.effects;
        let memory = |param: &Option<Ref>| {
            let is_memory = matches!(function.kind_of(param.as_ref()), Some("mem" | "physical_mem"));
            param.as_ref().filter(|_| is_memory).map(|param| param.offset)
        };
        let freed = effects.frees.as_ref().map(|param| param.offset);
        if effects.space == Some(Space::Borrowed) {
            return Some(freed.map_or(Self::Borrows, Self::GivesBack));
        }
        let releases = memory(&effects.releases).or(freed).map(Self::Releases);
        function.allocates().map(Self::Allocates).or(memory(&effects.retains).map(Self::Retains)).or(releases)
    }
}

/// See [`Function::subject`].
#[derive(Debug, Default, Clone, Copy)]
pub enum Subject {
    #[default]
    None,
    Word(usize),
    List,
}

impl Release {
    pub fn new(schema: Schema) -> Self {
        let long_lived: Vec<_> = schema.handles.iter().map(|kind| LONG_LIVED.contains(&kind.as_str())).collect();
        let role = |function: &Function| Role {
            creates_short_lived: function.creates()
                && function.returned_handles().any(|(_, kind)| !long_lived[kind.index]),
            subject: match function.subject() {
                None => Subject::None,
                Some(param) if matches!(param.ty, Type::Handle(_)) => Subject::Word(param.offset),
                Some(_) => Subject::List,
            },
            kernel: function.handle("kernel").map(|param| param.offset),
            launches: function.launches(),
            size_words: function.size_words(),
            memory: MemoryRole::of(function),
        };
        let roles = schema.functions.iter().map(role).collect();
        let results = schema.enums.iter().position(|item| item.name == "ur_result_t");
        Self { schema, roles, long_lived, results }
    }

    pub fn is_function(&self, name: &str) -> bool {
        name.starts_with("ur") && self.schema.function(name).is_some()
    }

    /// Such as `UR_RESULT_SUCCESS`, or the number of a result that has no name.
    #[inline]
    pub fn result(&self, value: u32) -> std::borrow::Cow<'_, str> {
        match self.results.and_then(|results| self.schema.enums[results].constant(value)) {
            Some(constant) => constant.name.as_str().into(),
            None => format!("{value:#x}").into(),
        }
    }
}

/// Each schema is parsed once, however many processes use it.
#[derive(Default)]
pub(super) struct Releases(Mutex<HashMap<u32, Option<Arc<Release>>>>);

/// The checksums of the schemas that were released without effects. Their words are laid out as those of the built-in
/// schema of the same release, which is read in their place.
const WITHOUT_EFFECTS: [(u32, &str); 7] = [
    (0x0b6d_43a4, "2025.0"),
    (0x4510_06e5, "2025.1"),
    (0x84f2_e6be, "2025.2"),
    (0x3fea_299b, "2025.3"),
    (0x748e_46ff, "2026.0"),
    (0x8894_407b, "2026.1"),
    (0x6f53_489c, "2026.2"),
];

impl Releases {
    /// The recording's own copy, or else the built-in one with the same checksum.
    pub fn get(&self, recording: &Path, id: u32, damage: &Damage) -> Option<Arc<Release>> {
        let load = || {
            let path = recording.join(schema_file(id));
            let own = fs::read_to_string(&path).ok().filter(|json| schema_id(json) == id);
            let own = own.and_then(|json| Schema::parse(&json).ok());
            let old = WITHOUT_EFFECTS.iter().find(|old| old.0 == id).map(|old| old.1);
            if own.is_some() && old.is_none() {
                return own;
            }
            let known =
                ur_abi::RELEASES.iter().find(|release| old == Some(release.name) || schema_id(release.json) == id);
            if own.is_none() {
                let outcome = if known.is_some() { "the built-in copy is used" } else { "its calls cannot be read" };
                damage.add(&path, format!("the schema is missing or damaged, so {outcome}"));
            }
            Some(known?.schema())
        };
        let mut loaded = self.0.lock().unwrap();
        loaded.entry(id).or_insert_with(|| load().map(|schema| Arc::new(Release::new(schema)))).clone()
    }
}
