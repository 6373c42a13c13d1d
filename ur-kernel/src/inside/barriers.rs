//! Barriers that only some work-items come to.

use super::faults::{Deed, Fault, FaultKind};
use super::sample::Sample;
use crate::eval::Arrival;
use crate::witness::{Search, Witness};

/// For two lists of arrivals: the first place at which one is surely at a barrier, and the other surely is not at that.
fn parting<'a>(lists: [&[&'a Arrival]; 2]) -> Option<(usize, [&'a Arrival; 2])> {
    let mut pairs = lists[0].iter().zip(lists[1]).take_while(|(left, right)| left.is_sure && right.is_sure).enumerate();
    let (place, (left, right)) = pairs.find(|(_, (left, right))| left.site != right.site)?;
    Some((place, if left.meeting.is_some() { [left, right] } else { [right, left] }))
}

impl Search<'_> {
    pub(super) fn divergence(&self, sample: &Sample, sub_group: u32) -> Option<Fault> {
        let mut all = vec![Vec::new(); sample.items.len()];
        sample
            .run
            .arrivals
            .iter()
            .filter(|_| sample.is_group)
            .for_each(|arrival| all[arrival.item as usize].push(arrival));
        [(true, all.len()), (false, sub_group as usize)].into_iter().find_map(|(is_wide, size)| {
            let is_wanted = |arrival: &&Arrival| arrival.meeting.is_none_or(|meeting| meeting.is_wide == is_wide);
            let lists: Vec<Vec<_>> = all.iter().map(|list| list.iter().copied().filter(is_wanted).collect()).collect();
            let mut sets = lists.chunks(size.max(1));
            let (place, pair) = sets.find_map(|set| set[1..].iter().find_map(|other| parting([&set[0], other])))?;
            let count = |arrival: &Arrival| {
                lists[arrival.item as usize][..=place].iter().filter(|earlier| earlier.site == pair[0].site).count()
            };
            let deed = |arrival: &Arrival| {
                let (item, line) =
                    (sample.items[arrival.item as usize].id(&self.launch.shape), self.line(arrival.line));
                Deed {
                    access: None,
                    witness: Witness { item, byte: count(arrival) as i128, is_sure: true, line, element: None },
                }
            };
            let kind = FaultKind::Barrier { is_of_sub_group: !is_wide, has_ended: pair[1].meeting.is_none() };
            Some(Fault { kind, deeds: pair.map(deed).into() })
        })
    }
}
