//! Who asked for an allocation or a copy: the program, or something that it uses and that needs them for itself.

use rustc_hash::FxHashMap;
use ur_trace::names::{function_name, is_interpreter, library_package};
use ur_trace::recording::{Frame, Process};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Maker {
    #[default]
    Program,
    SyclReduction,
    /// A reduction or a scan of Kokkos, by the name of its function.
    KokkosReduction(&'static str),
    /// One of C++, with algorithms that take memory of their own.
    Library(&'static str),
    /// One of Python. Its arrays are freed when the script has done with them.
    Package(&'static str),
}

impl Maker {
    /// `None` for the program.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Program => None,
            Self::SyclReduction => Some("sycl::reduction"),
            Self::KokkosReduction(name) | Self::Library(name) | Self::Package(name) => Some(name),
        }
    }

    /// For a frame that is not the program's own.
    fn of_frame(frame: &Frame) -> Option<Self> {
        let file = frame.source.file.as_deref().unwrap_or("");
        let function = frame.source.function.as_deref().map(function_name).unwrap_or_default();
        let binary = frame.library.rsplit('/').next().unwrap_or("");
        if let Some(package) = library_package(if frame.is_of_script() { file } else { &frame.library }) {
            return Some(Self::Package(package));
        }
        let kokkos = ["Kokkos::parallel_reduce", "Kokkos::parallel_scan"].into_iter().find(|name| *name == function);
        kokkos.map(Self::KokkosReduction).or(match () {
            _ if file.ends_with("/sycl/reduction.hpp") || function.starts_with("sycl::detail::reduction") => {
                Some(Self::SyclReduction)
            }
            _ if file.contains("/oneapi/dpl/") || function.starts_with("oneapi::dpl::") => {
                Some(Self::Library("oneDPL"))
            }
            _ if binary.starts_with("libmkl_") => Some(Self::Library("oneMKL")),
            _ if binary.starts_with("libdnnl") => Some(Self::Library("oneDNN")),
            _ => None,
        })
    }

    /// For calls that have no stack. A script calls UR through the package whose kernels it runs.
    fn of_process(process: &Process) -> Option<Self> {
        is_interpreter(process.name()).then_some(())?;
        let kernels = || process.objects.values().flatten().filter(|noted| noted.object.kind == "kernel");
        let has =
            |namespace: &str| kernels().filter_map(|noted| noted.name()).any(|name| name.full.starts_with(namespace));
        let packages = [("at::", "torch"), ("dpnp::", "dpnp"), ("dpctl::", "dpctl")];
        packages.into_iter().find(|(namespace, _)| has(namespace)).map(|(_, package)| Self::Package(package))
    }
}

/// By the id of a stack, or 0 for the calls that have none.
#[derive(Default)]
pub struct Makers(FxHashMap<u32, Maker>);

impl Makers {
    /// Of several that call one another, it is the one that the program called.
    pub fn of(&mut self, process: &Process, origin: u32) -> Maker {
        let frames = process.stack(origin);
        let find = || match frames {
            [] => Maker::of_process(process),
            _ => {
                let inner = &frames[..Frame::own_of(frames).next().map_or(frames.len(), |(position, _)| position)];
                inner.iter().rev().find_map(Maker::of_frame)
            }
        };
        *self.0.entry(if frames.is_empty() { 0 } else { origin }).or_insert_with(|| find().unwrap_or_default())
    }
}
