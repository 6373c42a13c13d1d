//! The report's part on the host's own time, from the host samples.

use super::tally::Tally;
use crate::advice::Advice;
use crate::breakdown::{HostState, Spot};
use crate::count;
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};
use ur_trace::samples::Api;
use ur_trace::{export::text::duration, format::notes::Source};

/// Samples cover all but the first moments of a run. A shortfall of up to this part of the host's time is spread over them.
const SHORTFALL: u64 = 20;
/// The machine is oversubscribed if threads wait for a core in this part of the time in which they could run.
const OVERSUBSCRIBED: u64 = 5;
/// Of one function.
const MOST_LINES: usize = 10;

/// Its fields are among those of the [`Summary`](super::Summary) in JSON.
#[derive(Debug, Serialize)]
pub struct HostTime {
    /// With `host_unsampled_ns`, they add up to the part `host`.
    pub host_states: Vec<StateShare>,
    /// Such as that of a launcher, or that of which a ring has dropped the samples.
    pub host_unsampled_ns: u64,
    /// By running time, longest first. It is empty without perf events.
    pub host_functions: Vec<HostFunction>,
    /// The same, by the time for which the program was blocked there.
    pub host_blocked: Vec<HostFunction>,
    pub host_libraries: Vec<HostLibrary>,
    pub host_sampling: HostSampling,
    /// Running and blocked time by whole stack, as for a flame graph, in the order of their states and names.
    #[serde(skip)]
    pub stacks: Vec<HostStack>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct StateShare {
    pub state: HostState,
    pub ns: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct HostFunction {
    /// It is in brackets where no code of the program's own was on the stack.
    pub name: String,
    /// With the libraries that it calls.
    pub ns: u64,
    /// The first of its lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Those with the most time outside `libraries`, longest first.
    pub lines: Vec<HostLine>,
    /// Of `ns`, that in the libraries that are shown apart.
    pub libraries: BTreeMap<Api, u64>,
}

#[derive(Debug, Serialize)]
pub struct HostLine {
    pub source: Source,
    pub ns: u64,
    /// The library function that has most of that time, if one has over half.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub calls: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct HostLibrary {
    pub library: Api,
    /// Running, and blocked.
    pub ns: u64,
    pub blocked_ns: u64,
    /// Both together, by the function that the program called, longest first.
    pub calls: Vec<LibraryCall>,
}

#[derive(Debug, Serialize)]
pub struct LibraryCall {
    pub name: String,
    pub ns: u64,
    /// The line with most of that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
}

#[derive(Debug, Serialize)]
pub struct HostSampling {
    pub period_ns: u64,
    pub cores: u32,
    /// The records that the kernel's buffers or the disk had no room for.
    pub lost: u64,
    /// Why there were no perf events, and how to allow them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    #[serde(skip)]
    most_runnable: usize,
    /// Of the preempted time, that beside a device's work. It delays nothing, and a CPU device itself takes the cores.
    #[serde(skip)]
    beside_work_ns: u64,
}

#[derive(Debug)]
pub struct HostStack {
    pub state: HostState,
    /// Outermost first: the program's functions, and the function by which each library was entered.
    pub names: Vec<String>,
    pub ns: u64,
}

/// The time of one stack, or of none.
struct Piece {
    state: HostState,
    ns: u64,
    function: String,
    source: Option<Source>,
    callee: Option<String>,
    api: Option<(Api, String)>,
    names: Vec<String>,
}

impl HostFunction {
    /// Without the libraries that are shown apart.
    pub fn own_ns(&self) -> u64 {
        self.ns.saturating_sub(self.libraries.values().sum())
    }
}

/// The pieces that have each key, with their time, longest first.
fn grouped<'a, K: Ord>(
    pieces: impl IntoIterator<Item = &'a Piece>,
    key: impl Fn(&'a Piece) -> Option<K>,
) -> Vec<(K, u64, Vec<&'a Piece>)> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for piece in pieces {
        key(piece).into_iter().for_each(|key| groups.entry(key).or_default().push(piece));
    }
    let total = |pieces: &[&Piece]| pieces.iter().map(|piece| piece.ns).sum();
    let mut groups: Vec<_> = groups.into_iter().map(|(key, pieces)| (key, total(&pieces), pieces)).collect();
    groups.sort_by_key(|&(_, ns, _)| Reverse(ns));
    groups
}

fn lines<'a>(pieces: impl IntoIterator<Item = &'a Piece>) -> Vec<HostLine> {
    let lines = grouped(pieces, |piece| piece.source.as_ref()).into_iter().take(MOST_LINES);
    let line = |(source, ns, pieces): (&Source, u64, Vec<&Piece>)| {
        let callee = grouped(pieces, |piece| piece.callee.clone()).into_iter().next();
        HostLine { source: source.clone(), ns, calls: callee.filter(|callee| callee.1 > ns / 2).map(|callee| callee.0) }
    };
    lines.map(line).collect()
}

