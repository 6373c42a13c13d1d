//! A small client of UR, for replays, `doctor` and `bench`. Arguments go by name, so one call suits every release.

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};
use std::{ffi::CStr, mem::ManuallyDrop, path::Path};
use ur_abi::{Schema, Space};

pub struct Client {
    pub schema: Schema,
    loader: ManuallyDrop<Library>,
}

/// A function with its arguments, ready to be called many times.
#[derive(Clone, Copy)]
pub struct Prepared {
    /// As a program that links the loader would reach it: through the layer, if that is preloaded.
    pub linked: usize,
    /// The loader's own.
    pub direct: usize,
    pub arguments: [u64; 14],
    len: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Device {
    pub platform: u64,
    pub handle: u64,
}

/// For an argument that UR reads or writes through.
pub fn at<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// The function that allocates USM for a memory of this kind.
pub(crate) fn usm_allocator(space: Space) -> &'static str {
    match space {
        Space::Host | Space::Unknown => "urUSMHostAlloc",
        Space::Shared => "urUSMSharedAlloc",
        _ => "urUSMDeviceAlloc",
    }
}

/// The C string that an answer holds.
pub fn text(answer: &[u8]) -> String {
    CStr::from_bytes_until_nul(answer).unwrap_or_default().to_string_lossy().trim().to_owned()
}

impl Prepared {
    /// # Safety
    /// `function` is `linked` or `direct`, and the arguments are still valid.
    #[inline(always)]
    pub unsafe fn call(&self, function: usize) -> u32 {
        type Long = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u32;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = self.arguments;
        // SAFETY: as for the caller. In the C convention, integers that the callee does not take do no harm.
        unsafe {
            match self.len {
                ..=6 => std::mem::transmute::<usize, unsafe extern "C" fn(u64, u64, u64, u64, u64, u64) -> u32>(
                    function,
                )(a, b, c, d, e, f),
                _ => std::mem::transmute::<usize, Long>(function)(a, b, c, d, e, f, g, h, i, j, k, l, m, n),
            }
        }
    }
}

impl Client {
    pub fn start(path: &Path, schema: Schema) -> Result<Self> {
        // SAFETY: it is a UR loader, and it is never closed.
        let client =
            Self { schema, loader: ManuallyDrop::new(unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) }?) };
        // SAFETY: zero means no flags and no configuration.
        unsafe { client.call("urLoaderInit", &[]) }?;
        Ok(client)
    }

    /// Parameters that are not named get zero, and names that this release lacks are ignored.
    pub fn prepare(&self, name: &str, named: &[(&str, u64)]) -> Result<Prepared> {
        let params = &self.schema.function(name).with_context(|| format!("this release has no {name}"))?.params;
        let value =
            |at: usize| Some(named.iter().find(|(name, _)| params.get(at).is_some_and(|param| param.name == *name))?.1);
        // SAFETY: only addresses are taken.
        let address =
            |library: &Library| anyhow::Ok(unsafe { library.get::<*const ()>(name.as_bytes()) }?.into_raw().addr());
        let arguments = std::array::from_fn(|at| value(at).unwrap_or(0));
        Ok(Prepared {
            linked: address(&Library::this())?,
            direct: address(&self.loader)?,
            arguments,
            len: params.len(),
        })
    }

    /// # Safety
    /// The arguments are valid for the function.
    pub unsafe fn call(&self, name: &str, named: &[(&str, u64)]) -> Result<()> {
        let prepared = self.prepare(name, named)?;
        // SAFETY: as for the caller.
        let result = unsafe { prepared.call(prepared.linked) };
        let known = self.schema.enumeration("ur_result_t").and_then(|results| results.constant(result));
        ensure!(result == 0, "{name} returned {}", known.map_or(result.to_string(), |constant| constant.name.clone()));
        Ok(())
    }

    /// Calls a function whose last parameter returns a handle or an address.
    ///
    /// # Safety
    /// The other arguments are valid for it.
    pub unsafe fn make(&self, name: &str, named: &[(&str, u64)]) -> Result<u64> {
        let last =
            self.schema.function(name).and_then(|function| function.params.last()).context("no such function")?;
        let mut made = 0_u64;
        // SAFETY: as for the caller.
        unsafe { self.call(name, &[named, &[(&last.name, at(&raw mut made))]].concat()) }?;
        Ok(made)
    }

    pub fn constant(&self, name: &str) -> Result<u64> {
        self.schema.value(name).map(u64::from).with_context(|| format!("this release has no {name}"))
    }

    /// What `ur<things>Get` finds. An adapter that cannot answer has none.
    unsafe fn list(&self, thing: &str, named: &[(&str, u64)]) -> Vec<u64> {
        let (function, mut count) = (format!("ur{thing}Get"), 0_u32);
        // SAFETY: as for the caller, and the list has the length that is passed.
        let list = unsafe {
            self.call(&function, &[named, &[(&format!("pNum{thing}s"), at(&raw mut count))]].concat()).and_then(|()| {
                let mut list = vec![0; count as usize];
                let handles = format!("ph{thing}s");
                let room = [("NumEntries", count.into()), (&*handles, at(list.as_mut_ptr()))];
                self.call(&function, &[named, &room].concat()).map(|()| list)
            })
        };
        list.unwrap_or_default()
    }

    pub fn devices(&self) -> Result<Vec<Device>> {
        let (all, mut devices) = (self.constant("UR_DEVICE_TYPE_ALL")?, Vec::new());
        // SAFETY: each handle has just been returned.
        unsafe {
            for adapter in self.list("Adapter", &[]) {
                for platform in
                    self.list("Platform", &[("hAdapter", adapter), ("phAdapters", at(&adapter)), ("NumAdapters", 1)])
                {
                    let handles = self.list("Device", &[("hPlatform", platform), ("DeviceType", all)]);
                    devices.extend(handles.into_iter().map(|handle| Device { platform, handle }));
                }
            }
        }
        Ok(devices)
    }

    /// The answer of a `GetInfo` function, with zeros after it. `subject` names the handles that it takes.
    ///
    /// # Safety
    /// The handles are alive.
    pub unsafe fn ask(&self, function: &str, subject: &[(&str, u64)], query: &str) -> Result<Vec<u8>> {
        let (query, mut len) = (("propName", self.constant(query)?), 0_u64);
        // SAFETY: as for the caller, and the buffer has the length that is passed.
        unsafe {
            self.call(function, &[subject, &[query, ("pPropSizeRet", at(&raw mut len))]].concat())?;
            let mut answer = vec![0; len as usize + 8];
            self.call(
                function,
                &[subject, &[query, ("propSize", len), ("pPropValue", at(answer.as_mut_ptr()))]].concat(),
            )?;
            Ok(answer)
        }
    }

    /// The name of a device, and that of its platform.
    pub fn names(&self, device: Device) -> Result<[String; 2]> {
        // SAFETY: the handles came from `devices`.
        unsafe {
            let own = self.ask("urDeviceGetInfo", &[("hDevice", device.handle)], "UR_DEVICE_INFO_NAME")?;
            let platform = self.ask("urPlatformGetInfo", &[("hPlatform", device.platform)], "UR_PLATFORM_INFO_NAME")?;
            Ok([own, platform].map(|bytes| text(&bytes)))
        }
    }

    /// Such as `AMD EPYC (Intel(R) OpenCL)`.
    pub fn describe(&self, device: Device) -> Result<String> {
        self.names(device).map(|[own, platform]| format!("{own} ({platform})"))
    }
}
