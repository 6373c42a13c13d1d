//! Makes the short names of a recording's kernels differ.

use super::kernel::KernelName;
use super::short::{MAX_DEPTH, lambda_numbers, library_kernel, unrounded, written};
use super::syntax::{arguments, bare, is_in_word, is_lambda, lambda_number, parameters, steps};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Past this many words, a number tells them apart.
const MAX_ADDED: usize = 4;
/// A type with a longer name is taken word by word.
const MAX_WHOLE: usize = 28;

/// A type or a value as people write it: `complex<float>` or `4`, with no namespace or cast.
fn plain(argument: &str) -> String {
    let is_number = |text: &&str| text.starts_with(|letter: char| letter.is_ascii_digit() || letter == '-');
    let uncast = argument.strip_prefix('(').and_then(|rest| Some(rest.rsplit_once(')')?.1)).unwrap_or(argument);
    if is_number(&uncast) {
        return uncast.trim_end_matches(['u', 'l']).into();
    }
    let unqualified = argument.replace("(anonymous namespace)::", "").replace(" >", ">");
    let unqualified = unqualified.split_inclusive("::");
    unqualified
        .map(|piece| piece.strip_suffix("::").map_or(piece, |piece| piece.trim_end_matches(is_in_word)))
        .collect()
}

/// The names, types and values in a name, from the left.
fn add_words(full: &str, depth: usize, words: &mut Vec<String>) {
    for step in steps(full) {
        words.push(if is_lambda(step) { lambda_number(step).unwrap_or(step) } else { bare(step) }.into());
        for argument in arguments(step).into_iter().chain(parameters(step)).filter(|_| depth < MAX_DEPTH) {
            match Some(argument).filter(|argument| argument.len() < 8 * MAX_WHOLE).map(plain) {
                Some(whole) if whole.len() <= MAX_WHOLE && !whole.contains(['(', '{']) => words.push(whole),
                _ => add_words(argument, depth + 1, words),
            }
        }
    }
}

/// What may tell a kernel from others of its name, with what tells best first.
fn words(full: &str) -> Vec<String> {
    let (inner, mut words) = (unrounded(full), Vec::new());
    let full = inner.unwrap_or(full);
    words.extend([lambda_numbers(full).concat(), library_kernel(full).into()]);
    add_words(full, 0, &mut words);
    words.extend(inner.map(|_| "rounded".into()));
    words
}

/// A short name in the making.
struct Draft {
    start: String,
    added: Vec<String>,
}

/// Adds to each name the words at which it first differs from the others. `group` is the positions and words of some
/// that have the same short name.
fn divide(group: Vec<(usize, &[String])>, drafts: &mut [Draft], budget: usize) {
    let longest = group.iter().map(|(_, words)| words.len()).max().unwrap_or(0);
    let differs = |&at: &usize| group.iter().any(|(_, words)| words.get(at) != group[0].1.get(at));
    let Some(at) = (0..longest).find(differs).filter(|_| budget > 0) else { return };
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (position, words) in group {
        let (word, added) = (words.get(at), &mut drafts[position].added);
        added.extend(word.filter(|word| !word.is_empty()).map(|word| format!("{word:.40}")));
        parts.entry(word).or_default().push((position, words.get(at + 1..).unwrap_or_default()));
    }
    parts.into_values().for_each(|part| divide(part, drafts, budget - 1));
}

/// How each name starts: its stem, and the number of its lambda if another lambda has that stem.
fn numbered_stems(names: &[KernelName]) -> Vec<String> {
    let numbers = Vec::from_iter(names.iter().map(|name| lambda_numbers(&name.full)));
    let mut by_stem = HashMap::<_, Vec<_>>::new();
    names.iter().zip(&numbers).for_each(|(name, numbers)| by_stem.entry(&name.stem).or_default().push(numbers));
    let mut telling = HashMap::new();
    for (stem, all) in by_stem {
        let longest = all.iter().map(|numbers| numbers.len()).max().unwrap_or(0);
        telling.insert(stem, (0..longest).find(|&at| all.iter().any(|numbers| numbers.get(at) != all[0].get(at))));
    }
    let numbered = |(name, numbers): (&KernelName, &Vec<&str>)| match telling[&name.stem].and_then(|at| numbers.get(at))
    {
        Some(number) => format!("{}::lambda{number}", name.stem),
        None => name.stem.clone(),
    };
    names.iter().zip(&numbers).map(numbered).collect()
}

/// Such as `advect:157`, for a lambda that would otherwise go by a number or by its wrapper.
/// `is_shared` says that a kernel on another line has its stem.
fn lined(name: &KernelName, numbered: &str, is_shared: bool) -> Option<String> {
    let written = written(&name.full);
    let is_wrapped = written.len() > 1 && written.last()?.is_lambda;
    name.by_line().filter(|_| {
        is_wrapped || (is_shared && written.first().is_some_and(|own| own.is_lambda)) || numbered.contains("::lambda#")
    })
}

/// One short name for each full one. `starts` says how each is to begin.
fn distinct(names: &[KernelName], starts: &[String], words: &[Vec<String>]) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (position, (start, words)) in starts.iter().zip(words).enumerate() {
        groups.entry(start).or_default().push((position, &words[..]));
    }
    let mut drafts = Vec::from_iter(starts.iter().map(|start| Draft { start: start.clone(), added: Vec::new() }));
    groups.into_values().for_each(|group| divide(group, &mut drafts, MAX_ADDED));
    let finished =
        |Draft { start, added }| if added.is_empty() { start } else { format!("{start}<{}>", added.join(", ")) };
    let mut shorts = Vec::from_iter(drafts.into_iter().map(finished));
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|&position| (names[position].full.len(), &names[position].full));
    // By short name: the full one that has it, and the last number that was added to it.
    let mut taken = HashMap::<String, (&str, u32)>::new();
    for position in order {
        let (short, full) = (&mut shorts[position], names[position].full.as_str());
        while let Some((_, number)) = taken.get_mut(short).filter(|(other, _)| *other != full) {
            *number += 1;
            *short += &format!(" ({number})");
        }
        taken.entry(short.clone()).or_insert((full, 1));
    }
    shorts
}

/// Afterwards, two of them have the same short name only if they have the same full one.
pub fn tell_apart(names: &mut [KernelName]) {
    let (words, starts) = (Vec::from_iter(names.iter().map(|name| words(&name.full))), numbered_stems(names));
    let mut lines = HashMap::<_, HashSet<_>>::new();
    names.iter().for_each(|name| lines.entry(&name.stem).or_default().extend(name.by_line()));
    let with_line = |(name, start): (&KernelName, &String)| {
        lined(name, start, lines[&name.stem].len() > 1).unwrap_or_else(|| start.clone())
    };
    let lined = Vec::from_iter(names.iter().zip(&starts).map(with_line));
    let shorts = distinct(names, &lined, &words).into_iter().zip(distinct(names, &starts, &words));
    for ((name, start), (short, numbered)) in names.iter_mut().zip(starts).zip(shorts) {
        (name.short, name.numbered, name.template) = (short, numbered, start);
    }
}
