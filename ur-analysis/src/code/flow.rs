//! Takes every path through a function at once. Paths are merged where they meet, and a loop is run first with the
//! values of its first turn, then with whatever changes in it unknown.

use super::machine::{Machine, State};
use super::values::{ONE, UNKNOWN, Value, Values, ZERO};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use ur_trace::format::touches::Op;

/// The block after a function's last.
pub const RETURN: usize = usize::MAX;
/// An innermost loop is run turn by turn for this long, if its turns are certain. Unoptimized SYCL loops over dimensions.
const UNROLLED: usize = 4;
const MOST_ROUNDS: usize = 16;

/// A way out of a block. The first whose condition is 1 is taken.
pub struct Edge {
    pub to: usize,
    pub condition: Value,
    /// See [`State::carried`].
    pub carried: Vec<(u32, Value)>,
}

pub trait Blocks {
    /// `None` gives up on the kernel.
    fn run(&mut self, machine: &mut Machine, block: usize, state: &mut State) -> Option<Vec<Edge>>;
}

/// How a function's blocks lead to one another. Block 0 is the first.
pub struct Flow {
    /// Each block comes after all that lead to it, but for the ends of loops.
    ranks: Vec<usize>,
    /// By the block that starts it, those of a loop.
    loops: FxHashMap<usize, FxHashSet<usize>>,
}

/// Where the paths through some blocks have got to.
#[derive(Default)]
struct Pass {
    again: Vec<State>,
    exits: BTreeMap<usize, Vec<State>>,
    had_loop: bool,
}

fn shared(a: &State, b: &State) -> usize {
    a.guard.iter().zip(&b.guard).take_while(|(a, b)| a == b).count()
}

/// Makes each variable of `state` from itself and that of `other`.
fn combine(values: &mut Values, state: &mut State, other: &State, how: impl Fn(&mut Values, [Value; 2]) -> Value) {
    let own = state.variables.iter_mut().zip(&other.variables).chain(state.carried.iter_mut().zip(&other.carried));
    own.for_each(|((size, value), (_, other))| *value = values.zip(*size, [*value, *other], &how));
}

/// Those that parted last are merged first, so that a branch's two sides cancel in the guard.
fn merge(machine: &mut Machine, mut states: Vec<State>) -> Option<State> {
    states.sort_by(|a, b| a.guard.cmp(&b.guard));
    while let Some(at) = (1..states.len()).max_by_key(|&at| shared(&states[at - 1], &states[at])) {
        let other = states.remove(at);
        machine.spend(states.len() * (1 + other.guard.len()) / 4 + other.variables.len() / 4)?;
        let (state, values) = (&mut states[at - 1], &mut machine.values);
        let common = shared(state, &other);
        let [own, others] = [&*state, &other].map(|it| values.all_of(&it.guard[common..]));
        state.guard.truncate(common);
        if values.not(own) != others {
            state.guard.extend(Some(values.op(Op::Or, 1, own, others)).filter(|&it| it != ONE));
        }
        let is_own = if own == ONE { values.not(others) } else { own };
        combine(values, state, &other, |values, [a, b]| values.choice(is_own, a, b));
    }
    states.pop()
}

/// The state on each edge that can be taken.
fn branch(values: &mut Values, mut state: State, edges: Vec<Edge>) -> Vec<(usize, State)> {
    let mut taken = Vec::new();
    for Edge { to, condition, carried } in edges.into_iter().filter(|it| it.condition != ZERO) {
        if values.as_number(condition).is_some() {
            taken.push((to, State { carried, ..state }));
            break;
        }
        let condition = if values.is_opaque(condition) { values.fresh() } else { condition };
        values.work += state.guard.len() + state.variables.len() / 4;
        let guard = [&state.guard[..], &[condition]].concat();
        taken.push((to, State { guard, variables: state.variables.clone(), carried }));
        state.guard.push(values.not(condition));
    }
    taken
}

