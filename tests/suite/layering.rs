//! Keeps the code in layers. Within each folder, no file or subfolder may use another that uses it in turn.
//!
//! A name that a module only passes on, by `pub use`, counts as a use of the file that defines it. Unit tests may use
//! anything.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};
use xtask::root;

/// The source folders that have no circle.
const CRATES: &[&str] = &[
    "adapters/src",
    "src",
    "ur-analysis/src",
    "ur-host/src",
    "ur-kernel/src",
    "ur-layer/src",
    "ur-model/src",
    "ur-replay/src",
    "ur-sampler/src",
    "ur-trace/src",
];
/// Each part of the layer uses only those before it.
const LAYERS: [&str; 8] = ["sys", "config", "store", "ur", "capture", "observe", "session", "entry"];

/// A module, or an item in one, from the root of the crate.
type Name = Vec<String>;

#[derive(Default)]
struct File {
    /// Every path that it holds, as written, but for those that it passes on.
    paths: Vec<Name>,
    /// By the name that each one brings in.
    imports: BTreeMap<String, Name>,
    /// The modules of its `pub use …::*`.
    globs: Vec<Name>,
    defined: BTreeSet<String>,
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|token| !matches!(token, TokenTree::Group(_)) && token.to_string() == text)
}

/// Reads the path that the tokens start with, which in a `use` may branch. Returns how many tokens that took.
fn read_path(tokens: &[TokenTree], mut path: Name, found: &mut Vec<Name>) -> usize {
    let mut at = 0;
    loop {
        match tokens.get(at) {
            Some(TokenTree::Group(branches)) if branches.delimiter() == Delimiter::Brace => {
                let inside: Vec<_> = branches.stream().into_iter().collect();
                for branch in inside.split(|token| is(Some(token), ",")).filter(|branch| !branch.is_empty()) {
                    read_path(branch, path.clone(), found);
                }
                return at + 1;
            }
            Some(TokenTree::Ident(name)) if name == "self" && !path.is_empty() => {}
            Some(token) if matches!(token, TokenTree::Ident(_)) || is(Some(token), "*") => path.push(token.to_string()),
            _ => break,
        }
        at += 1;
        if !(is(tokens.get(at), ":") && is(tokens.get(at + 1), ":")) {
            break;
        }
        at += 2;
    }
    found.push(path);
    at
}

impl File {
    fn read(&mut self, stream: TokenStream) {
        let (tokens, mut at) = (stream.into_iter().collect::<Vec<_>>(), 0);
        while let Some(token) = tokens.get(at) {
            let before = |back: usize| at.checked_sub(back).and_then(|at| tokens.get(at));
            at += match token {
                TokenTree::Group(group) if is(before(1), "#") && group.stream().to_string().ends_with("test") => {
                    let is_body = |token: &TokenTree| matches!(token, TokenTree::Group(token) if token.delimiter() == Delimiter::Brace);
                    tokens[at..].iter().position(is_body).map_or(1, |body| body + 1)
                }
                TokenTree::Group(_) if is(before(1), "tests") && is(before(2), "mod") => 1,
                TokenTree::Group(group) if is(before(2), "mod") => {
                    let mut inline = Self::default();
                    inline.read(group.stream());
                    for mut path in inline.paths {
                        if path.first().is_some_and(|first| first == "super") {
                            path[0] = "self".into();
                        }
                        self.paths.push(path);
                    }
                    1
                }
                TokenTree::Group(group) => {
                    self.read(group.stream());
                    1
                }
                TokenTree::Ident(word) if word == "use" => {
                    let mut found = Vec::new();
                    let taken = read_path(&tokens[at + 1..], Name::new(), &mut found);
                    let is_scoped =
                        matches!(before(1), Some(TokenTree::Group(it)) if it.delimiter() == Delimiter::Parenthesis);
                    self.import(found, is(before(1), "pub") || is_scoped);
                    1 + taken
                }
                TokenTree::Ident(_) if is(tokens.get(at + 1), ":") && is(tokens.get(at + 2), ":") => {
                    read_path(&tokens[at..], Name::new(), &mut self.paths)
                }
                TokenTree::Ident(name) => {
                    if ["const", "enum", "fn", "static", "struct", "trait", "type"]
                        .iter()
                        .any(|keyword| is(before(1), keyword))
                    {
                        self.defined.insert(name.to_string());
                    }
                    1
                }
                _ => 1,
            };
        }
    }

    fn import(&mut self, paths: Vec<Name>, passes_on: bool) {
        for mut path in paths {
            let Some(last) = path.last().cloned() else { continue };
            if !passes_on {
                self.paths.push(path.clone());
            }
            if last != "*" {
                self.imports.insert(last, path);
            } else if passes_on {
                path.pop();
                self.globs.push(path);
            }
        }
    }
}

/// The files of a crate, by module.
#[derive(Default)]
struct Crate(BTreeMap<Name, File>);

