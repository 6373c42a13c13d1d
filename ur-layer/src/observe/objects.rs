//! Numbers long-lived objects, and notes their names and back ends.

use super::code::{Programs, Specializer};
use crate::capture::{call::LiveCall, call::Observer, own_time};
use crate::store::Recorder;
use crate::sys::{per_process::PerProcess, readable::is_readable, shield::guarded};
use crate::ur::{inputs::handles, own_calls};
use rustc_hash::FxHashMap;
use std::{ffi::CStr, sync::Mutex};
use ur_abi::{Function, LONG_LIVED, Meaning, Member, OwnCall, Schema};
use ur_trace::format::notes::{Note, Object};
use ur_trace::format::words::MAX_BYTES;

const BACKEND: &str = "UR_ADAPTER_INFO_BACKEND";
const KERNEL_NAME: &str = "UR_KERNEL_INFO_FUNCTION_NAME";

#[derive(Default)]
struct Known {
    by_handle: FxHashMap<u64, Object>,
    /// By kind.
    counts: FxHashMap<&'static str, u32>,
}

/// No lock is held while the adapter is called, since it may call back into UR.
#[derive(Default)]
pub struct ObjectTable {
    known: Mutex<Known>,
    pub programs: Programs,
}

impl ObjectTable {
    pub fn get(&self, handle: u64) -> Option<Object> {
        self.known.lock().unwrap().by_handle.get(&handle).cloned()
    }

    /// There are none while another thread is changing them.
    pub fn handles(&self) -> rustc_hash::FxHashSet<u64> {
        self.known.try_lock().map(|known| known.by_handle.keys().copied().collect()).unwrap_or_default()
    }

    /// Gives it its number. `None` if it was only looked up, and is known.
    fn add(&self, kind: &'static str, object: Object, is_new: bool) -> Option<Object> {
        let mut known = self.known.lock().unwrap();
        if !is_new && known.by_handle.get(&object.handle).is_some_and(|known| known.kind == kind) {
            return None;
        }
        let number = *known.counts.entry(kind).and_modify(|count| *count += 1).or_insert(1);
        let object = Object { kind: kind.into(), number, ..object };
        known.by_handle.insert(object.handle, object.clone());
        Some(object)
    }

    fn keep(&self, recorder: &Recorder, object: Object) {
        self.known.lock().unwrap().by_handle.insert(object.handle, object.clone());
        recorder.note(&Note::Object(object));
    }
}

/// Asks the adapter for what is not known of an object yet. Only handles that a call has just used are asked about,
/// because the end of a list that was returned may never have been written.
unsafe fn complete(object: &mut Object) -> bool {
    let (handle, before) = (object.handle, (object.backend.is_some(), object.name.is_some()));
    // SAFETY: the handle is alive.
    unsafe {
        match (object.kind.as_str(), before) {
            ("adapter", (false, _)) => object.backend = own_calls::backend(OwnCall::AdapterGetInfo, handle, BACKEND),
            ("platform", (false, _)) => {
                object.backend = own_calls::backend(OwnCall::PlatformGetInfo, handle, "UR_PLATFORM_INFO_BACKEND")
            }
            ("device", (_, false)) => {
                object.name = own_calls::text(OwnCall::DeviceGetInfo, &[handle], "UR_DEVICE_INFO_NAME");
                object.hardware = own_calls::hardware(handle, object.backend.as_deref());
            }
            ("kernel", (_, false)) => object.name = own_calls::text(OwnCall::KernelGetInfo, &[handle], KERNEL_NAME),
            _ => {}
        }
    }
    before != (object.backend.is_some(), object.name.is_some())
}

/// A function that returns long-lived objects.
#[derive(Clone)]
struct Maker {
    function: &'static Function,
    /// They are new, and were not looked up.
    creates: bool,
    /// Each with the kind of its handles.
    outputs: Vec<(&'static Member, &'static str)>,
    /// The inputs that hold handles.
    parents: Vec<&'static Member>,
    /// The word of the head that has a kernel's name.
    name: Option<usize>,
    /// The words that have a program's code and its size.
    code: Option<(usize, usize)>,
    /// Those words point to lists, with an item for each device. The first is taken.
    lists_code: bool,
}