fn functions(pieces: &[Piece], state: HostState) -> Vec<HostFunction> {
    let in_state = pieces.iter().filter(|piece| piece.state == state);
    let functions =
        grouped(in_state, |piece| Some((&piece.function, piece.source.as_ref().map(|source| &source.file))));
    let function = |((name, _), ns, pieces): ((&String, _), u64, Vec<&Piece>)| {
        let own = lines(pieces.iter().copied().filter(|piece| piece.api.is_none()));
        let lines = if own.is_empty() { lines(pieces.iter().copied()) } else { own };
        let libraries = grouped(pieces, |piece| Some(piece.api.as_ref()?.0)).into_iter().map(|(api, ns, _)| (api, ns));
        let source = lines.first().map(|line| line.source.clone());
        HostFunction { name: name.clone(), ns, source, lines, libraries: libraries.collect() }
    };
    functions.into_iter().map(function).collect()
}

fn libraries(pieces: &[Piece]) -> Vec<HostLibrary> {
    let library = |(library, ns, pieces): (Api, u64, Vec<&Piece>)| {
        let blocked_ns = pieces.iter().filter(|piece| piece.state == HostState::Blocked).map(|piece| piece.ns).sum();
        let calls =
            grouped(pieces, |piece| Some(piece.api.as_ref()?.1.clone())).into_iter().map(|(name, ns, pieces)| {
                LibraryCall { name, ns, source: lines(pieces).into_iter().next().map(|line| line.source) }
            });
        HostLibrary { library, ns: ns - blocked_ns, blocked_ns, calls: calls.collect() }
    };
    grouped(pieces, |piece| Some(piece.api.as_ref()?.0)).into_iter().map(library).collect()
}

/// `scale` is how much this process counts.
fn pieces_of(tally: &Tally, scale: f64) -> impl Iterator<Item = Piece> {
    let host = tally.sweep.host.iter();
    host.flat_map(move |host| {
        host.spots.iter().map(move |(&(state, spot), &ns)| {
            let ns = (ns as f64 * scale) as u64;
            let plain = |name: &str| {
                let (function, names) = (name.into(), vec![name.into()]);
                Piece { state, ns, function, source: None, callee: None, api: None, names }
            };
            let view = match spot {
                Spot::Stack(stack) => host.stacks().view(stack),
                Spot::Unseen if state == HostState::Running => return plain("(in the kernel, or not sampled)"),
                Spot::Unseen => return plain("(not sampled)"),
                Spot::Ending => return plain("(ending the process)"),
            };
            let line = |source: &Source| Source { column: None, ..source.clone() };
            Piece {
                source: view.source().filter(|source| source.file.is_some()).map(line),
                callee: view.callee().map(Into::into),
                api: view.api().map(|(api, call)| (api, call.into())),
                names: view.names().into_iter().map(Into::into).collect(),
                ..plain(&view.function())
            }
        })
    })
}