impl Flow {
    /// `None` if a loop can be entered in the middle.
    pub fn new(machine: &mut Machine, successors: &[Vec<usize>]) -> Option<Self> {
        let (mut ranks, mut before) = (vec![RETURN; successors.len()], vec![Vec::new(); successors.len()]);
        let (mut path, mut rank) = (vec![(0, successors.first()?.iter())], successors.len());
        while let Some((block, left)) = path.last_mut() {
            match left.next() {
                Some(&next) => {
                    before.get_mut(next)?.push(*block);
                    path.extend((next != 0 && before[next].len() == 1).then(|| (next, successors[next].iter())));
                }
                None => {
                    rank -= 1;
                    ranks[*block] = rank;
                    path.pop();
                }
            }
        }
        let mut loops = FxHashMap::default();
        for (start, rank) in ranks.iter().enumerate() {
            let mut left: Vec<_> = before[start].iter().copied().filter(|&it| ranks[it] >= *rank).collect();
            let mut inside = FxHashSet::from_iter(left.first().map(|_| start));
            while let Some(block) = left.pop() {
                machine.spend(1).filter(|()| ranks[block] >= *rank)?;
                if inside.insert(block) {
                    left.extend(&before[block]);
                }
            }
            loops.extend((!inside.is_empty()).then_some((start, inside)));
        }
        Some(Self { ranks, loops })
    }

    /// The state at the function's return, if it has one.
    pub fn run(&self, machine: &mut Machine, blocks: &mut dyn Blocks, state: State) -> Option<Option<State>> {
        let returned = machine.deeper(|machine| self.pass(machine, blocks, None, state))?.exits.remove(&RETURN);
        returned.map_or(Some(None), |states| merge(machine, states).map(Some))
    }

    /// Once through the loop that starts at this block, or else through the function.
    fn pass(&self, machine: &mut Machine, blocks: &mut dyn Blocks, start: Option<usize>, state: State) -> Option<Pass> {
        let (first, mut pass) = (start.unwrap_or(0), Pass::default());
        let mut waiting = BTreeMap::from([((self.ranks[first], first), vec![state])]);
        while let Some(((_, block), states)) = waiting.pop_first() {
            let mut state = merge(machine, states)?;
            machine.spend(1)?;
            let next = if Some(block) != start && self.loops.contains_key(&block) {
                pass.had_loop = true;
                machine.deeper(|machine| self.repeat(machine, blocks, block, state))?
            } else {
                let edges = blocks.run(machine, block, &mut state)?;
                machine.spend(edges.len().saturating_pow(2))?;
                branch(&mut machine.values, state, edges)
            };
            for (to, state) in next {
                match start {
                    Some(start) if to == start => pass.again.push(state),
                    _ if to == RETURN || start.is_some_and(|it| !self.loops[&it].contains(&to)) => {
                        pass.exits.entry(to).or_default().push(state)
                    }
                    _ => waiting.entry((*self.ranks.get(to)?, to)).or_default().push(state),
                }
            }
        }
        Some(pass)
    }

    /// The states in which a loop is left.
    fn repeat(
        &self,
        machine: &mut Machine,
        blocks: &mut dyn Blocks,
        start: usize,
        mut state: State,
    ) -> Option<Vec<(usize, State)>> {
        let (guard, mut is_general) = (state.guard.clone(), false);
        for round in 1..MOST_ROUNDS {
            let Pass { again, exits, had_loop } = self.pass(machine, blocks, Some(start), state.clone())?;
            let is_last = again.is_empty();
            if is_last && !is_general {
                return Some(exits.into_iter().flat_map(|(to, all)| all.into_iter().map(move |it| (to, it))).collect());
            }
            let (before, next) = (state.clone(), if is_last { state.clone() } else { merge(machine, again)? });
            if !is_general && exits.is_empty() && !had_loop && round < UNROLLED {
                state = next;
                continue;
            }
            combine(&mut machine.values, &mut state, &next, Values::blend);
            if is_general && state == before {
                return leave(machine, &guard, exits);
            }
            (state.guard, is_general) = ([&guard[..], &[UNKNOWN]].concat(), true);
        }
        None
    }
}

/// A loop is taken to end. Which of its exits is used is not known.
fn leave(machine: &mut Machine, guard: &[Value], exits: BTreeMap<usize, Vec<State>>) -> Option<Vec<(usize, State)>> {
    let (mut rest, count, mut left) = (guard.to_vec(), exits.len(), Vec::new());
    for (to, states) in exits {
        let mut state = states.first()?.clone();
        states.iter().for_each(|other| combine(&mut machine.values, &mut state, other, Values::blend));
        machine.spend(rest.len())?;
        state.guard.clone_from(&rest);
        if left.len() + 1 < count {
            let condition = machine.values.fresh();
            state.guard.push(condition);
            rest.push(machine.values.not(condition));
        }
        left.push((to, state));
    }
    Some(left)
}
