//! Drops the values that nothing needs, and finds the registers that each path must carry for itself.

use super::program::{Block, Function, Instruction, Label, Operand, Register};
use crate::unread::Unread;
use smallvec::SmallVec;

/// Of the table that says which carried registers live in which blocks.
const MOST_LIVE_BITS: usize = 1 << 27;

fn register(operand: &Operand) -> Option<usize> {
    if let Operand::Register(register) = operand { Some(*register as usize) } else { None }
}

/// Gives each register that a block reads, and with `true` each that it sets, in order.
fn visit(block: &mut Block, mut see: impl FnMut(&mut Register, bool)) {
    fn read(operand: &mut Operand, see: &mut impl FnMut(&mut Register, bool)) {
        if let Operand::Register(register) = operand {
            see(register, false);
        }
    }
    for instruction in &mut block.instructions {
        instruction.visit_inputs(|operand| read(operand, &mut see));
        instruction.visit_outputs(|register| see(register, true));
    }
    block.exit.inputs().iter_mut().for_each(|operand| read(operand, &mut see));
}

fn drop_unneeded(function: &mut Function) {
    let count = function.registers as usize;
    let (mut sources, mut wanted) = (vec![SmallVec::<[u32; 2]>::new(); count], Vec::new());
    for block in &mut function.blocks {
        for instruction in &mut block.instructions {
            let mut output = None;
            if instruction.is_pure() {
                instruction.visit_outputs(|register| output = Some(*register as usize));
            }
            instruction.visit_inputs(|operand| match output {
                Some(output) => sources[output].extend(register(operand).map(|source| source as u32)),
                None => wanted.extend(register(operand)),
            });
        }
        wanted.extend(block.exit.inputs().iter().filter_map(register));
    }
    let mut is_needed = vec![false; count];
    while let Some(register) = wanted.pop() {
        is_needed[register] = true;
        wanted.extend(sources[register].drain(..).map(|source| source as usize));
    }
    for block in &mut function.blocks {
        block.instructions.retain_mut(|instruction| {
            if let Instruction::Load { pieces, .. } = instruction {
                *pieces = pieces.iter().copied().filter(|piece| is_needed[piece.value as usize]).collect();
            }
            let mut stays = !instruction.is_pure();
            instruction.visit_outputs(|register| stays |= is_needed[*register as usize]);
            stays
        });
    }
}

/// By block, where the innermost loop that holds it starts and ends. `None` if a loop can be entered in the middle.
fn innermost_loops(blocks: &mut [Block]) -> Option<Vec<(Label, Label)>> {
    let (mut around, mut all) = (vec![(0, Label::MAX)], Vec::new());
    for (block, label) in blocks.iter().zip(0..) {
        while around.pop_if(|(_, end)| *end <= label).is_some() {}
        let outer = *around.last()?;
        around.extend(block.loop_end.map(|end| (label, end)));
        all.push((outer, *around.last()?));
    }
    for (block, label) in blocks.iter_mut().zip(0..) {
        block.exit.targets().iter().all(|&target| all[target as usize].0.0 <= label).then_some(())?;
    }
    Some(all.into_iter().map(|(_, innermost)| innermost).collect())
}

/// One path may set such a register while another still needs its old value.
fn find_carried(function: &mut Function) -> Vec<bool> {
    let (count, loops) = (function.registers as usize, innermost_loops(&mut function.blocks));
    let (mut is_carried, mut set_in) = (vec![false; count], vec![None::<Label>; count]);
    for &parameter in &function.parameters {
        set_in[parameter as usize] = Some(0);
    }
    for (block, label) in function.blocks.iter_mut().zip(0..) {
        visit(block, |&mut register, sets| {
            let register = register as usize;
            is_carried[register] |= match (set_in[register], &loops) {
                (set, _) if sets => set.is_some(),
                (Some(set), Some(loops)) => label >= loops[set as usize].1,
                (set, _) => set != Some(label),
            };
            if sets {
                set_in[register] = Some(label);
            }
        });
    }
    is_carried
}

fn find_live(function: &mut Function) -> Result<(), Unread> {
    let (carried, blocks) = (function.carried, &mut function.blocks);
    if carried as usize * blocks.len() > MOST_LIVE_BITS {
        return Err(Unread::TooLarge);
    }
    let none = vec![0_u64; carried.div_ceil(64) as usize];
    let (mut set_in, mut before, mut changed) = (Vec::new(), vec![Vec::new(); blocks.len()], Vec::new());
    for (label, block) in blocks.iter_mut().enumerate() {
        let (mut live, mut set) = (none.clone(), none.clone());
        visit(block, |&mut register, sets| {
            let (word, bit) = (register as usize / 64, 1 << (register % 64));
            if register < carried && set[word] & bit == 0 {
                *(if sets { &mut set[word] } else { &mut live[word] }) |= bit;
            }
        });
        block.live = live.into();
        set_in.push(set);
        block.exit.targets().iter().for_each(|&target| before[target as usize].push(label));
        changed.push(label);
    }
    while let Some(label) = changed.pop() {
        let later = blocks[label].live.clone();
        for &earlier in &before[label] {
            let mut has_grown = false;
            for ((live, set), later) in blocks[earlier].live.iter_mut().zip(&set_in[earlier]).zip(&later) {
                has_grown |= later & !set & !*live != 0;
                *live |= later & !set;
            }
            changed.extend(has_grown.then_some(earlier));
        }
    }
    Ok(())
}

/// For a function whose blocks are in order.
pub fn arrange(function: &mut Function) -> Result<(), Unread> {
    drop_unneeded(function);
    let is_carried = find_carried(function);
    function.carried = is_carried.iter().filter(|&&is_carried| is_carried).count() as u32;
    let (mut numbers, mut next) = (vec![None; is_carried.len()], [function.carried, 0]);
    let mut renumber = |register: &mut Register| {
        let next = &mut next[usize::from(is_carried[*register as usize])];
        *register = *numbers[*register as usize].get_or_insert_with(|| std::mem::replace(next, *next + 1));
    };
    function.parameters.iter_mut().for_each(&mut renumber);
    function.blocks.iter_mut().for_each(|block| visit(block, |register, _| renumber(register)));
    function.registers = next[0];
    find_live(function)
}
