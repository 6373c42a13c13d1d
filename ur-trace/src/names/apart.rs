//! Makes the short names of a recording's kernels differ.

use super::{KernelName, short::marks, short::unrounded};
use std::collections::{BTreeMap, HashMap};

/// Past this many words, a number tells them apart.
const MAX_ADDED: usize = 4;

fn words(full: &str) -> Vec<&str> {
    let (inner, is_part) = (unrounded(full), |it: char| it.is_alphanumeric() || "_#".contains(it));
    let words = inner.unwrap_or(full).split(|it| !is_part(it)).filter(|it| !it.is_empty());
    marks(inner.unwrap_or(full)).into_iter().chain(words).chain(inner.map(|_| "rounded")).collect()
}

/// Adds to each name the words at which it first differs from the others. `group` is the positions and words of some
/// that have the same short name.
fn divide(group: Vec<(usize, &[&str])>, shorts: &mut [(String, Vec<String>)], budget: usize) {
    let longest = group.iter().map(|it| it.1.len()).max().unwrap_or(0);
    let differs = |&at: &usize| group.iter().any(|it| it.1.get(at) != group[0].1.get(at));
    let Some(at) = (0..longest).find(differs).filter(|_| budget > 0) else { return };
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (position, words) in group {
        let (word, (stem, added)) = (words.get(at).copied(), &mut shorts[position]);
        match word {
            Some(number) if number.starts_with('#') && added.is_empty() => *stem += &format!("::lambda{number}"),
            _ => added.extend(word.filter(|it| !it.is_empty()).map(|word| format!("{word:.40}"))),
        }
        parts.entry(word).or_default().push((position, words.get(at + 1..).unwrap_or_default()));
    }
    parts.into_values().for_each(|part| divide(part, shorts, budget - 1));
}

/// Afterwards, two of them have the same short name only if they have the same full one.
pub fn tell_apart(names: &mut [KernelName]) {
    let mut stems = BTreeMap::<_, Vec<_>>::new();
    let words: Vec<_> = names.iter().map(|it| words(&it.full)).collect();
    for (position, (name, words)) in names.iter().zip(&words).enumerate() {
        stems.entry(&name.stem).or_default().push((position, &words[..]));
    }
    let mut shorts: Vec<_> = names.iter().map(|it| (it.stem.clone(), Vec::new())).collect();
    stems.into_values().for_each(|group| divide(group, &mut shorts, MAX_ADDED));
    let mut all: Vec<_> = names.iter_mut().zip(shorts).collect();
    all.sort_by(|a, b| (a.0.full.len(), &a.0.full).cmp(&(b.0.full.len(), &b.0.full)));
    // By short name: the full one that has it, and the last number that was added to it.
    let mut taken = HashMap::<String, (String, u32)>::new();
    for (name, (stem, added)) in all {
        name.short = if added.is_empty() { stem } else { format!("{stem}<{}>", added.join(" ")) };
        while let Some((_, number)) = taken.get_mut(&name.short).filter(|(full, _)| *full != name.full) {
            *number += 1;
            name.short += &format!(" ({number})");
        }
        taken.entry(name.short.clone()).or_insert((name.full.clone(), 1));
    }
}
