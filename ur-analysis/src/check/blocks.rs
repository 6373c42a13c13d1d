//! The rules on the blocks of a program's own pools. A kernel that leaves its block is a fault inside that kernel.

use super::findings::Findings;
use crate::rules::{Rule, Severity};
use ur_model::{Job, Known, Part, Reach};

fn check_part(known: &Known, job: &Job, part: &Part, budget: &mut u64, findings: &mut Findings) -> Option<()> {
    let (rule, is_proved, what, block) = match part.reach {
        Reach::Rows(_, bytes, _) => {
            let (first, len) = (u64::try_from(bytes.first).ok()?, u64::try_from(bytes.last - bytes.first + 1).ok()?);
            // A pool may clear or move all its memory at once, and to leave the allocation is a finding of its own.
            let is_within = len < part.area.size && part.area.bytes().holds(bytes.last);
            let block = known.blocks.holding(&part.area, first).filter(|_| is_within)?;
            let offset = first - block.start;
            (block.is_freed || len > block.size - offset).then_some(())?;
            let rule = if block.is_freed { Rule::UseAfterFree } else { Rule::OutOfBounds };
            (rule, true, format!("takes {len} bytes at offset {offset} of"), block)
        }
        _ => {
            let block = part.block.as_ref().filter(|block| block.is_freed)?;
            (Rule::UseAfterFree, part.happens(budget)?, "uses".into(), block)
        }
    };
    let describe = || (format!("{} {what} {block}", job.name()), part.area.history());
    findings.fault(rule, Severity::of(is_proved), job.mark, describe);
    Some(())
}

pub fn check(known: &Known, job: &Job, budget: &mut u64, findings: &mut Findings) {
    for part in &job.parts {
        check_part(known, job, part, budget, findings);
    }
}
