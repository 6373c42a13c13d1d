//! A process whose calls are built in memory, on the newest release.

use crate::check::{Checked, Checker, Rule, Severity};
use crate::diff::{Comparison, Reader, Run};
use serde_json::{Value, json};
use std::sync::{Arc, LazyLock};
use ur_abi::{Member, Schema, Type};
use ur_model::Kernels;
use ur_trace::recording::{CALLS_PER_THREAD, Process, Release};
use ur_trace::timeline::{Call, CallView, for_each_built};
use ur_trace::{Filter, format::notes::Object};

static RELEASE: LazyLock<Arc<Release>> =
    LazyLock::new(|| Arc::new(Release::new(ur_abi::RELEASES.last().unwrap().schema())));

pub const CONTEXT: u64 = 0xc000;
pub const KERNEL: u64 = 0xd000;
pub const PROGRAM: u64 = 0xe000;
/// In the host's own memory.
pub const PLAIN: u64 = 0x7000_0000;

/// A number, a boolean or the name of a constant.
fn word(schema: &Schema, value: &Value) -> u64 {
    let constant = |name| u64::from(schema.value(name).expect(name));
    value.as_u64().or(value.as_bool().map(u64::from)).or(value.as_str().map(constant)).unwrap_or(0)
}

/// Appends a value's words. What is not given is zero or null, and bytes are those of one word.
fn encode(schema: &Schema, ty: &Type, value: &Value, words: &mut Vec<u64>) {
    match ty {
        Type::Struct(item) => {
            let fields = &schema.structs[item.index].fields;
            for field in fields {
                let ty = match &field.ty {
                    Type::Union { tag, cases } => {
                        &cases.iter().find(|case| u64::from(case.when) == word(schema, &value[&tag.name])).unwrap().ty
                    }
                    ty => ty,
                };
                encode(schema, ty, &value[&field.name], words);
            }
        }
        _ if ty.is_followed() && value.is_null() => words.push(0),
        Type::Pointer(of) => {
            words.push(2);
            encode(schema, of, value, words);
        }
        Type::List { of, .. } => {
            let items = value.as_array().unwrap();
            words.push(items.len() as u64 + 1);
            items.iter().for_each(|item| encode(schema, of, item, words));
        }
        Type::Bytes(_) | Type::Info { .. } => words.extend([9, word(schema, value)]),
        _ => words.push(word(schema, value)),
    }
}

pub struct Built {
    pub process: Process,
    calls: Vec<Call>,
    now: u64,
    handles: u64,
    /// It makes the next calls.
    pub thread: u32,
}

impl Built {
    /// A SYCL program that has made [`CONTEXT`].
    pub fn new() -> Self {
        let mut process = Process::default();
        (process.release, process.runtime.through_sycl) = (RELEASE.clone(), true);
        let mut built = Self { process, calls: Vec::new(), now: 0, handles: 0x10_0000, thread: 0 };
        built.call("urContextCreate", json!({"phContext": CONTEXT}));
        built
    }

    /// It succeeds, and ends before the next one starts. `args` is by parameter, and has the outputs too.
    pub fn call(&mut self, name: &str, args: Value) -> &mut Call {
        let schema = &RELEASE.schema;
        let at = schema.functions.iter().position(|function| function.name == name).expect(name);
        let (params, mut inputs, mut outputs) = (&schema.functions[at].params, Vec::new(), Vec::new());
        assert!(
            args.as_object().unwrap().keys().all(|key| params.iter().any(|param| param.name == *key)),
            "{name}{args}"
        );
        for Member { name, ty, .. } in params {
            match ty.is_followed() {
                true => inputs.push(u64::from(!args[name].is_null())),
                false => encode(schema, ty, &args[name], &mut inputs),
            }
        }
        for param in params.iter().filter(|param| param.ty.is_followed()) {
            encode(schema, &param.ty, &args[&param.name], if param.out { &mut outputs } else { &mut inputs });
        }
        self.now += 10;
        let mut call = Call::new(at, inputs, outputs);
        call.id = u64::from(self.thread) * CALLS_PER_THREAD + self.calls.len() as u64 + 1;
        (call.tid, call.start, call.end, call.result) = (self.thread, self.now, Some(self.now + 1), Some(0));
        self.calls.push(call);
        self.calls.last_mut().unwrap()
    }

    /// Moves the start of the last call to just before that of the one before it, which then lies inside it.
    pub fn overlap(&mut self) {
        let [.., inner, outer] = &mut self.calls[..] else { panic!("there are no two calls") };
        outer.start = inner.start - 1;
        std::mem::swap(inner, outer);
    }

    /// Says which back end a context or a queue is of.
    pub fn put_on(&mut self, backend: &str, handle: u64) {
        let object = Object { kind: "queue".into(), handle, backend: Some(backend.into()), ..Object::default() };
        self.process.add_object(object);
    }

