//! Turns the handles and addresses of a launch into the capture's memories.

use super::memories::{Memories, Side, Tracked};
use super::requests::{KernelRequest, Request};
use super::transfers::{at, call};
use std::ffi::CString;
use ur_abi::Space;
use ur_trace::args::KernelArg;
use ur_trace::format::capture::{Argument, Dispatch, Launch, Memory, MemoryOffset, Node, Reference};
use ur_trace::spirv::Global;

/// Why a launch cannot be run again.
type Lack = &'static str;

pub struct Resolver<'a> {
    pub memories: &'a mut Memories,
    pub launch: &'a mut Launch,
    pub context: u64,
    pub device: u64,
    /// An argument is a pointer to memory that UR did not allocate.
    pub has_stray_pointer: bool,
}

impl Resolver<'_> {
    fn reach(&mut self, id: u32) -> Result<u32, Lack> {
        match self.memories.all.get(&id).map(|tracked| tracked.memory.space) {
            None => return Err("it uses a part of a buffer that has been released"),
            Some(Space::Borrowed) => return Err("it uses memory that was mapped, imported or registered"),
            Some(_) => self.launch.memories.push(id),
        }
        Ok(id)
    }

    fn place(&mut self, side: Side, size: u64) -> Result<MemoryOffset, Lack> {
        const UNKNOWN: Lack = "it copies past the end of its memory, or overlapping parts of the host's";
        let memories = &mut *self.memories;
        let (id, offset) = match memories.place(side, size) {
            Some(place) => place,
            None if side.is_buffer || memories.around(side.at).is_some() || size == 0 => return Err(UNKNOWN),
            None => {
                let memory = Memory { address: side.at, size, ..Memory::default() };
                match memories.ordinary.under(&memory)[..] {
                    [] => (memories.add(Tracked { memory, ..Tracked::default() }), 0),
                    [id] => {
                        let known = &memories.all[&id].memory;
                        (
                            id,
                            side.at
                                .checked_sub(known.address)
                                .filter(|offset| offset + size <= known.size)
                                .ok_or(UNKNOWN)?,
                        )
                    }
                    _ => return Err(UNKNOWN),
                }
            }
        };
        Ok((self.reach(id)?, offset))
    }

    unsafe fn global(&mut self, (program, handle): (u32, u64), global: &Global) -> Result<u32, Lack> {
        let key = (program, global.name.clone());
        if let Some(&id) = self.memories.globals.get(&key) {
            return self.reach(id);
        }
        let ask = || {
            let (name, mut size, mut address) = (CString::new(global.name.as_str()).ok()?, 0_u64, 0_u64);
            let arguments = [self.device, handle, at(name.as_ptr()), at(&raw mut size), at(&raw mut address)];
            // SAFETY: a launch is using the program on the device.
            unsafe { call("urProgramGetGlobalVariablePointer", &arguments) }.ok().map(|()| size)
        };
        let size = global.size.or_else(ask).ok_or("it uses a device global whose size is not known")?;
        let memory = Memory { space: Space::Device, size, global: Some(key), ..Memory::default() };
        let id = self.memories.add(Tracked { memory, handle, context: self.context, ..Tracked::default() });
        self.reach(id)
    }

    unsafe fn dispatch(&mut self, request: &KernelRequest) -> Result<Dispatch, Lack> {
        let mut dispatch = Dispatch { kernel: request.kernel, ranges: request.ranges.clone(), ..Dispatch::default() };
        for &(index, ref given) in &request.arguments {
            let argument = match *given {
                KernelArg::Value(ref bytes) => Argument::Value(bytes.clone()),
                KernelArg::Pointer(address) => Argument::Pointer(address),
                KernelArg::Local(size) => Argument::Local(size),
                KernelArg::Buffer(handle) => {
                    let buffer = *self.memories.buffers.get(&handle).ok_or("it uses an image, or a native buffer")?;
                    let (memory, at) = (self.reach(buffer.memory)?, buffer.part.map_or(0, |part| part.0 as i64));
                    dispatch.references.push(Reference { argument: index, offset: 0, memory, at });
                    Argument::Buffer { memory, part: buffer.part }
                }
                KernelArg::Other => return Err("it has a sampler, or an argument that could not be read"),
            };
            let (found, _) = self.memories.addresses.search(argument.bytes(), 1, Some(self.context));
            self.has_stray_pointer |= found.is_empty() && matches!(argument, Argument::Pointer(1..));
            for pointer in found {
                let memory = self.reach(pointer.memory)?;
                dispatch.references.push(Reference {
                    argument: index,
                    offset: pointer.offset as u32,
                    memory,
                    at: pointer.at,
                });
            }
            dispatch.arguments.push((index, argument));
        }
        // SAFETY: as for the caller.
        request.globals.iter().try_for_each(|global| unsafe { self.global(request.program, global) }.map(drop))?;
        Ok(dispatch)
    }

    /// # Safety
    /// The program is launching it.
    pub unsafe fn add(&mut self, request: &Request) -> Result<(), Lack> {
        let node = match *request {
            // SAFETY: as for the caller.
            Request::Kernel(ref kernel) => Node::Kernel(unsafe { self.dispatch(kernel) }?),
            Request::Copy { from, to, size } => {
                Node::Copy { from: self.place(from, size)?, to: self.place(to, size)?, size }
            }
            Request::Fill { to, size, ref pattern } => {
                Node::Fill { to: self.place(to, size)?, size, pattern: pattern.clone() }
            }
        };
        self.launch.nodes.push(node);
        Ok(())
    }
}
