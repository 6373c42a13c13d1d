//! A module of either kind.

use crate::ir::Program;
use crate::kernel::Kernel;
use crate::unread::{LARGEST_MODULE, Unread};
use crate::{ptx, spirv};

enum Code<'a> {
    Spirv(Box<spirv::Module<'a>>),
    Ptx(Box<ptx::Module<'a>>),
}

/// SPIR-V, or PTX with or without NVIDIA's container. A kernel is translated only when it is asked for.
pub struct Module<'a>(Code<'a>);

impl<'a> Module<'a> {
    pub fn read(code: &'a [u8]) -> Result<Self, Unread> {
        if code.len() > LARGEST_MODULE {
            return Err(Unread::TooLarge);
        }
        Ok(Self(match ur_spirv::is_spirv(code) {
            true => Code::Spirv(spirv::Module::read(code).ok_or(Unread::Damaged)?.into()),
            false => Code::Ptx(ptx::Module::read(ptx::unpack(code)?).into()),
        }))
    }

    pub fn kernel_names(&self) -> Vec<String> {
        match &self.0 {
            Code::Spirv(module) => module.kernels.keys().map(|name| String::from_utf8_lossy(name).into()).collect(),
            Code::Ptx(module) => module.kernel_names(),
        }
    }

    pub fn program(&self, name: &str) -> Result<Program, Unread> {
        match &self.0 {
            Code::Spirv(module) => spirv::translate(module, name),
            Code::Ptx(module) => ptx::translate(module, name),
        }
    }

    pub fn kernel(&self, name: &str) -> Result<Kernel, Unread> {
        Kernel::survey(self.program(name)?)
    }
}
