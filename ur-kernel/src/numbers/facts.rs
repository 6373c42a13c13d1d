//! What the branches along one path have shown of the symbols.

use super::linear::{Fact, Linear, Span, Symbol, combine};
use super::symbols::{Definition, Numbers};

/// Past this many of either kind, the oldest are forgotten.
const MOST_FACTS: usize = 24;
const MOST_NARROWED: usize = 64;
/// How many facts may be combined for one bound.
const MOST_COMBINED: u32 = 3;
/// How many times one assumption may lead to another.
const MOST_CONSEQUENCES: u32 = 48;
/// So many of the latest quotients follow what is learnt of their dividends.
const WATCHED_QUOTIENTS: usize = 12;

#[derive(Debug, Clone, Default)]
pub struct Facts {
    narrowed: Vec<(Symbol, Span)>,
    sums: Vec<Fact>,
}

fn keep<T>(list: &mut Vec<T>, most: usize, new: T) {
    list.drain(..list.len().saturating_sub(most - 1));
    list.push(new);
}

impl Facts {
    pub fn of_symbol(&self, numbers: &Numbers, symbol: Symbol) -> Span {
        let narrowed = self.narrowed.iter().find(|narrowed| narrowed.0 == symbol);
        narrowed.map_or(numbers.meanings[symbol as usize].span, |narrowed| narrowed.1)
    }

    fn each_alone(&self, numbers: &Numbers, terms: &[(Symbol, i64)]) -> Span {
        numbers.spend(terms.len());
        let term = |&(symbol, factor): &(Symbol, i64)| self.of_symbol(numbers, symbol).times(factor.into());
        terms.iter().map(term).reduce(Span::plus).unwrap_or(Span::at(0))
    }

    /// A quick bound, which takes each symbol alone.
    pub fn rough_span(&self, numbers: &Numbers, linear: &Linear) -> Span {
        self.each_alone(numbers, &linear.terms).plus(Span::at(linear.constant))
    }

    pub fn span(&self, numbers: &Numbers, linear: &Linear) -> Span {
        self.search(numbers, &linear.terms, MOST_COMBINED, None, &mut 40).plus(Span::at(linear.constant))
    }

    /// Writes the terms as a multiple of a fact plus a rest, in each way that leaves no more symbols than there were.
    fn search(
        &self,
        numbers: &Numbers,
        terms: &[(Symbol, i64)],
        depth: u32,
        last: Option<&Fact>,
        tries: &mut u32,
    ) -> Span {
        let mut span = self.each_alone(numbers, terms);
        if depth == 0 || terms.is_empty() {
            return span;
        }
        let remainders = terms.iter().rev().filter_map(|term| Some(&numbers.quotient(term.0)?.remainder));
        for fact in remainders.chain(self.sums.iter().rev()) {
            let mut tried = 0;
            for &(pivot, factor) in fact.terms.iter().filter(|_| !fact.is_hole && last != Some(fact)) {
                let Some(&(_, own)) = terms.iter().find(|term| term.0 == pivot) else { continue };
                let Some(times) = own.checked_div(factor).filter(|&times| times != tried && own % factor == 0) else {
                    continue;
                };
                tried = times;
                let rest = combine(terms, &fact.terms, |own, other| own.checked_sub(other.checked_mul(times)?));
                if let Some(rest) = rest.filter(|rest| rest.len() <= terms.len() && *tries > 0) {
                    *tries -= 1;
                    let rest = self.search(numbers, &rest, depth - 1, Some(fact), tries);
                    span = span.meet(fact.span.times(times.into()).plus(rest));
                }
            }
        }
        span
    }

    pub fn entails(&self, numbers: &Numbers, fact: &Fact) -> bool {
        fact.span.holds(self.span(numbers, &fact.linear()))
    }

    /// `None` if it cannot hold on this path.
    pub fn assume(&mut self, numbers: &Numbers, fact: &Fact) -> Option<()> {
        let mut left = MOST_CONSEQUENCES;
        self.learn(numbers, fact, &mut left)?;
        let watched = &numbers.quotients[numbers.quotients.len().saturating_sub(WATCHED_QUOTIENTS)..];
        watched.iter().try_for_each(|&symbol| self.follow_dividend(numbers, symbol))
    }

    /// Narrows a quotient by what is known of its dividend.
    pub(super) fn follow_dividend(&mut self, numbers: &Numbers, symbol: Symbol) -> Option<()> {
        let quotient = numbers.quotient(symbol)?;
        let is_narrowed = |term: &(Symbol, i64)| {
            self.narrowed.iter().any(|narrowed| narrowed.0 == term.0)
                || self.sums.iter().flat_map(|fact| &fact.terms).any(|other| other.0 == term.0)
        };
        if !quotient.dividend.terms.iter().any(is_narrowed) {
            return Some(());
        }
        let span = self.span(numbers, &quotient.dividend).over(quotient.divisor.into());
        self.narrow(numbers, symbol, span, &mut 0)
    }

