//! Tells the code of runtimes and libraries from the program's own, by where it is defined.

use super::syntax::{bare, steps};
pub use ur_spirv::is_library_header;

/// Outermost namespaces. Those that start with `__` are libraries' too.
const NAMESPACES: &[&str] = &[
    "sycl",
    "cl",
    "std",
    "oneapi",
    "mkl",
    "dnnl",
    "tbb",
    "dpct",
    "syclcompat",
    "dpctl",
    "dpnp",
    "pybind11",
    "Kokkos",
    "KokkosKernels",
    "KokkosBlas",
    "KokkosSparse",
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
/// How the names of shared libraries start.
const BINARIES: &[&str] = &[
    "libc.so",
    "libm.so",
    "libpthread",
    "libstdc++",
    "libgcc_s",
    "ld-linux",
    "libsycl",
    "libur_",
    "libumf",
    "libtcm",
    "libhwloc",
    "libcommon_clang",
    "liburscope",
    "libxptifw",
    "libOpenCL",
    "libintelocl",
    "libze_",
    "libcuda.so",
    "libamdhip64",
    "libtbb",
    "libiomp",
    "libgomp",
    "libomp",
    "libmkl_",
    "libonemath",
    "libdnnl",
    "libccl",
    "libmpi.so",
    "libkokkos",
    "libDPCTL",
];
/// Of Python.
const PACKAGES: &[&str] = &[
    "dpnp",
    "dpctl",
    "torch",
    "numpy",
    "scipy",
    "numba",
    "numba_dpex",
    "intel_extension_for_pytorch",
    "sklearnex",
    "onedal",
];

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether these steps of a name start with a library's namespace.
pub(super) fn is_in_library(steps: &[&str]) -> bool {
    let (first, is_namespace) = (bare(steps[0]), steps.len() > 1 && !steps[0].contains(['(', '<']));
    (is_namespace && NAMESPACES.contains(&first)) || first.starts_with("__")
}

/// The types in its signature do not count.
pub fn is_library_function(function: &str) -> bool {
    function == "_start" || is_in_library(&steps(function))
}

/// The package that a Python file or an extension module belongs to, if that is a library.
pub fn library_package(path: &str) -> Option<&'static str> {
    let folder = path.rsplit_once("-packages/")?.1.split('/').next()?;
    PACKAGES.iter().copied().find(|package| *package == folder)
}

/// For the file of a Python frame.
pub fn is_library_script(file: &str) -> bool {
    // CPython puts frames of its own around a call from C, and from 3.13 around a constructor.
    let is_made_up = file.starts_with("<frozen ") || ["<shim>", "__init__"].contains(&file);
    match file.contains("-packages/") {
        true => library_package(file).is_some(),
        false => is_made_up || ["/lib/python3.", "/lib64/python3."].iter().any(|folder| file.contains(folder)),
    }
}

/// Whether this program or shared library is CPython.
pub fn is_interpreter(path: &str) -> bool {
    let name = file_name(path);
    name == "python" || name.strip_prefix("lib").unwrap_or(name).starts_with("python3")
}

/// For the path of a program or a shared library.
pub fn is_library_binary(path: &str) -> bool {
    BINARIES.iter().any(|start| file_name(path).starts_with(start)) || is_interpreter(path) || is_library_script(path)
}

#[test]
fn a_function_is_a_librarys_by_its_own_name_alone() {
    for own in [
        "with_vector(sycl::_V1::queue&, std::vector<int, std::allocator<int> > const&)",
        "sycl::_V1::event returns_event<char>(sycl::_V1::queue&, int)",
        "std::vector<int> app::make<std::string>(int)::{lambda()#1}::operator()() const",
        "at(int)::$_0::operator()() const",
    ] {
        assert!(!is_library_function(own), "{own}");
    }
    for other in ["app::T* sycl::_V1::malloc_device<app::T>(unsigned long)", "Kokkos::fence()", "__libc_start_main"] {
        assert!(is_library_function(other), "{other}");
    }
    assert!(is_library_header("/a/Kokkos_View.hpp") && !is_library_header("/Kokkos_tutorial/main.cpp"));
    assert!(is_library_script("__init__") && !is_library_script("/app/__init__.py"));
}
