//! The values in a kernel that is run on symbols in place of numbers, and the pointers that each may come from.

use rustc_hash::FxHashMap;
use std::rc::Rc;
use ur_trace::format::touches::{Op, Term, mask};

/// A position in [`Values`]. Equal values have the same one.
pub type Value = u32;

pub const UNKNOWN: Value = 0;
pub const ZERO: Value = 1;
pub const ONE: Value = 2;

/// What an address may be made from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root {
    /// An argument's index, and an offset in it.
    Word(u32, u32),
    /// Any word in so many bytes from there.
    Words(u32, u32, u32),
    Global(u32),
    /// One of the work-item's own variables.
    Private(u32),
    /// Local or constant memory, which no other work uses.
    Apart,
    /// It was read from memory, and may point anywhere.
    Loaded,
}

/// Sorted.
pub type Roots = Rc<[Root]>;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Node {
    /// Its operands are values. A [`Term::Bytes`] may be of any length.
    Term(Term),
    /// Only its roots are known. The number, unless it is 0, tells it from others.
    Opaque(Roots, u32),
    /// The address of one of the work-item's variables.
    Private(u32),
    /// The address of this value, which never changes.
    Constant(Value),
    /// An address, and a number that is added to it.
    Offset(Value, Value),
    /// A struct, array or vector: its pieces in order, each with its size in bytes.
    Parts(Rc<[(u32, Value)]>),
}

pub struct Values {
    all: Vec<(Node, Roots)>,
    known: FxHashMap<Node, Value>,
    /// How much has been done, to give up on a kernel that would take too long.
    pub work: usize,
}

impl Values {
    pub fn new() -> Self {
        let mut values = Self { all: Vec::new(), known: FxHashMap::default(), work: 0 };
        values.opaque([]);
        values.number(0);
        values.number(1);
        values
    }

    pub fn node(&self, value: Value) -> &Node {
        &self.all[value as usize].0
    }

    pub fn roots(&self, value: Value) -> Roots {
        self.all[value as usize].1.clone()
    }

    pub fn roots_of(&mut self, values: impl IntoIterator<Item = Value>) -> Vec<Root> {
        let roots = values.into_iter().flat_map(|it| self.all[it as usize].1.iter().copied());
        let mut roots: Vec<_> = roots.collect();
        self.work += roots.len();
        roots.sort_unstable();
        roots.dedup();
        roots
    }

    pub fn add(&mut self, node: Node) -> Value {
        self.work += 1;
        if let Some(&value) = self.known.get(&node) {
            return value;
        }
        let roots = match &node {
            &Node::Term(Term::Bytes(argument, offset, 8)) => vec![Root::Word(argument, offset)],
            &Node::Term(Term::Bytes(argument, offset, size @ 9..)) => vec![Root::Words(argument, offset, size)],
            &Node::Term(Term::Global(global)) => vec![Root::Global(global)],
            &Node::Term(Term::Op(op, bits, a, b)) => self.kept_by(op, bits, [a, b]),
            &Node::Term(Term::Choice(_, a, b)) => self.roots_of([a, b]),
            Node::Term(_) => Vec::new(),
            Node::Opaque(roots, _) => roots.to_vec(),
            &Node::Private(variable) => vec![Root::Private(variable)],
            // What is read through it at an unknown place may be any of its words.
            &Node::Constant(held) => [&self.roots(held)[..], &[Root::Apart]].concat(),
            &Node::Offset(address, _) => self.roots_of([address]),
            Node::Parts(parts) => self.roots_of(parts.iter().map(|it| it.1)),
        };
        self.all.push((node.clone(), roots.into()));
        self.known.insert(node, self.all.len() as Value - 1);
        self.all.len() as Value - 1
    }

    /// The roots that the result of an operation has.
    fn kept_by(&mut self, op: Op, bits: u8, [a, b]: [Value; 2]) -> Vec<Root> {
        match (op, bits) {
            (Op::Add | Op::And | Op::Or | Op::Xor, 64) => self.roots_of([a, b]),
            (Op::Sub, 64) => self.roots_of([a]),
            _ => Vec::new(),
        }
    }

    pub fn term(&mut self, term: Term) -> Value {
        self.add(Node::Term(term))
    }

    pub fn number(&mut self, number: u64) -> Value {
        self.term(Term::Number(number))
    }

    pub fn as_number(&self, value: Value) -> Option<u64> {
        if let Node::Term(Term::Number(number)) = self.node(value) { Some(*number) } else { None }
    }

    pub fn is_opaque(&self, value: Value) -> bool {
        matches!(self.node(value), Node::Opaque(..))
    }

