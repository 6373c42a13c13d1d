//! Which of the files that debug information names are a library's.

/// Parts of their paths.
const LIBRARY_HEADERS: &[&str] = &[
    "/include/sycl/",
    "/include/CL/",
    "/include/c++/",
    "/include/oneapi/",
    "/include/dpct/",
    "/include/syclcompat/",
    "/Kokkos_",
    "/KokkosExp_",
    "/desul/atomics/",
    "/experimental/__p",
    "/include/RAJA/",
    "/include/camp/",
    "/include/alpaka/",
    "/AMReX_",
    "/include/pybind11/",
];

/// Whether this is a header of C++, of SYCL, or of a library that programs launch their kernels through.
pub fn is_library_header(file: &str) -> bool {
    // A part that starts a file's name says nothing of a folder, such as `Kokkos_tutorial/`.
    let name = file.rsplit('/').next().unwrap_or(file);
    LIBRARY_HEADERS.iter().any(|part| match part.ends_with('_') {
        true => name.starts_with(&part[1..]),
        false => file.contains(part),
    })
}
