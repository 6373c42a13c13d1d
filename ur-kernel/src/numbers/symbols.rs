//! The symbols of one run, and what each stands for.

use super::linear::{Fact, Linear, Span, Symbol, Terms};
use crate::ir::with_sign;
use rustc_hash::FxHashMap;
use std::{cell::Cell, rc::Rc};

/// What a register holds: a [`Linear`] that is right but for multiples of 2 to the power of its width.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Sum {
    /// Equal terms have the same number, which is 0 for none.
    pub terms: u32,
    pub constant: i64,
}

impl Sum {
    pub fn exact(number: u64) -> Self {
        Self { terms: 0, constant: number as i64 }
    }

    pub fn as_exact(self) -> Option<u64> {
        (self.terms == 0).then_some(self.constant as u64)
    }

    pub fn shifted(self, by: i64) -> Self {
        Self { constant: self.constant.wrapping_add(by), ..self }
    }
}

/// What a value depends on.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Origin {
    /// The work-items of a group may not agree on it.
    pub varies: bool,
    /// On memory, a floating-point number, or a loop that was not followed.
    pub is_data: bool,
}

impl Origin {
    pub const GROUP: Self = Self { varies: false, is_data: false };
    pub const ITEM: Self = Self { varies: true, is_data: false };
    pub const DATA: Self = Self { varies: true, is_data: true };

    pub fn and(self, other: Self) -> Self {
        Self { varies: self.varies || other.varies, is_data: self.is_data || other.is_data }
    }
}

pub struct Quotient {
    pub dividend: Linear,
    pub divisor: i64,
    /// That the remainder is below the divisor.
    pub remainder: Fact,
}

#[derive(Clone)]
pub enum Definition {
    None,
    Quotient(Rc<Quotient>),
    /// It is 0 or 1, and each of those implies some facts.
    Flag(Rc<[Vec<Fact>; 2]>),
}

pub struct Meaning {
    /// It holds wherever the symbol is used.
    pub span: Span,
    pub origin: Origin,
    pub definition: Definition,
    /// The number of the terms that are it alone.
    alone: u32,
}

pub struct Numbers {
    pub(super) meanings: Vec<Meaning>,
    terms: Vec<Terms>,
    known_terms: FxHashMap<Terms, u32>,
    /// By dividend and divisor.
    pub(super) known_quotients: FxHashMap<(Linear, i64), Symbol>,
    pub(super) quotients: Vec<Symbol>,
    /// In steps, each about as long as one instruction on exact numbers.
    work: Cell<u64>,
}

impl Default for Numbers {
    fn default() -> Self {
        Self {
            meanings: Vec::new(),
            terms: vec![Terms::new()],
            known_terms: FxHashMap::default(),
            known_quotients: FxHashMap::default(),
            quotients: Vec::new(),
            work: Cell::new(0),
        }
    }
}

impl Numbers {
    pub fn spend(&self, steps: usize) {
        self.work.set(self.work.get() + steps as u64);
    }

    pub fn spent(&self) -> u64 {
        self.work.get()
    }

    /// Every symbol so far is below this.
    pub fn next_symbol(&self) -> Symbol {
        self.meanings.len() as Symbol
    }

    pub(super) fn define(&mut self, span: Span, origin: Origin, definition: Definition) -> Symbol {
        let symbol = self.next_symbol();
        self.spend(8);
        self.meanings.push(Meaning { span, origin, definition, alone: self.terms.len() as u32 });
        self.terms.push(Linear::of(symbol).terms);
        symbol
    }

    pub fn symbol(&mut self, span: Span, origin: Origin) -> Symbol {
        self.define(span, origin, Definition::None)
    }

    pub fn alone(&self, symbol: Symbol) -> Sum {
        Sum { terms: self.meanings[symbol as usize].alone, constant: 0 }
    }

    /// Any number in a span.
    pub fn within(&mut self, span: Span, origin: Origin) -> Sum {
        if let Some(only) = span.only() {
            return Sum::exact(only as u64);
        }
        let symbol = self.symbol(span, origin);
        self.alone(symbol)
    }

    pub fn unknown(&mut self, bits: u8) -> Sum {
        self.within(Span::of_bits(bits, bits > 1), Origin::DATA)
    }

    /// 0 or 1. Each implies the facts at its position.
    pub fn flag(&mut self, origin: Origin, implied: [Vec<Fact>; 2]) -> Sum {
        let symbol = self.define(Span::new(0, 1), origin, Definition::Flag(implied.into()));
        self.alone(symbol)
    }

    pub fn terms(&self, sum: Sum) -> &Terms {
        &self.terms[sum.terms as usize]
    }

    pub fn linear(&self, sum: Sum) -> Linear {
        Linear { terms: Terms::from_slice(self.terms(sum)), constant: sum.constant.into() }
    }

    pub fn origin(&self, terms: &[(Symbol, i64)]) -> Origin {
        terms.iter().map(|term| self.meanings[term.0 as usize].origin).fold(Origin::GROUP, Origin::and)
    }

    pub fn origin_of_sum(&self, sum: Sum) -> Origin {
        self.origin(self.terms(sum))
    }

    /// Oldest first.
    pub fn quotients(&self) -> &[Symbol] {
        &self.quotients
    }

    pub fn quotient(&self, symbol: Symbol) -> Option<&Rc<Quotient>> {
        if let Definition::Quotient(quotient) = &self.meanings[symbol as usize].definition {
            Some(quotient)
        } else {
            None
        }
    }

    /// For a register of so many bits.
    pub fn pack(&mut self, Linear { mut terms, constant }: Linear, bits: u8) -> Sum {
        /// A sum of more symbols is replaced by one, so that no step takes long.
        const MOST_TERMS: usize = 24;
        self.spend(2 + terms.len());
        terms.retain(|term| {
            term.1 = with_sign(term.1 as u64, bits);
            term.1 != 0
        });
        let number = match terms[..] {
            [] => 0,
            [(symbol, 1)] => self.alone(symbol).terms,
            _ if terms.len() > MOST_TERMS => return self.unknown(bits),
            _ => *self.known_terms.entry(terms).or_insert_with_key(|terms| {
                self.terms.push(terms.clone());
                self.terms.len() as u32 - 1
            }),
        };
        Sum { terms: number, constant: with_sign(constant as u64, bits) }
    }
}
