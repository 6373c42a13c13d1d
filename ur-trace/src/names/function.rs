//! What the name of a function says about it.

use super::short::shorten;
use super::syntax::{arguments, bare, is_class, is_lambda, lambda_number, split_return_type, steps};
use super::text::demangle;

pub(super) const TYPE_NAME: &str = "typeinfo name for ";
/// Outer namespaces are left out of a longer name.
const MAX_LETTERS: usize = 60;

/// The first names in a symbol that could not be demangled.
fn outline(symbol: &str) -> Option<Vec<&str>> {
    let rest = symbol.strip_prefix("_Z")?.trim_start_matches(['Z', 'N', 'K', 'R', 'O', 'L']);
    let (mut names, mut rest) = rest.strip_prefix("St").map_or((Vec::new(), rest), |rest| (vec!["std"], rest));
    while let Some(digits @ 1..) = rest.find(|letter: char| !letter.is_ascii_digit()) {
        let name;
        (name, rest) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        names.push(name);
    }
    Some(names).filter(|names| !names.is_empty())
}

/// A function's full name. If its symbol is too involved for that, it gets its first names.
pub fn full_function(symbol: &str) -> String {
    demangle(symbol).or_else(|| Some(outline(symbol)?.join("::"))).unwrap_or_else(|| symbol.into())
}

/// For people: without its return type, template arguments and parameters. A lambda has the name of the function that
/// it is in. Where SYCL's scheduler holds a launch, it gives the kernel's type in place of the user's function.
pub fn function_name(function: &str) -> String {
    if let Some(kernel) = function.strip_prefix(TYPE_NAME) {
        return format!("kernel {}", shorten(kernel));
    }
    let steps = steps(function);
    let named = steps.iter().take_while(|step| !is_lambda(step)).map(|step| bare(step));
    let mut names = Vec::from_iter(named.filter(|name| !["", "_V1", "__cxx11"].contains(name)));
    while names.len() > 1 && names.iter().map(|name| name.len() + 2).sum::<usize>() > MAX_LETTERS {
        names.remove(0);
    }
    // Python has `<module>` and `<lambda>`.
    let name = if names.is_empty() || !function.contains(['(', '<', ':']) { function } else { &names.join("::") };
    format!("{name:.*}", 2 * MAX_LETTERS)
}

/// The same for all instances of a template, and another for each lambda in it.
pub fn template_of(function: &str) -> Vec<&str> {
    steps(function)
        .into_iter()
        .map(|step| if is_lambda(step) { lambda_number(step).unwrap_or(step) } else { bare(step) })
        .collect()
}

/// Whether it is a template that returns nothing, or only a number.
pub fn returns_no_object(function: &str) -> bool {
    let (returned, _) = split_return_type(function);
    !returned.is_empty() && !returned.contains(['*', '&']) && !is_class(returned)
}

/// The template arguments of a function, and those of its class.
fn all_arguments(function: &str) -> impl Iterator<Item = &str> {
    steps(function).into_iter().flat_map(arguments)
}

/// Whether one of its template arguments is a lambda, or a class for whose bare name `is_functor` holds.
pub fn takes_callable(function: &str, is_functor: impl Fn(&str) -> bool) -> bool {
    all_arguments(function).any(|argument| {
        let steps = steps(argument);
        steps.iter().any(|step| is_lambda(step)) || steps.last().is_some_and(|step| is_functor(bare(step)))
    })
}

/// Whether `inner` is the call operator of a class that is among the template arguments of `outer`, at any depth.
pub fn is_given(inner: &str, outer: &str) -> bool {
    let class = template_of(inner);
    let Some((&"operator()", class)) = class.split_last() else { return false };
    let mut open = Vec::from_iter(all_arguments(outer));
    while let Some(argument) = open.pop() {
        if template_of(argument) == class {
            return true;
        }
        open.extend(all_arguments(argument));
    }
    false
}

#[test]
fn a_function_is_named_without_its_signature() {
    for (full, name) in [
        ("void clover::par_ranged2<advec(int)::$_3>(sycl::_V1::queue&, advec(int)::$_3)", "clover::par_ranged2"),
        ("Stream<double>::triad()::{lambda(sycl::_V1::handler&)#1}::operator()(int) const", "Stream::triad"),
        ("(anonymous namespace)::Halve::operator()(unsigned long) const", "Halve::operator()"),
        ("forall<(lambda at /a/b.cpp:3:4)>", "forall"),
        ("typeinfo name for main::{lambda(sycl::_V1::handler&)#1}::operator()(int) const::blocked", "kernel blocked"),
        ("<module>", "<module>"),
    ] {
        assert_eq!(function_name(full), name);
    }
    assert_eq!(full_function("_ZNK6Kokkos4Impl3ForIQ?"), "Kokkos::Impl::For");
}

#[test]
fn a_lambda_that_takes_a_class_is_found_in_its_wrapper() {
    let [outer, inner, wrapper] = [
        "_ZZ4mainENKUlN6Kokkos4Impl14SYCLTeamMemberEE_clES1_",
        "_ZZZ4mainENKUlN6Kokkos4Impl14SYCLTeamMemberEE_clES1_ENKUliRdE_clEiS3_",
        "_ZZ6forallIZ4mainEUlN3app4CellEE_EvT_ENKUliE_clEi",
    ]
    .map(full_function);
    assert_eq!(template_of(&outer), ["main", "#1", "operator()"]);
    assert_eq!(function_name(&inner), "main");
    assert!(is_given(&full_function("_ZZ4mainENKUlN3app4CellEE_clES0_"), &wrapper) && !is_given(&inner, &outer));
}
