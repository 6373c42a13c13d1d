//! Reads the place and the metadata of an XPTI event.

use super::framework::Framework;
use super::layouts::{self, object_data, payload};
use crate::observe::locations::{Location, Locations};
use crate::store::Recorder;
use once_cell::race::OnceBox;
use rustc_hash::{FxHashMap, FxHashSet};
use std::{ffi::CStr, ffi::c_char, mem::offset_of};
use ur_host::foreign::{Record, c_text};
use ur_trace::format::spans::Metadata;

/// `object_data_t`.
#[repr(C)]
struct ObjectData {
    size: usize,
    data: *const u8,
    kind: u8,
}

const _: () = assert!(
    offset_of!(ObjectData, size) == object_data::size.offset
        && offset_of!(ObjectData, data) == object_data::data.offset
        && offset_of!(ObjectData, kind) == object_data::type_.offset
);

/// The start of libstdc++'s `unordered_map<int32_t, int32_t>`, which XPTI is built with. Its layout is part of that
/// library's ABI: all the entries are in one linked list.
#[repr(C)]
struct Map {
    buckets: *const (),
    bucket_count: usize,
    first: *const Link,
}

#[repr(C)]
struct Link {
    next: *const Link,
    key: i32,
    value: i32,
}

pub struct Lookups {
    payload: unsafe extern "C" fn(*const u8) -> *const u8,
    metadata: unsafe extern "C" fn(*const u8) -> *const Map,
    string: unsafe extern "C" fn(i32) -> *const c_char,
    object: unsafe extern "C" fn(i32) -> ObjectData,
}

impl ObjectData {
    /// `None` for a kind that is not recorded.
    unsafe fn value(&self, key: &str) -> Option<Metadata> {
        // SAFETY: XPTI keeps that many bytes.
        let bytes = if self.data.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.size) } };
        let number = bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        let unused = 64 - 8 * bytes.len().clamp(1, 8) as u32;
        let is_address = key.ends_with("_ptr") || matches!(key, "memory_object" | "sycl_device");
        Some(match self.kind {
            layouts::string => Metadata::Text(Recorder::name(String::from_utf8_lossy(bytes).trim_end_matches('\0'))),
            layouts::signed_integer => Metadata::Signed((number << unused) as i64 >> unused),
            layouts::unsigned_integer if is_address => Metadata::Address(number),
            layouts::unsigned_integer | layouts::boolean => Metadata::Unsigned(number),
            _ => return None,
        })
    }
}

impl Lookups {
    pub fn get() -> Option<&'static Self> {
        static LOOKUPS: OnceBox<Lookups> = OnceBox::new();
        let library = &Framework::get()?.library;
        // SAFETY: these are XPTI's signatures.
        let find = || unsafe {
            anyhow::Ok(Box::new(Self {
                payload: library.function("xptiQueryPayload")?,
                metadata: library.function("xptiQueryMetadata")?,
                string: library.function("xptiLookupString")?,
                object: library.function("xptiLookupObject")?,
            }))
        };
        LOOKUPS.get_or_try_init(find).ok()
    }

    /// The id of its source, or 0.
    ///
    /// # Safety
    /// It is a `trace_event_data_t`.
    pub unsafe fn source(&self, event: Record, locations: &Locations) -> u32 {
        if let script @ 1.. = crate::observe::python::source() {
            return script;
        }
        // SAFETY: XPTI answers with a `payload_t`.
        unsafe {
            let Some(payload) = Record::new((self.payload)(event.0)) else { return 0 };
            let location = Location {
                function: payload.get(payload::name).cast(),
                file: payload.get(payload::source_file).cast(),
                line: payload.get(payload::line_no),
                column: payload.get(payload::column_no),
            };
            // Without a file, some releases drop the line, and others give that of the function's first node.
            let has_file =
                !location.file.is_null() && !CStr::from_ptr(location.file).to_bytes().starts_with(b"<unknown");
            match if has_file { 0 } else { locations.current() } {
                0 => location.id(),
                asked => asked,
            }
        }
    }
}

/// One item of an event's metadata.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: &'static str,
    /// The id of the key.
    pub name: u32,
    pub value: Metadata,
}

/// XPTI never changes what one of its ids stands for, so each pair of them is looked up once.
#[derive(Default)]
pub struct Entries {
    known: FxHashMap<(i32, i32), Option<Entry>>,
    keys: FxHashSet<&'static str>,
    latest: Vec<Entry>,
}

impl Entries {
    const MAX_KNOWN: usize = 1 << 14;

    /// Sorted by key. They are a copy, since XPTI may reuse the event for the next node.
    ///
    /// # Safety
    /// It is a `trace_event_data_t`.
    pub unsafe fn of(&mut self, lookups: &Lookups, event: Record) -> &[Entry] {
        self.latest.clear();
        if self.known.len() > Self::MAX_KNOWN {
            self.known.clear();
        }
        // SAFETY: XPTI answers with a map, whose ids it can look up.
        unsafe {
            let mut next = (lookups.metadata)(event.0).as_ref().and_then(|map| map.first.as_ref());
            while let Some(link) = next {
                let look_up = || {
                    // Those keys repeat the source location.
                    let text = Some(c_text((lookups.string)(link.key))).filter(|key| !key.starts_with("sym_"))?;
                    let key = self.keys.get(&*text).copied().unwrap_or_else(|| text.into_owned().leak());
                    self.keys.insert(key);
                    Some(Entry { key, value: (lookups.object)(link.value).value(key)?, name: Recorder::name(key) })
                };
                self.latest.extend(*self.known.entry((link.key, link.value)).or_insert_with(look_up));
                next = link.next.as_ref();
            }
        }
        self.latest.sort_unstable_by_key(|entry| entry.key);
        &self.latest
    }
}
