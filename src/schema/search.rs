//! Where the header of a loader may be.

use std::{env, fs, path::Path, path::PathBuf};

pub struct Candidate {
    pub path: PathBuf,
    pub origin: &'static str,
    /// Its place says that it is the loader's. Any other needs more proof.
    pub belongs: bool,
    /// It was found by way of a folder that has a static loader.
    pub is_with_archive: bool,
}

/// The headers of an install, a source tree or an include folder.
pub fn within(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let folders = [folder.join("include"), folder.to_owned()];
    let paths = folders.into_iter().flat_map(|folder| ["unified-runtime", "", "sycl"].map(|inner| folder.join(inner)));
    paths.map(|path| path.join("ur_api.h")).filter(|path| path.is_file())
}

/// Of the install that has this file in its `bin`, `lib` or `lib/x86_64-linux-gnu`.
fn installed(file: &Path) -> Vec<PathBuf> {
    let is_deep = file.ancestors().nth(2).and_then(Path::file_name).is_some_and(|name| name == "lib");
    file.ancestors().skip(1).take(if is_deep { 3 } else { 2 }).flat_map(within).collect()
}

/// CMake's cache says where UR's source is, or which install of it a project uses.
fn of_build_tree(file: &Path) -> Vec<PathBuf> {
    let Some((top, cache)) =
        file.ancestors().find_map(|folder| Some((folder, fs::read(folder.join("CMakeCache.txt")).ok()?)))
    else {
        return Vec::new();
    };
    let mut headers: Vec<_> = within(top).collect();
    for (key, value) in String::from_utf8_lossy(&cache).lines().filter_map(|line| line.split_once('=')) {
        match key.split(':').next() {
            Some("unified-runtime_SOURCE_DIR") => headers.extend(within(value.as_ref())),
            Some("unified-runtime_DIR") => headers.extend(Path::new(value).ancestors().take(4).flat_map(within)),
            _ => {}
        }
    }
    headers
}

/// The likeliest first. `libraries` are the others that the program has loaded.
pub fn candidates(loader: &Path, libraries: &[PathBuf]) -> Vec<Candidate> {
    let files: Vec<_> = [loader.canonicalize(), std::path::absolute(loader)].into_iter().flatten().collect();
    let listed = |name| env::var_os(name).into_iter().flat_map(|list| env::split_paths(&list).collect::<Vec<_>>());
    let folders =
        listed("LD_LIBRARY_PATH").chain(listed("UR_ADAPTERS_SEARCH_PATH")).map(|folder| folder.join("library"));
    let adapters = ur_host::variable("UR_ADAPTERS_FORCE_LOAD").unwrap_or_default();
    let adapters = adapters.split(',').map(|path| PathBuf::from(path.trim_matches('"')));
    let others: Vec<_> =
        adapters.chain(libraries.iter().cloned()).chain(folders).filter(|path| path.is_absolute()).collect();

    type Search = fn(&Path) -> Vec<PathBuf>;
    let searches: [(&[PathBuf], Search, _, _); 4] = [
        (&files, installed, "is in the same install", true),
        (&files, of_build_tree, "is that of its build tree", true),
        (&others, installed, "is in the install of another of the program's libraries", false),
        (&others, of_build_tree, "is in the build tree of another of the program's libraries", false),
    ];
    let mut found: Vec<Candidate> = Vec::new();
    for (files, search, origin, belongs) in searches {
        for (file, path) in files.iter().flat_map(|file| search(file).into_iter().map(move |path| (file, path))) {
            let Ok(path) = path.canonicalize() else { continue };
            let is_with_archive = file.with_file_name("libur_loader.a").exists();
            match found.iter_mut().find(|header| header.path == path) {
                Some(known) => known.is_with_archive |= is_with_archive,
                None => found.push(Candidate { path, origin, belongs, is_with_archive }),
            }
        }
    }
    found
}
