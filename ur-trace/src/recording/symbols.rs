//! Finds the function and line at an address in one of the program's files.

use crate::format::notes::{Library, Source};
use crate::names::full_function;
use object::{Object, ObjectSymbol};
use std::collections::{BTreeMap, HashMap};
use std::{cell::OnceCell, cell::RefCell, fs};

struct File {
    path: String,
    /// It is read when it is first needed.
    lines: OnceCell<Option<addr2line::Loader>>,
    /// By address: the size and name. In a stripped file the nearest symbol is often that of another function.
    symbols: BTreeMap<u64, (u64, String)>,
    /// By address, what has been looked up.
    found: HashMap<u64, Vec<Source>>,
}

impl File {
    fn open(library: &Library) -> Option<Self> {
        (Library::at(library.path.as_ref()) == *library).then_some(())?;
        let bytes = object::ReadCache::new(fs::File::open(&library.path).ok()?);
        let file = object::File::parse(&bytes).ok()?;
        let symbols =
            file.dynamic_symbols().chain(file.symbols()).filter(|symbol| symbol.is_definition() && symbol.size() > 0);
        Some(Self {
            symbols: symbols
                .filter_map(|symbol| Some((symbol.address(), (symbol.size(), symbol.name().ok()?.into()))))
                .collect(),
            path: library.path.clone(),
            lines: OnceCell::new(),
            found: HashMap::new(),
        })
    }

    fn function(&self, address: u64) -> Option<String> {
        let symbol = self.symbols.range(..=address).next_back().filter(|(start, (size, _))| address - *start < *size);
        symbol.map(|(_, (_, name))| full_function(name))
    }

    fn sources(&self, address: u64) -> Vec<Source> {
        let lines = self.lines.get_or_init(|| addr2line::Loader::new(&self.path).ok());
        let (mut frames, mut sources) = (lines.as_ref().and_then(|lines| lines.find_frames(address).ok()), Vec::new());
        while let Some(frame) = frames.as_mut().and_then(|frames| frames.next().ok()?) {
            let place = frame.location.as_ref();
            sources.push(Source {
                file: place.and_then(|place| place.file).map(Into::into),
                line: place.and_then(|place| place.line),
                column: place.and_then(|place| place.column).filter(|&column| column > 0),
                function: frame.function.and_then(|function| Some(full_function(&function.raw_name().ok()?))),
            });
        }
        if sources.is_empty() {
            sources.push(Source::default());
        }
        if let Some(outermost) = sources.last_mut().filter(|source| source.function.is_none()) {
            outermost.function = self.function(address);
        }
        sources
    }
}

fn in_file(library: &Library, find: impl FnOnce(&mut File) -> Vec<Source>) -> Vec<Source> {
    thread_local! {
        static FILES: RefCell<HashMap<(String, u32), Option<File>>> = RefCell::default();
    }
    FILES.with_borrow_mut(|files| {
        let file = files.entry((library.path.clone(), library.crc)).or_insert_with(|| File::open(library));
        file.as_mut().map(find).unwrap_or_default()
    })
}

/// Of a return address. Innermost first, since functions are inlined into one another.
pub fn look_up(library: &Library, address: u64) -> Vec<Source> {
    in_file(library, |file| {
        if !file.found.contains_key(&address) {
            // A return address can be the first of the next line.
            file.found.insert(address, file.sources(address.saturating_sub(1)));
        }
        file.found[&address].clone()
    })
}

/// The same for a [site](crate::format::samples::Site) of a sample. A runtime's lines are not read, since that is slow.
pub fn look_up_sampled(library: &Library, address: u64) -> Vec<Source> {
    match address.checked_sub(1) {
        None => Vec::new(),
        Some(_) if !crate::names::is_library_binary(&library.path) => look_up(library, address),
        Some(address) => {
            in_file(library, |file| vec![Source { function: file.function(address), ..Source::default() }])
        }
    }
}
