//! A kernel, and what it does with its pointers in any launch.

use crate::eval::{MOST_STEPS, Request, Root, run};
use crate::inputs::Word;
use crate::ir::{Program, Variable, Way};
use crate::unread::Unread;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Where a kernel gets a pointer from.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(untagged)]
pub enum Given {
    /// Eight bytes of an argument. The offset is 0 unless that is a struct.
    Argument { argument: u32, offset: u32 },
    /// The address of a device global, or with `held`, the pointer that is stored in it.
    Global { global: String, held: bool },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pointer {
    pub word: Word,
    /// Without this, it may be a number that is stored, or added to an address.
    pub is_certain: bool,
    /// It is stored in memory, or given to code that is not followed.
    pub escapes: bool,
    pub ways: BTreeSet<Way>,
    /// Such as `f32`, if all its loads and stores agree.
    pub element: Option<String>,
}

impl Pointer {
    pub fn new(word: Word) -> Self {
        Self { word, is_certain: false, escapes: false, ways: BTreeSet::new(), element: None }
    }

    pub fn is_used(&self) -> bool {
        self.escapes || !self.ways.is_empty()
    }

    pub fn has(&self, is_wanted: impl Fn(Way) -> bool) -> bool {
        self.ways.iter().copied().any(is_wanted)
    }
}

#[derive(Debug)]
pub struct Kernel {
    pub(crate) program: Program,
    /// Sorted by their words.
    pointers: Vec<Pointer>,
    /// The words of those that are certain.
    pub(crate) certain: Vec<Word>,
    /// It may write through a pointer that is none of these, such as one that it has read from memory.
    pub writes_elsewhere: bool,
}

impl Kernel {
    /// Finds its pointers by running it with nothing known.
    pub fn survey(program: Program) -> Result<Self, Unread> {
        let run = run(Request {
            program: &program,
            inputs: &|_| None,
            pointers: &[],
            launch: None,
            is_exact: false,
            sub_group: program.sub_group,
            has_memory: false,
            aliases: None,
            counts: false,
            most_steps: MOST_STEPS,
        })?;
        let mut all = BTreeMap::<Word, (Pointer, BTreeSet<&str>)>::new();
        let given =
            run.seen.iter().filter_map(|seen| if let Root::Given(word) = seen.root { Some(word) } else { None });
        all.extend(
            given
                .chain(run.escaped.iter().chain(&run.declared).copied())
                .map(|word| (word, (Pointer::new(word), BTreeSet::new()))),
        );
        let mut writes_elsewhere = false;
        for seen in &run.seen {
            match seen.root {
                Root::Given(word) => all.get_mut(&word).into_iter().for_each(|(pointer, elements)| {
                    pointer.is_certain |= !seen.is_ambiguous;
                    pointer.ways.insert(seen.way);
                    elements.extend(seen.element);
                }),
                Root::Absolute | Root::Elsewhere => writes_elsewhere |= seen.way.writes(),
                Root::Local(_) | Root::Private { .. } => {}
            }
        }
        let pointers = all.into_values().map(|(pointer, elements)| Pointer {
            is_certain: pointer.is_certain || run.declared.contains(&pointer.word),
            escapes: run.escaped.contains(&pointer.word),
            element: elements.first().filter(|_| elements.len() == 1).map(|&element| element.into()),
            ..pointer
        });
        Ok(Self::with_pointers(program, pointers.collect(), writes_elsewhere))
    }

    /// For one whose pointers are known.
    pub fn with_pointers(program: Program, mut pointers: Vec<Pointer>, writes_elsewhere: bool) -> Self {
        pointers.sort_by_key(|pointer| pointer.word);
        let certain = pointers.iter().filter(|pointer| pointer.is_certain).map(|pointer| pointer.word).collect();
        Self { program, pointers, certain, writes_elsewhere }
    }

    pub fn pointers(&self) -> &[Pointer] {
        &self.pointers
    }

    pub fn pointer(&self, word: Word) -> Option<&Pointer> {
        Some(&self.pointers[self.pointers.binary_search_by_key(&word, |pointer| pointer.word).ok()?])
    }

    /// Of the variable of a [`Word::Global`]: the name by which the host knows it, and its size, or 0.
    pub fn global(&self, variable: u32) -> (&str, u32) {
        if let Some(Variable::Global { name, size }) = self.program.variables.get(variable as usize) {
            (name, *size)
        } else {
            ("", 0)
        }
    }

    /// That of an argument in the source, if the code was built for debugging.
    pub fn argument_name(&self, index: u32) -> Option<&str> {
        self.program.argument_name(index)
    }

    pub fn given(&self, pointer: &Pointer) -> Option<Given> {
        match pointer.word {
            Word::Argument { index, offset, .. } => Some(Given::Argument { argument: index, offset }),
            Word::Global { variable, held } => Some(Given::Global { global: self.global(variable).0.into(), held }),
            _ => None,
        }
    }
}
