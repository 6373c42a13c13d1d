//! The memory that a call gives to a device.

use ur_abi::{Extent, Type};
use ur_kernel::{Bytes, Kernel, Word};
use ur_trace::args::{KernelArg, KernelArgs};
use ur_trace::timeline::CallView;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Place {
    Address(u64),
    /// Or an image.
    Buffer {
        handle: u64,
        offset: u64,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Read,
    Write,
    /// It is moved or mapped, and its contents stay.
    Touch,
    /// A kernel's. Its code says more.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Through<'a> {
    Parameter(&'a str),
    Argument(u64),
    /// A pointer inside an argument that is passed by value, at this offset.
    Member(u64, u32),
}

impl Through<'_> {
    /// The index of the kernel's argument.
    pub fn argument(self) -> Option<u64> {
        match self {
            Self::Parameter(_) => None,
            Self::Argument(index) | Self::Member(index, _) => Some(index),
        }
    }
}

impl std::fmt::Display for Through<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Parameter(name) => out.write_str(name),
            Self::Argument(index) => write!(out, "argument {index}"),
            Self::Member(index, offset) => write!(out, "the pointer at byte {offset} of argument {index}"),
        }
    }
}

/// Which bytes of a rectangular region are taken: for rows and for slices, their length and their pitch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Strides([(u64, u64); 2]);

impl Strides {
    /// A set that holds those of a region, from its first byte and its last.
    pub fn rows(self, all: Bytes) -> Bytes {
        let [(width, row), (_, slice)] = self.0;
        if slice.checked_rem(row) == Some(0) { all.in_rows(all.first, width.into(), row.into()) } else { all }
    }

    /// The offset is from the region's first byte.
    pub fn take(self, offset: u64) -> bool {
        let within = |offset: u64, (len, pitch): (u64, u64)| {
            offset.checked_rem(pitch).map_or(Some(offset), |rest| (rest < len).then_some(rest))
        };
        self.0.into_iter().rev().try_fold(offset, within).is_some()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Access<'a> {
    pub through: Through<'a>,
    pub place: Place,
    pub mode: Mode,
    /// From its first byte to its last. `None` for a kernel or an image, whose reach is not known.
    pub len: Option<u64>,
    pub strides: Strides,
    /// For the run of a graph, the call that appended the node.
    pub node: Option<u64>,
}

impl<'a> Access<'a> {
    /// `function` is the call's, from a schema that outlives it.
    pub(crate) fn all_of(
        call: &CallView,
        function: &'a ur_abi::Function,
        kernels: &KernelArgs,
        kernel: Option<&Kernel>,
    ) -> Vec<Self> {
        let (args, mut all) = (call.args(), Vec::new());
        for (region, mode) in function.effects.regions().into_iter().zip([Mode::Read, Mode::Write, Mode::Touch]) {
            let Some(region) = region else { continue };
            let Extent { offset, len, strides } = region.extent(function, |word| args.word(word));
            let (param, strides) = (&function.params[region.at.index], Strides(strides));
            let place = match (&param.ty, args.word(param.offset)) {
                (Type::Handle(_), handle) => Place::Buffer { handle, offset },
                (_, address) => Place::Address(address.saturating_add(offset)),
            };
            all.push(Self { through: Through::Parameter(&param.name), place, mode, len, strides, node: None });
        }
        let mut add = |through, place| {
            all.push(Self { through, place, mode: Mode::Any, len: None, strides: Strides::default(), node: None });
        };
        for (&index, argument) in kernels.of(call) {
            let used = kernel.into_iter().flat_map(Kernel::pointers).filter(|pointer| pointer.is_used());
            let mut offsets = used.filter_map(|pointer| match pointer.word {
                Word::Argument { index: own, offset, .. } if u64::from(own) == index => {
                    Some((offset, pointer.is_certain))
                }
                _ => None,
            });
            match *argument {
                KernelArg::Pointer(address @ 1..) if kernel.is_none() || offsets.next().is_some() => {
                    add(Through::Argument(index), Place::Address(address));
                }
                KernelArg::Buffer(handle) => add(Through::Argument(index), Place::Buffer { handle, offset: 0 }),
                KernelArg::Value(_) => {
                    for (offset, _) in offsets.filter(|&(_, is_certain)| is_certain) {
                        let address = argument.word(offset, 8).filter(|&address| address != 0);
                        address.inspect(|&address| add(Through::Member(index, offset), Place::Address(address)));
                    }
                }
                _ => {}
            }
        }
        all
    }
}