    pub fn handle(&mut self) -> u64 {
        self.handles += 0x10_0000;
        self.handles
    }

    pub fn queue(&mut self, in_order: bool) -> u64 {
        let flags = if in_order { json!(0) } else { json!("UR_QUEUE_FLAG_OUT_OF_ORDER_EXEC_MODE_ENABLE") };
        let queue = self.handle();
        self.call("urQueueCreate", json!({"hContext": CONTEXT, "pProperties": {"flags": flags}, "phQueue": queue}));
        queue
    }

    pub fn allocate_at(&mut self, address: u64, size: u64) -> u64 {
        self.call("urUSMDeviceAlloc", json!({"hContext": CONTEXT, "size": size, "ppMem": address}));
        address
    }

    pub fn allocate(&mut self, size: u64) -> u64 {
        let address = self.handle();
        self.allocate_at(address, size)
    }

    pub fn free(&mut self, address: u64) {
        self.call("urUSMFree", json!({"hContext": CONTEXT, "pMem": address}));
    }

    /// Returns its event.
    pub fn enqueue(&mut self, name: &str, queue: u64, after: &[u64], mut args: Value) -> u64 {
        let event = self.handle();
        (args["hQueue"], args["phEvent"], args["numEventsInWaitList"]) =
            (queue.into(), event.into(), after.len().into());
        args["phEventWaitList"] = if after.is_empty() { Value::Null } else { after.into() };
        self.call(name, args);
        event
    }

    /// The arguments of a launch of [`KERNEL`] with one pointer.
    pub fn launch_args(pointer: u64) -> Value {
        let argument = json!({"type": "UR_EXP_KERNEL_ARG_TYPE_POINTER", "size": 8, "value": pointer});
        json!({"hKernel": KERNEL, "workDim": 1, "pGlobalWorkSize": [64], "numArgs": 1, "pArgs": [argument]})
    }

    pub fn launch(&mut self, queue: u64, pointer: u64, after: &[u64]) -> u64 {
        self.enqueue("urEnqueueKernelLaunchWithArgsExp", queue, after, Self::launch_args(pointer))
    }

    pub fn copy(&mut self, queue: u64, [to, from]: [u64; 2], size: u64, after: &[u64]) -> u64 {
        self.enqueue("urEnqueueUSMMemcpy", queue, after, json!({"pDst": to, "pSrc": from, "size": size}))
    }

    pub fn wait(&mut self, events: &[u64]) {
        self.call("urEventWait", json!({"numEvents": events.len(), "phEventWaitList": events}));
    }

    pub fn finish(&mut self, queue: u64) {
        self.call("urQueueFinish", json!({"hQueue": queue}));
    }

    pub fn poll(&mut self, event: u64, has_ended: bool) {
        let status = if has_ended { "UR_EVENT_STATUS_COMPLETE" } else { "UR_EVENT_STATUS_RUNNING" };
        let query = "UR_EVENT_INFO_COMMAND_EXECUTION_STATUS";
        self.call("urEventGetInfo", json!({"hEvent": event, "propName": query, "pPropValue": status}));
    }

    pub fn for_each(&self, see: impl FnMut(&CallView)) {
        for_each_built(&self.process, &self.calls, see);
    }

    /// What the rules on the program find, and the limits. Built calls leave out much that the adapter's rules want.
    pub fn check(&self) -> (Vec<(Rule, Severity)>, Vec<String>) {
        let (findings, limits, _) = self.check_and_count();
        (findings, limits)
    }

    pub fn check_and_count(&self) -> (Vec<(Rule, Severity)>, Vec<String>, Checked) {
        let filter = Filter::default();
        let others: Vec<_> = Rule::ALL.iter().copied().filter(|rule| !rule.is_on_use_of_objects()).collect();
        let code = Kernels::of(&self.process);
        let mut checker = Checker::new(&self.process, &code, &filter, &others, ur_model::Pace::Thorough);
        self.for_each(|call| _ = checker.see(call));
        let ((findings, _), limits, _, checked) = checker.finish();
        (findings.iter().map(|finding| (finding.rule, finding.severity)).collect(), limits, checked)
    }

    pub fn findings(&self) -> Vec<(Rule, Severity)> {
        self.check().0
    }

    pub fn compare(&self, other: &Self) -> Comparison {
        let filter = Filter::default();
        let runs = [self, other].map(|built| {
            let mut run = Run::new().unwrap();
            let mut reader = Reader::new(&mut run, &built.process, &filter);
            built.for_each(|call| reader.see(call).unwrap());
            reader.finish().unwrap();
            run
        });
        Comparison::of(runs.each_ref(), false).unwrap()
    }
}
