//! What is left of a call once all that differs between two runs of one program is gone.

use super::residue::Residue;
use super::value::{Change, Value};
use compact_str::CompactString;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use std::{hash::BuildHasher, sync::Arc, sync::LazyLock};
use ur_model::{Frontier, Task};
use ur_trace::{format::notes::Padding, names::printable};

/// Between which runs a field is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scope {
    /// Any two, if both have it. A release may lack a parameter.
    Parameter,
    /// Any two. To lack it is a difference, as with a kernel's argument.
    Given,
    /// Two of one release and back end, since each fills in its descriptors in its own way.
    Detail,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: CompactString,
    pub value: Value,
    pub scope: Scope,
}

/// A step's place in the order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ordering {
    /// Counts the steps of all threads.
    pub turn: u64,
    pub task: Option<Task>,
    /// It is an allocation, which a runtime never holds back.
    pub is_prompt: bool,
    /// What it comes after. `None` if that is the same as for its thread's last step.
    pub after: Option<Frontier>,
    /// What its thread has waited for since its last step.
    pub waited: Frontier,
    /// What any thread has seen end since then.
    pub ended: Frontier,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Step {
    pub call: u64,
    /// The same in every release.
    pub name: String,
    /// The short name of its kernel, and a hash of the full one.
    pub kernel: Option<(CompactString, u16)>,
    #[serde(skip, default = "no_fields")]
    pub fields: Arc<Vec<Field>>,
    pub ordering: Ordering,
    pub source: Option<String>,
}

fn no_fields() -> Arc<Vec<Field>> {
    static NONE: LazyLock<Arc<Vec<Field>>> = LazyLock::new(Arc::default);
    NONE.clone()
}

impl Field {
    pub fn text(name: impl Into<CompactString>, text: impl Into<CompactString>, scope: Scope) -> Self {
        Self { name: name.into(), value: Value::Text(text.into()), scope }
    }
}

impl Step {
    pub fn field(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|field| field.name == name).map(|field| &field.value)
    }

    /// Its kernel, or else its function.
    pub fn subject(&self) -> &str {
        self.kernel.as_ref().map_or(self.name.as_str(), |(name, _)| name)
    }

    /// The same for a word of an argument in every launch of one kernel.
    fn place(&self, field: &str, offset: usize) -> u64 {
        FxBuildHasher.hash_one((&self.kernel, field, offset))
    }

    pub fn add_remains(&self, residue: &mut Residue) {
        for field in self.fields.iter() {
            field.value.remains().for_each(|(word, at)| residue.word(self.place(&field.name, at), word));
        }
    }

    /// `padding` is that of its kernel. It counts only if the argument is as long as its type.
    pub fn add_padding(&self, padding: &Padding, residue: &mut Residue) {
        let name = format!("arg{}", padding.argument);
        let Some(Value::Bytes(bytes, _)) = self.field(&name) else { return };
        let unused = padding.gaps.iter().flat_map(|gap| gap.start..gap.end.min(padding.size)).map(|at| at as usize);
        if bytes.len() == padding.size as usize {
            unused.for_each(|at| residue.unused(self.place(&name, at / 8 * 8), 0xff << (at % 8 * 8)));
        }
    }

    /// The weightiest change, and its field.
    pub fn change<'a>(&'a self, other: &'a Self, residues: [&Residue; 2], with_details: bool) -> (Change, &'a str) {
        if self.fields == other.fields {
            return (Change::None, "");
        }
        let is_compared = |field: &&Field| with_details || field.scope != Scope::Detail;
        let mut worst = (Change::None, "");
        for field in self.fields.iter().filter(is_compared) {
            let change = match other.field(&field.name) {
                Some(theirs) => {
                    field.value.change(theirs, |at| Residue::padding(residues, self.place(&field.name, at)))
                }
                None if field.scope == Scope::Parameter => Change::None,
                None => Change::Real(None),
            };
            match change {
                Change::Real(_) => return (change, &field.name),
                Change::Doubtful(_) if worst.0 == Change::None => worst = (change, &field.name),
                _ => {}
            }
        }
        let is_added = |field: &&Field| field.scope != Scope::Parameter && self.field(&field.name).is_none();
        other.fields.iter().filter(is_compared).find(is_added).map_or(worst, |field| (Change::Real(None), &field.name))
    }

    /// Whether they differ at most in the bytes of by-value arguments.
    pub fn has_texts_of(&self, other: &Self) -> bool {
        let mut texts = self.fields.iter().filter(|field| matches!(field.value, Value::Text(_)));
        texts.all(|field| other.field(&field.name).is_none_or(|theirs| *theirs == field.value))
    }

    /// Without the call's id, place or details.
    pub fn text(&self) -> String {
        let shown = self.fields.iter().filter(|field| field.scope != Scope::Detail);
        let fields: Vec<_> = shown.map(|field| format!("{}={}", field.name, field.value)).collect();
        printable(&format!("{}({})", self.name, fields.join(", ")))
    }
}
