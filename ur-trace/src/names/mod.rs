//! The names of kernels and functions, as people would write them, and whose they are.

mod apart;
mod function;
mod kernel;
mod libraries;
mod short;
mod source;
mod syntax;
mod text;

pub use apart::tell_apart;
pub use function::{full_function, function_name};
pub(crate) use function::{is_given, returns_no_object, takes_callable, template_of};
pub use kernel::KernelName;
pub use libraries::{is_interpreter, is_library_binary, is_library_script, library_package};
pub use source::{LineKey, Source};
pub use text::{demangle, printable};

#[cfg(test)]
mod tests {
    use super::{short::shorten, *};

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
            ("_ZTSN2ns4gemmIfLi4EEE", "gemm<float, 4>"),
            ("_ZTSN2ns4gemmIfLi8EEE", "gemm<float, 8>"),
            ("_ZTSN2ns4gemmIdLi4EEE", "gemm<double>"),
            ("_ZTSN2ns4axpyE", "axpy"),
            ("_ZTSN4sycl3_V16detail19__pf_kernel_wrapperIN2ns4axpyEEE", "axpy<rounded>"),
            ("_ZTSZ4stepvEUlvE_", "step::lambda#1"),
            ("_ZTSZ4stepvEUlvE0_", "step::lambda#2"),
            ("_Z1fPPi", "f<int**>"),
            ("_Z1fPi", "f<int*>"),
            ("_ZTS1gIN1a1TEE", "g<T>"),
            ("_ZTS1gIN1b1TEE", "g<T> (2)"),
            ("_ZTS1kIyE", "k<unsigned long long>"),
            ("_ZTS1kIxE", "k<long long>"),
            ("_ZTS1kISt7complexIfEE", "k<complex<float>>"),
            ("_ZTS1wIN4sycl3_V16detail9half_impl4halfEE", "w<half>"),
            ("_ZTS1wIN4sycl3_V13ext6oneapi8bfloat16EE", "w<bfloat16>"),
        ];
        let mut names = symbols.map(|(symbol, _)| KernelName::new(symbol));
        tell_apart(&mut names);
        assert_eq!(names.map(|name| name.short), symbols.map(|symbol| symbol.1));
    }

    #[test]
    fn a_lambdas_number_gives_way_to_its_line() {
        let kernels = [
            ("_ZTSZ4stepvEUlvE_", "step", "step:10", "step::lambda#1"),
            ("_ZTSZ4stepvEUlvE0_", "step", "step:11", "step::lambda#2"),
            ("_ZTSZ4onlyvEUlvE_", "only", "only", "only"),
            ("_ZTSZ6forallIZ4flowvEUlvE_EvT_EUlvE_", "app::flow", "flow:13", "forall<flow>"),
            ("_ZTSZ3twovEUliE_", "two", "two:14", "two<int>"),
            ("_ZTSZ3twovEUlfE_", "two", "two:15", "two<float>"),
        ];
        let mut names = kernels.map(|(symbol, ..)| KernelName::new(symbol));
        for ((name, (_, function, ..)), line) in names.iter_mut().zip(kernels).zip(10..) {
            name.source = Some(Source { line: Some(line), function: Some(function.into()), ..Source::default() });
        }
        tell_apart(&mut names);
        assert_eq!(names.map(|name| [name.short, name.numbered]), kernels.map(|(.., short, plain)| [short, plain]));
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
