//! The memory that a call gives to a device.

use ur_abi::{Region, Type};
use ur_trace::args::{Args, KernelArg, KernelArgs};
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
    /// A kernel's, of which UR is not told.
    Any,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Through<'a> {
    Parameter(&'a str),
    Argument(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Access<'a> {
    pub through: Through<'a>,
    pub place: Place,
    pub mode: Mode,
    /// From its first byte to its last. `None` for a kernel or an image, whose reach is not known.
    pub len: Option<u64>,
    /// For the run of a graph, the call that appended the node.
    pub node: Option<u64>,
}

/// The offset of a region's first byte, and its length.
fn extent(args: &Args, region: &Region) -> (u64, Option<u64>) {
    let effects = &args.function.effects;
    let triple = |param: &ur_abi::Ref, rest: u64| match args.function.params[param.index].ty {
        Type::Struct(_) => [0, 1, 2].map(|field| args.word(param.offset + field)),
        _ => [args.word(param.offset), rest, rest],
    };
    let origin = region.offset.as_ref().map_or([0; 3], |offset| triple(offset, 0));
    let Some([width, height, depth]) = effects.size.as_ref().map(|size| triple(size, 1)) else {
        return (origin[0], None);
    };
    let height = args.value(&effects.rows).unwrap_or(height);
    // A pitch of 0 says that the rows have no gap between them.
    let row = args.value(&region.pitch).filter(|&it| it > 0).unwrap_or(width);
    let slice = args.value(&region.slice_pitch).filter(|&it| it > 0).unwrap_or(row.saturating_mul(height));
    let at = |[x, y, z]: [u64; 3]| x.saturating_add(y.saturating_mul(row)).saturating_add(z.saturating_mul(slice));
    let is_empty = [width, height, depth].contains(&0);
    (at(origin), Some(if is_empty { 0 } else { at([width, height - 1, depth - 1]) }))
}

impl<'a> Access<'a> {
    /// `function` is the call's, from a schema that outlives it.
    pub(super) fn all_of(call: &CallView, function: &'a ur_abi::Function, kernels: &KernelArgs) -> Vec<Self> {
        let (args, mut all) = (call.args(), Vec::new());
        for (region, mode) in function.effects.regions().into_iter().zip([Mode::Read, Mode::Write, Mode::Touch]) {
            let Some(region) = region else { continue };
            let (param, (offset, len)) = (&function.params[region.at.index], extent(&args, region));
            let place = match (&param.ty, args.word(param.offset)) {
                (Type::Handle(_), handle) => Place::Buffer { handle, offset },
                (_, address) => Place::Address(address.saturating_add(offset)),
            };
            all.push(Self { through: Through::Parameter(&param.name), place, mode, len, node: None });
        }
        for (&index, argument) in kernels.of(call) {
            let place = match *argument {
                KernelArg::Pointer(address) if address != 0 => Place::Address(address),
                KernelArg::Buffer(handle) => Place::Buffer { handle, offset: 0 },
                _ => continue,
            };
            all.push(Self { through: Through::Argument(index), place, mode: Mode::Any, len: None, node: None });
        }
        all
    }
}
