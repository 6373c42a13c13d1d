//! Proves a launch free of races where its bounds alone have not.

use crate::eval::{Alias, Root, Run, Scope, Seen, place};
use crate::witness::Search;

/// With more pairs of accesses to try, nothing is proved.
const MOST_PAIRS: usize = 1_000_000;

/// Whether no access of one run can race with one of another, whose groups are others. Only these pairs of roots are in doubt.
fn are_apart(runs: &[Run; 2], doubted: &[[Root; 2]], aliases: &[Alias]) -> bool {
    let is_doubted = |seen: &&Seen| !matches!(seen.root, Root::Local(_)) && doubted.as_flattened().contains(&seen.root);
    let [left, right] = runs.each_ref().map(|run| Vec::from_iter(run.seen.iter().filter(is_doubted)));
    let may_clash = |own: &Seen, other: &Seen| {
        let [(memory, shift), (other_memory, other_shift)] = [own, other].map(|seen| place(seen.root, aliases));
        memory == other_memory
            && (own.way.writes() || other.way.writes())
            && !(own.way.is_atomic() && other.way.is_atomic())
            && own.bytes.shifted(shift - other_shift).first_common(&other.bytes, other.bytes.first).is_some()
    };
    left.len() * right.len() <= MOST_PAIRS && !left.iter().any(|own| right.iter().any(|other| may_clash(own, other)))
}

impl Search<'_> {
    /// The last group is run apart from the others if need be, since it often takes what is left over.
    pub(super) fn has_no_race(&mut self, aliases: &[Alias], sub_group: u32) -> Option<()> {
        let whole = Scope::whole(&self.launch.shape);
        let doubted = self.run(whole, false, sub_group, Some(aliases))?.unproved;
        if doubted.is_empty() {
            return Some(());
        }
        let [most, last] = whole.split_off_last().filter(|_| self.launch.shape.local.is_some())?;
        let mut prove = |scope| self.run(scope, false, sub_group, Some(aliases)).filter(|run| run.unproved.is_empty());
        are_apart(&[prove(most)?, prove(last)?], &doubted, aliases).then_some(())
    }
}
