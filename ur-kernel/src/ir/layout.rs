//! Puts a function's blocks in an order in which each loop lies together, after all that leads to it.

use super::program::{Block, Label};
use crate::unread::{DEEPEST, Unread};

const UNSEEN: u32 = u32::MAX;

struct Layout {
    successors: Vec<Vec<Label>>,
    /// Each block with the length of the loop that it starts, or 0.
    order: Vec<(Label, u32)>,
    /// By block, when the search came to it. Only blocks that are [`UNSEEN`] are searched.
    found_at: Vec<u32>,
    /// By block, the earliest block that it leads back to. It is [`UNSEEN`] once its component is whole.
    earliest: Vec<u32>,
}

impl Layout {
    /// The sets of blocks that all lead to one another, last first. In each, the first block is where it was entered.
    fn components(&mut self, starts: &[Label]) -> Vec<Vec<Label>> {
        let (mut all, mut open, mut time) = (Vec::new(), Vec::new(), 0);
        for &start in starts {
            let mut path = Vec::from_iter((self.found_at[start as usize] == UNSEEN).then_some((start as usize, 0)));
            while let Some((block, edge)) = path.pop() {
                if edge == 0 {
                    (self.found_at[block], self.earliest[block], time) = (time, time, time + 1);
                    open.push(block as Label);
                }
                if let Some(next) = self.successors[block].get(edge).map(|&next| next as usize) {
                    path.push((block, edge + 1));
                    match self.found_at[next] {
                        UNSEEN => path.push((next, 0)),
                        _ => self.earliest[block] = self.earliest[block].min(self.earliest[next]),
                    }
                } else if self.earliest[block] == self.found_at[block] {
                    let component = open.split_off(open.iter().rposition(|&open| open as usize == block).unwrap_or(0));
                    component.iter().for_each(|&member| self.earliest[member as usize] = UNSEEN);
                    all.push(component);
                } else if let Some(&(parent, _)) = path.last() {
                    self.earliest[parent] = self.earliest[parent].min(self.earliest[block]);
                }
            }
        }
        all
    }

    fn add(&mut self, starts: &[Label], depth: usize) -> Result<(), Unread> {
        if depth > DEEPEST {
            return Err(Unread::TooDeep);
        }
        for component in self.components(starts).into_iter().rev() {
            let (first, position) = (component[0], self.order.len());
            let inside = self.successors[first as usize].clone();
            self.order.push((first, 0));
            if component.len() > 1 || inside.contains(&first) {
                self.order[position].1 = component.len() as u32;
                component[1..].iter().for_each(|&member| self.found_at[member as usize] = UNSEEN);
                self.add(&inside, depth + 1)?;
            }
        }
        Ok(())
    }
}

/// Leaves out the blocks that nothing leads to.
pub fn arrange(mut blocks: Vec<Block>) -> Result<Vec<Block>, Unread> {
    let successors = blocks.iter_mut().map(|block| block.exit.targets().to_vec()).collect();
    let unseen = vec![UNSEEN; blocks.len()];
    let mut layout = Layout { successors, order: Vec::new(), found_at: unseen.clone(), earliest: unseen };
    layout.add(&[0], 0)?;
    let mut positions = vec![0; blocks.len()];
    layout.order.iter().zip(0..).for_each(|(&(label, _), position)| positions[label as usize] = position);
    let place = |(&(label, length), position): (&(Label, u32), Label)| {
        let mut block = std::mem::take(&mut blocks[label as usize]);
        block.exit.targets().iter_mut().for_each(|target| *target = positions[*target as usize]);
        Block { loop_end: (length > 0).then_some(position + length), ..block }
    };
    Ok(layout.order.iter().zip(0..).map(place).collect())
}
