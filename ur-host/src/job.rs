//! This process's place in a parallel job, from the variables that its launcher sets.

use std::env;

/// The names of the variables that one launcher sets.
struct Launcher {
    rank: &'static str,
    /// It must be set too.
    needed: &'static str,
    size: &'static str,
    /// Together they name one run of a job.
    run: &'static [&'static str],
}

const fn launcher(rank: &'static str, size: &'static str, run: &'static [&'static str]) -> Launcher {
    Launcher { rank, needed: rank, size, run }
}

/// One that may run under another comes before it.
const LAUNCHERS: [Launcher; 8] = [
    Launcher { needed: "TORCHELASTIC_RUN_ID", ..launcher("RANK", "WORLD_SIZE", &[]) },
    launcher("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &[]),
    launcher("PMI_RANK", "PMI_SIZE", &[]),
    launcher("PALS_RANKID", "", &["PALS_APID"]),
    launcher("PMIX_RANK", "", &["PMIX_NAMESPACE"]),
    launcher("FLUX_TASK_RANK", "FLUX_JOB_SIZE", &["FLUX_JOB_ID"]),
    // Many tools set these, and they are often left over from a container or a script.
    Launcher { needed: "WORLD_SIZE", ..launcher("RANK", "WORLD_SIZE", &[]) },
    // A batch script has the first too, and is no rank.
    Launcher {
        needed: "SLURM_STEP_ID",
        ..launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", &["SLURM_JOB_ID", "SLURM_STEP_ID"])
    },
];

fn text(name: &str) -> Option<String> {
    Some(env::var(Some(name).filter(|name| !name.is_empty())?).ok()?.trim().to_owned())
        .filter(|value| !value.is_empty())
}

fn number(name: &str) -> Option<u32> {
    text(name)?.parse().ok()
}

impl Launcher {
    fn rank(&self) -> Option<u32> {
        text(self.needed).and(number(self.rank))
    }
}

/// The rank, and how many there are if that is known.
pub fn rank() -> Option<(u32, Option<u32>)> {
    let (launcher, rank) = LAUNCHERS.iter().find_map(|launcher| Some((launcher, launcher.rank()?)))?;
    // Slurm's count is that of a PMIx job only if Slurm itself started the job.
    let is_slurms = launcher.rank == "PMIX_RANK"
        && text("PMIX_NAMESPACE").is_some_and(|namespace| namespace.starts_with("slurm.pmix."));
    Some((rank, number(if is_slurms { "SLURM_STEP_NUM_TASKS" } else { launcher.size }).filter(|&size| size > rank)))
}

/// What tells this run of a job from another. A launcher may set the variables of several.
pub fn job() -> Option<String> {
    let own = rank()?.0;
    let names = |launcher: &Launcher| launcher.run.iter().map(|name| text(name)).collect::<Option<Vec<_>>>();
    let named = LAUNCHERS.iter().filter(|launcher| launcher.rank() == Some(own) && !launcher.run.is_empty());
    named.filter_map(names).next().map(|names| names.join("."))
}