impl Maker {
    fn of(function: &'static Function) -> Option<Self> {
        let returned = function.returned_handles().map(|(param, kind)| (param, kind.name.as_str()));
        let outputs: Vec<_> = returned.filter(|(_, kind)| LONG_LIVED.contains(kind)).collect();
        let word =
            |meaning| function.params.iter().find(|param| param.meaning == Some(meaning)).map(|param| param.offset);
        (!outputs.is_empty()).then(|| Self {
            function,
            creates: function.creates(),
            outputs,
            parents: function.params.iter().filter(|param| !param.out && param.ty.handle().is_some()).collect(),
            name: word(Meaning::KernelName),
            code: word(Meaning::Code)
                .zip(word(Meaning::CodeSize))
                .or(word(Meaning::Binary).zip(word(Meaning::BinarySize))),
            lists_code: function
                .params
                .iter()
                .any(|param| param.meaning == Some(Meaning::BinarySize) && param.ty.is_followed()),
        })
    }

    /// What the call's inputs say of the objects that it returns.
    unsafe fn inherited(&self, table: &ObjectTable, recorder: &Recorder, call: &LiveCall) -> Object {
        let (mut object, mut backends) = (Object { ticks: call.end(), ..Object::default() }, Vec::new());
        // SAFETY: the adapter has just used these handles, and read the name.
        unsafe {
            for mut parent in self
                .parents
                .iter()
                .flat_map(|param| handles(self.function, param, call.head))
                .filter_map(|handle| table.get(handle))
            {
                if complete(&mut parent) {
                    table.keep(recorder, parent.clone());
                }
                backends.extend(parent.backend);
                object.device = object.device.or((parent.kind == "device").then_some(parent.handle));
            }
            if let Some(name @ 1..) = self.name.map(|word| call.head[word]) {
                let name = CStr::from_ptr(name as _).to_bytes();
                object.name = Some(String::from_utf8_lossy(&name[..name.len().min(MAX_BYTES as usize)]).into_owned());
            }
        }
        // Before 2025.2, one call could return the platforms of several adapters.
        backends.dedup();
        Object { backend: backends.pop().filter(|_| backends.is_empty()), ..object }
    }

    /// The code that the call loads.
    unsafe fn code<'a>(&self, head: &'a [u64]) -> Option<&'a [u8]> {
        let value = |word: usize| match head[word] {
            // SAFETY: it can be read.
            list if self.lists_code => is_readable(list, 8).then(|| unsafe { (list as *const u64).read_unaligned() }),
            value => Some(value),
        };
        let (code, size) = self.code.and_then(|(code, size)| value(code).zip(value(size)))?;
        // SAFETY: it can be read. The adapter need not have done so.
        (code != 0 && is_readable(code, size)).then(|| unsafe { std::slice::from_raw_parts(code as _, size as usize) })
    }

    /// The programs that the call takes.
    unsafe fn programs(&self, head: &[u64]) -> Vec<u64> {
        let params = self.parents.iter().filter(|param| param.ty.handle().is_some_and(|kind| kind.name == "program"));
        // SAFETY: the adapter has just used these handles.
        params.flat_map(|param| unsafe { handles(self.function, param, head) }).collect()
    }

    /// # Safety
    /// The call has just succeeded.
    unsafe fn note(&self, table: &ObjectTable, recorder: &Recorder, call: &LiveCall) {
        // SAFETY: as for the caller.
        unsafe {
            let (inherited, programs) = (self.inherited(table, recorder, call), self.programs(call.head));
            for &(output, kind) in &self.outputs {
                for handle in handles(self.function, output, call.head).into_iter().filter(|&handle| handle != 0) {
                    let Some(mut object) = table.add(kind, Object { handle, ..inherited.clone() }, self.creates) else {
                        continue;
                    };
                    if kind == "kernel" {
                        complete(&mut object);
                        object.origin = Some(call.origin.source).filter(|&id| id != 0);
                        table.programs.describe(recorder, programs.first().copied(), &mut object);
                    } else if let Some(code) = self.code(call.head).filter(|_| kind == "program") {
                        super::libraries::LIBRARIES.get().note_bypass(recorder);
                        object.module = table.programs.load(recorder, handle, code);
                    } else if kind == "program" {
                        table.programs.link(handle, &programs);
                    } else if kind == "context" {
                        super::driver_faults::listen();
                    }
                    table.keep(recorder, object);
                }
            }
        }
    }
}