impl Crate {
    fn read(&mut self, folder: &Path, module: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let stem = path.file_stem().unwrap().to_string_lossy().into_owned();
            let is_root = path.is_file() && ["lib", "main", "mod"].contains(&stem.as_str());
            let name: Name = module.iter().cloned().chain((!is_root).then_some(stem)).collect();
            if path.is_dir() {
                self.read(&path, &name);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                self.0.entry(name).or_default().read(fs::read_to_string(&path).unwrap().parse().unwrap());
            }
        }
    }

    /// The module that defines what `path` means in `module`. `None` for another crate's, or a local name.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<Name> {
        let ((first, rest), file) = (path.split_first()?, self.0.get(module)?);
        let within = |module: &[String]| match self.resolve(module, rest) {
            None if rest.first().is_none_or(|item| !self.0[module].imports.contains_key(item)) => Some(module.to_vec()),
            found => found,
        };
        let child = [module, &path[..1]].concat();
        match first.as_str() {
            "crate" => within(&[]),
            "self" => within(module),
            "super" => within(module.split_last()?.1),
            _ if self.0.contains_key(&child) => within(&child),
            _ => match file.imports.get(first) {
                Some(import) if import[0] != *first => self.resolve(module, &[import, rest].concat()),
                _ => {
                    let mut globs = file.globs.iter().filter_map(|glob| self.resolve(module, glob));
                    globs.find(|module| self.0[module].defined.contains(first))
                }
            },
        }
    }

    /// What each file or folder uses of those beside it. A folder's own file is called `mod`.
    fn uses(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
        let (mut files, mut uses) = (Self::default(), BTreeMap::<_, BTreeSet<_>>::new());
        files.read(folder, &[]);
        for (from, file) in &files.0 {
            for to in file.paths.iter().filter_map(|path| files.resolve(from, path)).filter(|to| to != from) {
                let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
                let part =
                    |name: &Name| [&name[..shared], &[name.get(shared).cloned().unwrap_or("mod".into())]].concat();
                uses.entry(part(from).join("/")).or_default().insert(part(&to).join("/"));
            }
        }
        uses
    }
}

/// What is left once all that uses nothing, or that nothing uses, has been taken away again and again.
fn in_circles(folder: &Path) -> BTreeMap<String, BTreeSet<String>> {
    let mut left = Crate::uses(folder);
    loop {
        let before = left.clone();
        left.values_mut().for_each(|used| used.retain(|name| before.contains_key(name)));
        left.retain(|name, used| !used.is_empty() && before.values().any(|users| users.contains(name)));
        if left == before {
            return left;
        }
    }
}

#[test]
fn no_imports_go_in_a_circle() {
    let circles = CRATES.iter().map(|folder| (folder, in_circles(&root().join(folder))));
    let circles: Vec<_> = circles.filter(|(_, circles)| !circles.is_empty()).collect();
    assert!(circles.is_empty(), "these use one another: {circles:?}");
}

#[test]
fn each_part_of_the_layer_uses_only_those_before_it() {
    let source = root().join("ur-layer/src");
    let place =
        |part: &str| LAYERS.iter().position(|layer| *layer == part).unwrap_or_else(|| panic!("{part} is no layer"));
    let parts = fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().path().file_stem().unwrap().to_owned());
    parts.filter(|part| part != "lib").for_each(|part| _ = place(part.to_str().unwrap()));
    let uses = Crate::uses(&source);
    assert!(uses["entry"].contains("session") && uses["capture"].contains("store"), "{uses:#?}");
    for (part, used) in uses.iter().filter(|(part, _)| !part.contains('/')) {
        used.iter().for_each(|other| assert!(place(other) < place(part), "{part} uses {other}"));
    }
}

#[test]
fn circles_are_found_however_they_are_written() {
    let circles = |last: &str| {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("inner")).unwrap();
        for (name, code) in [
            ("lib.rs", "mod a; mod b; mod inner; pub use a::*; pub use inner::Deep;"),
            ("a.rs", "use std::{fs, io}; use crate::{Deep, b::{self, B}}; pub struct A;"),
            ("inner/mod.rs", "mod deep; pub use deep::Deep;"),
            ("inner/deep.rs", "pub struct Deep(super::super::b::B);"),
            ("b.rs", last),
        ] {
            fs::write(folder.path().join(name), code).unwrap();
        }
        in_circles(folder.path()).into_keys().collect::<Vec<_>>().join(" ")
    };
    assert_eq!(circles("/// [`crate::A`]\n#[cfg(test)] mod tests { use crate::A; } #[test] fn f() { crate::A; }"), "");
    assert_eq!(circles("pub struct B; mod inline { use super::B; }"), "");
    assert_eq!(circles("use crate::A;"), "a b inner");
    assert_eq!(circles("fn f() { format!(\"{}\", super::a::A) }"), "a b inner");
    assert_eq!(circles("use crate::{Deep};"), "b inner");
}
