//! Reads a module of either kind.

use super::{machine::Machine, ptx, spirv, summary::summarize};
use rayon::prelude::*;
use ur_trace::format::touches::Touches;

/// What each of these kernels touches. `None` for one that the module lacks, or that is damaged or too hard to follow.
pub fn read(code: &[u8], kernels: &[&str]) -> Vec<Option<Touches>> {
    let each = |run: &(dyn Fn(&mut Machine, &str) -> Option<()> + Sync)| {
        let one = |kernel: &&str| {
            let mut machine = Machine::new();
            run(&mut machine, kernel).map(|()| summarize(&machine))
        };
        kernels.par_iter().map(one).collect()
    };
    if ur_trace::spirv::is_spirv(code) {
        let module = spirv::Module::read(code);
        each(&|machine, kernel| module.as_ref()?.run(machine, kernel))
    } else {
        let text = ptx::text_of(code).unwrap_or_default();
        let module = ptx::Module::read(&text);
        each(&|machine, kernel| module.run(machine, kernel))
    }
}
