//! Keeps, of all that a run on symbols saw, the little that a recording needs.

use super::machine::{Machine, Seen};
use super::values::{Node, Root, UNKNOWN, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use ur_trace::format::touches::{Given, Pointer, Term, Touches, Use, Way};

/// Past these, addresses and conditions are unknown.
const MOST_TERMS: usize = 512;
const MOST_USES_OF_A_POINTER: usize = 12;
const DEEPEST_TERM: usize = 96;

struct Summary<'a> {
    machine: &'a Machine,
    touches: Touches,
    pointers: BTreeMap<Root, u32>,
    /// By pointer.
    elements: Vec<BTreeSet<&'static str>>,
    terms: FxHashMap<Value, u32>,
}

impl Summary<'_> {
    fn pointer(&mut self, root: Root) -> Option<u32> {
        let given = match root {
            _ if self.pointers.contains_key(&root) => return self.pointers.get(&root).copied(),
            Root::Word(argument, offset) => Given::Argument { argument, offset },
            Root::Global(at) => {
                let (global, held) = self.machine.globals[at as usize].clone();
                Given::Global { global, held }
            }
            _ => return None,
        };
        let (is_certain, position) = (self.machine.declared.contains(&root), self.pointers.len() as u32);
        self.touches.pointers.push(Pointer { given, is_certain, escapes: false, element: None });
        self.elements.push(BTreeSet::new());
        self.pointers.insert(root, position);
        Some(position)
    }

    /// The unknown term is the first.
    fn term(&mut self, value: Value, depth: usize) -> u32 {
        if let Some(&known) = self.terms.get(&value) {
            return known;
        }
        let is_too_much = depth > DEEPEST_TERM || self.touches.terms.len() > MOST_TERMS;
        let node = self.machine.values.node(value);
        let mut inner = |value| self.term(value, depth + 1);
        let term = match *node {
            _ if is_too_much => return 0,
            Node::Term(Term::Op(op, bits, a, b)) => Term::Op(op, bits, inner(a), inner(b)),
            Node::Term(Term::Choice(a, b, c)) => Term::Choice(inner(a), inner(b), inner(c)),
            Node::Offset(a, b) => Term::Op(ur_trace::format::touches::Op::Add, 64, inner(a), inner(b)),
            Node::Term(Term::Global(at)) => self.pointer(Root::Global(at)).map_or(Term::Unknown, Term::Global),
            Node::Term(Term::Bytes(_, _, 9..)) => return 0,
            Node::Term(term) => term,
            _ => return 0,
        };
        let terms = &mut self.touches.terms;
        let position = match term {
            Term::Op(_, _, 0, 0) | Term::Choice(0, ..) => 0,
            _ => terms.iter().position(|it| *it == term).unwrap_or(terms.len()),
        };
        terms.extend((position == terms.len()).then_some(term));
        self.terms.insert(value, position as u32);
        position as u32
    }

    fn add_uses(&mut self) {
        let (mut kept, mut counts) = (FxHashSet::default(), FxHashMap::<(Vec<u32>, Way), usize>::default());
        for &Seen { at, when, way, item } in &self.machine.seen {
            let roots = self.machine.values.roots(at);
            let is_loose = |root: &Root| match *root {
                Root::Global(at) => self.machine.globals[at as usize].1,
                root => matches!(root, Root::Loaded | Root::Words(..)),
            };
            let is_anywhere = roots.is_empty() && self.machine.values.as_number(at).is_none();
            let is_elsewhere = is_anywhere || roots.iter().any(is_loose);
            self.touches.writes_elsewhere |= way.writes() && is_elsewhere;
            if way.reads() && is_elsewhere {
                self.touches.has_every_read = Some(false);
            }
            let through: Vec<_> = roots.iter().filter_map(|&root| self.pointer(root)).collect();
            if let ([only], 1) = (&through[..], roots.len()) {
                self.touches.pointers[*only as usize].is_certain = true;
            }
            through.iter().for_each(|&pointer| self.elements[pointer as usize].extend(item.element));
            let count = counts.entry((through.clone(), way)).or_default();
            let is_exact = *count < MOST_USES_OF_A_POINTER && !through.is_empty();
            let [at, when] = [at, when].map(|it| self.term(if is_exact { it } else { UNKNOWN }, 0));
            let used = Use { through, way, bytes: if at == 0 { 1 } else { item.size }, at, when };
            if !used.through.is_empty() && kept.insert(used.clone()) {
                *count += 1;
                self.touches.uses.push(used);
            }
        }
    }
}

pub fn summarize(machine: &Machine) -> Touches {
    let touches = Touches { terms: vec![Term::Unknown], has_every_read: Some(true), ..Touches::default() };
    let (pointers, elements, terms) = Default::default();
    let mut summary = Summary { machine, touches, pointers, elements, terms };
    machine.declared.iter().for_each(|&root| _ = summary.pointer(root));
    summary.add_uses();
    for &root in &machine.escaped {
        let words = match root {
            Root::Words(argument, start, size) => {
                let offsets = (start.next_multiple_of(8)..start + size - 7).step_by(8);
                offsets.map(|offset| Root::Word(argument, offset)).collect()
            }
            root => vec![root],
        };
        summary.touches.writes_elsewhere |= words.len() > 64;
        for word in words.into_iter().take(64) {
            summary.pointer(word).inspect(|&at| summary.touches.pointers[at as usize].escapes = true);
        }
    }
    for (pointer, elements) in summary.touches.pointers.iter_mut().zip(summary.elements) {
        pointer.element = elements.first().filter(|_| elements.len() == 1).map(|&it| it.into());
    }
    summary.touches
}
