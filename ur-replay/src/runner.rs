//! Runs the launches of one capture, and keeps the results that later launches are given.
//!
//! A capture stores few results. Where the chosen device does not make one again, the device that it was captured on
//! does, if that is here too. So each launch gets the inputs that it had, whatever went wrong before it.

use crate::options::Options;
use crate::protocol::{Job, Ran, Wanted};
use crate::remote::{Failure, Remote};
use crate::supply::Supply;
use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::Duration;
use ur_analysis::data::Uses;
use ur_trace::capture::{Capture, Captured};
use ur_trace::format::capture::{Argument, Hash, Node};

/// Below this, a number in a struct is easily taken for an address, and must not be changed.
const LOWEST_MOVED: u64 = 1 << 40;
/// In place of a pointer to memory that was not captured. Nothing is mapped near it.
const POISON: u64 = 0x10_0000_0000;

pub struct Runner<'a> {
    pub capture: &'a Capture<'a>,
    pub uses: Uses,
    pub options: &'a Options,
    pub supply: Supply<'a>,
    pub chosen: Option<Remote<'a>>,
    /// By name, the devices that launches were captured on. `None` for one that is not here.
    references: FxHashMap<&'a str, Option<Remote<'a>>>,
    /// The kernels that did not end on their own device.
    endless: FxHashSet<u32>,
}

/// What came of a launch on the device that it was captured on.
pub enum Reference {
    /// That device is the chosen one or is not here, or the launch cannot run. With the reason, where there is one.
    Untried(Option<String>),
    Matched,
    /// It gave other results, or failed in this way.
    Unlike(Option<Failure>),
}

/// Whether its memory must be at the addresses that it had.
pub fn needs_addresses(launch: &Captured) -> bool {
    let is_low = |memory| launch.memory(memory).is_some_and(|reached| reached.memory.address < LOWEST_MOVED);
    launch.reached.iter().any(|reached| !reached.before.pointers.is_empty() || !reached.after.pointers.is_empty())
        || launch.launch.dispatches().any(|dispatch| {
            let is_value = |index| matches!(dispatch.argument(index), Some(Argument::Value(_)));
            dispatch.references.iter().any(|reference| is_value(reference.argument) && is_low(reference.memory))
        })
}

/// Whether a run gave what the capture has.
pub fn matches(launch: &Captured, ran: &Ran) -> bool {
    launch.outcome().is_some_and(|outcome| outcome.overruns == ran.overruns)
        && launch.reached.iter().map(|reached| &reached.after.blocks).eq(&ran.memories)
}

/// The positions of the launches that must run to make the inputs of those that are wanted, and of those too.
pub fn with_producers(capture: &Capture, wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut needed, mut positions) = (FxHashSet::default(), Vec::new());
    for (position, launch) in capture.launches.iter().enumerate().rev() {
        if launch.produced().fold(wanted(position), |is_needed, hash| needed.remove(&hash) | is_needed) {
            needed.extend(launch.inputs().filter(|&hash| !capture.blocks.has(hash)));
            positions.push(position);
        }
    }
    positions.reverse();
    positions
}

impl<'a> Runner<'a> {
    /// For the launches at these positions.
    pub fn new(capture: &'a Capture<'a>, positions: &[usize], options: &'a Options) -> Result<Self> {
        capture.verify()?;
        let supply = Supply::new(&capture.blocks, positions.iter().map(|&at| (at, &capture.launches[at])));
        let (references, endless) = Default::default();
        Ok(Self { capture, uses: Uses::of(capture)?, options, supply, chosen: None, references, endless })
    }

