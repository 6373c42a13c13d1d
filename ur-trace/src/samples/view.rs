//! Whose code a sampled stack is in.

use crate::format::notes::Source;
use crate::{names, recording::Frame};

/// A library whose time is shown apart from that of the function that calls it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    Sycl,
    Mpi,
    OneCcl,
}

/// How the names of their files start.
const LIBRARIES: [(&str, Api); 7] = [
    ("libsycl", Api::Sycl),
    ("libur_", Api::Sycl),
    ("libmpi.", Api::Mpi),
    ("libmpi_", Api::Mpi),
    ("libmpich", Api::Mpi),
    ("libmpifort", Api::Mpi),
    ("libccl", Api::OneCcl),
];

impl Api {
    /// For the path of a shared library.
    pub fn of_library(path: &str) -> Option<Self> {
        LIBRARIES.iter().find(|(start, _)| file_name(path).starts_with(start)).map(|&(_, api)| api)
    }

    /// As in JSON.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// For people.
    pub fn title(self) -> &'static str {
        match self {
            Self::Sycl => "SYCL's own code",
            Self::Mpi => "MPI's calls",
            Self::OneCcl => "oneCCL's calls",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Owner {
    Program,
    /// A Python package that was installed. It stands for the program where a launcher's script is all else that runs.
    Package,
    Api(Api),
    Urscope,
    Other,
}

#[derive(Debug)]
pub(super) struct NamedFrame {
    source: Source,
    /// Its function, or else its library.
    name: String,
    /// The name of its file, or of its Python package.
    library: String,
    owner: Owner,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// Python's own files, and those of its packages.
fn is_installed_with_python(path: &str) -> bool {
    path.contains("-packages/") || names::is_library_script(path)
}

impl NamedFrame {
    /// `is_program` says that its file is the one that was run.
    pub fn native(frame: Frame, is_program: bool) -> Self {
        let (library, function) = (file_name(&frame.library), frame.source.function.as_deref());
        let name = function.map_or_else(|| format!("({library})"), names::function_name);
        let is_in = |folder| frame.source.file.as_deref().is_some_and(|file| file.contains(folder));
        // A library that has no lines is taken for one that the program only calls. So is what the compiler links in.
        let has_lines_or_is_run =
            frame.source.file.is_some() || (is_program && !function.is_some_and(|name| name.starts_with('_')));
        let owner = match Api::of_library(library) {
            Some(api) => Owner::Api(api),
            None if library.starts_with("liburscope") => Owner::Urscope,
            None if name.starts_with("MPI_") || name.starts_with("PMPI_") => Owner::Api(Api::Mpi),
            None if name.starts_with("ccl::") || is_in("/oneapi/ccl/") => Owner::Api(Api::OneCcl),
            None if name.starts_with("sycl::") || is_in("/include/sycl/") => Owner::Api(Api::Sycl),
            None if has_lines_or_is_run && frame.is_the_programs() && !is_installed_with_python(&frame.library) => {
                Owner::Program
            }
            None => Owner::Other,
        };
        // MPI has two names for each function.
        let name = name.strip_prefix("PMPI_").map_or(name.clone(), |rest| format!("MPI_{rest}"));
        Self { name, library: library.into(), owner, source: frame.source }
    }

    pub fn python(file: &str, function: &str, line: Option<u32>) -> Self {
        let package = file.rsplit_once("-packages/").and_then(|(_, inside)| inside.split('/').next());
        let (owner, library) = match package {
            Some(package) => (Owner::Package, package),
            None if names::is_library_script(file) => (Owner::Other, "Python"),
            None => (Owner::Program, file_name(file)),
        };
        let name = match function {
            _ if file.starts_with("<frozen importlib") => "import".into(),
            "<module>" if owner != Owner::Program => format!("import {library}"),
            _ => function.into(),
        };
        let source = Source { file: Some(file.into()), line, function: Some(function.into()), ..Source::default() };
        Self { source, name, library: library.into(), owner }
    }

    pub fn generated() -> Self {
        let library = "generated code";
        Self { source: Source::default(), name: format!("({library})"), library: library.into(), owner: Owner::Other }
    }

    /// Whether it is in one of the scripts that pip makes to start a package.
    fn is_launcher(&self) -> bool {
        let is_launcher = |file: &str| file.rsplit('/').nth(1) == Some("bin") && !file_name(file).contains('.');
        self.source.file.as_deref().is_some_and(is_launcher)
    }
}

pub struct StackView<'a> {
    /// Innermost first.
    frames: Vec<&'a NamedFrame>,
    /// The position of the innermost one of the program's own.
    own: Option<usize>,
}

impl<'a> StackView<'a> {
    pub(super) fn new(frames: Vec<&'a NamedFrame>) -> Self {
        let own = frames.iter().position(|frame| frame.owner == Owner::Program && !frame.is_launcher());
        let in_outermost_package = || {
            let outermost = frames.iter().rfind(|frame| frame.owner == Owner::Package)?;
            frames.iter().position(|frame| frame.owner == Owner::Package && frame.library == outermost.library)
        };
        Self { own: own.or_else(in_outermost_package), frames }
    }

    /// What the program's own code has called, innermost first. With no such code, that is the whole stack.
    fn called(&self) -> &[&'a NamedFrame] {
        &self.frames[..self.own.unwrap_or(self.frames.len())]
    }

    /// The innermost line of the program's own code.
    pub fn source(&self) -> Option<&'a Source> {
        Some(&self.frames[self.own?].source)
    }

    /// The innermost function of the program's own, or else in brackets the outermost library that is not the system's.
    pub fn function(&self) -> String {
        let is_system = |frame: &NamedFrame| {
            frame.name == "_start"
                || ["libc.so", "libpthread", "libstdc++"].iter().any(|name| frame.library.starts_with(name))
        };
        match (self.own, self.frames.iter().rfind(|frame| !is_system(frame)).or(self.frames.last())) {
            (Some(own), _) => self.frames[own].name.clone(),
            (None, Some(frame)) if frame.library.starts_with("ld-") => "(loading libraries)".into(),
            (None, Some(frame)) => format!("({})", frame.library),
            (None, None) => "(unknown)".into(),
        }
    }

    /// The function that the program's own code has called.
    pub fn callee(&self) -> Option<&'a str> {
        self.own.and(self.called().last()).map(|frame| &*frame.name)
    }

