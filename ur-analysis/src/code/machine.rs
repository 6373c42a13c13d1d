//! The memory of a work-item that is run on symbols. It follows its own variables, and notes every other access.

use super::values::{Node, Root, UNKNOWN, Value, Values};
use std::collections::BTreeSet;
use ur_trace::format::touches::{Op, Term, Way};

/// A kernel that takes more steps than this is left unknown.
const MOST_WORK: usize = 20_000_000;
/// Of calls and loops inside one another.
const DEEPEST: usize = 96;
/// More than any device takes as one argument.
const LARGEST_ARGUMENT: u32 = 1 << 15;

/// What holds on one path through the code.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    /// The conditions under which the path is taken.
    pub guard: Vec<Value>,
    /// The work-item's variables, each with its size.
    pub variables: Vec<(u32, Value)>,
    /// What is handed to the next block, or returned.
    pub carried: Vec<(u32, Value)>,
}

impl State {
    /// Returns its address.
    pub fn declare(&mut self, values: &mut Values, size: u32, value: Value) -> Value {
        self.variables.push((size, value));
        values.add(Node::Private(self.variables.len() as u32 - 1))
    }
}

/// What is loaded or stored.
#[derive(Debug, Clone, Copy)]
pub struct Item {
    pub size: u32,
    /// Such as `f32`.
    pub element: Option<&'static str>,
    /// Or volatile.
    pub is_atomic: bool,
}

/// Such as `f32`.
pub fn element(is_float: bool, size: u32) -> &'static str {
    let names = if is_float { ["f8", "f16", "f32", "f64"] } else { ["i8", "i16", "i32", "i64"] };
    names.get(size.trailing_zeros() as usize).unwrap_or(&"struct")
}

/// An access to memory that other work may use.
pub struct Seen {
    pub at: Value,
    pub when: Value,
    pub way: Way,
    pub item: Item,
}

pub struct Machine {
    pub values: Values,
    pub seen: Vec<Seen>,
    pub escaped: BTreeSet<Root>,
    /// What the code says are pointers.
    pub declared: BTreeSet<Root>,
    /// See [`ur_trace::format::touches::Given::Global`].
    pub globals: Vec<(String, bool)>,
    /// The size of a sub-group, if the kernel asks for one.
    pub sub_group: Option<u32>,
    depth: usize,
}

impl Machine {
    pub fn new() -> Self {
        let (seen, escaped, declared, globals, depth) = Default::default();
        Self { values: Values::new(), seen, escaped, declared, globals, sub_group: None, depth }
    }

    /// `None` when it is time to give up.
    pub fn spend(&mut self, work: usize) -> Option<()> {
        self.values.work += work;
        (self.values.work < MOST_WORK).then_some(())
    }

