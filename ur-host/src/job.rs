//! This process's place in a parallel job, from the variables that its launcher sets.

use std::env;

/// For each launcher: the rank, a variable that must be set for that to count, and the number of ranks. A launcher
/// that runs under another comes before it.
const LAUNCHERS: [[&str; 3]; 6] = [
    ["RANK", "WORLD_SIZE", "WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_RANK", "PMI_SIZE"],
    ["PALS_RANKID", "PALS_RANKID", "PALS_SIZE"],
    ["PMIX_RANK", "PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
    // A batch script has the first too, and is no rank.
    ["SLURM_PROCID", "SLURM_STEP_ID", "SLURM_STEP_NUM_TASKS"],
];

/// The rank, and how many there are if that is known.
pub fn rank() -> Option<(u32, Option<u32>)> {
    let number = |name: &str| env::var(name).ok()?.trim().parse().ok();
    LAUNCHERS.iter().find_map(|[rank, needed, size]| Some((number(needed).and(number(rank))?, number(size))))
}