impl HostTime {
    /// Each tally comes with how much it counts. `None` if no process was sampled.
    pub(super) fn of(tallies: &[(&Tally, f64)], host_ns: u64) -> Option<Self> {
        let sweeps = || tallies.iter().filter_map(|&(tally, weight)| Some((tally.sweep.host.as_ref()?, weight)));
        let samplings = || tallies.iter().filter_map(|(tally, _)| Some(&tally.process.samples.as_ref()?.sampling));
        let sampling = samplings().max_by_key(|sampling| sampling.refusal.is_some())?;
        let states = [0, 1, 2].map(|at| sweeps().map(|(host, weight)| host.states[at] as f64 * weight).sum::<f64>());
        let seen: f64 = states.iter().sum();
        let is_covered = seen > 0.0 && seen >= (host_ns - host_ns / SHORTFALL) as f64;
        let scale = if is_covered { host_ns as f64 / seen } else { 1.0 };
        let mut host_states =
            HostState::ALL.map(|state| StateShare { state, ns: (states[state as usize] * scale) as u64 });
        let mut host_unsampled_ns = host_ns.saturating_sub(host_states.iter().map(|share| share.ns).sum());
        if is_covered {
            host_states[0].ns += std::mem::take(&mut host_unsampled_ns);
        }
        let pieces = tallies.iter().flat_map(|&(tally, weight)| pieces_of(tally, weight * scale));
        let is_known =
            |piece: &Piece| piece.ns > 0 && (sampling.refusal.is_none() || piece.state == HostState::Blocked);
        let pieces: Vec<_> = pieces.filter(is_known).collect();
        let mut stacks = grouped(&pieces, |piece| Some((piece.state, &piece.names)));
        stacks.sort_by_key(|&(key, ..)| key);
        Some(Self {
            host_states: host_states.into(),
            host_unsampled_ns,
            host_functions: functions(&pieces, HostState::Running),
            host_blocked: functions(&pieces, HostState::Blocked),
            host_libraries: libraries(&pieces),
            host_sampling: HostSampling {
                period_ns: sampling.period_ns,
                cores: sampling.cores,
                lost: sweeps().map(|(host, _)| host.lost).fold(0, u64::saturating_add),
                refusal: sampling.refusal.clone(),
                beside_work_ns: sweeps().map(|(host, weight)| host.beside_work_ns as f64 * weight * scale).sum::<f64>()
                    as u64,
                most_runnable: sweeps().map(|(host, _)| host.most_runnable).max().unwrap_or(0),
            },
            stacks: stacks
                .into_iter()
                .map(|((state, names), ns, _)| HostStack { state, names: names.clone(), ns })
                .collect(),
        })
    }

    pub fn ns_in(&self, state: HostState) -> u64 {
        self.host_states[state as usize].ns
    }

    pub(super) fn advice(&self) -> Option<Advice> {
        let HostSampling { cores, most_runnable, beside_work_ns, .. } = self.host_sampling;
        let (preempted, running) = (self.ns_in(HostState::Preempted), self.ns_in(HostState::Running));
        let gain_ns =
            Some(preempted.saturating_sub(beside_work_ns)).filter(|&ns| ns > (preempted + running) / OVERSUBSCRIBED)?;
        let (waited, given) = (duration(preempted), count(cores.into(), "core"));
        let message = match most_runnable > cores as usize + 1 && self.host_sampling.refusal.is_none() {
            true => format!(
                "the host code waited {waited} for a core, with up to {most_runnable} threads on {given}. Use fewer threads, or more cores"
            ),
            false => format!(
                "the host code waited {waited} for a core, since other work shares its {given}. Run fewer ranks or programs at once, or bind each to cores of its own"
            ),
        };
        Some(Advice::of_run(crate::advice::AdviceKind::Oversubscribed, gain_ns, message))
    }
}
