//! The device that a worker uses, with its context and its queue.

use super::selector::{Traits, picks};
use crate::client::{self, Client, at};
use crate::protocol::{Ready, Wanted};
use anyhow::{Context, Result, bail};
use ur_trace::args::number;

/// SYCL leaves these OpenCL platforms out, and so gives their devices no numbers.
const HIDDEN: [&str; 2] = ["NVIDIA CUDA", "AMD Accelerated Parallel Processing"];

pub struct Device {
    pub client: Client,
    pub handle: u64,
    pub context: u64,
    pub queue: u64,
    /// Its kernels can use any of the host's memory.
    pub is_cpu: bool,
    pub ready: Ready,
}

/// One of UR's structs that start with `stype` and `pNext`.
#[repr(C)]
pub struct Typed<T> {
    stype: u64,
    next: u64,
    rest: T,
}

/// The end of the name of the constant that answers a query, such as `gpu`.
fn answer_name(client: &Client, query: &str, answer: &[u8], after: &str) -> Option<String> {
    let query =
        client.schema.enums.iter().flat_map(|queries| &queries.values).find(|constant| constant.name == query)?;
    let Some(ur_abi::Type::Enum(answers)) = &query.ty else { return None };
    Some(
        client.schema.enums[answers.index]
            .constant(number(&answer[..4]) as u32)?
            .name
            .split_once(after)?
            .1
            .to_lowercase(),
    )
}

/// A device's name, its back end and its kind. `None` for one that SYCL hides.
fn describe(client: &Client, device: client::Device) -> Result<Option<[String; 3]>> {
    let ([name, platform], backend, kind) = (client.names(device)?, "UR_PLATFORM_INFO_BACKEND", "UR_DEVICE_INFO_TYPE");
    // SAFETY: the handles came from `devices`.
    let (backend, kind) = unsafe {
        (
            answer_name(
                client,
                backend,
                &client.ask("urPlatformGetInfo", &[("hPlatform", device.platform)], backend)?,
                "BACKEND_",
            ),
            answer_name(client, kind, &client.ask("urDeviceGetInfo", &[("hDevice", device.handle)], kind)?, "TYPE_"),
        )
    };
    let [backend, kind] = [backend, kind].map(Option::unwrap_or_default);
    let is_hidden = backend == "opencl" && HIDDEN.iter().any(|name| platform.contains(name));
    Ok((!is_hidden).then_some([name, backend, kind]))
}

impl Device {
    pub fn open(client: Client, wanted: &Wanted) -> Result<Self> {
        let selector = std::env::var("ONEAPI_DEVICE_SELECTOR").unwrap_or_default();
        let (mut all, mut picked) = (Vec::<(String, String)>::new(), Vec::new());
        for device in client.devices()? {
            let Some([name, backend, kind]) = describe(&client, device)? else { continue };
            let number = all.iter().filter(|device| device.0 == backend).count();
            all.push((backend.clone(), format!("{backend}:{number} is {name}")));
            if picks(&selector, &Traits { backend: &backend, kind: &kind, number })?
                && (!wanted.is_exact || name == wanted.captured_on)
            {
                picked.push((device.handle, name, backend, kind));
            }
        }
        // As SYCL does, it would sooner take a GPU.
        let best = picked.into_iter().min_by_key(|(_, name, _, kind)| (*name != wanted.captured_on, kind != "gpu"));
        let Some((handle, device, backend, kind)) = best else {
            let all: Vec<_> = all.into_iter().map(|device| device.1).collect();
            match () {
                () if wanted.is_exact => bail!("{}, on which it was captured, is not here", wanted.captured_on),
                () if selector.trim().is_empty() => {
                    bail!("there is no device. `urscope doctor` shows what is installed")
                }
                () if all.is_empty() => {
                    bail!("ONEAPI_DEVICE_SELECTOR={selector} picks no device. `urscope doctor` lists them")
                }
                () => bail!("ONEAPI_DEVICE_SELECTOR={selector} picks no device: {}", all.join("; ")),
            }
        };
        let (is_cpu, release) = (kind == "cpu", client.schema.release.clone());
        let ready = Ready { faults: is_cpu || backend == "cuda", device, backend, release };
        let mut opened = Self { client, handle, context: 0, queue: 0, is_cpu, ready };
        let timed = opened.typed("QUEUE_PROPERTIES", opened.client.constant("UR_QUEUE_FLAG_PROFILING_ENABLE")?)?;
        // SAFETY: each handle has just been returned.
        unsafe {
            opened.context = opened.make("urContextCreate", &[("DeviceCount", 1), ("phDevices", at(&handle))])?;
            opened.queue =
                opened.make("urQueueCreate", &[("pProperties", at(&timed))]).context("the device gives no queue")?;
        }
        Ok(opened)
    }

    pub fn typed<T>(&self, name: &str, rest: T) -> Result<Typed<T>> {
        Ok(Typed { stype: self.client.constant(&format!("UR_STRUCTURE_TYPE_{name}"))?, next: 0, rest })
    }

    fn with_own<'a>(&self, named: &[(&'a str, u64)]) -> Vec<(&'a str, u64)> {
        [named, &[("hContext", self.context), ("hDevice", self.handle), ("hQueue", self.queue)]].concat()
    }

    /// [`Client::call`], with this context, device and queue wherever the function takes one.
    ///
    /// # Safety
    /// The other arguments are valid for it.
    pub unsafe fn call(&self, name: &str, named: &[(&str, u64)]) -> Result<()> {
        // SAFETY: as for the caller.
        unsafe { self.client.call(name, &self.with_own(named)) }
    }

    /// [`Client::make`], likewise.
    ///
    /// # Safety
    /// The other arguments are valid for it.
    pub unsafe fn make(&self, name: &str, named: &[(&str, u64)]) -> Result<u64> {
        // SAFETY: as for the caller.
        unsafe { self.client.make(name, &self.with_own(named)) }
    }
}
