//! A kernel's names.

use super::function::TYPE_NAME;
use super::short::{shorten, written};
use super::{source::Source, text::demangle};
use std::hash::Hash;

const MAX_SHORT: usize = 80;

#[derive(Debug, Clone, PartialEq)]
pub struct KernelName {
    /// The stem, and what tells it from the other kernels of its recording that have that stem.
    pub short: String,
    pub full: String,
    /// What the user wrote, without namespaces and parameters. It is the same in every recording.
    pub stem: String,
    /// Where its body was written.
    pub source: Option<Source>,
    /// What the program called it at this launch, as in Kokkos. It is then the short name too.
    pub label: Option<String>,
    /// The short name that it would have if no line were known.
    pub(super) numbered: String,
    /// That name, without what tells the instances of a template apart.
    pub(super) template: String,
}

impl KernelName {
    /// As if it were the only kernel. See [`tell_apart`](super::tell_apart).
    pub fn new(symbol: &str) -> Self {
        let (full, stem) = match demangle(symbol) {
            Some(full) => {
                // A SYCL kernel is named after a type.
                let full = full.strip_prefix(TYPE_NAME).unwrap_or(&full);
                (full.to_owned(), shorten(full))
            }
            None => (symbol.to_owned(), symbol.to_owned()),
        };
        let stem = match stem.char_indices().nth(MAX_SHORT) {
            Some((at, _)) => format!("{}…", &stem[..at]),
            None => stem,
        };
        Self {
            short: stem.clone(),
            numbered: stem.clone(),
            template: stem.clone(),
            source: None,
            label: None,
            full,
            stem,
        }
    }

    /// As it is named in a launch that has this label. Where the program gives none, Kokkos gives a type's name.
    pub(crate) fn labelled(&self, label: &str) -> Self {
        let is_mangled = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_digit() || "NZ".contains(first))
                && name.contains(|letter: char| letter.is_ascii_digit())
                && demangle(&format!("_ZTS{name}")).is_some()
        };
        let is_lambda = ["(lambda at ", "<lambda(", "{lambda("].iter().any(|part| label.contains(part));
        if label.is_empty() || is_lambda || is_mangled(label.split('/').next().unwrap_or(label).trim_start_matches('*'))
        {
            return self.clone();
        }
        Self { short: format!("{label:.MAX_SHORT$}"), label: Some(label.into()), ..self.clone() }
    }

    /// What `--only` and `--skip` are matched against. The first is the short name.
    pub fn forms(name: Option<&Self>) -> [&str; 4] {
        name.map_or([""; 4], |name| [&name.short, &name.numbered, &name.stem, &name.full])
    }

    /// Such as `advect:157`, if its body is a lambda whose line is known.
    pub fn by_line(&self) -> Option<String> {
        let source = self.source.as_ref()?;
        let function = source.function.as_deref()?.rsplit("::").next().filter(|function| *function != "operator()")?;
        Some(format!("{function}:{}", source.line?))
    }

    /// The same for all the kernels that one body gives: a template's instances, and the copies that libraries make.
    pub fn family(&self) -> impl Hash {
        self.source.as_ref().map(Source::line_key).ok_or(&self.template)
    }

    /// The function that has the lambda which its name ends in.
    pub(crate) fn lambdas_function(&self) -> Option<&str> {
        written(&self.full).pop().filter(|written| written.is_lambda).map(|written| written.name)
    }

    /// The class that is its body, or by its name may be.
    pub(crate) fn functor(&self) -> Option<&str> {
        match self.source.as_ref().and_then(|source| source.function.as_deref()) {
            Some(function) => function.strip_suffix("::operator()")?.rsplit("::").next(),
            None => written(&self.full).pop().filter(|written| !written.is_lambda).map(|written| written.name),
        }
    }
}