    fn learn(&mut self, numbers: &Numbers, fact: &Fact, left: &mut u32) -> Option<()> {
        let known = self.span(numbers, &fact.linear());
        let span = match (fact.is_hole, fact.span.only()) {
            (false, _) => fact.span,
            (true, Some(hole)) if hole == known.low => Span::at_least(hole + 1),
            (true, Some(hole)) if hole == known.high => Span::at_most(hole - 1),
            (true, Some(_)) if known.holds(fact.span) => {
                keep(&mut self.sums, MOST_FACTS, fact.clone());
                return Some(());
            }
            (true, _) => return Some(()),
        };
        let met = known.meet(span);
        if met.is_empty() || met == known {
            return (!met.is_empty()).then_some(());
        }
        if fact.terms.len() > 1 {
            match self.sums.iter_mut().find(|old| !old.is_hole && old.terms == fact.terms) {
                Some(old) => old.span = old.span.meet(span),
                None => keep(&mut self.sums, MOST_FACTS, Fact { terms: fact.terms.clone(), span, is_hole: false }),
            }
        }
        for (position, &(symbol, factor)) in fact.terms.iter().enumerate() {
            let [before, after] =
                [&fact.terms[..position], &fact.terms[position + 1..]].map(|rest| self.each_alone(numbers, rest));
            self.narrow(numbers, symbol, span.plus(before.plus(after).times(-1)).shrunk(factor.into()), left)?;
        }
        Some(())
    }

    fn narrow(&mut self, numbers: &Numbers, symbol: Symbol, span: Span, left: &mut u32) -> Option<()> {
        let known = self.of_symbol(numbers, symbol);
        let span = known.meet(span);
        if span.is_empty() || span == known {
            return (!span.is_empty()).then_some(());
        }
        self.narrowed.retain(|narrowed| narrowed.0 != symbol);
        keep(&mut self.narrowed, MOST_NARROWED, (symbol, span));
        let Some(fewer) = left.checked_sub(1) else { return Some(()) };
        *left = fewer;
        match &numbers.meanings[symbol as usize].definition {
            Definition::None => Some(()),
            Definition::Flag(implied) => {
                implied[span.low as usize].iter().try_for_each(|fact| self.learn(numbers, fact, left))
            }
            Definition::Quotient(quotient) => {
                let divisor = i128::from(quotient.divisor);
                let dividends = span.times(divisor).plus(Span::new(0, divisor - 1));
                self.learn(numbers, &Fact::new(&quotient.dividend, dividends), left)
            }
        }
    }

    /// All of them, those on one symbol too.
    pub fn all(&self) -> impl Iterator<Item = Fact> {
        let alone = self.narrowed.iter().map(|&(symbol, span)| Fact::new(&Linear::of(symbol), span));
        alone.chain(self.sums.iter().cloned())
    }

    /// Those that the other does not have.
    pub fn beyond(&self, other: &Self) -> Vec<Fact> {
        let theirs: Vec<_> = other.all().collect();
        self.all().filter(|fact| !theirs.contains(fact)).collect()
    }

    /// What holds on both paths.
    pub fn common(&self, numbers: &Numbers, other: &Self) -> Self {
        numbers.spend(self.narrowed.len() + self.sums.len());
        let narrowed = self.narrowed.iter().filter_map(|&(symbol, span)| {
            let span = span.hull(other.of_symbol(numbers, symbol));
            (span != numbers.meanings[symbol as usize].span).then_some((symbol, span))
        });
        let mut common = Self { narrowed: narrowed.collect(), sums: Vec::new() };
        for (own, other) in [(self, other), (other, self)] {
            for fact in &own.sums {
                if common.sums.iter().any(|kept| kept.terms == fact.terms && kept.is_hole == fact.is_hole) {
                    continue;
                }
                if other.sums.contains(fact) {
                    common.sums.push(fact.clone());
                } else if !fact.is_hole {
                    let [own, other] = [own, other].map(|side| side.span(numbers, &fact.linear()));
                    let (span, rough) = (own.hull(other), common.each_alone(numbers, &fact.terms));
                    common.sums.extend((!span.holds(rough)).then(|| Fact { span, ..fact.clone() }));
                }
            }
        }
        common.sums.truncate(MOST_FACTS);
        common
    }
}
