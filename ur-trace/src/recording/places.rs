//! Chooses the frame of each stack that its call is put down to. That is the innermost of the program's own, unless it is
//! in a wrapper around kernels or in a helper that allocates. A process's stacks together show which those are.

use super::frame::Frame;
use crate::names::{LineKey, function_name, returns_no_object, takes_callable, template_of};
use rustc_hash::{FxHashMap, FxHashSet};
use ur_abi::{Function, Work};

/// A wrapper may have so many lines that launch even if it has one caller, as for a reduction's two steps.
const FEW_LINES: usize = 2;

/// What the frames of one of the program's functions have in common, worked out once.
#[derive(Clone, Copy)]
struct Traits {
    /// The same for all instances of its template.
    template: usize,
    /// The same for the lambdas in it too.
    owner: usize,
    takes_callable: bool,
    /// A number for this instance, if it cannot return memory.
    lone_instance: Option<usize>,
}

/// One of the program's own frames.
#[derive(Clone, Copy)]
struct Site<'a> {
    /// In its stack.
    position: usize,
    line: LineKey<'a>,
    function: Traits,
}

/// A stack's own frames, from the one that it is placed at so far.
type Chain<'s, 'a> = (u32, &'s [Site<'a>]);

#[derive(Default)]
struct Functions<'a> {
    /// The bare names of the classes that are kernels' bodies.
    functors: FxHashSet<&'a str>,
    /// These are by file and name.
    known: FxHashMap<(Option<&'a str>, &'a str), Traits>,
    templates: FxHashMap<(Option<&'a str>, Vec<&'a str>), usize>,
    owners: FxHashMap<(Option<&'a str>, String), usize>,
}

impl<'a> Functions<'a> {
    fn sites(&mut self, frames: &'a [Frame]) -> Vec<Site<'a>> {
        let own = Vec::from_iter(Frame::own_of(frames));
        let has_script = own.iter().any(|(_, frame)| frame.is_of_script());
        let site = |(position, frame): (usize, &'a Frame)| {
            let (file, name) = (frame.source.file.as_deref(), frame.source.function.as_deref().unwrap_or(""));
            let number = self.known.len();
            let function = *self.known.entry((file, name)).or_insert_with(|| Traits {
                template: *self.templates.entry((file, template_of(name))).or_insert(number),
                owner: *self.owners.entry((file, function_name(name))).or_insert(number),
                takes_callable: takes_callable(name, |class| self.functors.contains(class)),
                lone_instance: returns_no_object(name).then_some(number),
            });
            Site { position, line: frame.source.line_key(), function }
        };
        own.into_iter().filter(|(_, frame)| frame.is_of_script() == has_script).map(site).collect()
    }
}

/// The owners that launch a callable that they are given, and little else.
fn wrappers(launches: &[&[Site]]) -> FxHashSet<usize> {
    let mut uses = FxHashMap::<_, [FxHashSet<LineKey>; 2]>::default();
    for chain in launches {
        let (inner, outer) = chain.split_at(chain.iter().take_while(|site| site.function.takes_callable).count());
        for site in inner {
            let [lines, callers] = uses.entry(site.function.owner).or_default();
            lines.insert(site.line);
            callers.extend(outer.first().map(|caller| caller.line));
        }
    }
    uses.retain(|_, [lines, callers]| lines.len() <= callers.len().max(FEW_LINES));
    uses.into_keys().collect()
}

/// Moves allocations out of each function whose callers tell more of them apart than its own lines do. `users` are the
/// templates that launch or free, and so are no mere helpers.
fn leave_helpers<'a>(mut open: Vec<Chain<'_, 'a>>, users: &FxHashSet<usize>, places: &mut FxHashMap<u32, usize>) {
    let is_user = |site: &Site| users.contains(&site.function.template);
    while !open.is_empty() {
        let mut groups = FxHashMap::<_, Vec<Chain>>::default();
        for chain @ (id, sites) in open.drain(..) {
            places.insert(id, sites[0].position);
            if !is_user(&sites[0]) {
                groups.entry((sites[0].function.template, sites[0].function.lone_instance)).or_default().push(chain);
            }
        }
        for group in groups.into_values() {
            let lines: FxHashSet<_> = group.iter().map(|(_, sites)| sites[0].line).collect();
            let called =
                || group.iter().filter(|(_, sites)| sites.get(1).is_some_and(|caller| caller.line.1.is_some()));
            let path = |(_, sites): &Chain<'_, 'a>| {
                let last = sites.iter().position(is_user).unwrap_or(sites.len() - 1);
                Vec::from_iter(sites[1..=last].iter().map(|site| site.line))
            };
            if called().map(path).collect::<FxHashSet<_>>().len() > lines.len() {
                open.extend(called().map(|&(id, sites)| (id, &sites[1..])));
            }
        }
    }
}

/// By id, the position of that frame in each stack that has one. A stack comes with the function that it calls.
pub fn of<'a>(
    stacks: impl Iterator<Item = (u32, Option<&'a Function>, &'a [Frame])>,
    functors: FxHashSet<&'a str>,
) -> FxHashMap<u32, usize> {
    let mut functions = Functions { functors, ..Functions::default() };
    let stacks = Vec::from_iter(stacks.map(|(id, function, frames)| (id, function, functions.sites(frames))));
    let calling = |is_wanted: fn(&Function) -> bool| {
        stacks.iter().filter(move |(_, function, _)| function.is_some_and(is_wanted)).map(|(.., sites)| &sites[..])
    };
    let launches = Vec::from_iter(calling(|function| function.work() == Some(Work::Kernel)));
    let users = launches.iter().copied().chain(calling(Function::frees)).flatten().map(|site| site.function.template);
    let (wrappers, users) = (wrappers(&launches), users.collect());
    let (mut places, mut allocations) = (FxHashMap::default(), Vec::new());
    for (id, function, sites) in stacks.iter().filter(|(.., sites)| !sites.is_empty()) {
        let outside = sites.iter().position(|site| !wrappers.contains(&site.function.owner));
        let sites = &sites[outside.unwrap_or(0)..];
        places.insert(*id, sites[0].position);
        allocations.extend(function.and_then(Function::allocates).map(|_| (*id, sites)));
    }
    leave_helpers(allocations, &users, &mut places);
    places
}
