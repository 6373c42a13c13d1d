//! Finds what the user wrote in a kernel's demangled name.

use super::libraries::is_in_library;
use super::syntax::{arguments, bare, is_class, lambda_number, owner, steps};

/// Templates are followed no deeper.
pub(super) const MAX_DEPTH: usize = 24;

/// Kernels that the SYCL headers wrap around the user's, whose name is their last template argument.
const ROUNDING: &[&str] = &["__pf_kernel_wrapper", "RoundedRangeKernel", "RoundedRangeKernelWithKH"];

/// The first of the user's lambdas or classes in it, with its name.
fn users(full: &str, depth: usize) -> Option<(&str, String)> {
    let steps = steps(Some(full).filter(|full| depth < MAX_DEPTH && is_class(full))?);
    if is_in_library(&steps) {
        return steps.iter().flat_map(|step| arguments(step)).find_map(|argument| users(argument, depth + 1));
    }
    let (owner, lambda) = owner(&steps);
    let inner = arguments(owner).into_iter().find_map(|argument| Some(users(argument, depth + 1)?.1));
    let name = match (bare(owner), inner, lambda.and_then(lambda_number)) {
        ("", ..) => return None,
        (name, Some(inner), _) => format!("{name}<{inner}>"),
        ("main", _, Some(number)) => format!("main::lambda{number}"),
        (name, ..) => name.into(),
    };
    Some((full, name))
}

/// One of the user's lambdas or classes in a kernel's name.
pub(super) struct Written<'a> {
    pub full: &'a str,
    /// That of the class, or of the function that the lambda is in.
    pub name: &'a str,
    pub is_lambda: bool,
}

/// The user's outermost type in it, then the first that is an argument of that one, and so on.
pub(super) fn written(full: &str) -> Vec<Written<'_>> {
    let (mut all, mut next) = (Vec::new(), users(unrounded(full).unwrap_or(full), 0));
    while let Some((full, _)) = next {
        let (owner, lambda) = owner(&steps(full));
        all.push(Written { full, name: bare(owner), is_lambda: lambda.is_some() });
        next = arguments(owner).into_iter().find_map(|argument| users(argument, all.len()));
    }
    all
}

/// The numbers of the user's lambdas in it, such as `#2`.
pub(super) fn lambda_numbers(full: &str) -> Vec<&str> {
    written(full).iter().flat_map(|written| steps(written.full)).filter_map(lambda_number).collect()
}

/// The name of the library's kernel around the user's, or nothing.
pub(super) fn library_kernel(full: &str) -> &str {
    users(full, 0).filter(|(own, _)| *own != full).map_or("", |_| bare(owner(&steps(full)).0))
}

/// The kernel inside, if SYCL has wrapped it to round its range up.
pub(super) fn unrounded(full: &str) -> Option<&str> {
    let last = *steps(full).last()?;
    arguments(last).pop().filter(|_| ROUNDING.contains(&bare(last)))
}

pub(super) fn shorten(full: &str) -> String {
    let mut full = unrounded(full).unwrap_or(full);
    if let Some((_, name)) = users(full, 0) {
        return name;
    }
    // It is all a library's, so the name is that of the functor inside any wrappers.
    for _ in 0..MAX_DEPTH {
        let (owner, _) = owner(&steps(full));
        match arguments(owner).into_iter().find(|argument| is_class(argument)) {
            Some(inner) if bare(owner).to_lowercase().contains("wrapper") => full = inner,
            _ => return Some(bare(owner)).filter(|name| !name.is_empty()).unwrap_or(full).into(),
        }
    }
    full.into()
}
