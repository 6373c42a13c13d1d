//! The images of device code that the program and its libraries have registered with SYCL.
//!
//! Registering one only stores its address. The layouts are those of `sycl/source/detail/compiler.hpp`.

use crate::sys::readable::is_readable;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::{collections::hash_map::Entry, ffi::CStr, io::Read, slice};
use ur_host::foreign::{find_in_modules, load};
use ur_trace::format::capture::{Hash, hash};
use ur_trace::format::code::LARGEST;

/// For each list of images that was registered, its address and that of its first image. The library that held it may
/// have been unloaded since. The child of a fork inherits them, so there is no lock.
static LISTS: [[AtomicU64; 2]; 1 << 14] = [const { [const { AtomicU64::new(0) }; 2] }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

const ZSTD_FRAME: [u8; 4] = 0xFD2F_B528_u32.to_le_bytes();
/// The id of the padding at the end of a constant that is a struct.
const NO_ID: u32 = u32::MAX;

fn registered() -> impl Iterator<Item = [u64; 2]> {
    LISTS.iter().take(COUNT.load(SeqCst)).map(|list| list.each_ref().map(|word| word.load(SeqCst)))
}

/// # Safety
/// The program is giving SYCL the list at this address.
pub unsafe fn register(list: u64) {
    // SAFETY: as for the caller. A list starts with its version and its count, and in version 1 a pointer follows.
    let Some(words) = (unsafe { (list != 0 && load::<u16>(list) == 1).then(|| [list, load::<u64>(list + 8)]) }) else {
        return;
    };
    if !registered().any(|known| known == words)
        && let Some(place) = LISTS.get(COUNT.fetch_add(1, SeqCst))
    {
        place.iter().zip(words).for_each(|(word, value)| word.store(value, SeqCst));
    }
}

/// An image that has a certain kernel.
pub enum Image {
    Spirv(Spirv),
    MachineCode,
}

pub struct Spirv {
    pub code: Vec<u8>,
    /// For each specialization constant, its id and its place in the bytes in which SYCL keeps their values.
    pub constants: Vec<(u32, std::ops::Range<usize>)>,
    /// How many those bytes are.
    pub constants_len: usize,
    /// SYCL builds it together with other images.
    pub needs_others: bool,
}

/// The start and the end of an array that the compiler has put into the program.
#[derive(Clone, Copy)]
struct Bounds(u64, u64);

impl Bounds {
    /// # Safety
    /// Two addresses lie at `address`.
    unsafe fn at(address: u64) -> Self {
        // SAFETY: as for the caller.
        unsafe { Self(load::<u64>(address), load::<u64>(address + 8)) }
    }

    fn items(self, size: usize) -> impl Iterator<Item = u64> {
        (self.0..self.1).step_by(size)
    }
}

/// # Safety
/// At `address` lies null, or a pointer to a C string that outlives the result.
unsafe fn text_at<'a>(address: u64) -> &'a [u8] {
    // SAFETY: as for the caller.
    unsafe {
        Some(load::<u64>(address)).filter(|&text| text != 0).map_or(&[], |text| CStr::from_ptr(text as _).to_bytes())
    }
}

/// The description of one image, in a library that is still loaded.
#[derive(Clone, Copy)]
struct Described {
    address: u64,
    /// Where the bounds of its code, of its kernels and of its sets of properties lie.
    arrays: u64,
}

impl Described {
    /// There are none if something else has taken the list's place, or if the version of their layout is not known.
    fn all_in([list, first]: [u64; 2]) -> Option<impl Iterator<Item = Self>> {
        (is_readable(list, 16) && is_readable(first, 2)).then_some(())?;
        // SAFETY: both can be read. An image too starts with its version.
        let (count, version) = unsafe {
            (load::<u16>(list) == 1 && load::<u64>(list + 8) == first)
                .then(|| (load::<u16>(list + 2), load::<u16>(first)))?
        };
        let arrays = match version {
            1 | 2 => 48,
            // It lacks the bounds of a manifest.
            3 => 32,
            _ => return None,
        };
        let addresses = Bounds(first, first + count * (arrays + 48)).items(arrays as usize + 48);
        Some(addresses.map(move |address| Self { address, arrays: address + arrays }))
    }

    fn kernels(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the bounds are those of its entries. Each has a name, which in the older layout is its second word.
        // The newer has a version and a kind there, which are lower than any address.
        unsafe {
            let entries = Bounds::at(self.arrays + 16);
            let is_newer = entries.0 < entries.1 && load::<u64>(entries.0 + 8) < 1 << 20;
            let (size, name) = if is_newer { (56, 24) } else { (32, 8) };
            entries.items(size).map(move |entry| text_at(entry + name))
        }
    }

    /// The address of each property in the set of this name.
    fn properties(self, name: &str) -> impl Iterator<Item = u64> {
        // SAFETY: the bounds are those of its sets, each of which is a name and the bounds of its properties.
        let set = unsafe {
            let mut sets = Bounds::at(self.arrays + 32).items(24);
            sets.find(|&set| text_at(set) == name.as_bytes()).map(|set| Bounds::at(set + 8))
        };
        set.into_iter().flat_map(|set| set.items(32))
    }

    fn code(self) -> Option<Vec<u8>> {
        // SAFETY: the bounds are those of its code.
        let stored = unsafe {
            let Bounds(start, end) = Some(Bounds::at(self.arrays)).filter(|code| code.0 < code.1)?;
            slice::from_raw_parts(start as *const u8, (end - start) as usize)
        };
        if !stored.starts_with(&ZSTD_FRAME) {
            return Some(stored.into());
        }
        let mut code = Vec::new();
        ruzstd::decoding::StreamingDecoder::new(stored).ok()?.take(4 * LARGEST).read_to_end(&mut code).ok()?;
        Some(code)
    }

    fn read(self) -> Option<Image> {
        // SAFETY: the name of its target is its second word.
        if unsafe { text_at(self.address + 8) } != b"spir64" {
            return Some(Image::MachineCode);
        }
        let (mut constants, mut constants_len) = (Vec::new(), 0);
        for property in self.properties("SYCL/specialization constants") {
            // SAFETY: a property is a name, the address of its value, a type and a size.
            let (value, size) = unsafe { (load::<u64>(property + 8), load::<u64>(property + 24)) };
            let start = constants_len;
            // After its own length, the value has an id, an offset and a size for each member of the constant.
            for member in Bounds(value + 8, (value + size).saturating_sub(11)).items(12) {
                // SAFETY: all three are within the value.
                let [id, offset, size] = [0, 4, 8].map(|at| unsafe { load::<u32>(member + at) } as usize);
                constants_len = start + offset + size;
                constants.extend((id as u32 != NO_ID).then_some((id as u32, start + offset..constants_len)));
            }
        }
        let needs_others =
            ["SYCL/imported symbols", "SYCL/virtual functions"].iter().any(|set| self.properties(set).next().is_some());
        Some(Image::Spirv(Spirv { code: self.code()?, constants, constants_len, needs_others }))
    }
}

/// For each list that has been searched, the hash of each kernel's name, with the position of its image. dpnp registers
/// tens of thousands, whose names take 10 ms to read.
#[derive(Default)]
pub struct Images(FxHashMap<[u64; 2], Vec<(Hash, usize)>>);

impl Images {
    fn search(&mut self, list: [u64; 2], symbol: &[u8]) -> Option<Vec<Image>> {
        let index = |images: Vec<Described>| {
            let numbered = images.iter().enumerate();
            numbered.flat_map(|(position, image)| image.kernels().map(move |name| (hash(name), position))).collect()
        };
        let names = match self.0.entry(list) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(index(Described::all_in(list)?.collect())),
        };
        let wanted = hash(symbol);
        let positions = names.iter().filter(|(name, _)| *name == wanted).map(|&(_, position)| position);
        Some(positions.filter_map(|position| Described::all_in(list)?.nth(position)?.read()).collect())
    }

    pub fn with_kernel(&mut self, symbol: &str) -> Vec<Image> {
        let mut found = Vec::new();
        // No library is unloaded while they are being listed.
        find_in_modules(|_, segments| {
            for segment in segments {
                let lists = registered().filter(|[list, _]| segment.contains(&(*list as usize)));
                found.extend(lists.filter_map(|list| self.search(list, symbol.as_bytes())).flatten());
            }
            None::<()>
        });
        found
    }
}
