//! Kernel names, as people would write them.

use cpp_demangle::{DemangleOptions, Symbol};

/// Longer names stay mangled: expanding their substitutions can take exponential time.
const MAX_DEMANGLED: usize = 256 << 10;
const MAX_SHORT: usize = 80;

/// Kernels that the SYCL headers wrap around the user's, whose name is their last template argument.
const WRAPPERS: &[&str] = &["__pf_kernel_wrapper", "RoundedRangeKernel", "RoundedRangeKernelWithKH"];

#[derive(Debug, Clone, PartialEq)]
pub struct KernelName {
    /// Without namespaces, parameters and template arguments.
    pub short: String,
    pub full: String,
}

const TYPE_NAME: &str = "typeinfo name for ";

/// For people. Where SYCL's scheduler holds a launch, it gives the kernel's type in place of the user's function.
pub fn source_function(function: &str) -> String {
    function
        .strip_prefix(TYPE_NAME)
        .map_or(function.into(), |kernel| format!("kernel {}", shorten(kernel, WRAPPERS.len())))
}

impl KernelName {
    pub fn new(symbol: &str) -> Self {
        let (full, short) = match demangle(symbol) {
            Some(full) => {
                // A SYCL kernel is named after a type.
                let full = full.strip_prefix(TYPE_NAME).unwrap_or(&full);
                (full.to_owned(), shorten(full, WRAPPERS.len()))
            }
            None => (symbol.to_owned(), symbol.to_owned()),
        };
        let short = match short.char_indices().nth(MAX_SHORT) {
            Some((at, _)) => format!("{}…", &short[..at]),
            None => short,
        };
        Self { short, full }
    }
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// `None` unless `symbol` is a mangled C++ name.
pub fn demangle(symbol: &str) -> Option<String> {
    // Without the prefix, a kernel called `f` would become `float`.
    let parsed = Symbol::new(Some(symbol).filter(|it| it.starts_with("_Z"))?).ok()?;
    let mut text = Bounded(String::new());
    parsed.structured_demangle(&mut text, &DemangleOptions::default()).ok()?;
    Some(text.0)
}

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

fn shorten(full: &str, unwrap: usize) -> String {
    let bare =
        |part: &str| part.split(['<', '(']).next().and_then(|it| it.split_whitespace().last()).unwrap_or("").to_owned();
    let mut lambdas = Vec::new();
    for part in split(full, "::").into_iter().rev() {
        if part.starts_with("{lambda") {
            lambdas.push(format!("lambda#{}", part.rsplit('#').next().unwrap_or("").trim_end_matches('}')));
        } else if !part.starts_with("operator()") {
            let name = bare(part);
            let arguments = part.split_once('<').and_then(|(_, rest)| rest.strip_suffix('>'));
            if let Some(arguments) = arguments.filter(|_| unwrap > 0 && WRAPPERS.contains(&name.as_str())) {
                return shorten(split(arguments, ", ").last().unwrap_or(&"").trim(), unwrap - 1);
            }
            lambdas.push(name);
            break;
        }
    }
    lambdas.reverse();
    Some(lambdas.join("::")).filter(|short| !short.is_empty()).unwrap_or_else(|| full.to_owned())
}

/// Makes the traced program's text safe for a terminal: one line, and no escape codes.
pub fn printable(text: &str) -> String {
    let escape = |letter: char| match letter {
        '"' | '\'' | '\\' => letter.to_string(),
        _ => letter.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_in_place_of_a_function_is_shortened() {
        let given =
            "typeinfo name for main::{lambda(sycl::_V1::handler&)#1}::operator()(sycl::_V1::handler&) const::blocked";
        assert_eq!([given, "main"].map(source_function), ["kernel blocked", "main"]);
    }

    #[test]
    fn short_names() {
        for (symbol, short) in [
            ("axpy", "axpy"),
            ("f", "f"),
            ("_Z4axpyPfi", "axpy"),
            ("_Z3sumIfEvPT_", "sum"),
            ("_ZTSN2ns4gemmIfLi4EEE", "gemm"),
            ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE_clES2_E4axpy", "axpy"),
            ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE0_clES2_EUlNS0_2idILi1EEEE_", "main::lambda#2::lambda#1"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperIN2ns4axpyEEE", "axpy"),
        ] {
            assert_eq!(KernelName::new(symbol).short, short, "{:?}", KernelName::new(symbol));
        }
        assert_eq!(KernelName::new("_ZTSN2ns4gemmIfLi4EEE").full, "ns::gemm<float, 4>");
    }
}