/// A query for an adapter's back end or a kernel's name. The numbers, but for `wanted`, are words of the head.
#[derive(Clone)]
struct Overheard {
    subject: usize,
    query: usize,
    wanted: u32,
    answer: usize,
    capacity: usize,
}

impl Overheard {
    fn of(schema: &Schema, function: &Function) -> Option<Self> {
        let question = function.question()?;
        let ur_abi::Type::Enum(queries) = &question.query.ty else { return None };
        let wanted = schema.enums[queries.index]
            .values
            .iter()
            .find(|query| query.name == BACKEND || query.name == KERNEL_NAME)?;
        Some(Self {
            subject: function.subject()?.offset,
            query: question.query.offset,
            wanted: wanted.value,
            answer: question.answer.offset,
            capacity: question.capacity?.offset,
        })
    }

    /// # Safety
    /// The call has just succeeded.
    unsafe fn note(&self, table: &ObjectTable, recorder: &Recorder, head: &[u64]) {
        if head[self.query] != u64::from(self.wanted) || head[self.answer] == 0 {
            return;
        }
        let Some(mut object) = table.get(head[self.subject]) else { return };
        // SAFETY: the adapter has written the answer into a buffer of that size.
        let answer =
            unsafe { std::slice::from_raw_parts(head[self.answer] as *const u8, head[self.capacity] as usize) };
        match object.kind.as_str() {
            "adapter" if object.backend.is_none() => object.backend = own_calls::as_backend(BACKEND, answer),
            "kernel" if object.name.is_none() => object.name = own_calls::as_text(answer),
            _ => return,
        }
        table.keep(recorder, object);
    }
}

#[derive(Clone)]
enum Role {
    Maker(Maker),
    Specializer(Specializer),
    Overheard(Overheard),
}

#[derive(Clone)]
pub struct ObjectObserver {
    table: &'static PerProcess<ObjectTable>,
    role: Role,
}

impl ObjectObserver {
    /// Where we cannot ask about objects ourselves, we overhear the program's questions.
    pub fn of(
        schema: &Schema,
        function: &'static Function,
        can_ask: bool,
        table: &'static PerProcess<ObjectTable>,
    ) -> Option<Self> {
        let role = match (Maker::of(function), Specializer::of(function)) {
            (Some(maker), _) => Role::Maker(maker),
            (_, Some(specializer)) => Role::Specializer(specializer),
            _ if can_ask => return None,
            _ => Role::Overheard(Overheard::of(schema, function)?),
        };
        Some(Self { table, role })
    }
}

impl Observer for ObjectObserver {
    #[inline(never)]
    fn succeeded(&self, call: &LiveCall) {
        let note = || {
            let Some(recorder) = Recorder::get() else { return };
            // SAFETY: the call has just succeeded.
            match &self.role {
                Role::Maker(maker) => unsafe { maker.note(self.table.get(), recorder, call) },
                Role::Specializer(specializer) => {
                    let table = self.table.get();
                    // One note serves all the launches of a kernel, and from here on they may differ.
                    if let Some(kernel) = specializer.kernel(call.head).and_then(|kernel| table.get(kernel)) {
                        table.keep(recorder, Object { constants: Vec::new(), constants_unknown: true, ..kernel });
                    }
                    unsafe { specializer.note(&table.programs, call.head) }
                }
                Role::Overheard(query) => unsafe { query.note(self.table.get(), recorder, call.head) },
            }
        };
        own_time::between_calls(|| guarded(note));
    }
}
