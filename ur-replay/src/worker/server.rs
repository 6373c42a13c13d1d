//! Does the jobs that a replay sends.

use super::addresses::{Mapped, Occupied};
use super::launch::{Faulted, launch};
use super::{device::Device, faults, kernels::Kernels, memory::Placed};
use crate::client::Client;
use crate::protocol::{Channel, Job, Ran, Reply, Request, Wanted};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::os::fd::AsFd;
use ur_trace::format::capture::{Hash, Memory, Node};

struct Server {
    device: Device,
    channel: Channel,
    kernels: Kernels,
    mapped: Mapped,
    /// By id, and by whether it is at its captured address.
    placed: FxHashMap<(u32, bool), Placed>,
    /// The blocks that the last job changed.
    made: FxHashMap<Hash, Vec<u8>>,
}

impl Server {
    fn free(&mut self, memories: Vec<u32>) {
        let keys = memories.into_iter().flat_map(|id| [(id, false), (id, true)]);
        keys.filter_map(|key| self.placed.remove(&key)).for_each(|placed| placed.free(&self.device));
    }

    fn run(&mut self, job: &Job) -> Result<Ran> {
        let Self { device, channel, kernels, mapped, placed, made } = self;
        let mut source = |hash| {
            channel.send(&Reply::Need(hash))?;
            Ok(channel.receive_bytes()?)
        };
        made.clear();
        if job.is_alone && device.is_cpu {
            placed.retain(|&(_, is_fixed), _| !is_fixed);
            mapped.clear();
        }
        kernels.prepare(device, &job.programs, &job.kernels, &mut source)?;
        let key = |memory: &Memory| (memory.id, job.is_fixed && memory.space.is_usm() && memory.global.is_none());
        for (memory, blocks) in &job.memories {
            let placed = match placed.entry(key(memory)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Placed::new(device, memory, kernels, key(memory).1.then_some(mapped))?)
                }
            };
            placed.fill(device, blocks, &mut source).context("its inputs could not be written")?;
        }
        let by_id: FxHashMap<_, _> =
            job.memories.iter().map(|(memory, _)| (memory.id, &placed[&key(memory)])).collect();
        let mut ns = Some(0);
        channel.send(&Reply::Running)?;
        for node in &job.nodes {
            match *node {
                Node::Kernel(ref dispatch) => {
                    let (kernel, start) =
                        (kernels.kernel(dispatch.kernel)?, |id| by_id.get(&id).map_or(0, |placed| placed.start));
                    let time = faults::watching(|| launch(device, kernel, dispatch, &start))?;
                    ns = ns.zip(time).map(|(sum, time)| sum + time);
                }
                Node::Copy { from, to, size } => {
                    by_id[&to.0].write(device, to.1 as i64, &by_id[&from.0].read(device, from.1 as i64, size)?)?
                }
                Node::Fill { to, size, ref pattern } => {
                    let bytes: Vec<_> = pattern.iter().copied().cycle().take(size as usize).collect();
                    by_id[&to.0].write(device, to.1 as i64, &bytes)?;
                }
            }
        }
        channel.send(&Reply::Ended)?;
        let mut ran = Ran { memories: Vec::new(), overruns: Vec::new(), ns };
        for (memory, before) in &job.memories {
            let (blocks, overruns) = placed.get_mut(&key(memory)).expect("it was placed").look(device, before, made)?;
            ran.memories.push(blocks);
            ran.overruns.extend(overruns);
        }
        Ok(ran)
    }

    /// Until the replay has gone.
    fn serve(&mut self) -> Result<()> {
        self.channel.send(&Reply::Ready(self.device.ready.clone()))?;
        loop {
            match self.channel.receive()? {
                Request::Fetch(hash) => self.channel.send_bytes(self.made.get(&hash).map_or(&[], Vec::as_slice))?,
                Request::Run(freed, job) => {
                    self.free(freed);
                    let reply = match self.run(&job) {
                        Ok(ran) => Reply::Ran(ran),
                        Err(error) if error.is::<Occupied>() => Reply::Occupied,
                        Err(error) if error.is::<Faulted>() => Reply::Faulted(format!("{error:#}")),
                        Err(error) => Reply::Refused(format!("{error:#}")),
                    };
                    self.channel.send(&reply)?;
                }
            }
        }
    }
}

/// Makes this process a worker of the replay whose socket is its stdin. It returns only if it has no such socket.
pub fn serve<T>(start: impl FnOnce() -> Result<Client>, wanted: &Wanted) -> Result<T> {
    let mut channel = Channel(std::io::stdin().as_fd().try_clone_to_owned()?.into());
    _ = match start().and_then(|client| Device::open(client, wanted)) {
        Ok(device) => {
            let (kernels, mapped, placed, made) = Default::default();
            Server { device, channel, kernels, mapped, placed, made }.serve()
        }
        Err(error) => channel.send(&Reply::Refused(format!("{error:#}"))),
    };
    // SAFETY: a plain call. Drivers take long to shut down, and nothing of theirs is needed now.
    unsafe { libc::_exit(0) }
}
