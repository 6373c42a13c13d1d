//! Kernel names, as people would write them.

mod apart;
mod short;

pub use apart::tell_apart;

use cpp_demangle::{DemangleOptions, Symbol};
use short::shorten;

/// Longer names stay mangled: expanding their substitutions can take exponential time.
const MAX_DEMANGLED: usize = 256 << 10;
const MAX_SHORT: usize = 80;

#[derive(Debug, Clone, PartialEq)]
pub struct KernelName {
    /// The stem, and what tells it from the other kernels of its recording that have that stem.
    pub short: String,
    pub full: String,
    /// What the user wrote, without namespaces and parameters. It is the same in every recording.
    pub stem: String,
}

const TYPE_NAME: &str = "typeinfo name for ";

/// For people. Where SYCL's scheduler holds a launch, it gives the kernel's type in place of the user's function.
pub fn source_function(function: &str) -> String {
    function.strip_prefix(TYPE_NAME).map_or(function.into(), |kernel| format!("kernel {}", shorten(kernel)))
}

impl KernelName {
    /// As if it were the only kernel. See [`tell_apart`].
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
        Self { short: stem.clone(), full, stem }
    }

    /// What `--only` and `--skip` are matched against.
    pub fn forms(name: Option<&Self>) -> [&str; 3] {
        name.map_or([""; 3], |it| [&it.short, &it.stem, &it.full])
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
    fn a_name_holds_what_the_user_wrote() {
        let lambda = |function| format!("{function}(sycl::_V1::queue&, float*)::{{lambda(unsigned long)#1}}");
        let advect = lambda("advect");
        for (full, short) in [
            (
                format!("{}::operator()(sycl::_V1::handler&) const::{{lambda()#1}}", lambda("Stream<double>::triad")),
                "triad",
            ),
            (format!("Wrapper<{advect}>"), "Wrapper<advect>"),
            (
                format!("sycl::_V1::detail::RoundedRangeKernel<sycl::_V1::item<1, true>, 1, Wrapper<{advect}> >"),
                "Wrapper<advect>",
            ),
            (format!("Kokkos::Impl::FunctorWrapper<{advect}, Kokkos::RangePolicy<Kokkos::SYCL> >"), "advect"),
            ("Kokkos::Impl::FunctorWrapper<Kokkos::Impl::ViewFill<float>, Kokkos::RangePolicy<> >".into(), "ViewFill"),
            (lambda("void oneapi::dpl::submit<oneapi::dpl::walk_n<unsigned int, (mode)1, my::Square>, 4ul>"), "Square"),
            (
                "dpctl::tensor::kernels::add::add_contig_kernel<float, std::complex<float>, (unsigned char)4>".into(),
                "add_contig_kernel",
            ),
            ("(anonymous namespace)::blur".into(), "blur"),
        ] {
            assert_eq!(shorten(&full), short, "{full}");
        }
    }

    #[test]
    fn no_two_kernels_share_a_short_name() {
        let symbols = [
            ("_ZTSN2ns4gemmIfLi4EEE", "gemm<float 4>"),
            ("_ZTSN2ns4gemmIfLi8EEE", "gemm<float 8>"),
            ("_ZTSN2ns4gemmIdLi4EEE", "gemm<double>"),
            ("_ZTSN2ns4axpyE", "axpy"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperIN2ns4axpyEEE", "axpy<rounded>"),
            ("_ZTSZ4stepvEUlvE_", "step::lambda#1"),
            ("_ZTSZ4stepvEUlvE0_", "step::lambda#2"),
            ("_Z1fPPi", "f (2)"),
            ("_Z1fPi", "f"),
        ];
        let mut names = symbols.map(|(symbol, _)| KernelName::new(symbol));
        tell_apart(&mut names);
        assert_eq!(names.map(|it| it.short), symbols.map(|it| it.1));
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
            ("_ZTSZZ4mainENKUlRN4sycl3_V17handlerEE0_clES2_EUlNS0_2idILi1EEEE_", "main::lambda#2"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperIN2ns4axpyEEE", "axpy"),
        ] {
            assert_eq!(KernelName::new(symbol).short, short, "{:?}", KernelName::new(symbol));
        }
        assert_eq!(KernelName::new("_ZTSN2ns4gemmIfLi4EEE").full, "ns::gemm<float, 4>");
    }
}
