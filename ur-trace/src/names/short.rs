//! Finds what the user wrote in a kernel's demangled name.

/// Templates are followed no deeper.
const MAX_DEPTH: usize = 24;

/// Kernels that the SYCL headers wrap around the user's, whose name is their last template argument.
const ROUNDING: &[&str] = &["__pf_kernel_wrapper", "RoundedRangeKernel", "RoundedRangeKernelWithKH"];
/// Outermost namespaces that hold no user's code. Those that start with `__` hold none either.
const LIBRARIES: &[&str] = &[
    "sycl",
    "cl",
    "std",
    "oneapi",
    "mkl",
    "dpct",
    "syclcompat",
    "dpctl",
    "dpnp",
    "Kokkos",
    "KokkosKernels",
    "desul",
    "RAJA",
    "camp",
    "alpaka",
    "amrex",
    "at",
    "c10",
    "thrust",
    "cub",
    "Eigen",
];
const BUILT_IN: &[&str] = &[
    "void", "bool", "char", "short", "int", "long", "float", "double", "unsigned", "true", "false", "half", "_Float16",
];

/// Splits at each `separator` that is outside all brackets.
fn split<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut depth, mut start) = (Vec::new(), 0_usize, 0);
    for (at, letter) in text.char_indices() {
        match letter {
            '<' | '(' | '{' => depth += 1,
            '>' | ')' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

/// One step of a qualified name, without its return type, qualifiers, template arguments and parameters.
fn bare(part: &str) -> &str {
    let mut words = part.split(['<', '(', '[']).next().unwrap_or("").split([' ', '*', '&']);
    words.rfind(|word| !["", "const", "volatile"].contains(word)).unwrap_or("")
}

fn arguments(part: &str) -> Vec<&str> {
    let rest = part.strip_prefix("operator()").unwrap_or(part);
    let Some(open) = rest.find(['<', '(', '{']).filter(|&at| rest[at..].starts_with('<')) else { return Vec::new() };
    let mut depth = 0;
    let close = rest[open..].find(|letter| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0
    });
    close.map_or(Vec::new(), |close| split(&rest[open + 1..open + close], ", ").into_iter().map(str::trim).collect())
}

/// The steps of its qualified name. A function template's name starts with its return type.
fn parts(full: &str) -> Vec<&str> {
    let words = split(full, " ");
    let function = words.iter().position(|word| word.contains('(') && !word.starts_with('(')).unwrap_or(0);
    split(&full[words[..function].iter().map(|it| it.len() + 1).sum()..], "::")
}

fn is_library(parts: &[&str]) -> bool {
    LIBRARIES.contains(&bare(parts[0])) || bare(parts[0]).starts_with("__")
}

fn is_class(full: &str) -> bool {
    let is_value =
        full.starts_with(|it: char| it.is_ascii_digit() || "-&(".contains(it)) && !full.starts_with("(anonymous");
    !is_value && !full.starts_with("decltype") && parts(full).last().is_some_and(|it| !BUILT_IN.contains(&bare(it)))
}

/// The innermost step that is no lambda, and the outermost lambda in it.
fn owner<'a>(parts: &[&'a str]) -> (&'a str, Option<&'a str>) {
    let is_named = |part: &&str| !part.starts_with('{') && !part.starts_with("operator()");
    let at = parts.iter().rposition(is_named).unwrap_or(0);
    (parts[at], parts[at..].iter().copied().find(|it| it.starts_with("{lambda")))
}

/// The first of the user's lambdas or classes in it, with its name.
fn users(full: &str, depth: usize) -> Option<(&str, String)> {
    let parts = parts(Some(full).filter(|it| depth < MAX_DEPTH && is_class(it))?);
    if is_library(&parts) {
        return parts.iter().flat_map(|it| arguments(it)).find_map(|it| users(it, depth + 1));
    }
    let (owner, lambda) = owner(&parts);
    let inner = arguments(owner).into_iter().find_map(|it| Some(users(it, depth + 1)?.1));
    let name = match (bare(owner), inner, lambda.and_then(|it| it.rsplit_once('#'))) {
        ("", ..) => return None,
        (name, Some(inner), _) => format!("{name}<{inner}>"),
        ("main", _, Some((_, number))) => {
            format!("main::lambda#{}", number.trim_end_matches(|it: char| !it.is_ascii_digit()))
        }
        (name, ..) => name.into(),
    };
    Some((full, name))
}

/// What tells it best from others of its name: the numbers of the user's lambdas, such as `#2`, and then the name of the
/// library's kernel around them.
pub(super) fn marks(full: &str) -> Vec<&str> {
    let Some((own, _)) = users(full, 0) else { return Vec::new() };
    let numbers = parts(own).into_iter().filter(|it| it.starts_with("{lambda"));
    let numbers = numbers.filter_map(|it| it[it.rfind('#')?..].split('}').next());
    numbers.chain([if own == full { "" } else { bare(owner(&parts(full)).0) }]).collect()
}

/// The kernel inside, if SYCL has wrapped it to round its range up.
pub(super) fn unrounded(full: &str) -> Option<&str> {
    let last = *parts(full).last()?;
    arguments(last).pop().filter(|_| ROUNDING.contains(&bare(last)))
}

pub(super) fn shorten(full: &str) -> String {
    let mut full = unrounded(full).unwrap_or(full);
    if let Some((_, name)) = users(full, 0) {
        return name;
    }
    // It is all a library's, so the name is that of the functor inside any wrappers.
    for _ in 0..MAX_DEPTH {
        let (owner, _) = owner(&parts(full));
        match arguments(owner).into_iter().find(|it| is_class(it)) {
            Some(inner) if bare(owner).to_lowercase().contains("wrapper") => full = inner,
            _ => return Some(bare(owner)).filter(|it| !it.is_empty()).unwrap_or(full).into(),
        }
    }
    full.into()
}
