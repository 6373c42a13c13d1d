//! The names that one kernel has under the labels of its launches. They are learnt as a timeline is read.

use crate::names::KernelName;
use std::sync::OnceLock;

/// A kernel keeps its own name under any more.
const MAX_LABELS: u32 = 64;

/// A list that only grows, so that what it has lent stays where it is.
#[derive(Debug, Default)]
pub struct Labels(OnceLock<Box<(String, KernelName, Labels)>>);

impl Labels {
    /// The name of a kernel that has had one label, and no other.
    pub fn only(&self) -> Option<&KernelName> {
        let (_, name, rest) = &**self.0.get()?;
        rest.0.get().is_none().then_some(name)
    }

    /// The position of a label among these, and the name that it gives the kernel whose own is `plain`.
    pub fn under<'a>(&'a self, label: &str, plain: &'a KernelName) -> (u32, &'a KernelName) {
        let mut labels = self;
        for position in 0..MAX_LABELS {
            let (known, name, rest) =
                &**labels.0.get_or_init(|| Box::new((label.into(), plain.labelled(label), Self::default())));
            if known == label {
                return (position, name);
            }
            labels = rest;
        }
        (MAX_LABELS, plain)
    }
}