    pub fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let done = (self.depth < DEEPEST).then(|| work(self)).flatten();
        self.depth -= 1;
        done
    }

    /// A struct that is passed by value.
    pub fn argument(&mut self, index: u32, size: Option<u32>) -> (u32, Value) {
        let size = size.unwrap_or(u32::MAX).min(LARGEST_ARGUMENT);
        (size, self.values.term(Term::Bytes(index, 0, size)))
    }

    pub fn global(&mut self, name: &str, held: bool) -> Value {
        let at = self.globals.iter().position(|it| it.0 == name && it.1 == held).unwrap_or_else(|| {
            self.globals.push((name.into(), held));
            self.globals.len() - 1
        });
        self.values.term(Term::Global(at as u32))
    }

    /// The work-item's place in its group, that of the group, and the number of groups.
    pub fn grouping(&mut self, dimension: u8) -> [Value; 3] {
        let [id, size, group] = [Term::Id, Term::Size, Term::GroupSize].map(|it| self.values.term(it(dimension)));
        [(Op::Rem, id), (Op::Div, id), (Op::Div, size)].map(|(op, of)| self.values.op(op, 64, of, group))
    }

    /// The code uses this as a pointer. One that comes from nothing known may point anywhere.
    pub fn as_pointer(&mut self, value: Value) -> Value {
        match *self.values.roots(value) {
            [] if self.values.as_number(value).is_none() => return self.values.opaque([Root::Loaded]),
            [only] => _ = self.declared.insert(only),
            _ => {}
        }
        value
    }

    /// Notes an access, unless it is to the work-item's or its group's own memory.
    pub fn note(&mut self, state: &State, at: Value, way: Way, item: Item) {
        let roots = self.values.roots(at);
        let is_own = roots.contains(&Root::Apart) && !roots.contains(&Root::Loaded) && !way.writes();
        if roots.is_empty() || !(is_own || roots.iter().all(|it| matches!(it, Root::Private(_) | Root::Apart))) {
            let when = self.values.all_of(&state.guard);
            self.seen.push(Seen { at, when, way, item });
        }
    }

    /// Notes an access of which nothing else is known.
    pub fn note_anywhere(&mut self, state: &State, way: Way) {
        let anywhere = self.values.opaque([Root::Loaded]);
        self.note(state, anywhere, way, Item { size: 1, element: None, is_atomic: false });
    }

    pub fn load(&mut self, state: &State, at: Value, item: Item) -> Value {
        if let Some(value) = self.load_own(state, at, 0, item.size, 3) {
            return value;
        }
        self.note(state, at, if item.is_atomic { Way::AtomicRead } else { Way::Read }, item);
        let (roots, mut held) = (self.values.roots(at), Vec::new());
        for root in roots.iter().filter(|_| item.size >= 8) {
            match *root {
                Root::Private(at) if (at as usize) < state.variables.len() => {
                    held.extend(self.values.roots(state.variables[at as usize].1).iter())
                }
                _ => held.push(Root::Loaded),
            }
        }
        self.values.opaque(held)
    }

    /// From a known place in a variable or a constant, or from one of a few.
    fn load_own(&mut self, state: &State, at: Value, offset: u64, size: u32, choices: u32) -> Option<Value> {
        let (base, more) = self.values.split(at);
        let offset = offset.wrapping_add(more);
        let held = match *self.values.node(base) {
            Node::Private(variable) => match *state.variables.get(variable as usize)? {
                (whole, value) if (offset, size) == (0, whole) => return Some(value),
                (_, value) => value,
            },
            Node::Constant(value) => value,
            Node::Term(Term::Choice(condition, yes, no)) if choices > 0 => {
                let [yes, no] = [yes, no].map(|it| self.load_own(state, it, offset, size, choices - 1));
                return Some(self.values.zip(size, [yes?, no?], |values, [a, b]| values.choice(condition, a, b)));
            }
            _ => return None,
        };
        Some(self.values.slice(held, offset.try_into().ok()?, size))
    }

    pub fn store(&mut self, state: &mut State, at: Value, value: Value, item: Item) {
        let (base, offset) = self.values.split(at);
        if let (&Node::Private(variable), Ok(offset)) = (self.values.node(base), u32::try_from(offset))
            && let Some(variable) = state.variables.get_mut(variable as usize)
        {
            variable.1 = self.values.insert(*variable, offset, (item.size, value));
            return;
        }
        self.note(state, at, if item.is_atomic { Way::AtomicWrite } else { Way::Write }, item);
        self.overwrite(state, at, value);
    }

    /// This value is stored somewhere at or near an address.
    pub fn overwrite(&mut self, state: &mut State, at: Value, value: Value) {
        let roots = self.values.roots(at);
        for root in roots.iter() {
            let Root::Private(variable) = *root else { continue };
            if let Some((_, held)) = state.variables.get_mut(variable as usize) {
                *held = self.values.blend([*held, value]);
            }
        }
        if roots.is_empty() || roots.iter().any(|it| !matches!(it, Root::Private(_))) {
            self.escape(state, value);
        }
    }

    /// Anything may be done with this value, and with what it points to.
    pub fn escape(&mut self, state: &mut State, value: Value) {
        let (mut left, loaded) = (self.values.roots(value).to_vec(), self.values.opaque([Root::Loaded]));
        while let Some(root) = left.pop() {
            let Root::Private(variable) = root else {
                self.escaped.insert(root);
                continue;
            };
            if let Some((_, held)) = state.variables.get_mut(variable as usize).filter(|it| it.1 != loaded) {
                left.extend(self.values.roots(std::mem::replace(held, loaded)).iter());
            }
        }
    }

    /// [`Self::escape`], for a number that was made from a pointer.
    pub fn escape_if_declared(&mut self, state: &mut State, value: Value) {
        if self.values.roots(value).iter().any(|root| self.declared.contains(root)) {
            self.escape(state, value);
        }
    }

    /// Code that is not read gets this pointer.
    pub fn hand_over(&mut self, state: &mut State, pointer: Value) {
        if self.values.roots(pointer).contains(&Root::Loaded) {
            self.note_anywhere(state, Way::Write);
        }
        self.escape(state, pointer);
    }

    /// `size` is `None` if it is not a constant.
    pub fn copy(&mut self, state: &mut State, [to, from]: [Value; 2], size: Option<u32>) {
        let item = Item { size: size.unwrap_or(8), element: None, is_atomic: false };
        let [to, from] = [to, from].map(|it| if size.is_some() { it } else { self.values.offset(it, UNKNOWN) });
        state.guard.extend(size.is_none().then_some(UNKNOWN));
        let value = self.load(state, from, item);
        self.store(state, to, value, item);
        state.guard.truncate(state.guard.len() - usize::from(size.is_none()));
    }
}