    /// The outermost such library that the program's code has called, and the function by which it did.
    pub fn api(&self) -> Option<(Api, &'a str)> {
        self.called().iter().rev().find_map(|frame| match frame.owner {
            Owner::Api(api) => Some((api, &*frame.name)),
            _ => None,
        })
    }

    pub fn is_in_urscope(&self) -> bool {
        self.called().iter().any(|frame| frame.owner == Owner::Urscope)
    }

    /// Outermost first: the program's own functions, and the function by which each library was entered.
    pub fn names(&self) -> Vec<&'a str> {
        // Below the program's own code, the libraries that call one another change from sample to sample.
        const MOST_CALLED: usize = 3;
        let outermost = self.frames.iter().rposition(|frame| frame.owner == Owner::Program);
        let (mut names, mut own_names, mut caller) = (Vec::new(), 0, None::<&NamedFrame>);
        for &frame in self.frames[..outermost.map_or(self.frames.len(), |at| at + 1)].iter().rev() {
            let is_entered =
                caller.is_none_or(|caller| caller.owner == Owner::Program || caller.library != frame.library);
            let is_own =
                frame.owner == Owner::Program || self.own.is_some_and(|own| self.frames[own].owner == frame.owner);
            names.extend((is_own || is_entered).then_some(&*frame.name));
            own_names = if is_own { names.len() } else { own_names };
            caller = Some(frame);
        }
        names.truncate(own_names + MOST_CALLED);
        names
    }
}