    pub fn opaque(&mut self, roots: impl Into<Vec<Root>>) -> Value {
        let mut roots = roots.into();
        roots.sort_unstable();
        roots.dedup();
        self.add(Node::Opaque(roots.into(), 0))
    }

    /// An unknown value that is made from these.
    pub fn blend(&mut self, values: impl IntoIterator<Item = Value>) -> Value {
        let roots = self.roots_of(values);
        self.opaque(roots)
    }

    /// An unknown condition that is no other.
    pub fn fresh(&mut self) -> Value {
        self.add(Node::Opaque([].into(), self.all.len() as u32))
    }

    /// An address, as a base and a constant.
    pub fn split(&self, address: Value) -> (Value, u64) {
        match *self.node(address) {
            Node::Offset(base, by) => self.as_number(by).map_or((address, 0), |by| (base, by)),
            _ => (address, 0),
        }
    }

    pub fn offset(&mut self, address: Value, by: Value) -> Value {
        let (base, before) = self.split(address);
        match self.as_number(by).map(|by| by.wrapping_add(before)) {
            _ if self.is_opaque(address) || self.is_opaque(by) => self.blend([address]),
            Some(0) => base,
            Some(by) => {
                let by = self.number(by);
                self.add(Node::Offset(base, by))
            }
            None => self.add(Node::Offset(address, by)),
        }
    }

    pub fn op(&mut self, op: Op, bits: u8, a: Value, b: Value) -> Value {
        let numbers = [a, b].map(|it| self.as_number(it));
        if let Some(number) = op.apply(bits, numbers[0], numbers[1]) {
            return self.number(number);
        }
        let is_known_address = matches!(self.node(self.split(a).0), Node::Private(_) | Node::Constant(_));
        match (op, bits, numbers) {
            // A compiler adds to an aligned address by setting its low bits.
            (Op::Add | Op::Or, 64, [_, Some(_)]) if is_known_address => self.offset(a, b),
            (Op::Equal, _, [_, Some(0)]) if is_known_address => ZERO,
            (Op::Add, 64, [_, Some(0)]) | (Op::Mul, 64, [_, Some(1)]) => a,
            (Op::And, 1, [_, Some(1)]) | (Op::Or, 1, [_, Some(0)]) => a,
            (Op::Add, 64, [Some(0), _]) | (Op::And, 1, [Some(1), _]) | (Op::Or, 1, [Some(0), _]) => b,
            // One side of a condition can settle it.
            (Op::And | Op::Or | Op::Xor, 1, _) => self.term(Term::Op(op, bits, a, b)),
            _ if self.is_opaque(a) || self.is_opaque(b) => {
                let roots = self.kept_by(op, bits, [a, b]);
                self.opaque(roots)
            }
            _ => self.term(Term::Op(op, bits, a, b)),
        }
    }

    /// An operation whose second operand is this number.
    pub fn op_with(&mut self, op: Op, bits: u8, a: Value, number: u64) -> Value {
        let b = self.number(number);
        self.op(op, bits, a, b)
    }

    pub fn not(&mut self, condition: Value) -> Value {
        match *self.node(condition) {
            Node::Term(Term::Op(Op::Xor, 1, inner, ONE)) => inner,
            _ => self.op(Op::Xor, 1, condition, ONE),
        }
    }

    pub fn all_of(&mut self, conditions: &[Value]) -> Value {
        conditions.iter().fold(ONE, |all, &it| self.op(Op::And, 1, all, it))
    }

    /// A number of `from` bits, as one of `to` bits.
    pub fn resize(&mut self, value: Value, [from, to]: [u8; 2], is_signed: bool) -> Value {
        match to.cmp(&from) {
            std::cmp::Ordering::Equal => value,
            std::cmp::Ordering::Greater if is_signed => self.op_with(Op::Extend, from, value, to.into()),
            _ => self.op_with(Op::And, from.min(to), value, mask(from.min(to).into())),
        }
    }

    pub fn choice(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        match self.as_number(condition) {
            Some(0) => no,
            Some(_) => yes,
            None if yes == no => yes,
            None if self.is_opaque(condition) || (self.is_opaque(yes) && self.is_opaque(no)) => self.blend([yes, no]),
            None => self.term(Term::Choice(condition, yes, no)),
        }
    }

    pub fn least(&mut self, less: Op, bits: u8, [a, b]: [Value; 2], or_greatest: bool) -> Value {
        let is_less = self.op(less, bits, a, b);
        if or_greatest { self.choice(is_less, b, a) } else { self.choice(is_less, a, b) }
    }
}