    fn remotes(&mut self) -> impl Iterator<Item = &mut Remote<'a>> {
        self.chosen.iter_mut().chain(self.references.values_mut().flatten())
    }

    /// To be given every launch, in order, whether or not it is run.
    pub fn arrive(&mut self, launch: &Captured) {
        self.remotes().for_each(|remote| remote.freed.extend(&launch.freed));
    }

    pub fn job(&self, launch: &Captured) -> Job {
        let mut nodes = launch.launch.nodes.clone();
        for node in nodes.iter_mut().filter(|_| launch.outcome().is_some()) {
            let Node::Kernel(dispatch) = node else { continue };
            for (index, offset) in self.uses.strays(dispatch) {
                let values = dispatch.arguments.iter_mut().filter(|argument| argument.0 == index);
                values.for_each(|(_, value)| {
                    value.bytes_mut()[offset as usize..][..8].copy_from_slice(&POISON.to_le_bytes())
                });
            }
        }
        let (kernels, programs) = self.capture.code_of(&launch.launch);
        let memories =
            launch.reached.iter().map(|reached| ((*reached.memory).clone(), reached.before.blocks.clone())).collect();
        Job { nodes, programs, kernels, memories, is_fixed: needs_addresses(launch), is_alone: false }
    }

    pub fn timeout(&self, launch: &Captured) -> Duration {
        let captured = Duration::from_nanos(launch.results.as_ref().map_or(0, |results| results.ns));
        self.options.timeout.unwrap_or(Duration::from_secs(20) + 50 * captured)
    }

    /// On the chosen device.
    pub fn run(&mut self, launch: &Captured, job: &Job) -> Result<Result<Ran, Failure>> {
        let timeout = self.timeout(launch);
        self.chosen.as_mut().expect("a device has been chosen").run(job, &self.supply, timeout)
    }

    /// The first input that is neither stored nor made again.
    pub fn lost_input(&self, launch: &Captured) -> Option<Hash> {
        launch.inputs().find(|&hash| !self.supply.has(hash))
    }

    pub fn has(&mut self, hash: Hash) -> bool {
        self.supply.has(hash) || self.remotes().any(|remote| remote.has(hash))
    }

    /// From the capture, or from the last run on any device.
    pub fn block(&mut self, hash: Hash) -> Result<Option<Vec<u8>>> {
        if self.supply.has(hash) {
            self.supply.get(hash).map(Some)
        } else {
            Ok(self.remotes().find_map(|remote| remote.fetch(hash)))
        }
    }

    /// Runs a launch on the device that it was captured on, unless that is the chosen one.
    pub fn run_as_captured(&mut self, launch: &'a Captured) -> Result<Reference> {
        let (device, job, timeout) = (launch.launch.device.as_str(), self.job(launch), self.timeout(launch));
        let is_chosen = self.chosen.as_ref().is_some_and(|chosen| chosen.ready.device == device);
        if is_chosen
            || self.lost_input(launch).is_some()
            || job.kernels.iter().any(|kernel| self.endless.contains(&kernel.id))
        {
            return Ok(Reference::Untried(None));
        }
        let mut absence = None;
        let start = || Remote::start(self.options, Wanted { captured_on: device.into(), is_exact: true });
        let remote = self
            .references
            .entry(device)
            .or_insert_with(|| start().inspect_err(|error| absence = Some(format!("{error:#}"))).ok());
        let Some(remote) = remote else { return Ok(Reference::Untried(absence)) };
        let mut ran = remote.run(&job, &self.supply, timeout)?;
        if !job.is_fixed && ran.as_ref().is_ok_and(|ran| !matches(launch, ran)) {
            ran = remote.run(&Job { is_fixed: true, ..job.clone() }, &self.supply, timeout)?;
        }
        self.endless
            .extend(job.kernels.iter().map(|kernel| kernel.id).filter(|_| matches!(ran, Err(Failure::TimedOut(_)))));
        Ok(match ran {
            Ok(ran) if matches(launch, &ran) => Reference::Matched,
            Err(Failure::Refused(reason)) => Reference::Untried(Some(reason)),
            other => Reference::Unlike(other.err()),
        })
    }

    /// Keeps those of a launch's results that a later one needs, and that the last runs made. Returns whether any is
    /// still missing.
    pub fn harvest(&mut self, position: usize, launch: &Captured) -> Result<bool> {
        let mut is_missing = false;
        for hash in launch.produced() {
            if self.supply.wants(hash, position) {
                match self.block(hash)? {
                    Some(bytes) => self.supply.add(hash, bytes),
                    None => is_missing = true,
                }
            }
        }
        Ok(is_missing)
    }
}
