//! Turns a process's calls into [`Step`]s.

use super::step::{Step, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use ur_abi::{Space, Work};
use ur_trace::args::{KernelArg, KernelArgs, Leaf, json::Json};
use ur_trace::timeline::CallView;

pub enum Place {
    /// In its thread's order.
    Ordered,
    /// Caches, and threads that clean up, decide when and where it happens, so only its count is compared.
    Anywhere,
}

/// The same for every release and variant of a function.
pub fn portable(name: &str) -> &str {
    match name {
        _ if name.starts_with("urEnqueue") && name.contains("KernelLaunch") => "urEnqueueKernelLaunch",
        "urCommandBufferAppendKernelLaunchWithArgsExp" => "urCommandBufferAppendKernelLaunchExp",
        "urCommandBufferEnqueueExp" => "urEnqueueCommandBufferExp",
        "urProgramBuildExp" | "urProgramCompileExp" | "urProgramLinkExp" | "urEnqueueEventsWaitWithBarrierExt" => {
            &name[..name.len() - 3]
        }
        _ => name,
    }
}

/// Parameters that tell of timing, or of what a release happens to offer.
const IGNORED: [&str; 12] = [
    "Event",
    "SyncPoint",
    "Propert",
    "PropList",
    "launchProp",
    "pArgs",
    "numArgs",
    "Alternatives",
    "Desc",
    "pool",
    "phCommand",
    "hContext",
];

#[derive(Default)]
pub struct Normaliser {
    kernels: KernelArgs,
    /// By address: the size and name of each live allocation.
    allocations: BTreeMap<u64, (u64, String)>,
    /// Of queues, buffers and graphs.
    names: FxHashMap<u64, String>,
    /// By thread and kind. One count for all threads would depend on their timing.
    counts: FxHashMap<(u32, &'static str), u64>,
}

impl Normaliser {
    fn number(&mut self, tid: u32, kind: &'static str) -> String {
        format!("{kind}#{}", self.counts.entry((tid, kind)).and_modify(|count| *count += 1).or_insert(1))
    }

    /// An allocation and an offset. Its end counts too.
    fn pointer(&self, address: u64) -> Option<String> {
        let (start, (_, name)) =
            self.allocations.range(..=address).next_back().filter(|(start, (size, _))| address - *start <= *size)?;
        Some(if address == *start { name.clone() } else { format!("{name}+{}", address - start) })
    }

    fn address(&self, address: u64) -> String {
        self.pointer(address).unwrap_or(if address == 0 { "NULL" } else { "host" }.into())
    }

    fn handle(&self, kind: &str, handle: u64) -> String {
        self.names.get(&handle).filter(|name| name.starts_with(kind)).cloned().unwrap_or(kind.into())
    }

    fn argument(&self, argument: &KernelArg) -> Value {
        Value::Text(match argument {
            KernelArg::Value(bytes) => {
                let words = bytes.as_chunks().0.iter().zip((0..).step_by(8));
                let pointers = words.filter_map(|(word, at)| Some((at, self.pointer(u64::from_le_bytes(*word))?)));
                return Value::Bytes(bytes.clone(), pointers.collect());
            }
            &KernelArg::Pointer(address) => self.address(address),
            &KernelArg::Buffer(buffer) => self.handle("mem", buffer),
            KernelArg::Local(size) => format!("local[{size}]"),
            KernelArg::Other => "other".into(),
        })
    }

    fn fields(&self, call: &CallView) -> Vec<(String, Value)> {
        let mut texts = Vec::<(&str, Vec<String>)>::new();
        call.args().each(|param, _, leaf| {
            if param.out || IGNORED.iter().any(|part| param.name.contains(part)) {
                return;
            }
            let text = match leaf {
                Leaf::Handle(kind, _) if kind.name == "kernel" => {
                    call.kernel().map_or("kernel".into(), |it| it.short.clone())
                }
                Leaf::Handle(kind, handle) => self.handle(&kind.name, handle),
                Leaf::Address(address) => self.address(address),
                Leaf::Cut(_) => "cut".into(),
                _ => {
                    let mut json = Vec::new();
                    ur_trace::args::Visitor::leaf(&mut Json(&mut json), leaf);
                    String::from_utf8_lossy(&json).trim_matches('"').into()
                }
            };
            match texts.last_mut().filter(|(name, _)| *name == param.name) {
                Some((_, parts)) => parts.push(text),
                None => texts.push((&param.name, vec![text])),
            }
        });
        // Releases differ in how they say that there is no offset or group size.
        let is_none = |name: &str, parts: &[String]| {
            name.contains("Work") && parts.iter().all(|part| part == "0" || part == "null")
        };
        let field = |(name, parts): (&str, Vec<String>)| {
            (name.into(), Value::Text(if is_none(name, &parts) { "none".into() } else { parts.join(" ") }))
        };
        texts.into_iter().map(field).collect()
    }

    /// To be given every call, in order.
    pub fn step(&mut self, call: &CallView) -> Option<(Place, Step)> {
        self.kernels.observe(call);
        let (function, name) = (call.declaration(), portable(call.name()));
        let work = function.work().filter(|_| name != "urEnqueueEventsWait");
        let kind = [
            ("urQueueCreate", "queue"),
            ("urMemBufferCreate", "mem"),
            ("urMemBufferPartition", "mem"),
            ("urCommandBufferCreate", "command_buffer"),
        ];
        let kind = kind.into_iter().find(|(prefix, _)| name.starts_with(prefix)).map(|(_, kind)| kind);
        let allocates = function.allocates().filter(|&space| space != Space::Buffer);
        let place = match () {
            _ if call.is_probe() => return None,
            _ if function.frees() => Place::Anywhere,
            _ if call.failed()
                || work.is_some()
                || kind.is_some()
                || allocates.is_some()
                || name == "urQueueFinish" =>
            {
                Place::Ordered
            }
            _ if function.builds() || matches!(name, "urContextCreate" | "urKernelCreate") => Place::Anywhere,
            _ => return None,
        };
        let mut fields = self.fields(call);
        if work == Some(Work::Kernel) {
            // Instances of one template have one short name.
            let full = call
                .kernel()
                .filter(|it| it.full != it.short)
                .map(|it| std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, &it.full) as u16);
            fields.extend(full.map(|hash| ("instance".into(), Value::Text(format!("{hash:04x}")))));
            fields.extend(
                self.kernels.of(call).map(|(index, argument)| (format!("arg{index}"), self.argument(argument))),
            );
        }
        let made = call.allocation(call.process).filter(|_| kind.is_some() || allocates.is_some());
        if let Some(address) = made {
            let name = self.number(call.tid, kind.unwrap_or("alloc"));
            fields.push(("gives".into(), Value::Text(name.clone())));
            match kind {
                Some(_) => _ = self.names.insert(address, name),
                None => _ = self.allocations.insert(address, (call.bytes(call.process), name)),
            }
        }
        if function.frees() {
            let size = call
                .args()
                .get("pMem")
                .and_then(|address| self.allocations.remove(&address))
                .map(|(size, _)| size.to_string());
            fields = vec![("size".into(), Value::Text(size.unwrap_or("unknown".into())))];
        }
        if call.result != Some(0) {
            fields.push(("result".into(), Value::Text(call.result_name().unwrap_or("in flight".into()).into())));
        }
        Some((place, Step { call: call.id, name: name.into(), fields, source: call.source().map(ToString::to_string) }))
    }
}
