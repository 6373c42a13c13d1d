//! Where a call came from: its source line, and its stack, whose addresses are looked up in the program's files.

use super::{Frame, Process, places};
use crate::format::notes::{Note, Object, Source};
use crate::names::{KernelName, function_name, is_interpreter};
use rustc_hash::FxHashMap;
use std::{borrow::Cow, collections::BTreeSet};

#[cfg(feature = "tools")]
use super::symbols::look_up;

#[cfg(not(feature = "tools"))]
fn look_up(_: &crate::format::notes::Library, _: u64) -> Vec<Source> {
    Vec::new()
}

impl Process {
    /// Writes the functions and lines of its stacks into the recording, where a rebuild cannot change them.
    pub fn keep_symbols(&self) -> std::io::Result<()> {
        let frames: BTreeSet<_> = self.stacks.values().flat_map(|stack| stack.noted.frames.iter().copied()).collect();
        let named =
            frames.into_iter().filter_map(|frame| Some((frame, look_up(self.libraries.get(&frame.0)?, frame.1))));
        let named: Vec<_> = named.filter(|(_, sources)| !sources.is_empty()).collect();
        named.chunks(64).try_for_each(|frames| Note::Symbols { frames: frames.to_vec() }.append(&self.folder))
    }

    /// Innermost first. It is empty unless `id` is that of a stack.
    pub fn stack(&self, id: u32) -> &[Frame] {
        let Some(stack) = self.stacks.get(&id) else { return &[] };
        let expand = |&frame @ (library, address): &(u32, u64)| {
            let library = self.libraries.get(&library).cloned().unwrap_or_default();
            let sources = self.symbols.get(&frame).cloned().unwrap_or_else(|| look_up(&library, address));
            let sources = Some(sources).filter(|sources| !sources.is_empty()).unwrap_or(vec![Source::default()]);
            sources.into_iter().map(move |source| Frame { source, library: library.path.clone(), address })
        };
        // The script's frames stand for the interpreter's, and for all that called it.
        let is_native =
            |(library, _): &&(u32, u64)| self.libraries.get(library).is_none_or(|file| !is_interpreter(&file.path));
        let script = stack.noted.script.iter().filter_map(|id| self.sources.get(id).cloned()).map(Frame::of_script);
        stack
            .named
            .get_or_init(|| stack.noted.frames.iter().take_while(is_native).flat_map(expand).chain(script).collect())
    }

    /// The same, as a list of strings.
    pub fn stack_json(&self, id: u32) -> Option<&str> {
        let frames = Some(self.stack(id)).filter(|frames| !frames.is_empty())?;
        let json = || frames.iter().map(Frame::to_string).collect::<serde_json::Value>().to_string();
        Some(self.stacks.get(&id)?.json.get_or_init(json))
    }

    /// [`Self::source`], as text.
    pub fn place(&self, id: u32) -> Option<Cow<'_, str>> {
        let text = || self.source(id).map(Source::to_string);
        match self.stacks.get(&id) {
            Some(stack) => stack.place.get_or_init(text).as_deref().map(Cow::Borrowed),
            None => text().map(Cow::Owned),
        }
    }

    fn places(&self) -> &FxHashMap<u32, usize> {
        self.places.get_or_init(|| {
            let functions = &self.release.schema.functions;
            let stacks = self.stacks.iter().map(|(&id, stack)| {
                (id, stack.noted.function.and_then(|function| functions.get(usize::from(function))), self.stack(id))
            });
            places::of(stacks, self.kernels().filter_map(|(_, name)| name.get()?.functor()).collect())
        })
    }

    /// The position of the frame that is a better source than what the runtime said.
    fn choose(&self, id: u32, said: Option<&Source>) -> Option<usize> {
        let (frames, place) = (self.stack(id), *self.places().get(&id)?);
        let Some(said) = said else { return Some(place) };
        let name = |source: &Source| Some(source.file.as_deref()?.rsplit('/').next()?.to_owned());
        // The runtime knows where work that it held back came from, but it names a wrapper's line like any other.
        let is_passed_over = |frame: &Frame| frame.is_the_programs() && name(&frame.source) == name(said);
        let is_poor = said.file.is_none() || said.is_in_library() || frames[..place].iter().any(is_passed_over);
        (is_poor && frames[place].source.file.is_some()).then_some(place)
    }

    /// The line of the program's own that a call is put down to, by its stack or by what the runtime said.
    pub fn source(&self, id: u32) -> Option<&Source> {
        let Some(stack) = self.stacks.get(&id) else { return self.sources.get(&id) };
        let said = self.sources.get(&stack.noted.source);
        let chosen = stack.chosen.get_or_init(|| self.choose(id, said)).map(|at| &self.stack(id)[at].source);
        chosen.or(said).filter(|source| **source != Source::default())
    }

    /// Where a kernel's body was written. If its code does not say, a lambda is placed where its function first used it.
    pub(super) fn body(&self, kernel: &Object, name: &KernelName) -> Option<Source> {
        self.bodies.get(kernel.name.as_deref()?).cloned().or_else(|| {
            let (origin, function) = (kernel.origin?, name.lambdas_function()?);
            let own = self.stack(origin).iter().filter(|frame| frame.is_the_programs()).map(|frame| &frame.source);
            let mut named = own.filter(|source| source.line.is_some()).map(|source| Source {
                function: source.function.as_deref().map(function_name),
                column: None,
                ..source.clone()
            });
            named.find(|source| source.function.as_deref().and_then(|name| name.rsplit("::").next()) == Some(function))
        })
    }
}
