//! A worker as the replay sees it. It is started when it is first needed, and again after it has died.

use crate::options::Options;
use crate::protocol::{Channel, Job, Ran, Ready, Reply, Request, STRAYED, Wanted};
use crate::supply::Supply;
use anyhow::{Context, Result, anyhow, bail};
use rustc_hash::FxHashSet;
use std::os::unix::{fs::FileExt, net::UnixStream, process::CommandExt};
use std::process::{Child, Stdio};
use std::{fs::File, io, os::fd::OwnedFd, time::Duration};
use ur_trace::export::text::duration;
use ur_trace::format::capture::{Hash, hash};

/// For all that a worker does but running kernels. Builds take the longest.
const PATIENCE: Duration = Duration::from_secs(900);

/// Why a job has no results.
#[derive(Debug, Clone)]
pub enum Failure {
    /// It could not be built or launched.
    Refused(String),
    Crashed(String),
    /// It faulted, perhaps at memory that the program had and the capture lacks.
    Strayed(String),
    TimedOut(Duration),
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Refused(reason) => out.write_str(reason),
            Self::Crashed(how) | Self::Strayed(how) => write!(out, "it crashed: {how}"),
            Self::TimedOut(after) => write!(out, "it had not ended after {}", duration(after.as_nanos() as u64)),
        }
    }
}

struct Process {
    child: Child,
    channel: Channel,
    /// Its stderr.
    log: File,
    jobs: u64,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Process {
    /// For one that has died in a launch.
    fn crash(&mut self) -> Failure {
        let ending = self.ending();
        match self.child.wait().is_ok_and(|status| status.code() == Some(STRAYED)) {
            true => Failure::Strayed("it reached outside the memory that the capture has for it".into()),
            false => Failure::Crashed(ending),
        }
    }

    /// How it ended, with its last words.
    fn ending(&mut self) -> String {
        _ = self.child.kill();
        let status = self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
        let (mut tail, len) = ([0; 400], self.log.metadata().map_or(0, |file| file.len()));
        let read = self.log.read_at(&mut tail, len.saturating_sub(400)).unwrap_or(0);
        match String::from_utf8_lossy(&tail[..read]).trim().lines().next_back() {
            Some(line) => format!("{status}, after it wrote: {line}"),
            None => status,
        }
    }
}

pub struct Remote<'a> {
    options: &'a Options,
    wanted: Wanted,
    process: Option<Process>,
    pub ready: Ready,
    /// The memories to free before the next job.
    pub freed: Vec<u32>,
    /// The blocks that the last job changed.
    made: FxHashSet<Hash>,
}

impl<'a> Remote<'a> {
    pub fn start(options: &'a Options, wanted: Wanted) -> Result<Self> {
        let mut remote = Self {
            options,
            wanted,
            process: None,
            ready: Ready::default(),
            freed: Vec::new(),
            made: FxHashSet::default(),
        };
        remote.process = Some(remote.spawn()?);
        Ok(remote)
    }

    fn spawn(&mut self) -> Result<Process> {
        let in_temporary = || format!("cannot make a file in {}", std::env::temp_dir().display());
        let (mut command, (ours, theirs), log) = (
            (self.options.worker)(&self.wanted)?,
            UnixStream::pair()?,
            tempfile::tempfile().with_context(in_temporary)?,
        );
        // What kernels print is not the replay's output.
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(log.try_clone()?);
        if self.wanted.is_exact {
            command.env_remove("ONEAPI_DEVICE_SELECTOR");
        }
        let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: two system calls. A kernel that never ends must not outlive the replay.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                libc::setrlimit(libc::RLIMIT_CORE, &no_core);
                Ok(())
            })
        };
        let mut process = Process { child: command.spawn()?, channel: Channel(ours), log, jobs: 0 };
        drop(command);
        process.channel.0.set_read_timeout(Some(PATIENCE))?;
        match process.channel.receive() {
            Ok(Reply::Ready(ready)) => self.ready = ready,
            Ok(Reply::Refused(reason)) => bail!(reason),
            _ => bail!("the runtime ended as it started, with {}", process.ending()),
        }
        Ok(process)
    }

    /// The outer error is the replay's own, such as a block that cannot be read.
    pub fn run(&mut self, job: &Job, supply: &Supply, timeout: Duration) -> Result<Result<Ran, Failure>> {
        self.made.clear();
        // An earlier kernel may have damaged the worker, or its libraries may lie where the job's memory must.
        for is_last_try in [false, false, true] {
            let mut process = match self.process.take() {
                Some(process) => process,
                None => self.spawn()?,
            };
            let is_fresh = process.jobs == 0;
            process.jobs += 1;
            let failure = match self.converse(&mut process, job, supply, timeout)? {
                Ok(Reply::Ran(ran)) => {
                    let blocks = job.memories.iter().zip(&ran.memories).flat_map(|((_, old), new)| old.iter().zip(new));
                    self.made.extend(blocks.filter(|(old, new)| old != new).map(|(_, new)| new));
                    self.process = Some(process);
                    return Ok(Ok(ran));
                }
                Ok(Reply::Refused(reason)) => {
                    self.process = Some(process);
                    return Ok(Err(Failure::Refused(reason)));
                }
                Ok(Reply::Occupied) if !is_last_try => continue,
                Ok(Reply::Faulted(error)) => Failure::Strayed(error),
                Ok(_) => {
                    Failure::Refused("it needs its memory at the addresses that it had, and those are in use".into())
                }
                Err(failure) => failure,
            };
            if is_fresh || is_last_try || matches!(failure, Failure::TimedOut(_)) {
                return Ok(Err(failure));
            }
        }
        Err(anyhow!("the last try always returns"))
    }

    /// Returns the worker's last word on the job.
    fn converse(
        &mut self,
        process: &mut Process,
        job: &Job,
        supply: &Supply,
        timeout: Duration,
    ) -> Result<Result<Reply, Failure>> {
        let mut has_launched = false;
        let mut sent = process.channel.send(&Request::Run(std::mem::take(&mut self.freed), job.clone()));
        let error = loop {
            sent = match sent.and_then(|()| process.channel.receive()) {
                Ok(Reply::Need(hash)) => process.channel.send_bytes(&supply.get(hash)?).map_err(Into::into),
                Ok(reply @ (Reply::Running | Reply::Ended)) => {
                    has_launched = true;
                    let wait = if matches!(reply, Reply::Running) { timeout } else { PATIENCE };
                    Ok(process.channel.0.set_read_timeout(Some(wait))?)
                }
                Ok(last) => return Ok(process.channel.0.set_read_timeout(Some(PATIENCE)).map(|()| Ok(last))?),
                Err(error) => break error,
            };
        };
        let is_late = error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        Ok(Err(match (has_launched, is_late) {
            (true, true) => Failure::TimedOut(timeout),
            (true, false) => process.crash(),
            (false, true) => Failure::Refused("its build did not end".into()),
            (false, false) => {
                Failure::Refused(format!("the runtime crashed while it built the code, with {}", process.ending()))
            }
        }))
    }

    pub fn has(&self, hash: Hash) -> bool {
        self.made.contains(&hash)
    }

    /// A block that the last job changed.
    pub fn fetch(&mut self, wanted: Hash) -> Option<Vec<u8>> {
        let channel = &mut self.process.as_mut().filter(|_| self.made.contains(&wanted))?.channel;
        channel.send(&Request::Fetch(wanted)).ok()?;
        channel.receive_bytes().ok().filter(|bytes| hash(bytes) == wanted)
    }
}
